"""The choice of assigner, and its override."""

import numpy as np
import pytest
from scipy import sparse

from fastclust import KMeans
from fastclust._methods.kmeans.assignment import (
    BruteForceAssigner,
    FilteringAssigner,
    HamerlyAssigner,
    QuantizedAssigner,
    SparseAssigner,
    TriangleInequalityAssigner,
)
from fastclust._methods.kmeans.planning import (
    Workload,
    create_assigner,
    force_assigner,
    plan_assignment,
)
from fastclust._runtime.shards import make_shard
from oracles import kmeans as oracle

# For each assigner, a shape (n_rows, n_clusters, n_features) that it is chosen for.
SHAPES = {
    BruteForceAssigner: (100, 3, 4),
    HamerlyAssigner: (100_000, 3, 40),
    FilteringAssigner: (100_000, 100, 2),
    TriangleInequalityAssigner: (100_000, 200, 20),
    QuantizedAssigner: (100_000, 200, 500),
}


@pytest.mark.parametrize("assigner_class", SHAPES)
def test_plan_depends_on_the_shape(assigner_class):
    workload = Workload(*SHAPES[assigner_class], 4, 15, 2**30, False, False)
    assert plan_assignment(workload, lambda: 20) is assigner_class
    assert plan_assignment(workload._replace(is_sparse=True), lambda: 20) is SparseAssigner


@pytest.mark.parametrize("assigner_class", [*SHAPES, SparseAssigner])
def test_forced_assigner_is_used_and_matches_the_oracle(assigner_class, monkeypatch):
    X = np.random.default_rng(0).normal(size=(500, 4))
    data = sparse.csr_array(X) if assigner_class is SparseAssigner else X
    assign, calls = assigner_class.assign, []
    monkeypatch.setattr(assigner_class, "assign", lambda *args: calls.append(assign(*args)))
    with force_assigner(assigner_class):
        model = KMeans(9, init=X[:9], max_iter=4, tol=0).fit(data)
    assert len(calls) == 5
    np.testing.assert_array_equal(model.labels_, oracle.run_lloyd(X, X[:9], 4)[1])
    assert type(create_assigner(make_shard(X), X[:9], 1)) is BruteForceAssigner


@pytest.mark.parametrize("assigner_class", [FilteringAssigner, SparseAssigner])
def test_forcing_an_unsupported_assigner_raises(assigner_class):
    with force_assigner(assigner_class), pytest.raises(ValueError, match=r"shape \(50, 50\)"):
        KMeans(2).fit(np.eye(50))
