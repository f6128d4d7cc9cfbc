import itertools
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from fastclust import config_context
from fastclust._methods.distances import build_space
from fastclust._methods.linkage import (
    METHODS,
    centers,
    link_condensed,
    link_space,
    matrix,
    members,
    merges_to_linkage,
    planning,
)
from fastclust._methods.linkage import link as link_module
from fastclust._methods.linkage.planning import Algorithm
from fastclust._methods.neighbors.planning import Search, force_implementations
from fastclust._runtime import memory
from oracles.linkage import assert_merges_closest_pairs

ANY_METRIC = ("single", "complete", "average", "weighted")
LIST_ALGORITHMS = (
    Algorithm.BORUVKA,
    Algorithm.CENTER_CHAINS,
    Algorithm.QUANTIZED_CENTERS,
    Algorithm.MEMBER_CHAINS,
)


def link_rows(X, method, metric="euclidean", sizes=None, **params):
    return link_space(build_space(X, metric, dtype=np.float64, **params), method, sizes)


@pytest.fixture(params=["classic", "lists"])
def algorithms(request, monkeypatch):
    """Run the test again with the algorithms for large inputs, on rows that the oracle handles."""
    if request.param == "lists":
        monkeypatch.setattr(planning, "_MIN_UNCACHED_ROWS", 300)
    with force_implementations(*LIST_ALGORITHMS if request.param == "lists" else ()):
        yield


def make_blobs(n, n_features, seed=0):
    rng = np.random.default_rng(seed)
    return (
        rng.normal(size=(n, n_features))
        + rng.uniform(-8, 8, (5, n_features))[rng.integers(5, size=n)]
    )


def assert_same_tree(Z, expected, rtol=1e-10):
    assert_array_equal(Z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(Z[:, 2], expected[:, 2], rtol=rtol)


def measure_peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "shape",
    [(2, 1), (3, 2), (61, 3), (401, 1), (1301, 2), (803, 5), (907, 19), (411, 150), (401, 230)],
)
def test_tree_matches_scipy(simd, algorithms, method, shape):
    X = make_blobs(*shape)
    X.flags.writeable = False
    distances = pdist(X)
    expected = hierarchy.linkage(distances, method)
    assert_same_tree(link_rows(X, method), expected)
    assert_same_tree(link_condensed(distances, method), expected)
    assert_array_equal(distances, pdist(X))
    assert_same_tree(link_condensed(distances, method, overwrite=True), expected)


