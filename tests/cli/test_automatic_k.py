"""The command's choice of k, which is that of `select_k`."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from groups import add_sentinels, make_groups


@pytest.mark.parametrize(
    ("method", "n_rows"),
    [
        ("kmeans", 60_000),
        ("bisect", 30_000),
        ("fuzzy", 30_000),
        ("kmedoids", 12_000),
        ("hierarchical", 5000),
    ],
)
def test_sentinels_do_not_merge_the_groups(command, method, n_rows):
    X, groups = make_groups(10 * np.eye(5), [n_rows // 5] * 5)
    X, is_clean = add_sentinels(X, 3)
    np.save("in.npy", X)
    summary = command.get_summary(f"{method} in.npy --max-k 10 -o labels.npy")
    assert summary["k"] == 8
    assert adjusted_rand_score(groups[is_clean], np.load("labels.npy")[is_clean]) > 0.999
    assert summary["scores"]["silhouette"] == pytest.approx(0.78, abs=0.01)
    assert summary["k_scores"]["silhouette"][8 - 2] == pytest.approx(0.78, abs=0.01)


@pytest.mark.parametrize("method", ["kmeans", "bisect", "fuzzy", "kmedoids"])
def test_outliers_beyond_max_k_get_no_weight(command, method):
    X, _ = make_groups(10 * np.eye(5), [100] * 5)
    np.save("in.npy", np.r_[X, 1e4 * np.random.default_rng(0).normal(size=(20, 5))])
    summary = command.get_summary(f"{method} in.npy --max-k 10")
    assert summary["k"] == 5
    assert "no weight on 20 outliers" in summary["k_chosen"]


@pytest.mark.parametrize("method", ["kmeans", "bisect", "fuzzy", "kmedoids", "hierarchical"])
def test_rounded_values_are_not_clusters(command, method):
    np.save("in.npy", make_groups([20, 60], [100, 100], 1.5)[0].round())
    assert command.get_summary(f"{method} in.npy")["k"] == 2


def test_fuzzy_fits_are_scored_in_their_norm(command):
    np.save("in.npy", make_groups([(0, 0), (0, 9), (9, 0), (9, 9)], [60] * 4)[0] * [1, 1000])
    assert command.get_summary("fuzzy in.npy --norm diagonal --max-k 8")["k"] == 4


@pytest.mark.parametrize("method", ["kmeans", "bisect"])
def test_zero_rows_are_unlabeled_and_unscored_under_cosine(command, method):
    X, _ = make_groups(10 * np.eye(4), [50] * 4)
    X[::7] = 0
    np.save("in.npy", X)
    summary = command.get_summary(f"{method} in.npy --metric cosine -o labels.npy")
    labels, is_zero = np.load("labels.npy"), ~X.any(axis=1)
    assert summary["k"] == 4
    np.testing.assert_array_equal(labels == -1, is_zero)
    expected = silhouette_score(X[~is_zero], labels[~is_zero], metric="cosine")
    assert summary["scores"]["silhouette"] == pytest.approx(expected)
