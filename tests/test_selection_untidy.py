"""`select_k` on outliers, rare groups, rounded values, weights and Dask collections."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from fastclust.bench.choosing_k import make_overlapping_clusters
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import fastclust as fc
from fastclust import metrics, select_k
from fastclust._methods.distances import build_space
from fastclust._methods.scores import SilhouetteSample, rules
from groups import add_sentinels, make_groups

SQUARE = [(0, 0), (0, 9), (9, 0), (9, 9)]
SAMPLING = [
    fc.KMeans(),
    fc.MiniBatchKMeans(),
    fc.BisectingKMeans(),
    fc.FuzzyCMeans(),
    fc.KMedoids(),
]
WEIGHTED = [*SAMPLING, fc.KMedoids(metric="cityblock")]
ESTIMATORS = [
    *WEIGHTED,
    fc.AgglomerativeClustering(),
    fc.AgglomerativeClustering(linkage="average", metric="cityblock"),
]


def make_five_groups(n_rows, n_sentinels=3, seed=0):
    X, groups = make_groups(10 * np.eye(5), [n_rows // 5] * 5, seed=seed)
    X, is_clean = add_sentinels(X, n_sentinels, seed=seed)
    return X, groups, is_clean


def make_scattered_outliers(count):
    X, groups, is_clean = make_five_groups(1000, count)
    X[~is_clean] = 1e4 * np.random.default_rng(0).normal(size=(count, 5))
    return X, groups, is_clean


def compute_agreement(selection, groups, is_clean):
    labels = np.asarray(selection.best_estimator.labels_)
    return adjusted_rand_score(groups[is_clean], labels[is_clean])


def get_best_score(selection, name):
    return selection.scores[name][selection.ks.searchsorted(selection.best_k)]


def assert_scores_describe(selection, X, labels, rel=1e-9):
    for name in "silhouette", "calinski_harabasz", "davies_bouldin", "mixed_f":
        expected = getattr(metrics, f"{name}_score")(X, labels)
        assert get_best_score(selection, name) == pytest.approx(expected, rel=rel), name


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_distant_group_is_fitted_as_by_a_direct_fit(seed):
    X, _ = make_groups([(5000, 5000), (0, 0), (10, 10)], [10, 150_000, 150_000], seed=seed)
    expected = fc.KMeans(3, random_state=seed).fit(X).inertia_
    assert select_k(X, [3], random_state=seed).best_estimator.inertia_ < 1.001 * expected


@pytest.mark.parametrize("estimator", SAMPLING, ids=repr)
def test_sentinels_are_in_the_sample(estimator):
    X, groups, is_clean = make_five_groups(60_000)
    selection = select_k(X, range(2, 11), estimator=estimator, random_state=0)
    labels = selection.best_estimator.labels_
    assert selection.best_k == 8
    assert compute_agreement(selection, groups, is_clean) > 0.999
    expected = metrics.calinski_harabasz_score(X, labels)
    assert get_best_score(selection, "calinski_harabasz") == pytest.approx(expected, rel=0.05)
    expected = metrics.silhouette_score(X, labels, sample_size=3000, random_state=0)
    assert get_best_score(selection, "silhouette") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("n_sentinels", [3, 50])
def test_outliers_get_their_own_clusters_beside_the_groups(estimator, n_sentinels):
    X, groups, is_clean = make_five_groups(1000, n_sentinels)
    selection = select_k(X, range(2, 14), estimator=estimator, random_state=0)
    labels = selection.best_estimator.labels_
    assert selection.n_excluded == 0
    assert not set(labels[is_clean]) & set(labels[~is_clean])
    assert compute_agreement(selection, groups, is_clean) == 1


def make_polars_frame(X):
    return pytest.importorskip("polars").DataFrame(X)


@pytest.mark.parametrize("container", [np.float32, sparse.csr_array, make_polars_frame])
def test_outliers_are_found_in_any_container(container):
    X, _, _ = make_five_groups(25_000)
    assert select_k(container(X), range(2, 11), random_state=0).best_k == 8


def test_one_outlier_among_nine_rows_does_not_merge_the_groups():
    X, _ = make_groups([0, 10, 1e6], [4, 4, 1])
    assert select_k(X, estimator=fc.KMedoids(metric="cityblock"), random_state=0).best_k == 3


def test_every_criterion_disregards_outliers():
    X, _, _ = make_five_groups(500)
    selection = select_k(X, range(2, 13), criterion="gap", random_state=0)
    assert selection.votes == dict.fromkeys(selection.scores, 8)


@pytest.mark.parametrize("estimator", WEIGHTED, ids=repr)
def test_outliers_get_no_weight_if_ks_has_no_room_for_them(estimator):
    X, groups, is_clean = make_scattered_outliers(30)
    selection = select_k(X, range(2, 11), estimator=estimator, random_state=0)
    assert (selection.best_k, selection.n_excluded) == (5, 30)
    assert compute_agreement(selection, groups, is_clean) == 1
    assert "no weight in the fits: 30" in str(selection)


@pytest.mark.parametrize("estimator", [fc.KMeans(), fc.AgglomerativeClustering()], ids=repr)
def test_the_default_range_grows_to_hold_the_outliers(estimator):
    X, groups, is_clean = make_scattered_outliers(30)
    selection = select_k(X, estimator=estimator, random_state=0)
    assert selection.best_k == 35
    assert compute_agreement(selection, groups, is_clean) == 1


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_small_second_group_is_not_taken_for_outliers(estimator):
    X, _ = make_groups([(0, 0), (12, 0)], [930, 70])
    assert select_k(X, range(2, 12), estimator=estimator, random_state=0).best_k == 2


@pytest.mark.parametrize("estimator", [*SAMPLING, fc.AgglomerativeClustering()], ids=repr)
def test_the_scores_are_those_of_the_returned_fit(estimator):
    X = np.random.default_rng(0).random((400, 3))
    selection = select_k(X, range(5, 12), estimator=estimator, criterion="mixed_f", random_state=0)
    assert_scores_describe(selection, X, selection.best_estimator.labels_)
    assert get_best_score(selection, "mixed_f") == selection.scores["mixed_f"].max()


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("seed", range(2))
def test_the_sampled_silhouette_sees_outliers_inside_clusters(metric, seed):
    X, groups, _ = make_five_groups(12_000, seed=seed)
    sample = SilhouetteSample(build_space(X, metric), groups, np.random.default_rng(seed))
    expected = metrics.silhouette_score(X, groups, metric=metric)
    assert sample.score([groups])[0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_rounded_values_are_not_clusters(estimator):
    X = make_groups([20, 60], [100, 100], 1.5)[0].round()
    assert select_k(X, estimator=estimator, random_state=0).best_k == 2


@pytest.mark.parametrize("n_questions", [2, 3, 6])
@pytest.mark.parametrize("seed", range(3))
def test_survey_answers_are_not_clusters(n_questions, seed):
    X, _ = make_groups(np.outer([1, 3, 5], np.ones(n_questions)), [100] * 3, 0.6, seed)
    assert select_k(X.round().clip(1, 5).astype(int), random_state=seed).best_k == 3


@pytest.mark.parametrize("estimator", [fc.KMeans(), fc.KMedoids(metric="cityblock")], ids=repr)
@pytest.mark.parametrize(
    "points", [np.arange(4)[:, None], np.eye(6), np.random.default_rng(0).random((12, 4))]
)
def test_a_few_distinct_rows_are_clusters(estimator, points):
    X = np.repeat(points, 20, axis=0)
    assert select_k(X, range(2, 16), estimator=estimator, random_state=0).best_k == len(points)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_repeated_row_is_a_cluster_only_if_it_is_separate(container):
    X, _ = make_groups(14 * np.eye(3, 30), [400] * 3)
    X[:200] = X[0]
    assert select_k(container(X), range(2, 9), random_state=0).best_k == 3
    X[:200] = 0
    assert select_k(container(X), range(2, 9), random_state=0).best_k == 4


@pytest.mark.parametrize(
    ("peaks", "expected"),
    [
        ({2: 0.461, 28: 0.465}, 2),
        ({3: 0.5, 11: 0.54, 30: 0.55}, 3),
        ({2: 0.867, 3: 0.873}, 3),
        ({2: 0.5, 20: 0.65}, 20),
    ],
)
def test_a_near_tie_of_silhouettes_goes_to_a_much_smaller_k(peaks, expected):
    ks = np.arange(2, 31)
    silhouettes = np.array([peaks.get(k, 0.44) for k in ks])
    assert (
        rules.choose_automatically(rules.Curves(ks, {"silhouette": silhouettes}, 300)) == expected
    )


@pytest.mark.parametrize("norm", ["diagonal", "mahalanobis", "adaptive", np.diag([1, 1e-6])])
@pytest.mark.parametrize("seed", range(3))
def test_fuzzy_fits_are_scored_in_their_norm(norm, seed):
    X = make_groups(SQUARE, [60] * 4, seed=seed)[0] * [1, 1000]
    selection = select_k(X, range(2, 8), estimator=fc.FuzzyCMeans(norm=norm), random_state=seed)
    assert selection.best_k == selection.votes["xie_beni"] == 4


@pytest.mark.parametrize("seed", range(5))
def test_the_elbow_is_where_the_curve_flattens(seed):
    X, _ = make_blobs(600, centers=8, n_features=12, random_state=seed)
    assert select_k(X, range(2, 13), criterion="elbow", random_state=seed).best_k == 8


@pytest.mark.parametrize("seed", range(8))
def test_the_gap_does_not_reward_clusters_of_one_row(seed):
    X, _ = make_groups([(0, 0), (10, 0), (0, 10)], [6] * 3, seed=seed)
    assert select_k(X, range(1, 15), criterion="gap", random_state=seed).best_k == 3


def test_auto_finds_many_overlapping_groups_in_the_default_range():
    sets = map(make_overlapping_clusters, range(2000, 2008))
    assert sum(select_k(X, random_state=0).best_k == k for X, k in sets) >= 7


@pytest.mark.parametrize("estimator", SAMPLING, ids=repr)
def test_whole_weights_count_as_repeated_rows(simd, estimator):
    X, _ = make_groups(SQUARE, [40] * 4)
    counts = np.random.default_rng(0).integers(0, 5, len(X))
    selection = select_k(X, range(2, 8), estimator=estimator, sample_weight=counts, random_state=0)
    labels = selection.best_estimator.labels_
    assert selection.best_k == 4
    assert_scores_describe(selection, X.repeat(counts, axis=0), labels.repeat(counts))


@pytest.mark.parametrize("estimator", WEIGHTED, ids=repr)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_group_of_zero_weight_is_not_counted(estimator, unit):
    X, groups = make_groups(SQUARE, [40] * 4)
    weights = unit * (groups < 3)
    assert select_k(X, range(2, 20), estimator=estimator, sample_weight=weights).best_k == 3


@pytest.mark.parametrize("estimator", [fc.KMeans(), fc.KMedoids()], ids=repr)
def test_a_few_rows_may_hold_most_of_the_weight(estimator):
    X, groups = make_groups(SQUARE, [6000] * 4)
    weights = np.ones(len(X))
    weights[::6000] = 1e12
    selection = select_k(
        X, range(2, 12), estimator=estimator, sample_weight=weights, random_state=0
    )
    assert adjusted_rand_score(groups, selection.best_estimator.labels_) > 0.99


def test_weights_are_refused_for_an_estimator_that_takes_none():
    with pytest.raises(TypeError, match=r"sample_weight.*SpectralClustering"):
        select_k(np.eye(6), estimator=fc.SpectralClustering(), sample_weight=np.ones(6))


@pytest.mark.parametrize("estimator", SAMPLING[:3], ids=repr)
def test_zero_rows_are_unlabeled_and_unscored_under_cosine(estimator):
    X, _ = make_groups(10 * np.eye(4), [50] * 4)
    X[::7] = 0
    is_zero = ~X.any(axis=1)
    model = type(estimator)(metric="cosine")
    selection = select_k(X, range(2, 8), estimator=model, random_state=0)
    labels = selection.best_estimator.labels_
    assert selection.best_k == 4
    np.testing.assert_array_equal(labels == -1, is_zero)
    expected = metrics.silhouette_score(X[~is_zero], labels[~is_zero], metric="cosine")
    assert get_best_score(selection, "silhouette") == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [fc.KMeans(), fc.FuzzyCMeans()], ids=repr)
@pytest.mark.parametrize("kind", ["array", "frame", "shuffled frame"])
def test_dask_collections_are_sampled(estimator, kind):
    X, _, _ = make_five_groups(25_000)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcde")), 2)
    rows = {"array": da.from_array(X, 13_000), "frame": frame}.get(kind, frame.sort_values("a"))
    selection = select_k(rows, range(6, 10), estimator=estimator, random_state=0)
    assert selection.best_k == 8
    assert get_best_score(selection, "silhouette") == pytest.approx(0.78, abs=0.01)


def test_dask_input_that_cannot_be_used_names_the_remedy():
    with pytest.raises(TypeError, match=r"KMedoids.*compute\(\)"):
        select_k(da.ones((9, 2)), estimator=fc.KMedoids())


def test_a_lazy_polars_frame_names_the_remedy():
    frame = make_polars_frame(np.eye(9)).lazy()
    with pytest.raises(TypeError, match=r"collect\(\)"):
        select_k(frame)