@pytest.mark.parametrize("method", METHODS)
def test_rows_with_hubs(simd, algorithms, method):
    X = np.random.default_rng(0).normal(size=(1200, 80))
    assert_same_tree(link_rows(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("n_features", [3, 21])
@pytest.mark.parametrize(
    ("metric", "params"),
    [(name, {}) for name in ("sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation")]
    + [("minkowski", {"p": 3}), ("minkowski", {"p": 1.5}), ("seuclidean", {}), ("canberra", {})],
)
def test_metrics(simd, algorithms, method, n_features, metric, params):
    X = make_blobs(450, n_features + (metric == "correlation"))
    expected = hierarchy.linkage(pdist(X, metric, **params), method)
    assert_same_tree(link_rows(X, method, metric, **params), expected, rtol=1e-8)


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_binary_metrics(simd, algorithms, method, metric):
    X = np.random.default_rng(0).random((400, 13)) < 0.3
    assert_merges_closest_pairs(link_rows(X, method, metric), pdist(X, metric), method)


@pytest.mark.parametrize("method", ["single", "average", "ward", "median"])
@pytest.mark.parametrize("n_features", [60, 700])
def test_sparse_rows(method, n_features):
    X = sparse.random(400, n_features, density=0.11, format="csr", random_state=0)
    assert_merges_closest_pairs(link_rows(X, method), pdist(X.toarray()), method)


@pytest.mark.parametrize("method", METHODS)
def test_precomputed_float32_distances(method):
    distances = pdist(make_blobs(250, 4)).astype(np.float32)
    assert_merges_closest_pairs(
        link_rows(squareform(distances), method, "precomputed"), distances, method
    )
    assert_merges_closest_pairs(link_condensed(distances.repeat(2)[::2], method), distances, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cache_size", [4, 9, 40])
def test_small_row_cache_writes_back_to_the_matrix(simd, monkeypatch, method, cache_size):
    monkeypatch.setattr(matrix, "_CACHE_ELEMENTS", 300 * cache_size)
    distances, sizes = pdist(make_blobs(300, 3)), np.random.default_rng(0).uniform(1, 3, 300)
    expected = link_condensed(distances, method, sizes)
    assert_array_equal(link_condensed(distances, method, sizes, overwrite=True), expected)


@pytest.mark.parametrize("method", ["single", "complete", "weighted"])
def test_few_tied_rows_merge_in_scipys_order(method):
    X = np.random.default_rng(0).integers(9, size=(200, 4))
    assert_array_equal(link_rows(X, method, "cityblock"), hierarchy.linkage(X, method, "cityblock"))


@pytest.mark.parametrize("method", ANY_METRIC)
def test_maximum_float_distances_give_a_valid_tree(method):
    assert hierarchy.is_valid_linkage(link_condensed(np.full(780, np.finfo(float).max), method))


def test_callable_metric():
    X = make_blobs(30, 3)
    Z = link_rows(X, "average", lambda a, b: np.abs(a - b).sum())
    assert_same_tree(Z, hierarchy.linkage(X, "average", "cityblock"))


TIED_INPUTS = {
    "line": lambda rng: np.arange(700)[:, None],
    "chain": lambda rng: np.arange(700)[::-1, None] ** 2,
    "wide chain": lambda rng: np.arange(450)[:, None] ** 2 * np.ones(12),
    "grid": lambda rng: np.indices((27, 27)).reshape(2, -1).T,
    "cube": lambda rng: np.arange(640)[:, None] >> np.arange(10) & 1,
    "simplex": lambda rng: np.eye(620),
    "duplicates": lambda rng: rng.integers(20, size=(800, 2)),
    "few duplicates": lambda rng: make_blobs(620, 9)[np.r_[:620, [5] * 30]],
    "one point": lambda rng: np.ones((400, 2)),
    "two points": lambda rng: rng.integers(2, size=(400, 1)),
    "signed zeros": lambda rng: rng.choice([0.0, -0.0], (400, 20)),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", TIED_INPUTS)
def test_ties_merge_a_closest_pair(simd, algorithms, method, name):
    X = TIED_INPUTS[name](np.random.default_rng(0))
    distances = pdist(X)
    assert_merges_closest_pairs(link_rows(X, method), distances, method)
    assert_merges_closest_pairs(link_condensed(distances, method), distances, method)


@pytest.mark.parametrize("method", ANY_METRIC)
def test_tied_distances_never_reuse_a_cluster(method):
    Z = link_rows(list(itertools.product([0, 1], repeat=4)) * 2, method, "hamming")
    assert hierarchy.is_valid_linkage(Z)
    assert hierarchy.is_monotonic(Z)
    assert (Z[:, 2] == 0).sum() == 16
    assert Z[-1, 3] == 32


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(50, 2), (700, 2), (700, 24)])
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-200, 2.0**300, 2.0**1000])
def test_extreme_scales(algorithms, method, shape, scale):
    X = make_blobs(*shape)
    expected = hierarchy.linkage(X, method) * [1, 1, scale, 1]
    assert_same_tree(link_rows(X * scale, method), expected)
    assert_same_tree(link_condensed(pdist(X) * scale, method), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_features", [2, 24])
@pytest.mark.parametrize("shifts", [[1e12], [0, 1e5], [-1e9, 1e9], [0] * 699 + [1e40]])
def test_far_from_the_origin(simd, algorithms, method, n_features, shifts):
    X = make_blobs(700, n_features) + np.resize(shifts, (700, 1))
    assert_merges_closest_pairs(link_rows(X, method), pdist(X), method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(40, 2), (900, 2), (700, 20)])
