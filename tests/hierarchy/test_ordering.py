import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist, squareform

from fastclust import config_context, hierarchy
from oracles.trees import (
    compute_optimal_length,
    compute_optimal_length_by_enumeration,
    make_chain_tree,
)


def compute_order_length(Z, D):
    order = hierarchy.leaves_list(Z)
    return D[order[:-1], order[1:]].sum()


def test_the_order_has_minimum_length():
    X = [[5, 8], [4, 9], [4, 6], [9, 7]]
    Z = hierarchy.optimal_leaf_ordering(hierarchy.linkage(X, "average"), pdist(X))
    assert hierarchy.leaves_list(Z).tolist() in ([3, 0, 1, 2], [2, 1, 0, 3])
    assert compute_order_length(Z, squareform(pdist(X))) == pytest.approx(8.537319)


@pytest.mark.parametrize("n", range(2, 11))
def test_the_length_matches_exhaustive_search(simd, n):
    rng = np.random.default_rng(n)
    for y in rng.random(n * (n - 1) // 2), rng.integers(3, size=n * (n - 1) // 2):
        Z, D = scipy_hierarchy.complete(y), squareform(y)
        actual = compute_order_length(hierarchy.optimal_leaf_ordering(Z, y), D)
        assert actual == pytest.approx(compute_optimal_length_by_enumeration(Z, D))


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_the_length_matches_the_naive_recurrence(simd, method):
    X = np.random.default_rng(0).normal(size=(70, 4))
    Z, D = scipy_hierarchy.linkage(X, method), squareform(pdist(X))
    expected = compute_optimal_length(Z, D)
    for arguments in (X,), (pdist(X),), (D, "precomputed"), (X * 1e300,), (pdist(X) * 1e307,):
        ordered = hierarchy.optimal_leaf_ordering(Z, *arguments)
        assert compute_order_length(ordered, D) == pytest.approx(expected, rel=1e-12)
        assert_array_equal(np.sort(ordered[:, :2]), Z[:, :2])
        assert_array_equal(ordered[:, 2:], Z[:, 2:])
    assert compute_order_length(
        hierarchy.linkage(X, method, optimal_ordering=True), D
    ) == pytest.approx(expected)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("method", ["single", "ward"])
def test_collinear_points_are_sorted(simd, method, n_threads):
    X = np.random.default_rng(0).random((1500, 1))
    with config_context(n_threads=n_threads):
        order = hierarchy.leaves_list(hierarchy.linkage(X, method, optimal_ordering=True))
    assert order.tolist() in (X[:, 0].argsort().tolist(), X[:, 0].argsort()[::-1].tolist())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(3), "3 rows, but Z has 4"),
        (np.ones((5, 2)), "5 rows, but Z has 4"),
        (np.ones(5), "condensed"),
        ([1, 1, 1, 1, -1, 1], "negative distance -1.0 between rows 1 and 3"),
        ([1, 1, 1, 1, 1, np.nan], "non-finite distance nan between rows 2 and 3"),
    ],
)
def test_invalid_distances(y, message):
    with pytest.raises(ValueError, match=message):
        hierarchy.optimal_leaf_ordering(make_chain_tree(4), y)


def test_a_table_above_the_memory_limit_is_rejected(monkeypatch):
    monkeypatch.setattr("fastclust._runtime.memory.get_memory_limit", lambda: 1e6)
    with pytest.raises(MemoryError, match="ordering of 1,000 leaves"):
        hierarchy.linkage(np.ones((1000, 1)), optimal_ordering=True)
