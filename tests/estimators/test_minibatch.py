import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from numpy.random import default_rng
from scipy import sparse
from sklearn.datasets import make_blobs

from classic import get_partition, make_column, make_five_gaussians
from fastclust import KMeans, MiniBatchKMeans
from groups import make_groups
from oracles import bisecting as oracle


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_features", [2, 70])
@pytest.mark.parametrize("size", [20, 100, 1500])
def test_partial_fit_matches_the_oracle(simd, container, n_features, size):
    rng = default_rng(n_features)
    X = rng.normal(size=(6 * size, n_features)) * (
        rng.random((6 * size, n_features)) < 6 / n_features
    )
    start = rng.normal(size=(5, n_features)) / n_features
    weights = rng.integers(3, size=6 * size) * 0.7
    batches = list(zip(np.split(X, 6), np.split(weights, 6), strict=True))
    actual, expected = (
        model(5, init=start, reassignment_ratio=0)
        for model in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    for rows, batch_weights in batches:
        actual.partial_fit(container(rows), sample_weight=batch_weights)
        expected.partial_fit(rows, sample_weight=batch_weights)
    np.testing.assert_allclose(
        actual.cluster_centers_, oracle.run_stream(batches, start), atol=1e-12
    )
    np.testing.assert_array_equal(actual.labels_, expected.labels_)
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert actual.n_steps_ == len(actual.objective_history_) == 6


def test_partial_fit_resumes_after_pickling_and_invalid_batches():
    batches = np.split(make_five_gaussians(0)[0], 40)
    uninterrupted, resumed = (
        MiniBatchKMeans(9, random_state=0, reassignment_ratio=0.5) for _ in "ab"
    )
    for rows in batches:
        uninterrupted.partial_fit(rows)
        resumed = pickle.loads(pickle.dumps(resumed.partial_fit(rows)))
        for invalid_batch in rows * np.nan, rows[:, :1]:
            with pytest.raises(ValueError, match=r"NaN|features"):
                resumed.partial_fit(invalid_batch)
    np.testing.assert_array_equal(resumed.cluster_centers_, uninterrupted.cluster_centers_)
    np.testing.assert_array_equal(resumed.objective_history_, uninterrupted.objective_history_)


def test_partial_fit_after_fit_accepts_any_batch_size_and_scale():
    X = make_five_gaussians(0, 20_000)[0].astype(np.float32)
    model = MiniBatchKMeans(5, random_state=0).fit(X)
    centers, steps = model.cluster_centers_, model.n_steps_
    model.partial_fit(X[:1]).partial_fit(X[:3] * 1e-30)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=0.02)
    assert (model.cluster_centers_.dtype, model.n_steps_) == (np.float32, steps + 2)
    assert np.isfinite(model.partial_fit(X[:3] * 1e30).cluster_centers_).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_batch_may_be_a_dask_array(metric):
    X = make_five_gaussians(0)[0]
    lazy, eager = (MiniBatchKMeans(5, init=X[:5], metric=metric) for _ in "ab")
    for rows in np.split(X, 2):
        lazy.partial_fit(da.from_array(rows, chunks=200))
        eager.partial_fit(rows)
    np.testing.assert_allclose(lazy.cluster_centers_, eager.cluster_centers_)
    np.testing.assert_allclose(lazy.objective_history_, eager.objective_history_)
    np.testing.assert_array_equal(lazy.labels_, eager.labels_)
    fitted = MiniBatchKMeans(5, init=X[:5], metric=metric, batch_size=100, random_state=0)
    assert fitted.fit(da.from_array(X, chunks=400)).inertia_ < -1.02 * eager.score(X)


def test_a_cosine_stream_ignores_a_batch_of_zero_rows():
    model = MiniBatchKMeans(2, metric="cosine", random_state=0).partial_fit(
        make_five_gaussians(0)[0]
    )
    centers = model.cluster_centers_
    model.partial_fit(np.zeros((30, 2)))
    np.testing.assert_allclose(model.cluster_centers_, centers)
    assert (model.inertia_, set(model.labels_)) == (0, {-1})


