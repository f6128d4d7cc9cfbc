import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from classic import get_partition, make_column, make_five_gaussians
from fastclust import AgglomerativeClustering, hierarchy
from fastclust._methods.trees import METHODS
from oracles.trees import compute_cluster_distance

X, NEW = np.split(np.random.default_rng(0).normal(size=(110, 3)), [70])
POSITIVE_WEIGHTS = "weights are cluster sizes, so they must be positive"


@parametrize_with_checks(
    [AgglomerativeClustering(), AgglomerativeClustering(linkage="average")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": POSITIVE_WEIGHTS,
        "check_sample_weight_equivalence_on_sparse_data": POSITIVE_WEIGHTS,
    },
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize("cut", [(1, None), (9, None), (70, None), (None, 0.8)])
def test_the_attributes_match_scikit_learn(linkage, cut):
    options = {"linkage": linkage, "distance_threshold": cut[1], "compute_distances": True}
    actual = AgglomerativeClustering(cut[0], **options).fit(X)
    expected = cluster.AgglomerativeClustering(cut[0], **options).fit(X)
    assert get_partition(actual.labels_) == get_partition(expected.labels_)
    if linkage != "single":  # where scikit-learn leaves siblings in no particular order
        assert_array_equal(actual.labels_, expected.labels_, strict=True)
    assert_array_equal(actual.children_, np.sort(expected.children_), strict=True)
    for name in "distances_", "n_clusters_", "n_leaves_", "n_connected_components_":
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-10)


def test_five_gaussians():
    def compute_rand_scores(linkage):
        model, datasets = (
            AgglomerativeClustering(5, linkage=linkage),
            map(make_five_gaussians, range(10)),
        )
        return [adjusted_rand_score(groups, model.fit_predict(rows)) for rows, groups in datasets]

    assert min(compute_rand_scores("average")) > 0.9
    single = sorted(compute_rand_scores("single"))  # outliers become clusters
    assert single[-2] < 0.25
    assert single[-1] < 0.5


def test_single_linkage_follows_two_arcs(two_arcs):
    rows, arcs = two_arcs
    assert get_partition(
        AgglomerativeClustering(linkage="single").fit_predict(rows)
    ) == get_partition(arcs)


@pytest.mark.parametrize("linkage", METHODS)
def test_cuts_of_one_tree_equal_separate_fits(linkage):
    model = AgglomerativeClustering(linkage=linkage).fit(X)
    assert_array_equal(model.linkage_matrix_, hierarchy.linkage(X, linkage))
    for k, other in zip((1, 5, 70), clone(model)._fit_each(X, [1, 5, 70]), strict=True):
        labels = AgglomerativeClustering(k, linkage=linkage).fit_predict(X)
        assert len(set(labels)) == other.n_clusters_ == k
        assert_array_equal(model.cut(k), labels)
        assert_array_equal(other.labels_, labels)
    assert model.n_clusters_ == 2


def test_the_threshold_is_strict_unlike_that_of_fcluster():
    model = AgglomerativeClustering(None, distance_threshold=2, linkage="single").fit(
        make_column(0, 1, 3)
    )
    assert model.n_clusters_ == 2
    assert hierarchy.fcluster(model.linkage_matrix_, 2, "distance").max() == 1


def test_cuts_with_inversions():
    model = AgglomerativeClustering(3, linkage="centroid").fit([[0, 0], [2, 0], [1, 1.8], [9, 0]])
    assert get_partition(model.labels_) == [[0, 1], [2], [3]]
    assert get_partition(model.cut(distance_threshold=1.9)) == [[0], [1], [2], [3]]


@pytest.mark.parametrize("linkage", METHODS)
def test_predict_takes_the_nearest_cluster_under_the_linkage(simd, linkage):
    model = AgglomerativeClustering(6, linkage=linkage, prediction_data=True).fit(X)
    clusters = [np.flatnonzero(model.labels_ == label) for label in range(6)]
    expected = [
        np.argmin(
            [
                compute_cluster_distance(model.linkage_matrix_, D, X, c, new, linkage)
                for c in clusters
            ]
        )
        for new, D in zip(NEW, cdist(NEW, X), strict=True)
    ]
    assert_array_equal(model.predict(NEW), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(np.float32(NEW)), expected)
    for scale in 1e-300, 1e300:
        assert_array_equal(clone(model).fit(X * scale).predict(NEW * scale), expected)
    assert_array_equal(model.fit(sparse.csr_array(X)).predict(sparse.csr_array(NEW)), expected)


@pytest.mark.parametrize("linkage", METHODS)
def test_very_sparse_rows(linkage):
    rows = sparse.random_array((80, 400), density=0.08, rng=0, format="csr")
    model, dense = AgglomerativeClustering(4, linkage=linkage, prediction_data=True), rows.toarray()
    expected = clone(model).fit(dense[:60]).predict(dense)
    assert_array_equal(model.fit(rows[:60]).predict(rows), expected)


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "pairwise_median"])
def test_all_forms_of_a_metric_agree(linkage):
    model = AgglomerativeClustering(5, linkage=linkage, metric="manhattan", prediction_data=True)
    labels, predicted = model.fit_predict(X), model.predict(NEW)
    for metric in "l1", manhattan_distances, lambda u, v: np.abs(u - v).sum():
        assert_array_equal(model.set_params(metric=metric).fit_predict(X), labels)
        assert_array_equal(model.predict(NEW), predicted)
    model.set_params(metric="precomputed")
    assert_array_equal(model.fit_predict(cdist(X, X, "cityblock")), labels)
    assert_array_equal(model.predict(cdist(NEW, X, "cityblock")), predicted)


