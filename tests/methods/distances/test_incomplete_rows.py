"""Rows that lack most of their values do not change the other rows' clusters."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score

from fastclust import AgglomerativeClustering, KMedoids, hierarchy
from fastclust._methods.distances import build_space, find_complete_rows

WINE = load_wine().data
LINKAGES = ["single", "complete", "average", "weighted", "pairwise_median"]


def make_incomplete_rows(X, n_rows, n_values, seed):
    """Return rows that have their columns' medians in `n_values` random columns."""
    rng = np.random.default_rng(seed)
    is_present = rng.permuted(np.tile(np.arange(X.shape[1]) < n_values, (n_rows, 1)), axis=1)
    return np.where(is_present, np.median(X, axis=0), np.nan)


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
@pytest.mark.parametrize(("n_rows", "n_values"), [(1, 1), (3, 8), (30, 1), (30, 3)])
@pytest.mark.parametrize(
    "model",
    [
        KMedoids(3, random_state=0),
        *[AgglomerativeClustering(3, linkage=name, prediction_data=True) for name in LINKAGES],
    ],
    ids=["kmedoids", *LINKAGES],
)
def test_the_other_rows_keep_their_clusters(model, n_rows, n_values, metric):
    model = clone(model).set_params(metric=metric)
    expected = clone(model).fit(WINE)
    model.fit(np.r_[make_incomplete_rows(WINE, n_rows, n_values, 0), WINE])
    assert adjusted_rand_score(expected.labels_, model.labels_[n_rows:]) == 1
    assert adjusted_rand_score(expected.predict(WINE), model.predict(WINE)) == 1


@pytest.mark.parametrize("method", LINKAGES)
def test_an_incomplete_row_joins_its_nearest_row_at_height_zero(method):
    X = np.array([[0, 0, 0], [1, 1, 1], [8.9, np.nan, np.nan], *np.outer([9, 7, 4], [1, 1, 1])])
    Z = hierarchy.linkage(X, method, "gower")
    assert hierarchy.is_valid_linkage(Z)
    assert Z[0].tolist() == [2, 3, 0, 2]
    np.testing.assert_array_equal(
        Z[1:, 2], hierarchy.linkage(np.delete(X, 2, 0), method, "gower")[:, 2]
    )


@pytest.mark.parametrize(
    "model",
    [
        KMedoids(3, "gower", random_state=0),
        AgglomerativeClustering(3, metric="gower", linkage="average"),
    ],
)
def test_a_cluster_that_lacks_most_columns_is_still_found(model):
    X, labels = make_blobs(
        [100, 100, 12], centers=np.outer([0, 12, 30], np.ones(8)), random_state=0
    )
    X[labels == 2, 2:] = np.nan
    assert adjusted_rand_score(labels, model.fit_predict(X)) == 1


def test_a_row_without_values_is_named_in_the_error():
    with pytest.raises(ValueError, match="rows 0 and 178 have no column in common"):
        hierarchy.linkage(np.r_[WINE, np.full((1, 13), np.nan)], "average", "gower")


@pytest.mark.parametrize("cultivar", range(3))
def test_a_real_class_that_lacks_columns_is_clustered_but_random_rows_are_not(cultivar):
    is_member = load_wine().target == cultivar
    is_random = np.random.default_rng(cultivar).permutation(is_member)
    for is_incomplete, expected_count in (is_member, None), (is_random, np.sum(~is_random)):
        X = WINE.copy()
        X[is_incomplete, 1:6] = np.nan
        complete = find_complete_rows(build_space(X, "gower"))
        assert (None if complete is None else len(complete)) == expected_count
