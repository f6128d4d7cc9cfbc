import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import pairwise_distances

import fastclust
import fastclust.fuzzy
import fastclust.hierarchy
import fastclust.metrics
from fastclust import AgglomerativeClustering, KMedoids
from fastclust._methods.distances import (
    METRICS,
    VectorSpace,
    build_query_space,
    build_space,
    canonicalize_metric,
    get_metric_spec,
)

KERNEL_METRICS = [
    *[(name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")],
    *[(name, {}) for name in ("correlation", "hamming", "jaccard", "seuclidean", "mahalanobis")],
    *[("minkowski", {"p": p}) for p in (0.5, 1, 1.5, 2, 3, 40, np.inf)],
    ("canberra", {}),
]


def make_rows(n, n_features, seed=0):
    X = np.random.default_rng(seed).integers(-2, 3, (n, n_features)) * 0.75
    X[:, 0] += 7 + np.arange(n) % 3
    return X


@pytest.mark.parametrize(("metric", "params"), KERNEL_METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_agree_with_scipy(simd, metric, params, dtype):
    for n, n_features in (13, 2), (70, 19), (301, 5):
        X = make_rows(n, n_features)
        expected = pdist(X, metric, **params)
        space = build_space(X.astype(dtype), metric, **params)
        tolerances = (
            {"rtol": 2e-5, "atol": 1e-6} if dtype == np.float32 else {"atol": 1e-12, "rtol": 1e-11}
        )
        assert isinstance(space, VectorSpace)
        np.testing.assert_allclose(space.compute_condensed(), expected, **tolerances)
        np.testing.assert_array_equal(space.compute_square(), squareform(space.compute_condensed()))
        i, j = np.random.default_rng(1).integers(n, size=(2, 9))
        np.testing.assert_allclose(
            space.compute_block(i, j), squareform(expected)[np.ix_(i, j)], **tolerances
        )
        np.testing.assert_allclose(
            space.compute_paired(i, j), squareform(expected)[i, j], **tolerances
        )


@pytest.mark.parametrize(
    ("metric", "params"), [*KERNEL_METRICS, ("dice", {}), ("cosine", {"w": [1, 2, 3]})]
)
def test_new_rows_are_measured_like_fitted_ones(metric, params):
    X = make_rows(30, 3)
    space = build_space(X, metric, **params)
    state = pickle.loads(pickle.dumps(space.take(np.array([4, 9])).export_state()))
    actual = build_query_space(state, X[:7].astype(np.float32)).compute_to_columns()
    np.testing.assert_allclose(actual, space.compute_square()[:7, [4, 9]], atol=1e-12)


@pytest.mark.filterwarnings("ignore:Data was converted")
@pytest.mark.parametrize("metric", ["braycurtis", "haversine", "nan_euclidean"])
def test_other_metrics_agree_with_scikit_learn(simd, metric):
    X = make_rows(60, 2)
    if metric == "nan_euclidean":
        X[::3, 1] = np.nan
    elif metric == "haversine":
        X[:, 0] = np.radians(8 * X[:, 0])
    expected = pairwise_distances(X, metric=metric)
    np.testing.assert_allclose(build_space(X, metric).compute_square(), expected, atol=1e-6)


@pytest.mark.parametrize("metric", ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"])
@pytest.mark.parametrize("params", [{}, {"w": np.arange(1.0, 8)}])
def test_boolean_metrics_agree_with_scipy(simd, metric, params):
    X = np.asfortranarray(np.arange(1, 128)[:, None] & 2 ** np.arange(7))
    space, expected = build_space(X, metric, **params), pdist(X != 0, metric, **params)
    np.testing.assert_allclose(space.compute_square(), squareform(expected), atol=1e-15)
    actual = space.compute_block(np.arange(5), slice(5, None))
    np.testing.assert_allclose(actual, squareform(expected)[:5, 5:], atol=1e-15)


def test_canberra_distances_of_huge_float32_values():
    X = np.float32([[3e38, 0], [1e38, 0], [-3e38, 0]])
    np.testing.assert_allclose(
        build_space(X, "canberra").compute_condensed(), [0.5, 1, 1], rtol=1e-6
    )


def test_callables_get_their_parameters_and_are_checked():
    X = make_rows(20, 3)
    space = build_space(X, lambda a, b, times: times * abs(a - b).sum(), times=2)
    np.testing.assert_allclose(space.compute_condensed(), 2 * pdist(X, "cityblock"))
    for value in -1, np.nan:
        with pytest.raises(ValueError, match="rows 0 and 1"):
            build_space(X, lambda a, b, value=value: value).compute_condensed()


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "chebyshev"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_rows_agree_with_dense(metric, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(90, 200)) * (rng.random((90, 200)) < 0.06)).astype(dtype)
    X[1] = X[0]
    space = build_space(sparse.csr_matrix(X), metric)
    np.testing.assert_allclose(space.compute_square(), cdist(X, X, metric), rtol=1e-5, atol=1e-12)
    assert space.compute_condensed()[0] == 0
    for new in X[:5], sparse.csc_array(X[:5]):
        actual = build_query_space(space.export_state(), new).compute_to_columns()
        np.testing.assert_allclose(actual, space.compute_square()[:5], rtol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rows_far_from_the_origin_keep_their_precision(container):
    X = np.zeros((2, 40))
    X[:, 0] = 1e9, 1e9 + 0.25
    assert build_space(container(X)).compute_condensed() == 0.25


@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", "cosine", "correlation", "mahalanobis"]
)
@pytest.mark.parametrize(
    ("magnitude", "dtype"), [(1e300, "f8"), (1e-300, "f8"), (1e30, "f4"), (1e-30, "f4")]
)
def test_extreme_magnitudes(metric, magnitude, dtype):
    X = make_rows(20, 3)
    expected = pdist(X, metric) * (magnitude if metric in ("euclidean", "cityblock") else 1)
    actual = build_space((X * magnitude).astype(dtype), metric).compute_condensed()
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6 * expected.max())


def test_results_do_not_depend_on_the_thread_count():
    X = np.random.default_rng(0).random((700, 9), np.float32)
    with fastclust.config_context(n_threads=1):
        expected = build_space(X).compute_condensed()
    with fastclust.config_context(n_threads=3):
        np.testing.assert_array_equal(build_space(X).compute_condensed(), expected)


def test_precomputed_matrices_are_used_in_place():
    D = squareform(pdist(make_rows(9, 3)))
    space = build_space(D, "precomputed")
    assert space.rows is D
    np.testing.assert_array_equal(space.compute_condensed(), squareform(D))
    actual = build_query_space(
        space.take(np.array([5, 2])).export_state(), D[:3]
    ).compute_to_columns()
    np.testing.assert_array_equal(actual, D[:3, [5, 2]])
    space.check_symmetric()
    D[7, 3] += 1
    with pytest.raises(ValueError, match="rows 3 and 7"):
        space.check_symmetric()


def test_aliases():
    assert list(map(canonicalize_metric, ["l2", "manhattan", "Cheb"])) == [
        "euclidean",
        "cityblock",
        "chebyshev",
    ]


@pytest.mark.parametrize("metric", [name for name, spec in METRICS.items() if spec.has_kernel])
def test_a_metric_record_describes_its_space(metric):
    X, spec = np.pad(make_rows(30, 3), [(0, 0), (0, 40)]), get_metric_spec(metric)
    assert {canonicalize_metric(alias) for alias in (metric, *spec.aliases.split())} == {metric}
    if spec.preparation == "whiten":
        X = X[:, :3]
    space = build_space(sparse.csr_array(X), metric)
    assert sparse.issparse(space.rows) == spec.supports_sparse
    factor = 1 if spec.preparation else 4**spec.degree
    expected = factor * space.compute_condensed()
    np.testing.assert_allclose(build_space(4 * X, metric).compute_condensed(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("X", "metric", "params", "message"),
    [
        ([[1, 2], [0, 0]], "cosine", {}, "Row 1 of X is all zeros"),
        (sparse.csr_array(np.eye(20)[:, :19]), "cosine", {}, "Row 19 of X is all zeros"),
        ([[1, 2, 3], [0.1, 0.1, 0.1]], "correlation", {}, "Row 1 of X is constant"),
        ([[1, 2], [1, 3]], "seuclidean", {}, "Column 0 is constant"),
        ([[1, 2], [2, 4], [4, 8]], "mahalanobis", {}, "singular"),
        ([[1, 2], [1, 3]], "minkowski", {"p": 0}, "'p' parameter"),
        ([[0, 0], [41.6, -87.3]], "haversine", {}, r"row 1.*latitude 41.6.*np.radians"),
        ([[1.3, 103.8], [1.4, 103.9]], "haversine", {}, r"row 0.*longitude 103.8.*np.radians"),
        ([[0, 0, 0], [1, 1, 1]], "haversine", {}, "two columns"),
        ([[1, 2], [1, 3]], "taxi", {}, "'metric' parameter"),
        ([[1, 2], [1, np.nan]], "euclidean", {}, "NaN at row 1, column 1"),
        ([[1e300], [0]], "sqeuclidean", {}, "rows 0 and 1 is too large"),
        ([[0, 1, 2], [1, 0, 3]], "precomputed", {}, "square"),
        ([[0, -1], [-1, 0]], "precomputed", {}, "negative distance"),
        (np.zeros((3_000_000, 1)), "euclidean", {}, "GB of memory"),
    ],
)
def test_invalid_input_is_named_in_the_error(X, metric, params, message):
    with pytest.raises(ValueError, match=message):
        build_space(X, metric, **params).compute_condensed()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_fill_value_that_would_erase_the_other_distances_is_rejected(container):
    X = np.pad(make_rows(20, 3), [(0, 0), (0, 40)])
    filled, labels = X.copy(), np.arange(20) % 3
    filled[7, 1] = -1e300
    model = AgglomerativeClustering(3, linkage="average", prediction_data=True).fit(container(X))
    for call in (
        fastclust.hierarchy.linkage,
        fastclust.KMedoids(3).fit,
        fastclust.ISODATA(3).fit,
        fastclust.FuzzyCMeans(3).fit,
        lambda _: fastclust.fuzzy.cmeans(filled.T, 3, 2, 1e-3, 10),
        model.predict,
        lambda X: fastclust.metrics.silhouette_score(X, labels),
        lambda X: fastclust.metrics.calinski_harabasz_score(X, labels),
    ):
        with pytest.raises(ValueError, match="row 7"):
            call(container(filled))
    actual = build_space(container(filled), "cityblock").compute_condensed()
    np.testing.assert_allclose(actual, pdist(filled, "cityblock"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precomputed_values_that_round_below_zero_count_as_zero(dtype):
    clean = squareform(np.array([0, 0.5, 0.5], dtype))
    rounded = np.where(clean == 0, -2 * np.finfo(dtype).eps, clean)
    np.testing.assert_array_equal(build_space(rounded, "precomputed").compute_square(), clean)
    assert rounded.min() < 0
    for invalid in np.where(clean == 0, -1e-4, clean), (clean - 0.1) * 1e-20:
        with pytest.raises(ValueError, match="negative distance"):
            build_space(invalid, "precomputed")


def test_a_huge_distance_does_not_hide_asymmetry():
    matrix = squareform(np.arange(1.0, 11))
    matrix[0, 1] = matrix[1, 0] = 1e9
    matrix[2, 3] *= 2
    with pytest.raises(ValueError, match="rows 2 and 3"):
        build_space(matrix, "precomputed").check_symmetric()


@pytest.mark.parametrize("factor", [1e-300, 1, 1e200, 1e306])
@pytest.mark.parametrize(
    "make_model",
    [
        lambda: KMedoids(2, metric="precomputed", random_state=0),
        lambda: AgglomerativeClustering(2, metric="precomputed", linkage="single"),
        lambda: AgglomerativeClustering(2, metric="precomputed", linkage="complete"),
        lambda: AgglomerativeClustering(2, metric="precomputed", linkage="average"),
    ],
)
def test_precomputed_predictions_hold_at_any_magnitude(make_model, factor):
    x = np.r_[np.linspace(0, 1, 40), np.linspace(90, 100, 30)]
    distances = np.abs(x[:, None] - x) * factor
    model = make_model().fit(distances)
    np.testing.assert_array_equal(model.labels_ == model.labels_[0], x < 50)
    np.testing.assert_array_equal(model.predict(distances[::-1]), model.labels_[::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_haversine_accepts_the_poles_and_checks_new_rows(dtype):
    poles = np.radians(np.array([[90, 360], [-90, -180]], dtype))
    space = build_space(poles, "haversine")
    np.testing.assert_allclose(space.compute_condensed(), np.pi, rtol=1e-6)
    with pytest.raises(ValueError, match="radians"):
        build_query_space(space.export_state(), np.degrees(poles))


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_haversine_trees_match_those_of_the_distances(method):
    X = np.random.default_rng(0).uniform([-1.5, -3.1], [1.5, 3.1], (1500, 2))
    expected = fastclust.hierarchy.linkage(build_space(X, "haversine").compute_condensed(), method)
    np.testing.assert_allclose(fastclust.hierarchy.linkage(X, method, "haversine"), expected)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", "hamming", "seuclidean", "braycurtis"]
)
@pytest.mark.parametrize(
    "convert",
    [
        lambda column: column[:, None],
        lambda column: column[:, None].tolist(),
        lambda column: sparse.csr_array(column[:, None]),
        lambda column: pd.DataFrame({"a": column, "b": 0.5}),
        lambda column: pd.DataFrame({"a": pd.array(column, "Int64")}),
    ],
)
def test_integers_beyond_float64_precision_are_rejected(metric, convert):
    X = convert(2**60 + np.array([0, 1, 100, 101]))
    for call in (
        KMedoids(2, metric).fit,
        AgglomerativeClustering(2, metric=metric, linkage="average").fit,
        lambda X: fastclust.hierarchy.linkage(X, "average", metric),
    ):
        with pytest.raises(ValueError, match="float64 cannot tell apart"):
            call(X)


def test_a_missing_value_is_reported_with_its_column_name():
    frame = pd.DataFrame({"age": [1, 2, 3], "income": [1, np.nan, 3]})
    for call in KMedoids(2).fit, AgglomerativeClustering(2).fit, fastclust.hierarchy.linkage:
        with pytest.raises(ValueError, match="row 1, column 'income'"):
            call(frame)