def test_reassignment_moves_an_empty_center_and_keeps_a_distant_group():
    X = np.r_[default_rng(0).normal(size=(1000, 1)), make_column(100, 101)]
    moved, fixed = (
        MiniBatchKMeans(3, init=make_column(0, 100, -1e3), reassignment_ratio=ratio, random_state=0)
        for ratio in (0.01, 0)
    )
    for _ in range(40):
        moved.partial_fit(X)
        fixed.partial_fit(X)
    assert moved.cluster_centers_[1] == fixed.cluster_centers_[1] == 100.5
    assert fixed.cluster_centers_[2] == -1e3
    assert moved.inertia_ < 0.6 * fixed.inertia_


def test_a_weight_is_drawn_like_a_repeated_row():
    X, counts = make_column(*range(200)), [10_000] + [1] * 199
    for rows, weights in (X, counts), (np.repeat(X, counts, axis=0), None):
        fits = (MiniBatchKMeans(1, batch_size=32, random_state=seed) for seed in range(8))
        centers = [model.fit(rows, sample_weight=weights).cluster_centers_.item() for model in fits]
        assert np.mean(centers) == pytest.approx(1.951, abs=0.5)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"), [(1500, 2, 6), (30_000, 10, 30), (8000, 200, 12)]
)
def test_separate_groups_are_found(simd, n_rows, n_features, k):
    X, groups = make_blobs(n_rows, n_features, centers=k, center_box=(-60, 60), random_state=0)
    for seed in range(3):
        model = MiniBatchKMeans(k, random_state=seed).fit(X)
        assert get_partition(model.labels_) == get_partition(groups)
        assert model.converged_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_inertia_is_near_full_k_means_after_fewer_rows(metric):
    X = default_rng(0).standard_t(5, size=(200_000, 4)) + 1
    excesses, estimate_errors = [], []
    for seed in range(5):
        model = MiniBatchKMeans(20, metric=metric, random_state=seed).fit(X)
        full = KMeans(20, init=model.cluster_centers_, max_iter=10, metric=metric).fit(X)
        excesses.append(model.inertia_ / full.inertia_ - 1)
        estimate_errors.append(abs(model.objective_history_[-1] / model.inertia_ - 1))
        assert model.n_iter_ == 1
    assert excesses[0] < 0.02
    assert estimate_errors[0] < 0.05
    assert 0 <= min(excesses) <= np.median(excesses) < 0.025
    assert np.median(estimate_errors) < 0.05


def test_without_labels_the_inertia_is_an_estimate():
    X = make_five_gaussians(0, 50_000)[0]
    model = MiniBatchKMeans(5, random_state=0).fit(X)
    exact = model.inertia_
    model.set_params(compute_labels=False).fit(X)
    assert model.inertia_ == pytest.approx(exact, rel=0.05)
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize("batch_size", [7, 30, 1024])
def test_without_a_stop_rule_every_step_is_taken(batch_size):
    X = make_five_gaussians(0, 400)[0]
    model = MiniBatchKMeans(3, batch_size=batch_size, max_no_improvement=None, max_iter=10).fit(X)
    assert model.n_steps_ == len(model.objective_history_) == 4000 // min(batch_size, 400)
    assert (model.n_iter_, model.converged_) == (10, False)


def test_stop_rules(capsys):
    X = make_five_gaussians(0, 100_000)[0]

    def count_steps(**options):
        return MiniBatchKMeans(5, random_state=0, verbose=1, **options).fit(X).n_steps_

    assert count_steps(max_no_improvement=0) < count_steps() < count_steps(max_no_improvement=200)
    assert capsys.readouterr().out.count("lack of improvement") == 3
    assert count_steps(tol=1e-3, max_no_improvement=None) < count_steps(
        tol=1e-6, max_no_improvement=None
    )
    assert capsys.readouterr().out.count("small centers change") == 2


def test_the_best_initialization_is_used():
    starts = iter([make_column(0, 1, 15), make_column(0, 10, 20), make_column(0.5, 19, 21)])
    model = MiniBatchKMeans(3, init=lambda X, k, random_state: next(starts))
    assert model.fit(make_column(0, 1, 10, 11, 20, 21)).inertia_ == 1.5
    assert next(starts, None) is None


