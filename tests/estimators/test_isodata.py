import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from classic import GAUSSIAN_MEANS, get_partition, make_column, make_five_gaussians
from fastclust import ISODATA
from groups import add_sentinels, make_groups

EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the start is drawn from the rows"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks([ISODATA(2)], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("start", [1, 2, 12, 40])
@pytest.mark.parametrize("seed", range(10))
def test_five_gaussians_are_recovered(start, seed):
    X, groups = make_five_gaussians(seed)
    model = ISODATA(start, random_state=seed).fit(X)
    assert (model.n_clusters_, model.converged_) == (5, True)
    assert cdist(GAUSSIAN_MEANS, model.cluster_centers_).min(axis=1).max() < 0.3
    assert adjusted_rand_score(groups, model.labels_) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_the_result_is_a_k_means_fixed_point_within_the_thresholds(simd, seed):
    X = np.random.default_rng(seed).random((600, 3)) * [4, 2, 1]
    limits = {"split_std": 0.4, "merge_distance": 0.5, "min_cluster_size": 10}
    model = ISODATA(3, tol=0, random_state=seed, **limits).fit(X)
    clusters = [X[rows] for rows in get_partition(model.labels_)]
    distances = cdist(X, model.cluster_centers_, "sqeuclidean")
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    for label, center in enumerate(model.cluster_centers_):
        np.testing.assert_allclose(X[model.labels_ == label].mean(axis=0), center)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert max(rows.std(axis=0).max() for rows in clusters) <= 0.4
    assert pdist(model.cluster_centers_).min() >= 0.5
    assert min(map(len, clusters)) >= 10


def test_defaults_follow_the_scale_in_any_container():
    X, _ = make_five_gaussians(0)
    expected = get_partition(ISODATA(2, random_state=0).fit_predict(X))
    for other in (
        X * 1e-200,
        X * 1e200,
        X + 1e6,
        np.float32(X),
        sparse.csr_array(X),
        np.c_[X, np.ones(1000)],
    ):
        assert get_partition(ISODATA(2, random_state=0).fit_predict(other)) == expected


def test_weights_match_repeated_rows():
    X, _ = make_five_gaussians(0, 300)
    weights = np.random.default_rng(0).integers(4, size=300)
    model = ISODATA(2, init=X[:2])
    expected = model.fit(X.repeat(weights, axis=0)).cluster_centers_
    np.testing.assert_allclose(model.fit(X, sample_weight=weights).cluster_centers_, expected)


def test_small_clusters_are_dropped_and_conflicting_thresholds_do_not_cycle():
    X = make_column(*np.linspace(0, 1, 50), *np.linspace(10, 11, 50), 40)
    model = ISODATA(
        3, init=make_column(0, 10, 40), min_cluster_size=5, split_std=1, merge_distance=2
    ).fit(X)
    assert (model.n_clusters_, model.converged_) == (2, True)
    model = ISODATA(1, split_std=0, merge_distance=100).fit(X)
    assert (model.n_clusters_, model.converged_) == (1, True)


def test_limits():
    assert ISODATA(3).fit(np.ones((9, 2))).n_clusters_ == 1
    X, _ = make_five_gaussians(0)
    assert ISODATA(1, max_clusters=3, random_state=0).fit(X).n_clusters_ == 3
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert ISODATA(1, max_iter=2).fit(X).n_iter_ == 2


@pytest.mark.parametrize(
    "name",
    [
        "initial_clusters",
        "split_std",
        "merge_distance",
        "min_cluster_size",
        "max_clusters",
        "max_iter",
        "tol",
    ],
)
def test_invalid_options_are_named(name):
    with pytest.raises(ValueError, match=name):
        ISODATA(**{name: -1}).fit(make_column(*range(9)))


def test_pipeline_grid_search_and_pickle():
    X, _ = make_five_gaussians(0, 400)
    pipeline = make_pipeline(StandardScaler(), ISODATA(2, random_state=0))
    search = GridSearchCV(pipeline, {"isodata__split_std": [5, 0.5]}, cv=2).fit(X)
    assert search.best_index_ == 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_rows", "count", "value"),
    [(5000, 1, 9999), (5000, 30, -999), (5000, 200, 1e6), (100, 1, 999)],
)
def test_sentinels_do_not_set_the_thresholds(seed, convert, n_rows, count, value):
    X, groups = make_groups(10 * np.eye(5), [n_rows // 5] * 5, seed=seed)
    X, is_clean = add_sentinels(X, count, value, seed)
    model = ISODATA(random_state=seed).fit(convert(X))
    assert get_partition(model.labels_[is_clean]) == get_partition(groups[is_clean])
    assert model.inertia_ == pytest.approx(-model.score(convert(X)), rel=1e-5)
    np.testing.assert_array_equal(model.labels_, model.predict(convert(X)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("start", [1, 8])
@pytest.mark.parametrize("n_outliers", [1, 20, 60])
def test_outliers_do_not_displace_centers(seed, start, n_outliers):
    X, groups = make_groups([(0, 0), (10, 0), (20, 0)], [300] * 3, seed=seed)
    outliers = np.random.default_rng(seed).uniform(-9999, 9999, (n_outliers, 2))
    model = ISODATA(start, split_std=2, merge_distance=4, random_state=seed).fit(np.r_[X, outliers])
    assert get_partition(model.labels_[:900]) == get_partition(groups)


@pytest.mark.parametrize("distance", [20, 1000])
def test_a_small_distant_group_is_kept_beside_a_single_group(distance):
    X, groups = make_groups([(0, 0), (distance, 0)], [1900, 100])
    assert get_partition(ISODATA(random_state=0).fit_predict(X)) == get_partition(groups)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_features", "size"), [(30, 250), (100, 250), (1000, 50)])
def test_noise_in_many_dimensions_is_not_split(seed, n_features, size):
    centers = np.random.default_rng(seed).normal(size=(4, n_features))
    X, groups = make_groups(centers, [size] * 4, seed=seed + 1)
    model = ISODATA(random_state=seed).fit(X)
    assert model.n_clusters_ == 4
    assert adjusted_rand_score(groups, model.labels_) > 0.95
