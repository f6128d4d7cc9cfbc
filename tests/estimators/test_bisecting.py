from functools import partial

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from numpy.random import default_rng
from scipy import sparse
from scipy.cluster import hierarchy

from classic import get_partition, make_column, make_squares
from fastclust import BisectingKMeans
from fastclust._methods.bisecting import STRATEGIES
from fastclust._methods.kmeans import trials
from fastclust._runtime import opening
from oracles import bisecting as oracle


def init_from_end_rows(X, n_clusters, random_state):
    assert n_clusters == 2
    return X[[0, -1]]


def make_overlapping_blobs(seed, n_rows, n_features):
    rng = default_rng(seed)
    return (
        rng.normal(size=(n_rows, n_features))
        + 2 * rng.normal(size=(5, n_features))[np.arange(n_rows) % 5]
    )


def assert_matches_oracle(data, X, strategy, weights, metric="euclidean", max_iter=300, rtol=1e-9):
    options = {"bisecting_strategy": strategy, "metric": metric, "max_iter": max_iter}
    model = BisectingKMeans(7, init=init_from_end_rows, tol=0, **options).fit(
        data, sample_weight=weights
    )
    X, spherical = X.astype(float), metric == "cosine"
    if spherical:
        X = X / np.linalg.norm(X, axis=1, keepdims=True)
    labels, history = oracle.bisect(X, 7, strategy, weights, spherical, max_iter)
    history /= 1 + spherical
    centers = [
        oracle.compute_center(X[labels == j], weights[labels == j], spherical) for j in range(7)
    ]
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(data), labels)
    np.testing.assert_allclose(model.cluster_centers_, centers, rtol=rtol, atol=rtol)
    np.testing.assert_allclose(model.objective_history_, history[1:], rtol=rtol)
    assert model.linkage_matrix_[-1, 2] == pytest.approx(history[0], rel=rtol)
    assert model.inertia_ == model.objective_history_[-1]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n_features", [1, 2, 3, 8, 19, 67])
def test_equal_init_matches_the_oracle(simd, strategy, n_features):
    X = make_overlapping_blobs(n_features, 600, n_features)
    weights = default_rng(1).uniform(0.1, 3, 600)
    assert_matches_oracle(X, X, strategy, weights)
    assert_matches_oracle(X + 1e6, X + 1e6, strategy, weights, max_iter=2, rtol=1e-7)
    X32 = X.astype(np.float32)
    assert_matches_oracle(X32, X32, strategy, weights, rtol=1e-5)
    if n_features > 1:
        assert_matches_oracle(X, X, strategy, weights, "cosine")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_rows_match_the_oracle(simd, metric, index_type):
    X = make_overlapping_blobs(0, 400, 90) * (default_rng(1).random((400, 90)) < 0.06)
    X[:, 0] = default_rng(2).normal(size=400)
    csr = sparse.csr_array(X)
    csr.indices, csr.indptr = csr.indices.astype(index_type), csr.indptr.astype(index_type)
    assert_matches_oracle(csr, X, "best_split", default_rng(3).uniform(0.1, 3, 400), metric)


def test_sparse_rows_far_from_the_origin(simd):
    X = np.zeros((200, 40))
    X[:, :2] = make_overlapping_blobs(0, 200, 2) + 1e8
    X[::7, 5] = 1
    assert_matches_oracle(sparse.csr_array(X), X, "best_split", np.ones(200), rtol=1e-6)


