"""The default graph on small clusters, outliers, near-duplicates and rounded columns."""

import numpy as np
import pandas as pd
import pytest
from fastclust.bench import shapes
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from classic import get_partition
from fastclust._methods.spectral import SpectralOptions, fit_spectral, sweep_spectral

TRIANGLE = [(0, 0), (7, 0), (0, 7)]


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def make_groups(rng, centers, sizes):
    groups = np.arange(len(centers)).repeat(sizes)
    return np.array(centers)[groups] + rng.normal(size=(len(groups), len(centers[0]))), groups


def add_near_duplicates(rng, X, groups, counts, jitter):
    X = X.repeat(counts, axis=0)
    return X + rng.normal(0, jitter, X.shape), groups.repeat(counts)


def run_fit(X, k, **options):
    return fit_spectral(X, k, SpectralOptions(**options), np.random.default_rng(0))


def assert_recovered(X, groups, k=None, min_score=0.95, **options):
    """Check the labels of the first len(groups) rows. Any further rows are outliers."""
    result = run_fit(X, k or groups.max() + 1, **options)
    assert result.n_clusters == groups.max() + 1
    assert adjusted_rand_score(groups, result.labels[: len(groups)]) >= min_score


@pytest.mark.parametrize("k", [None, "auto"])
@pytest.mark.parametrize(("n_features", "size", "shift"), [(10, 30, 8), (2, 30, 9), (20, 15, 10)])
def test_a_small_separate_group_is_a_cluster(rng, n_features, size, shift, k):
    assert_recovered(*make_groups(rng, shift * np.eye(2, n_features, -1), [3000, size]), k)


@pytest.mark.parametrize("k", [None, "auto"])
def test_a_small_group_is_found_among_many_rows(k):
    assert_recovered(*make_groups(np.random.default_rng(0), [(0, 0), (11, 0)], [21_000, 40]), k)


def test_an_elongated_group_is_not_cut_beside_a_small_one(rng):
    X, groups = make_groups(rng, [(0, 0), (0, 12)], [2000, 20])
    X[groups == 0, 0] *= 6
    assert_recovered(X, groups)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "precomputed"])
@pytest.mark.parametrize("sizes", [[8, 500, 500], [5, 500, 500, 6]], ids=str)
def test_small_groups_are_distinguished_from_outliers(rng, sizes, metric):
    X, groups = make_groups(rng, [(0, 17), (0, 0), (17, 0), (-17, 0)][: len(sizes)], sizes)
    X = np.vstack([X, [(60, -60), (-90, 40)]])
    X = cdist(X, X) if metric == "precomputed" else X
    assert_recovered(X, groups, min_score=1, metric=metric)


def test_a_sparse_curved_cluster_is_not_excluded_as_outliers():
    assert_recovered(*shapes.make_shape("dense and sparse moons", 21))


def test_a_group_of_duplicates_is_a_cluster(rng):
    X, groups = make_groups(rng, TRIANGLE, [500, 500, 30])
    X[groups == 2] = 0, 7
    assert_recovered(X, groups)


@pytest.mark.parametrize("count", [1, 3, 12, 30])
def test_outliers_do_not_count_toward_the_automatic_k(rng, count):
    X, groups = make_groups(rng, TRIANGLE, 300)
    assert_recovered(np.vstack(shapes.add_outliers(rng, [X], count)), groups, "auto")


def test_outliers_do_not_take_the_clusters_of_a_sweep(rng):
    X, groups = make_groups(rng, TRIANGLE, 300)
    X = np.vstack([X, rng.normal(90, 0.1, (4, 2))])
    result = sweep_spectral(X, range(2, 12), SpectralOptions(), rng)[1]
    assert adjusted_rand_score(groups, result.labels[:900]) > 0.95


@pytest.mark.parametrize("k", [None, "auto"])
@pytest.mark.parametrize(
    ("size", "count", "jitter"), [(60, 20, 0.01), (60, 20, 0.1), (60, 5, 0.01), (20, 100, 0.01)]
)
def test_near_duplicates_act_as_duplicates(rng, size, count, jitter, k):
    X, groups = make_groups(rng, 5 * np.eye(3, 5), size)
    assert_recovered(*add_near_duplicates(rng, X, groups, count, jitter), k)


