import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclust import config_context
from fastclust._methods.distances import build_query_space, build_space
from fastclust._methods.neighbors import blocks, find_nearest_neighbors, planning, search
from fastclust._methods.neighbors.planning import Search, force_implementations
from oracles.spectral import find_nearest


@pytest.fixture(autouse=True)
def lower_ivf_thresholds(monkeypatch):
    monkeypatch.setattr(planning, "_MIN_IVF_COLUMN_BYTES", 2700)
    monkeypatch.setattr(search, "_MAX_EXACT_ROWS", 1000)


def make_blobs(n, n_features, seed=0):
    rng = np.random.default_rng(seed)
    return 4 * rng.normal(size=(7, n_features))[rng.integers(7, size=n)] + rng.normal(
        size=(n, n_features)
    )


def assert_nearest(actual, distances, skip_self, rtol=1e-9):
    _, expected = find_nearest(distances, actual.indices.shape[1], skip_self)
    np.testing.assert_allclose(actual.distances, expected, rtol=rtol, atol=rtol * expected.mean())
    listed = np.take_along_axis(distances, actual.indices, 1)
    np.testing.assert_allclose(listed, expected, rtol=rtol, atol=rtol * expected.mean())
    assert np.diff(np.sort(actual.indices), axis=1).all()
    assert not (skip_self and (actual.indices == np.arange(len(listed))[:, None]).any())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("n", "n_features"), [(9, 3), (301, 1), (700, 2), (500, 7), (333, 8), (301, 40), (900, 37)]
)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev"])
def test_every_search_finds_the_nearest_rows(simd, dtype, n, n_features, metric):
    X = make_blobs(n, n_features).astype(dtype)
    actual = find_nearest_neighbors(build_space(X, metric), 8, skip_self=True)
    assert_nearest(actual, cdist(X, X, metric), True, 1e-5 if dtype == "f4" else 1e-9)


@pytest.mark.parametrize("n_features", [3, 20])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "canberra", "mahalanobis"])
def test_other_metrics(n_features, metric):
    X = make_blobs(700, n_features)
    params = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    actual = find_nearest_neighbors(build_space(X, metric), 5, skip_self=True)
    assert_nearest(actual, cdist(X, X, metric, **params), True, 1e-6)


@pytest.mark.parametrize("n_queries", [1, 400])
@pytest.mark.parametrize("n_features", [2, 20])
def test_new_rows(simd, n_features, n_queries):
    X, queries = make_blobs(800, n_features), 3 * make_blobs(n_queries, n_features, seed=1)
    actual = find_nearest_neighbors(build_query_space(build_space(X).export_state(), queries), 3)
    assert_nearest(actual, cdist(queries, X), False)


@pytest.mark.parametrize(
    ("n_features", "metric"), [(3, "euclidean"), (12, "euclidean"), (30, "cityblock")]
)
def test_ties_go_to_the_lowest_row(simd, n_features, metric):
    rng = np.random.default_rng(0)
    X = rng.permutation(
        np.unique(rng.integers(12 if n_features == 3 else 2, size=(1100, n_features)), axis=0)
    )
    actual = find_nearest_neighbors(build_space(X, metric), 9, skip_self=True)
    np.testing.assert_array_equal(actual.indices, find_nearest(cdist(X, X, metric), 9, True)[0])


@pytest.mark.parametrize("n_features", [2, 16])
@pytest.mark.parametrize(
    "case", ["duplicates", "all equal", "large offset", "mixed scales", "every row"]
)
def test_degenerate_rows(simd, n_features, case):
    X, k = make_blobs(700, n_features), 6
    if case == "duplicates":
        X[100:500] = X[0]
    elif case == "all equal":
        X[:] = 1
    elif case == "large offset":
        X += 1e9 * (np.arange(700) % 2)[:, None]
    elif case == "mixed scales":
        X *= 10.0 ** (np.arange(700) % 3 * 30 - 30)[:, None]
    else:
        X, k = X[:260], 259
    actual = find_nearest_neighbors(build_space(X), k, skip_self=True)
    np.testing.assert_allclose(actual.distances, find_nearest(cdist(X, X), k, True)[1], rtol=1e-9)
    assert_nearest(actual, cdist(X, X), True)


@pytest.mark.parametrize("n_features", [2, 16])
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-200, 2.0**300, 2.0**1000])
def test_neighbors_are_scale_invariant(n_features, scale):
    X = make_blobs(700, n_features)
    plain, scaled = (
        find_nearest_neighbors(build_space(X * s), 4, skip_self=True) for s in (1, scale)
    )
    np.testing.assert_array_equal(scaled.indices, plain.indices)
    np.testing.assert_allclose(scaled.distances / scale, plain.distances)


def test_sparse_rows(simd):
    X = sparse.random(300, 400, density=0.05, format="csr", rng=0)
    actual = find_nearest_neighbors(build_space(X), 5, skip_self=True)
    assert_nearest(actual, cdist(X.toarray(), X.toarray()), True)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_approximate_search_has_high_recall_for_any_thread_count(simd, metric):
    space = build_space(make_blobs(5000, 12), metric)
    expected = find_nearest_neighbors(space, 10, skip_self=True)
    runs = []
    for n_threads in 1, 3:
        with config_context(n_threads=n_threads):
            runs.append(find_nearest_neighbors(space, 10, skip_self=True, exact=False))
    np.testing.assert_array_equal(runs[0].indices, runs[1].indices)
    assert 0.95 < (runs[0].distances <= expected.distances[:, -1:]).mean() < 1


def test_incomplete_approximate_lists_are_completed(monkeypatch):
    monkeypatch.setattr(blocks, "TARGET_RECALL", 0.01)
    actual = find_nearest_neighbors(build_space(make_blobs(1200, 12), "cityblock"), 40, exact=False)
    assert np.isfinite(actual.distances).all()
    assert actual.indices.max() < 1200


def test_more_neighbors_than_rows_raise():
    with pytest.raises(ValueError, match="n_neighbors"):
        find_nearest_neighbors(build_space(make_blobs(5, 2)), 5, skip_self=True)


@pytest.mark.parametrize("forced", [Search.KD_TREE, Search.IVF, Search.SCAN])
def test_forced_search_finds_the_nearest_rows(forced):
    X = make_blobs(200, 9)
    space = build_space(X)
    with force_implementations(forced):
        assert planning.plan_knn_search(space, 2) is forced
        assert_nearest(find_nearest_neighbors(space, 4), cdist(X, X), False)
    assert planning.plan_knn_search(space, 2) is Search.SCAN
