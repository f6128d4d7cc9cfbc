"""The choice among the implementations of a pass, and their agreement."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.model import Model
from fastclust._methods.fuzzy.planning import plan_pass
from fastclust._methods.fuzzy.step import run_pass
from fastclust._runtime.shards import Shard
from oracles import fuzzy as oracle

pytestmark = pytest.mark.usefixtures("simd")


@pytest.mark.parametrize(
    ("X", "factor", "implementation", "is_float32"),
    [
        (np.ones((9, 2), np.float32), None, "narrow", True),
        (np.ones((9, 2), np.float32), np.ones(2), "tiles", False),
        (np.ones((9, 5), np.float32), None, "tiles", True),
        (np.ones((9, 40), np.float32), None, "rows", True),
        (np.ones((9, 40)), np.ones((3, 40, 40)), "tiles", False),
        (sparse.eye_array(40, dtype=np.float32, format="csr"), None, "sparse", False),
        (sparse.eye_array(40, format="csr"), np.eye(40), "rows", False),
        (sparse.csr_array(np.ones((9, 40))), None, "rows", False),
    ],
)
def test_the_plan_follows_the_shape_and_norm(X, factor, implementation, is_float32):
    plan = plan_pass(Rows(X, X.dtype), 3, 2, factor)
    assert (plan.implementation, plan.is_float32) == (implementation, is_float32)


@pytest.mark.parametrize(
    ("implementation", "n_features"),
    [("narrow", 4), ("tiles", 4), ("tiles", 40), ("rows", 40), ("sparse", 40)],
)
def test_a_forced_implementation_matches_the_oracle(monkeypatch, implementation, n_features):
    X = np.random.default_rng(0).normal(size=(1100, n_features))
    rows = Rows(sparse.csr_array(X) if implementation == "sparse" else X, X.dtype)
    plan = plan_pass(rows, 3, 2, None)
    plan.implementation = implementation
    monkeypatch.setattr("fastclust._methods.fuzzy.model.plan_pass", lambda *_: plan)
    actual = run_pass(Shard(rows), Model(X[:3] + 0.1, 2)).compute_means()
    assert_allclose(actual, oracle.compute_next_centers(X, X[:3] + 0.1, 2), atol=1e-11)