@pytest.mark.parametrize("linkage", ["ward", "average", "centroid", "pairwise_median"])
def test_weights_act_as_repeated_rows(linkage):
    weights = np.random.default_rng(1).integers(1, 5, len(X))
    weighted = AgglomerativeClustering(5, linkage=linkage, prediction_data=True).fit(
        X, sample_weight=weights
    )
    repeated = clone(weighted).fit(X.repeat(weights, axis=0))
    assert get_partition(weighted.labels_.repeat(weights)) == get_partition(repeated.labels_)
    assert get_partition(weighted.predict(NEW)) == get_partition(repeated.predict(NEW))


@pytest.mark.parametrize("linkage", ["single", "average"])
def test_gower_on_a_data_frame(linkage):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"age": [20, 22, None, 70], "town": ["a", "a", "b", "b"]})
    model = AgglomerativeClustering(linkage=linkage, metric="gower", prediction_data=True).fit(
        frame
    )
    assert get_partition(model.labels_) == [[0, 1], [2, 3]]
    assert model.feature_names_in_.tolist() == ["age", "town"]
    new = pandas.DataFrame({"age": [65, 25], "town": ["b", "a"]})
    assert_array_equal(model.predict(new), model.labels_[[3, 0]])


def test_predict_depends_only_on_the_fit():
    rows, weights = X.copy(), np.arange(1.0, 71)
    model = AgglomerativeClustering(4).fit(rows, sample_weight=weights)
    expected = model.predict(NEW)
    rows[:], weights[:] = 0, 1
    assert_array_equal(model.set_params(linkage="single", metric="l1").predict(NEW), expected)


def test_pipeline_and_grid_search():
    rows, groups = make_five_gaussians(0, 300)
    pipeline = make_pipeline(StandardScaler(), AgglomerativeClustering())
    grid = {"agglomerativeclustering__n_clusters": [2, 5, 12]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2).fit(rows, groups)
    assert search.best_estimator_[-1].n_clusters == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": 99}, "n_clusters=99"),
        ({"n_clusters": None}, "Exactly one"),
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": None, "distance_threshold": -1}, "distance_threshold"),
        ({"distance_threshold": 1, "compute_full_tree": False}, "must be True"),
        ({"compute_full_tree": "yes"}, "compute_full_tree"),
        ({"linkage": "mean"}, "linkage"),
        ({"metric": "cosine"}, "Ward can only work with euclidean"),
        ({"metric": "precomputed", "linkage": "single"}, "should be square"),
        ({"memory": 3}, "memory"),
        ({"connectivity": np.ones((3, 3))}, "shape for connectivity"),
        ({"connectivity": np.full((70, 70), np.nan)}, "connectivity contains NaN"),
        ({"connectivity": np.ones((70, 70)), "linkage": "median"}, "connectivity works with"),
    ],
)
def test_a_rejected_fit_changes_nothing(options, message):
    model = AgglomerativeClustering().fit(NEW[:, :2]).set_params(**options)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert pickle.dumps(model) == before


def test_a_refit_drops_stale_distances():
    model = AgglomerativeClustering(compute_distances=True).fit(X)
    assert not hasattr(model.set_params(compute_distances=False).fit(X), "distances_")


def test_cut_needs_a_fit():
    with pytest.raises(NotFittedError):
        AgglomerativeClustering().cut(2)


@pytest.mark.parametrize("linkage", METHODS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_training_rows_are_stored_only_on_request(linkage, container):
    def count_stored_rows(model):
        stored = pickle.dumps(model.fit(container(X)))
        return sum(row[0].tobytes() in stored for row in X)

    has_centers = linkage in ("ward", "centroid", "median")
    model = AgglomerativeClustering(1, linkage=linkage, prediction_data=True)
    assert count_stored_rows(model) == (0 if has_centers else len(X))
    assert hasattr(model.set_params(prediction_data=False), "predict")
    assert count_stored_rows(model) == 0
    assert hasattr(model, "predict") == hasattr(clone(model), "predict") == has_centers


@pytest.mark.parametrize("metric", ["cosine", "gower", manhattan_distances])
def test_predict_without_prediction_data_names_the_remedy(metric):
    model = AgglomerativeClustering(linkage="average", metric=metric).fit(X)
    assert len(pickle.dumps(model)) < model.linkage_matrix_.nbytes * 2 + 1000
    with pytest.raises(ValueError, match="prediction_data=True"):
        model.set_params(prediction_data=True).predict(NEW)


@pytest.mark.parametrize("linkage", METHODS)
@pytest.mark.parametrize("n_copies", [20, 3000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_k_distinct_rows_give_k_clusters(linkage, n_copies, dtype):
    if linkage == "pairwise_median":
        n_copies //= 10
    distinct = np.array([[0.1, 3], [1.1, 3], [5, 3], [9, 3], [-4e9, 3]]).astype(dtype)
    expected = np.random.default_rng(0).permutation(np.repeat(range(5), [n_copies] * 2 + [1] * 3))
    labels = AgglomerativeClustering(5, linkage=linkage).fit_predict(distinct[expected])
    assert get_partition(labels) == get_partition(expected)