@pytest.mark.parametrize("metric", ["cosine", "canberra", "gower", "precomputed"])
def test_near_duplicates_are_merged_under_any_metric(metric):
    rng = np.random.default_rng(0)
    X, groups = make_groups(rng, 20 + 8 * np.eye(3, 5), 40)
    X, groups = add_near_duplicates(rng, X, groups, rng.integers(1, 25, 120), 0.001)
    assert_recovered(cdist(X, X) if metric == "precomputed" else X, groups, metric=metric)


@pytest.mark.parametrize("k", [None, "auto"])
def test_near_duplicates_of_one_row_stay_in_its_cluster(rng, k):
    X, groups = make_groups(rng, [(0, 0), (5.5, 0)], 500)
    assert_recovered(*add_near_duplicates(rng, X, groups, np.r_[200, [1] * 999], 0.001), k)


@pytest.mark.parametrize("k", [None, "auto"])
@pytest.mark.parametrize("steps", [(1, 1e-9), (0.5, 1e-9), (2, 1e-9), (1, 0.02), (1, 1)], ids=str)
def test_rounded_columns_do_not_split_clusters(rng, steps, k):
    X, groups = make_groups(rng, TRIANGLE, 700)
    X = np.round(X / steps) * steps
    X.flags.writeable = False
    assert_recovered(X, groups, k)


@pytest.mark.parametrize(
    ("convert", "metric"),
    [
        (np.float32, "euclidean"),
        (sparse.csr_array, "euclidean"),
        (np.array, "cityblock"),
        (np.array, "seuclidean"),
        (pd.DataFrame, "gower"),
    ],
)
def test_an_integer_column_in_any_container_and_metric(convert, metric):
    X, groups = make_groups(np.random.default_rng(0), TRIANGLE, 700)
    X[:, 0] = X[:, 0].round()
    assert_recovered(convert(X), groups, metric=metric)


@pytest.mark.parametrize("n_levels", [2, 5])
def test_an_unrelated_integer_column_is_ignored(rng, n_levels):
    X, groups = make_groups(rng, TRIANGLE[:2], 1000)
    assert_recovered(np.c_[X, rng.integers(n_levels, size=2000)], groups)


def test_one_rounded_column_gives_its_groups(rng):
    X, groups = make_groups(rng, [(0,), (7,)], 1000)
    assert_recovered((1.5 * X).round(), groups, "auto")


@pytest.mark.parametrize("k", [None, "auto"])
def test_levels_are_the_clusters_if_there_are_no_others(rng, k):
    groups = np.arange(900) % 3
    assert_recovered(np.c_[10 * rng.random(900), groups], groups, k)


@pytest.mark.parametrize(
    ("count", "size", "distance"), [(150, 20, 15), (150, 15, 8), (260, 12, 30)]
)
def test_many_separate_groups_are_counted(count, size, distance):
    rng = np.random.default_rng(0)
    centers = shapes.sample_centers(rng, count, distance)
    assert_recovered(*make_groups(rng, centers, size), "auto")


@pytest.mark.parametrize("laplacian", ["random_walk", "unnormalized"])
@pytest.mark.parametrize("values", [(0, 1, 5, 9, -4), (0, 1, 5e3, 9e6, -4), (0, 1, 1e-9, 2e-9, 7)])
def test_k_distinct_rows_give_k_clusters(values, laplacian):
    groups = np.arange(5).repeat([2000, 2000, 1, 1, 1])
    result = run_fit(np.array(values, float)[groups, None], 5, laplacian=laplacian)
    assert get_partition(result.labels) == get_partition(groups)


def test_a_few_distinct_rows_are_counted(rng):
    groups = np.arange(200) % 4
    assert_recovered(rng.normal(size=(4, 2))[groups], groups, "auto", min_score=1)