@pytest.mark.parametrize("decades", [1, 15])
def test_initial_sizes(simd, algorithms, method, shape, decades):
    X = make_blobs(*shape)
    sizes = 10 ** np.random.default_rng(1).uniform(-decades, decades, len(X))
    distances = pdist(X)
    assert_merges_closest_pairs(link_rows(X, method, sizes=sizes), distances, method, sizes)
    assert_merges_closest_pairs(link_condensed(distances, method, sizes), distances, method, sizes)


@pytest.mark.parametrize("method", METHODS)
def test_integer_sizes_equal_repeated_rows(algorithms, method):
    X, sizes = make_blobs(400, 3), np.random.default_rng(1).integers(1, 3, 400)
    expected = hierarchy.linkage(X.repeat(sizes, axis=0), method)[-399:, 2]
    assert_allclose(link_rows(X, method, sizes=sizes.astype(float))[:, 2], expected, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(5000, 2), (1500, 30), (500, 300)])
def test_result_is_bit_identical_for_any_thread_count(method, shape):
    X = np.round(make_blobs(*shape) * 20)
    trees = []
    for n_threads in (1, 3):
        with config_context(n_threads=n_threads):
            trees.append(link_rows(X, method))
    assert_array_equal(*trees)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("value", "message"),
    [(-2, "negative distance"), (np.nan, "non-finite"), (np.inf, "non-finite")],
)
def test_invalid_distances_are_reported_with_their_rows(method, value, message):
    with pytest.raises(ValueError, match=f"{message}.* rows 0 and 2"):
        link_condensed(np.array([1, value, 3]), method)
    with pytest.raises(ValueError, match=f"{message}.* rows 2 and 3"):
        link_condensed(np.array([1, 1, 1, 1, 1, value]), method)


@pytest.mark.parametrize("method", ["ward", "centroid", "median"])
def test_huge_distance_does_not_underflow_the_others(method):
    assert link_condensed(np.array([5, 7, 1e200, 5, 1e200, 1e200]), method)[0, 2] == 5
    with pytest.raises(ValueError, match="too far apart"):
        link_condensed(np.array([5, 7, 1e300, 5, 1e300, 1e300]), method)


def test_invalid_length_raises():
    with pytest.raises(ValueError, match=r"n\(n-1\)/2"):
        link_condensed(np.ones(4), "single")


def test_overflowing_heights_raise():
    with pytest.raises(ValueError, match="too large"):
        link_rows(np.array([[-1e308], [0], [1e308]]), "complete")


@pytest.mark.parametrize(
    ("method", "metric"), [("single", "euclidean"), ("ward", "euclidean"), ("average", "cosine")]
)
def test_matrix_free_methods_use_little_memory(method, metric):
    Z, peak = measure_peak_bytes(
        link_rows, np.random.default_rng(0).random((50000, 2)), method, metric
    )
    assert hierarchy.is_valid_linkage(Z)
    assert peak < 40e6


@pytest.mark.parametrize("method", ["complete", "average", "weighted"])
@pytest.mark.parametrize("n_features", [2, 100])
def test_peak_memory_is_below_half_a_condensed_matrix(method, n_features):
    n = 4000
    X = np.random.default_rng(0).normal(size=(n, n_features))
    assert measure_peak_bytes(link_rows, X, method)[1] < 2 * 4 * n * n / 4


def test_memory_error_names_the_matrix_free_methods(monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 1e8)
    X = make_blobs(100000, 2)
    with pytest.raises(MemoryError, match=r"GB.*'single', 'ward'"):
        link_rows(X, "complete")
    with pytest.raises(MemoryError, match=r"40\.0 GB"):
        link_rows(X, "single", "braycurtis")


def test_low_memory_limit_contracts_further(monkeypatch):
    X = make_blobs(2000, 30)
    expected = link_rows(X, "complete")
    for module in (memory, members):
        monkeypatch.setattr(module, "get_memory_limit", lambda: 2e6)
    assert_same_tree(link_rows(X, "complete"), expected)