def test_empty_clusters_are_relocated():
    X = np.zeros((100_000, 1))
    X[::25_000, 0] = 1, 2, 3, 4
    assert len(set(MiniBatchKMeans(5, random_state=0).fit_predict(X))) == 5


def test_a_small_init_size_is_raised():
    with pytest.warns(RuntimeWarning, match="init_size=3 should be larger than n_clusters=5"):
        model = MiniBatchKMeans(5, init_size=3).fit(make_five_gaussians(0)[0])
    assert len(set(model.labels_)) == 5


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "option",
    [
        {"batch_size": 0},
        {"init": "first"},
        {"n_init": 0},
        {"max_iter": 0},
        {"tol": -1},
        {"max_no_improvement": -1},
        {"init_size": 0},
        {"reassignment_ratio": -1},
        {"compute_labels": "yes"},
        {"metric": "l1"},
        {"n_clusters": 4},
    ],
)
def test_invalid_options_are_named(method, option):
    model = MiniBatchKMeans(**{"n_clusters": 2, **option})
    with pytest.raises(ValueError, match=next(iter(option))):
        getattr(model, method)(make_column(0, 1, 2))
    assert not hasattr(model, "n_features_in_")


def test_a_converged_round_on_few_rows_is_not_repeated():
    X = make_five_gaussians(0)[0]
    converged_centers = KMeans(5, tol=0, random_state=0).fit(X).cluster_centers_
    assert MiniBatchKMeans(5, init=converged_centers).fit(X).n_steps_ == 1
    assert MiniBatchKMeans(5, init=converged_centers, max_no_improvement=50).fit(X).n_steps_ == 5


def test_a_center_with_only_zero_weight_rows_is_relocated():
    model = MiniBatchKMeans(3, init=make_column(0, 10, 1000), reassignment_ratio=0)
    model.fit(make_column(0, 1, 10, 1000), sample_weight=[1, 1, 1, 0])
    assert len(set(model.labels_[:3])) == 3


def make_drifting_stream(kind, n_rows=20_000):
    rng = default_rng(0)
    if kind == "line":
        return np.linspace(0, 100, n_rows)[:, None] + rng.normal(size=(n_rows, 4))
    if kind == "walk":
        return rng.normal(size=(n_rows, 4)).cumsum(axis=0)
    return make_groups(6 * rng.normal(size=(20, 10)), [n_rows // 20] * 20)[0]


@pytest.mark.parametrize("kind", ["line", "walk", "sorted groups"])
@pytest.mark.parametrize(
    ("convert", "batch_size", "metric"),
    [
        (np.asarray, 1000, "euclidean"),
        (np.float32, 50, "euclidean"),
        (sparse.csr_array, 200, "euclidean"),
        (np.asarray, 200, "cosine"),
    ],
)
def test_a_stream_follows_drift(kind, convert, batch_size, metric):
    X = make_drifting_stream(kind)
    model = MiniBatchKMeans(20, metric=metric, random_state=0)
    for start in range(0, len(X), batch_size):
        model.partial_fit(convert(X[start : start + batch_size]))
    assert model._masses.sum() == pytest.approx(len(X), rel=0.01)
    assert -model.score(X) < 1.3 * KMeans(20, metric=metric, random_state=0).fit(X).inertia_


def test_centers_that_drift_does_not_move_keep_their_labels():
    model = MiniBatchKMeans(4, init=make_column(50, 0, 0.1, 20)).partial_fit(
        make_column(50, 0, 0, 0.1, 20)
    )
    model.partial_fit(make_column(*[100] * 30, *[20] * 300))
    np.testing.assert_allclose(model.cluster_centers_, make_column(50, 0.1 / 3, 100, 20))


@pytest.mark.parametrize(("first_weight", "batch_size"), [(1, 1), (100, 100)])
def test_small_float32_updates_accumulate(simd, first_weight, batch_size):
    model = MiniBatchKMeans(1)
    model.partial_fit(np.full((100_000, 1), 1000, np.float32), sample_weight=first_weight)
    for _ in range(500):
        model.partial_fit(np.full((batch_size, 1), 1002, np.float32))
    assert model.cluster_centers_.dtype == np.float32
    assert model.cluster_centers_.item() == pytest.approx(1000 + 2 * 500 / 100_500, abs=1e-4)
