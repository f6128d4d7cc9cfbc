import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn import metrics as peer

import fastclust
from classic import make_column
from fastclust import metrics
from fastclust._methods.scores import silhouette
from groups import make_groups
from oracles.scores import compute_gower_distances, compute_silhouettes, make_mixed_table

SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score", "mixed_f_score"]


def make_labeled_rows(n, n_features, k, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.r_[:k, rng.geometric(1 / k, n - k) % k])
    return rng.normal(size=(n, n_features)) + rng.normal(size=(k, n_features))[labels], labels


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "sqeuclidean", "cosine", "canberra"])
@pytest.mark.parametrize(("n", "k"), [(3, 2), (41, 30), (820, 2), (900, 25)])
def test_silhouettes_agree_with_the_definition(simd, metric, n, k):
    X, labels = make_labeled_rows(n, 3, k)
    D = cdist(X, X, metric)
    expected = compute_silhouettes(D, labels)
    np.testing.assert_allclose(
        metrics.silhouette_samples(X, labels, metric=metric), expected, atol=1e-9
    )
    actual = metrics.silhouette_samples(D, labels, metric="precomputed")
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    actual = metrics.silhouette_samples(X.astype(np.float32), labels, metric=metric)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", SCORES[:3])
@pytest.mark.parametrize("shape", [(5, 1, 2), (1000, 17, 6), (1200, 2, 700)])
def test_values_are_those_of_scikit_learn(simd, name, shape):
    X, labels = make_labeled_rows(*shape)
    expected = getattr(peer, name)(X, labels)
    assert getattr(metrics, name)(X, labels) == pytest.approx(expected, rel=1e-6)


def test_mixed_f_is_the_harmonic_mean_of_anova_and_skips_constant_features(simd):
    X, labels = make_labeled_rows(300, 5, 4)
    expected = stats.hmean(stats.f_oneway(*(X[labels == c] for c in range(4))).statistic)
    assert metrics.mixed_f_score(np.c_[X, np.full(300, 0.1)], labels) == pytest.approx(expected)


@pytest.mark.parametrize(("k", "expected"), [(3, 36.8), (4, 50.8), (5, 56.4)])
def test_mixed_f_keeps_rising_on_the_records(records, k, expected):
    X, _ = records
    labels = fastclust.KMeans(k, n_init=50, random_state=0).fit_predict(X)
    assert metrics.mixed_f_score(X, labels) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", SCORES)
def test_scores_ignore_container_scale_offset_and_names_of_labels(name):
    score = getattr(metrics, name)
    X, labels = make_labeled_rows(200, 30, 4)
    X = np.round(4 * X) * (np.random.default_rng(1).random(X.shape) < 0.1)
    expected = pytest.approx(score(X, labels), rel=1e-6)
    others = [
        X.tolist(),
        pd.DataFrame(X),
        np.asfortranarray(X),
        X.astype(np.int8),
        sparse.csc_array(X),
    ]
    for other in *others, X * 1e300, X * 1e-300, np.float32(X * 1e30), X + 1e8:
        assert score(other, labels) == expected
    for names in np.array(list("dacb")), np.array([9, -1, 3, 7]), np.array([1e9, 0.5, -4, 2]):
        assert score(X, names[labels]) == expected
        assert score(X, pd.Series(names[labels], dtype=object)) == expected


@pytest.mark.parametrize("name", SCORES)
def test_scores_do_not_depend_on_the_thread_count(name):
    X, labels = make_labeled_rows(2500, 300, 5)
    with fastclust.config_context(n_threads=1):
        expected = getattr(metrics, name)(X, labels)
    with fastclust.config_context(n_threads=3):
        assert getattr(metrics, name)(X, labels) == expected


@pytest.mark.parametrize("name", SCORES[:3])
@pytest.mark.parametrize(
    "X", [make_column(1, 1, 1, 1), make_column(1, 1, 3, 3), make_column(-1, 1, -2, 2)]
)
def test_degenerate_clusters_score_as_in_scikit_learn(name, X):
    assert getattr(metrics, name)(X, [0, 0, 1, 1]) == pytest.approx(
        getattr(peer, name)(X, [0, 0, 1, 1])
    )


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_seed_draws_the_sample_of_scikit_learn(metric):
    X, labels = make_labeled_rows(200, 200, 3)
    X = abs(X) * (1 - np.eye(200))  # as a distance matrix, it is not symmetric
    options = {"metric": metric, "sample_size": 50, "random_state": 3}
    expected = peer.silhouette_score(X, labels, **options)
    assert metrics.silhouette_score(X, labels, **options) == pytest.approx(expected)