@pytest.mark.parametrize("n_features", [2, 4])
def test_spanning_tree_of_far_groups(simd, algorithms, n_features):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(3000, n_features))
        + rng.uniform(0, 200, (9, n_features))[rng.integers(9, size=3000)]
    )
    assert_same_tree(link_rows(X, "single"), hierarchy.linkage(X, "single"))


def test_more_pairs_than_32_bits_count():
    Z = link_rows(np.arange(66000.0)[:, None], "single")
    assert_array_equal(Z[:, 2], np.ones(65999))
    assert Z[-1, 3] == 66000


def test_one_row_has_no_merges():
    assert link_rows([[1.0, 2.0]], "ward").shape == (0, 4)


def test_merges_identify_a_cluster_by_any_row():
    Z = merges_to_linkage(np.array([[0, 1], [2, 3], [3, 1]]), np.array([1.0, 1, 5]))
    assert_array_equal(Z, [[0, 1, 1, 2], [2, 3, 1, 2], [4, 5, 5, 4]])


@pytest.mark.parametrize("method", METHODS)
def test_partial_tiles(simd, method):
    for n in range(2, 36):
        X = make_blobs(n, 1 + n % 19, seed=n)
        assert_same_tree(link_rows(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "cosine", "sqeuclidean"])
def test_few_rows_under_other_metrics(simd, method, metric):
    X = make_blobs(45, 7)
    assert_same_tree(link_rows(X, method, metric), hierarchy.linkage(X, method, metric), rtol=1e-8)


@pytest.mark.parametrize("method", ["single", "ward"])
def test_more_rows_than_the_bucket_search_accepts(simd, method):
    X = make_blobs(2100, 130)
    assert_same_tree(link_rows(X, method), hierarchy.linkage(X, method))


def test_many_merges_are_sorted_and_relabeled():
    spacings = np.random.default_rng(0).permutation(70000) + 1.0
    Z = link_rows(np.r_[0, spacings.cumsum()][::-1, None], "single")
    assert_array_equal(Z[:, 2], np.sort(spacings))
    assert_array_equal(Z[0, :2], 70000 - spacings.argmin() - np.array([1, 0]))


@pytest.mark.parametrize("method", ["complete", "average"])
def test_memory_error_precedes_the_search_of_all_rows(monkeypatch, method):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 7e9)
    monkeypatch.setattr(
        link_module, "RowSearch", lambda points: pytest.fail("all rows were searched")
    )
    with pytest.raises(MemoryError, match="'single', 'ward'"):
        link_rows(np.random.default_rng(0).normal(size=(180_000, 50)), method)


@pytest.mark.parametrize(("method", "metric"), [("ward", "euclidean"), ("average", "sqeuclidean")])
@pytest.mark.parametrize(("n_hubs", "hub_scale"), [(1, 0), (16, 0), (16, 0.01)])
def test_hubs_do_not_multiply_the_searches(monkeypatch, method, metric, n_hubs, hub_scale):
    X = np.random.default_rng(0).normal(size=(2000, 100))
    X[:n_hubs] *= hub_scale
    refill_lists = Mock(wraps=centers._refill_lists)
    monkeypatch.setattr(centers, "_refill_lists", refill_lists)
    heights = link_rows(X, method, metric)[:, 2]
    assert refill_lists.call_count < len(X) / 8
    assert_allclose(heights, hierarchy.linkage(X, method, metric)[:, 2], rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("forced", [*Algorithm, *Search])
def test_forced_implementation_matches_scipy(method, forced):
    X = make_blobs(700, 3)
    expected = hierarchy.linkage(X, method)
    with force_implementations(forced, *LIST_ALGORITHMS):
        assert_same_tree(link_rows(X, method), expected)
        assert_same_tree(link_condensed(pdist(X), method), expected)


def test_override_applies_only_to_applicable_methods_within_its_context():
    with force_implementations(Algorithm.SLINK):
        assert planning.plan_linkage(METHODS["single"], 10) is Algorithm.SLINK
        assert planning.plan_linkage(METHODS["ward"], 10) is Algorithm.ROW_CACHE
    assert planning.plan_linkage(METHODS["single"], 10) is Algorithm.PRIM
