import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from classic import make_blobs_around_centers, make_column, make_five_gaussians, make_squares
from fastclust import KMeans, config_context, kmeans_plusplus
from oracles import kmeans as oracle
from oracles.kmeans import assert_same_fit

EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": "the start is random",
    "check_sample_weight_equivalence_on_sparse_data": "the start is random",
}


@parametrize_with_checks(
    [KMeans(n_init=2)], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_pipeline_search_and_pickle():
    X = pd.DataFrame(make_five_gaussians(0)[0], columns=["x", "y"])
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0)).set_output(
        transform="pandas"
    )
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}).fit(X)
    assert search.best_params_ == {"kmeans__n_clusters": 5}
    loaded = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(loaded.predict(X), search.predict(X))
    assert loaded.transform(X).columns.tolist() == [f"kmeans{i}" for i in range(5)]
    assert loaded[-1].feature_names_in_.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"), [(200, 5, 4), (20_000, 2, 30), (9000, 20, 30), (1500, 130, 40)]
)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e7, 1), (0, 1e-140), (10, 1e140)])
def test_explicit_init_matches_the_oracle(simd, n_rows, n_features, k, offset, scale):
    rng = np.random.default_rng(n_rows)
    X = (make_blobs_around_centers(n_features, n_rows, n_features) + offset) * scale
    X[k : k + 50] = X[-50:]
    weights = rng.integers(4, size=n_rows) * rng.random(n_rows) if offset else np.ones(n_rows)
    weights[:k] = 1
    model = KMeans(k, init=X[:k], max_iter=6, tol=0).fit(X, sample_weight=weights)
    centers, labels, inertia = oracle.run_lloyd(X, X[:k], 6, weights)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(X), labels)
    np.testing.assert_allclose(model.cluster_centers_ / scale, centers / scale, 1e-14, 1e-10)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-8, abs=0)
    assert model.score(X, sample_weight=weights) == pytest.approx(-inertia, rel=1e-8, abs=0)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_explicit_init_matches_scikit_learn(tol):
    X = make_blobs_around_centers(0, 2000, 6, spread=1)
    start = np.r_[X[:7], np.full((1, 6), 100)]  # the last cluster begins empty
    actual, expected = (each(8, init=start, tol=tol).fit(X) for each in (KMeans, cluster.KMeans))
    np.testing.assert_array_equal(actual.labels_, expected.labels_)
    np.testing.assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert actual.n_iter_ == expected.n_iter_ == len(actual.objective_history_)
    assert actual.converged_


def test_stop_rules():
    X = make_blobs_around_centers(0, 2000, 6, spread=1) * 1e-130

    def fit_model(**options):
        return KMeans(8, init=X[:8], **options).fit(X)

    history = fit_model(tol=0).objective_history_
    assert (np.diff(history) <= 0).all()
    assert fit_model(stop="objective", tol=history[4] * (1 + 1e-9)).n_iter_ == 5
    limit = (history[2] - history[3]) * 1.001
    assert fit_model(stop="objective_change", tol=limit).n_iter_ == 4
    assert not fit_model(max_iter=2).converged_


def test_classic_experiments(simd, two_arcs):
    for seed in range(10):
        for (X, groups), k, min_score in (
            (make_squares(seed), 4, 1),
            (make_five_gaussians(seed), 5, 0.96),
        ):
            labels = KMeans(k, random_state=seed).fit_predict(X)
            assert adjusted_rand_score(groups, labels) >= min_score
    labels = KMeans(2, n_init=10, tol=0, random_state=0).fit_predict(two_arcs[0])
    assert adjusted_rand_score(two_arcs[1], labels) == pytest.approx(0.236, abs=5e-4)
    best = KMeans(3, n_init=10, random_state=0).fit(load_iris().data)
    assert best.inertia_ == pytest.approx(78.851441)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"), [(2000, 3, 8), (90_000, 3, 20), (30_000, 40, 40)]
)
def test_results_are_bit_identical_for_any_thread_count(n_rows, n_features, k):
    X = np.random.default_rng(0).random((n_rows, n_features)).astype(np.float32)
    fits = []
    for n_threads in 1, 2, 5:
        with config_context(n_threads=n_threads):
            fits.append(KMeans(k, max_iter=8, random_state=0).fit(X))
    assert_same_fit(fits[0], fits[1])
    assert_same_fit(fits[0], fits[2])


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_more_clusters_than_distinct_rows(init):
    with pytest.warns(ConvergenceWarning, match=r"\(3\).*\(4\)"):
        model = KMeans(4, init=init, random_state=0).fit(np.repeat(make_column(0, 1, 5), 4, 0))
    assert len(set(model.labels_)) == 3
    assert np.isfinite(model.cluster_centers_).all()
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


