"""FuzzyCMeans: known answers, the textbook iteration, its stopping rules, and the norms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from classic import get_partition, make_column, make_squares
from fastclust._methods.fuzzy import partition_coefficient, partition_entropy, xie_beni_score
from fuzzy_fits import IRIS, NORMS, START, fit_model, fit_unaccelerated
from oracles import fuzzy as oracle

pytestmark = pytest.mark.filterwarnings("error")


def sort_by_first_column(centers):
    return centers[centers[:, 0].argsort()]


def make_bands(seed, count, angle=0.5):
    """Return `count` long parallel bands, their labels, and a matching norm matrix."""
    groups = np.arange(300 * count) % count
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(-20, 20, len(groups)), 3 * groups + rng.normal(0, 0.3, len(groups))]
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return X @ rotation, groups, rotation.T @ np.diag([1 / 133, 1 / 0.09]) @ rotation


def test_squares(simd):
    for seed in range(10):
        X, groups = make_squares(seed)
        assert adjusted_rand_score(groups, fit_model(X, 4).labels_) == 1


def test_records(simd, records):
    X, types = records
    model = fit_model(X, 4, m=2, tol=1e-14)
    assert adjusted_rand_score(types, model.labels_) == 1
    assert model.objective_ == pytest.approx(3733779.97, abs=0.01)
    assert partition_coefficient(model.membership_) == pytest.approx(0.780738, abs=1e-6)
    expected = [
        (316.37, 3234.35, 2284.69),
        (1186.74, 1791.66, 2945.10),
        (1738.64, 1743.95, 1963.24),
        (2336.12, 3173.82, 966.65),
    ]
    assert_allclose(sort_by_first_column(model.cluster_centers_), expected, atol=0.01)


def test_iris(simd):
    model = fit_model(IRIS, 3, m=2, tol=1e-16)
    U, centers = model.membership_, model.cluster_centers_
    assert model.objective_ == pytest.approx(60.505711, abs=1e-6)
    assert partition_coefficient(U) == pytest.approx(0.7833975, abs=1e-7)
    assert partition_entropy(U) == pytest.approx(0.3954916, abs=1e-7)
    assert xie_beni_score(IRIS, U, centers, 2) == pytest.approx(0.1369082, abs=1e-7)
    first = sort_by_first_column(centers)[0]
    assert_allclose(first, (5.003966, 3.414089, 1.482816, 0.253546), atol=1e-6)


@pytest.mark.parametrize("m", [1.1, 2, 5])
@pytest.mark.parametrize("norm", ["euclidean", "diagonal", "mahalanobis", "matrix"])
def test_unaccelerated_iteration_follows_the_oracle(simd, m, norm):
    weights = np.random.default_rng(0).random(150)
    covariance = np.cov(IRIS.T, aweights=weights, ddof=0)
    A = {
        "euclidean": np.eye(4),
        "diagonal": np.diag(1 / np.diagonal(covariance)),
        "mahalanobis": np.linalg.inv(covariance),
        "matrix": 1000 * covariance,
    }[norm]
    centers, history = START, []
    for n_iter in range(1, 6):
        centers = oracle.compute_next_centers(IRIS, centers, m, A, weights)
        history.append(oracle.compute_objective(IRIS, centers, m, A, weights))
        model = fit_unaccelerated(
            IRIS, START, n_iter, weights, m=m, norm=A if norm == "matrix" else norm
        )
        assert_allclose(model.cluster_centers_, centers, rtol=1e-11)
        assert_allclose(model.objective_history_, history, rtol=1e-11)
        assert (model.n_iter_, model.converged_) == (n_iter, False)
    d2 = oracle.compute_squared_distances(IRIS, centers, A)
    assert_allclose(model.membership_, oracle.compute_memberships(IRIS, centers, m, A), atol=1e-11)
    assert_allclose(model.transform(IRIS), np.sqrt(d2), rtol=1e-10)
    assert model.inertia_ == pytest.approx(weights @ d2.min(axis=1))
    assert model.score(IRIS, sample_weight=weights) == pytest.approx(-history[-1])
    if norm != "euclidean":
        assert_allclose(model.norm_matrix_, np.diagonal(A) if norm == "diagonal" else A)


def test_adaptive_norm_follows_the_oracle(simd):
    centers, A = START, np.diag(1 / IRIS.var(axis=0))
    for _ in range(5):
        centers, A = oracle.run_gustafson_kessel_step(IRIS, centers, 2, A)
    model = fit_unaccelerated(IRIS, START, 5, norm="adaptive")
    assert_allclose(model.cluster_centers_, centers, rtol=1e-4)
    assert_allclose(model.norm_matrix_, A, atol=1e-3)
    assert_allclose(np.linalg.det(model.norm_matrix_), 1)


def test_given_memberships(simd):
    U = np.random.default_rng(0).random((150, 3)) ** 8 * 7
    U[:50, 0] = 0
    centers = oracle.compute_centers(IRIS, U, 1.5)
    assert_allclose(fit_unaccelerated(IRIS, U, 1, m=1.5).cluster_centers_, centers, rtol=1e-12)
    model = fit_unaccelerated(IRIS, U, 2, m=1.5)
    assert_allclose(
        model.cluster_centers_, oracle.compute_next_centers(IRIS, centers, 1.5), rtol=1e-12
    )
    assert model.objective_history_[0] == pytest.approx(
        oracle.compute_objective(IRIS, centers, 1.5)
    )


@pytest.mark.parametrize(
    ("stop", "tol"),
    [("centers", 1e-6), ("objective", 60.51), ("objective_change", 1e-3), ("membership", 1e-3)],
)
def test_each_rule_stops_at_the_first_iteration_that_meets_it(stop, tol):
    old, n_iter, criterion = START, 0, np.inf
    while criterion > tol:
        new = oracle.compute_next_centers(IRIS, old, 2)
        J, U = (
            [f(IRIS, v, 2) for v in (old, new)]
            for f in (oracle.compute_objective, oracle.compute_memberships)
        )
        criterion = {
            "centers": ((new - old) ** 2).sum() / IRIS.var(axis=0).mean(),
            "objective": J[1],
            "objective_change": abs(J[1] - J[0]),
            "membership": np.abs(U[1] - U[0]).max(),
        }[stop]
        old, n_iter = new, n_iter + 1
    model = fit_unaccelerated(IRIS, START, 300, stop=stop, tol=tol)
    assert (model.n_iter_, model.converged_) == (n_iter, True)
    assert fit_model(IRIS, 3, m=2, init=START, stop=stop, tol=tol).converged_


def test_the_membership_rule_checks_every_row():
    X = np.r_[np.tile(make_column(0, 10), (3000, 1)), make_column(5.5)]
    model = fit_model(
        X, 2, m=1.2, init=make_column(3, 9), stop="membership", tol=1e-7, accelerate=False
    )
    before = fit_model(
        X, 2, m=1.2, init=make_column(3, 9), tol=0, max_iter=model.n_iter_ - 1, accelerate=False
    )
    assert np.abs(model.membership_ - before.membership_).max() <= 1e-7


@pytest.mark.parametrize("norm", NORMS)
def test_acceleration_saves_passes_and_never_raises_the_objective(norm):
    ratios = []
    for seed in range(5):
        X = np.random.default_rng(seed).random((500, 2))
        options = {"m": 2, "init": X[:7], "tol": 1e-10, "norm": norm, "max_iter": 2000}
        slow, fast = fit_model(X, 7, accelerate=False, **options), fit_model(X, 7, **options)
        assert np.diff(fast.objective_history_).max() <= 1e-9 * fast.objective_
        assert fast.objective_ <= 1.02 * slow.objective_
        assert len(fast.objective_history_) == fast.n_iter_
        ratios.append(fast.n_iter_ / slow.n_iter_)
    assert np.median(ratios) <= 0.5


@pytest.mark.parametrize("count", [2, 5])
def test_norms_recover_parallel_bands(count):
    for seed in range(3):
        X, groups, A = make_bands(seed, count)
        scores = [
            adjusted_rand_score(groups, fit_model(X, count, norm=norm, random_state=seed).labels_)
            for norm in ("euclidean", A, "adaptive")
        ]
        assert scores[0] < 0.1
        assert scores[1:] == [1, 1]


def test_adaptive_norm_separates_crossing_lines():
    rng = np.random.default_rng(0)
    along, groups = rng.uniform(-10, 10, 600), np.arange(600) % 2
    X = np.c_[along, along * (2 * groups - 1)] + rng.normal(0, 0.05, (600, 2))
    assert adjusted_rand_score(groups, fit_model(X, 2, norm="adaptive").labels_) > 0.95


def test_adaptive_norm_is_finite_for_singular_clusters():
    X = np.r_[np.c_[np.arange(20.0), np.zeros(20)], np.full((20, 2), 50.0)]
    model = fit_model(X, 2, norm="adaptive")
    assert get_partition(model.labels_) == [list(range(20)), list(range(20, 40))]
    assert np.isfinite(model.norm_matrix_).all()