def test_mixed_tables():
    frame, labels = make_mixed_table(60), np.arange(60) % 3
    np.testing.assert_allclose(
        metrics.gower_distances(frame), compute_gower_distances(frame), atol=1e-14
    )
    actual = metrics.silhouette_samples(frame, labels, metric="gower")
    np.testing.assert_allclose(actual, compute_silhouettes(compute_gower_distances(frame), labels))
    for name in SCORES:
        with pytest.raises(ValueError, match=r"Column 'job'.*gower"):
            getattr(metrics, name)(frame[["income", "job"]], labels)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0, 0], "Number of labels is 1"),
        ([0, 1, 2], "Number of labels is 3"),
        ([0, 1], "inconsistent numbers of samples"),
        ([0, 0, np.nan], "labels contains NaN"),
        (["a", "a", None], "labels contains NaN"),
        ([[0, 1]] * 3, "1d array"),
    ],
)
def test_invalid_labels_are_rejected(name, labels, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(make_column(0, 1, 5), labels)


def test_a_similarity_matrix_is_rejected():
    with pytest.raises(ValueError, match="non-zero elements on the diagonal"):
        metrics.silhouette_score(np.ones((3, 3)), [0, 0, 1], metric="precomputed")


def test_many_clusters_need_no_matrix_of_rows_by_clusters():
    X, labels = make_labeled_rows(6000, 2, 3000)
    tracemalloc.start()
    with fastclust.config_context(n_threads=2):
        metrics.silhouette_score(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 3000


def test_scikit_learn_is_not_loaded():
    code = "import sys, fastclust.metrics; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("n_features", [1, 2, 9, 150])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pruning_distant_clusters_preserves_silhouettes(simd, monkeypatch, n_features, dtype):
    rng = np.random.default_rng(n_features)
    X, labels = make_labeled_rows(500, n_features, 14, seed=n_features)
    X *= rng.lognormal(size=n_features) * rng.lognormal(0, 0.5, size=(14, 1))[labels]
    X[labels == 3] = X[labels == 3][0]
    X = (X + 100).astype(dtype)
    monkeypatch.setattr(silhouette, "_MAX_UNPRUNED_FRACTION", np.inf)
    monkeypatch.setattr(silhouette, "_sum_each_pair_once", None)
    expected = compute_silhouettes(cdist(X, X), labels)
    atol = 1e-5 if dtype == np.float32 else 1e-12
    np.testing.assert_allclose(metrics.silhouette_samples(X, labels), expected, atol=atol)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("max_center_elements", [0, 10**6])
def test_empty_documents_score_as_in_scikit_learn(monkeypatch, container, max_center_elements):
    monkeypatch.setattr(silhouette, "_MAX_CENTER_ELEMENTS", max_center_elements)
    X, labels = make_labeled_rows(120, 40, 4)
    X *= np.random.default_rng(0).random(X.shape) < 0.05
    assert not X.any(axis=1).all()
    expected = peer.silhouette_samples(X, labels, metric="cosine")
    actual = metrics.silhouette_samples(container(X), labels, metric="cosine")
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["davies_bouldin", "calinski_harabasz", "mixed_f", "silhouette"])
@pytest.mark.parametrize("n_empty_columns", [0, 100])
def test_sparse_rows_with_a_large_offset_score_as_dense_ones(name, n_empty_columns):
    X = np.c_[np.full(6, 1.7e9), [0, 1, 10, 11, 30, 33], np.zeros((6, n_empty_columns))]
    score, labels = getattr(metrics, f"{name}_score"), [0, 0, 1, 1, 2, 2]
    assert score(sparse.csr_array(X), labels) == pytest.approx(score(X[:, 1:2], labels), rel=1e-9)


@pytest.mark.parametrize("name", ["davies_bouldin", "calinski_harabasz", "mixed_f"])
def test_sparse_centers_score_as_dense_ones(name):
    X = sparse.random_array((90, 400), density=0.01, format="csr", rng=0)
    score, labels = getattr(metrics, f"{name}_score"), np.arange(90) % 9
    assert score(X, labels) == pytest.approx(score(X.toarray(), labels), rel=1e-9)


@pytest.mark.parametrize("name", ["davies_bouldin", "calinski_harabasz"])
def test_wide_sparse_rows_need_no_dense_centers(name):
    X = sparse.random_array((2000, 2**17), density=30 / 2**17, format="csr", rng=0)
    tracemalloc.start()
    try:
        getattr(metrics, f"{name}_score")(X, np.arange(2000) % 200)
        assert tracemalloc.get_traced_memory()[1] < 12e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_a_sampled_silhouette_takes_the_metrics_parameters_from_the_sample(metric):
    X, labels = make_groups([(0, 0), (3, 3)], [50, 50])
    options = {"metric": metric, "sample_size": 20, "random_state": 0}
    expected = peer.silhouette_score(X, labels, **options)
    assert metrics.silhouette_score(X, labels, **options) == pytest.approx(expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_mixed_f_ignores_a_column_that_varies_by_rounding(container):
    X, labels = make_groups([(0, 0), (3, 3)], [50, 50])
    rows = container(np.c_[X, np.resize([0.3, 0.1 + 0.2], 100)])
    assert metrics.mixed_f_score(rows, labels) == pytest.approx(metrics.mixed_f_score(X, labels))


@pytest.mark.parametrize("corrupt", [np.tril, lambda D: np.exp(-D / 5)])
@pytest.mark.parametrize("sample_size", [None, 20])
def test_the_silhouette_rejects_a_matrix_that_holds_no_distances(corrupt, sample_size):
    X, labels = make_groups([(0, 0), (3, 3)], [20, 20])
    matrix = corrupt(cdist(X, X))
    with pytest.raises(ValueError, match=r"triang|similarit"):
        metrics.silhouette_score(matrix, labels, metric="precomputed", sample_size=sample_size)