@pytest.mark.parametrize("max_iter", [1, 300])
def test_k_distinct_rows_give_k_clusters(max_iter):
    X = np.r_[np.zeros((20_000, 2)), np.repeat(np.arange(1.0, 15).reshape(7, 2) / 3, 3, 0)]
    for init in "k-means++", "random", np.zeros((8, 2)):
        model = KMeans(8, init=init, n_init=1, max_iter=max_iter, random_state=0).fit(X)
        assert len(set(model.labels_)) == 8
        np.testing.assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize("weight", [0, 1e-300])
def test_zero_weight_rows_do_not_affect_centers(weight):
    X = make_column(*range(20), 1e6)
    model = KMeans(2, init=make_column(0, 1)).fit(X, sample_weight=[1] * 20 + [weight])
    np.testing.assert_allclose(model.cluster_centers_, [[4.5], [14.5]], atol=0.5 * (weight > 0))
    assert model.inertia_ == pytest.approx(165, abs=5 * (weight > 0))
    for init in "k-means++", "random":
        model = KMeans(2, init=init, random_state=0).fit(X, sample_weight=[1] * 20 + [weight])
        assert model.cluster_centers_.max() < 20


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weights_match_repeated_rows(container):
    X, repeats = (
        make_blobs_around_centers(0, 300, 4, spread=1),
        np.random.default_rng(0).integers(4, size=300),
    )
    weighted = KMeans(5, init=X[:5]).fit(container(X), sample_weight=repeats)
    repeated = KMeans(5, init=X[:5]).fit(container(np.repeat(X, repeats, 0)))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)
    assert weighted.n_iter_ == repeated.n_iter_


def test_empty_clusters_are_not_relocated_to_zero_weight_rows():
    X, weights = make_column(0, 0, 1, 1, *range(100, 200)), [1] * 4 + [0] * 100
    with pytest.warns(ConvergenceWarning):
        assert KMeans(3, random_state=1).fit_transform(X, None, weights)[-1].min() == 198


def test_inertia_covers_all_rows():
    assert (
        KMeans(2, random_state=0).fit(np.tile(make_column(-1, 1, 99, 101), (9000, 1))).inertia_
        == 36000
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_cosine_is_spherical_k_means(simd, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 100)) * (rng.random((300, 100)) < 0.1)
    X[7] = 0
    unit, start = normalize(X), rng.normal(size=(5, 100))
    centers = normalize(start)
    for _ in range(4):
        labels = (unit @ centers.T).argmax(axis=1)
        centers = normalize([unit[labels == label].sum(axis=0) for label in range(5)])
    X = container(X * 10.0 ** rng.integers(-250, 250, (300, 1)))
    model = KMeans(5, init=start, metric="cosine", max_iter=4, tol=0).fit(X)
    cosines = unit @ centers.T
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    np.testing.assert_array_equal(model.labels_, np.where(unit.any(1), cosines.argmax(1), -1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.transform(X), 1 - cosines, atol=1e-12)
    assert model.inertia_ == pytest.approx((1 - cosines.max(axis=1)).sum() - 1)


def test_cosine_rejects_all_zero_rows():
    with pytest.raises(ValueError, match="every row is zero"):
        KMeans(2, metric="cosine").fit(np.zeros((5, 2)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0), ("n_clusters", 5), ("n_clusters", 2.0), ("init", "best"),
        ("init", [[0, 0]]), ("init", [[np.nan], [0]]), ("n_init", 0), ("n_init", "many"),
        ("max_iter", 0), ("tol", -1), ("tol", np.nan), ("algorithm", "fast"), ("copy_x", 2),
        ("metric", "cityblock"), ("stop", "membership"), ("refine", "yes"), ("verbose", -1),
        ("random_state", "a"),
    ],
)  # fmt: skip
def test_invalid_option_raises_and_leaves_the_model_unfitted(name, value):
    model = KMeans(2).set_params(**{name: value})
    with pytest.raises(ValueError, match=name):
        model.fit(make_column(0, 1, 10, 11))
    with pytest.raises(NotFittedError):
        model.predict(make_column(0))


def test_centers_over_the_memory_limit_raise():
    X = sparse.eye_array(100_000, 10**9, format="csr")
    for call in KMeans(10_000).fit, lambda rows: kmeans_plusplus(rows, 10_000):
        with pytest.raises(MemoryError, match="10,000 dense centers"):
            call(X)


def test_predict_rejects_a_different_feature_count():
    with pytest.raises(ValueError, match="X has 2 features, but KMeans is expecting 1"):
        KMeans(2).fit(make_column(0, 1, 10, 11)).predict([[1, 2]])