def test_weights_of_very_different_size():
    X = make_overlapping_blobs(0, 300, 4)
    assert_matches_oracle(
        X, X, "biggest_inertia", 10 ** default_rng(0).uniform(-8, 8, 300), rtol=1e-6
    )


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
def test_equal_init_matches_scikit_learn(strategy):
    pytest.importorskip("sklearn", minversion="1.9")  # 1.6 refuses any callable start
    X, new = make_overlapping_blobs(0, 500, 6), make_overlapping_blobs(1, 100, 6)
    actual, expected = (
        model(6, init=init_from_end_rows, tol=0, bisecting_strategy=strategy).fit(X)
        for model in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    np.testing.assert_array_equal(actual.labels_, expected.labels_)
    np.testing.assert_array_equal(actual.predict(new), expected.predict(new))
    np.testing.assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_allclose(actual.transform(new), expected.transform(new))
    assert actual.score(new) == pytest.approx(expected.score(new))


def test_weights_match_repeated_rows():
    X, counts = make_overlapping_blobs(0, 200, 3), default_rng(0).integers(4, size=200)
    weighted = BisectingKMeans(6, init=init_from_end_rows).fit(X, sample_weight=counts)
    repeated = BisectingKMeans(6, init=init_from_end_rows).fit(np.repeat(X, counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    np.testing.assert_allclose(weighted.linkage_matrix_, repeated.linkage_matrix_)


def test_squares(simd):
    for seed in range(10):
        X, groups = make_squares(seed)
        assert get_partition(BisectingKMeans(4, random_state=seed).fit_predict(X)) == get_partition(
            groups
        )


def test_clusters_of_identical_rows_are_not_split():
    X = make_column(0, 0, 0, 0, 0, 0, 10, 11)
    model = BisectingKMeans(3, bisecting_strategy="largest_cluster", random_state=0).fit(X)
    assert sorted(model.cluster_centers_.ravel()) == [0, 10, 11]
    assert (len(set(model.labels_)), model.inertia_) == (3, 0)


@pytest.mark.parametrize("init", ["random", "k-means++", lambda X, k, random_state: [[7], [7]]])
def test_one_feature(init):
    for seed in range(20):
        model = BisectingKMeans(3, init=init, random_state=seed).fit(
            make_column(0, 1, 10, 11, 100, 101)
        )
        assert get_partition(model.labels_) == [[0, 1], [2, 3], [4, 5]]
        assert model.inertia_ == 1.5


def test_best_split_prefers_gain_to_size():
    X = np.r_[default_rng(0).normal(size=(300, 20)), np.repeat([[50] * 20, [52] * 20], 20, axis=0)]
    inertias = [
        BisectingKMeans(3, bisecting_strategy=name, random_state=0).fit(X).inertia_
        for name in STRATEGIES
    ]
    assert inertias[0] == pytest.approx(oracle.compute_inertia(X[:300], np.ones(300)))
    assert inertias[0] < min(inertias[1:])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_rows", [300, 60_000])
def test_linkage_matrix_and_centers_describe_the_labels(metric, n_rows):
    X, weights = make_overlapping_blobs(0, n_rows, 3), default_rng(0).random(n_rows)
    model = BisectingKMeans(9, metric=metric, random_state=0).fit(X, sample_weight=weights)
    spherical, Z = metric == "cosine", model.linkage_matrix_
    X = X / np.linalg.norm(X, axis=1, keepdims=True) if spherical else X
    assert hierarchy.is_valid_linkage(Z)
    assert hierarchy.is_monotonic(Z)
    for node in hierarchy.to_tree(Z, rd=True)[1]:
        rows = np.isin(model.labels_, node.pre_order())
        if node.is_leaf():
            center = oracle.compute_center(X[rows], weights[rows], spherical)
            np.testing.assert_allclose(model.cluster_centers_[node.id], center)
        else:
            inertia = oracle.compute_inertia(X[rows], weights[rows], spherical)
            assert node.dist == pytest.approx(inertia / (1 + spherical))
    np.testing.assert_array_equal(model.predict(model.cluster_centers_), np.arange(9))
    assert model.n_iter_ == len(model.objective_history_) == 8


def test_one_cluster():
    model = BisectingKMeans(1).fit(make_column(1, 2, 6))
    assert (model.cluster_centers_.item(), model.inertia_) == pytest.approx((3, 14))
    assert model.linkage_matrix_.shape == (0, 4)
    assert model.predict(make_column(9)).tolist() == [0]


def test_a_sample_is_nearly_as_good_as_all_rows():
    X = make_overlapping_blobs(0, 60_000, 4)
    sampled, unsampled = (
        np.mean([BisectingKMeans(24, tol=tol, random_state=s).fit(X).inertia_ for s in range(3)])
        for tol in (1e-4, 0)
    )
    assert sampled < 1.02 * unsampled


@pytest.mark.parametrize("seed", range(3))
def test_a_distant_group_that_the_sample_missed_is_found(seed):
    X = default_rng(seed).normal(size=(400_000, 2))
    X[1000:1003] += 3000
    labels = BisectingKMeans(5, random_state=seed).fit_predict(X)
    assert np.flatnonzero(labels == labels[1000]).tolist() == [1000, 1001, 1002]


def test_every_distinct_row_among_many_duplicates_gets_a_cluster():
    X = np.zeros((200_000, 1))
    X[::20_000, 0] = 1e-3 ** np.arange(10)
    model = BisectingKMeans(11, random_state=0).fit(X)
    assert (len(set(model.labels_)), model.inertia_) == (11, 0)


@pytest.mark.parametrize("n_rows", [900, 100_000])
def test_dask_chunks(n_rows):
    X = make_overlapping_blobs(0, n_rows, 2)
    X[77] = 1e4
    lazy = BisectingKMeans(6, random_state=0).fit(da.from_array(X, chunks=(n_rows // 3, 2)))
    labels = lazy.labels_.compute()
    np.testing.assert_array_equal(lazy.predict(X), labels)
    assert np.count_nonzero(labels == labels[77]) == 1
    assert lazy.inertia_ == pytest.approx(((X - lazy.cluster_centers_[labels]) ** 2).sum())
    if n_rows < 1000:
        np.testing.assert_array_equal(BisectingKMeans(6, random_state=0).fit_predict(X), labels)


def test_results_are_independent_of_the_signal_check_interval(monkeypatch):
    X = make_overlapping_blobs(0, 3000, 10)
    expected = BisectingKMeans(12, n_init=2, random_state=0).fit(X).cluster_centers_
    monkeypatch.setattr(trials, "_WORK_BETWEEN_SIGNALS", 1)
    paused = BisectingKMeans(12, n_init=2, random_state=0).fit(X).cluster_centers_
    np.testing.assert_array_equal(paused, expected)


def test_max_iter_n_init_and_verbose(capsys):
    X = default_rng(0).normal(size=(2000, 10))
    assert not BisectingKMeans(4, max_iter=1, random_state=0).fit(X).converged_
    plain = partial(BisectingKMeans, 2, bisecting_strategy="biggest_inertia")
    single_run, best_of_ten = (
        [plain(n_init=n, random_state=seed).fit(X).inertia_ for seed in range(5)] for n in (1, 10)
    )
    assert np.all(np.less_equal(best_of_ten, single_run))
    assert sum(best_of_ten) < sum(single_run)
    assert BisectingKMeans(4, verbose=1, random_state=0).fit(X).converged_
    assert capsys.readouterr().out.count("New centroids") == 3


@pytest.mark.parametrize(
    "option",
    [
        {"bisecting_strategy": "best"},
        {"init": np.zeros((2, 1))},
        {"n_init": "auto"},
        {"max_iter": 0},
        {"tol": -1},
        {"algorithm": "fast"},
        {"copy_x": 1},
        {"metric": "l1"},
    ],
)
def test_invalid_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        BisectingKMeans(2, **option).fit(make_column(0, 1, 2))


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"init": init_from_end_rows}])
@pytest.mark.parametrize("scale", [1, 1e150])
def test_copied_column_major_rows_match_row_major(monkeypatch, options, scale):
    monkeypatch.setattr(opening, "_MAX_COPIED_BYTES", 0)
    X, weights = make_overlapping_blobs(0, 500, 9) * scale, default_rng(0).integers(3, size=500)
    plain, copied = (
        BisectingKMeans(6, random_state=0, **options).fit(rows, sample_weight=weights)
        for rows in (X, np.asfortranarray(X))
    )
    np.testing.assert_array_equal(copied.labels_, plain.labels_)
    np.testing.assert_allclose(copied.cluster_centers_, plain.cluster_centers_)
