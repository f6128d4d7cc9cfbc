"""The fused pass against the textbook formulas, on every instruction set."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.fuzzy import factors
from fastclust._methods.fuzzy import fit_fuzzy
from fastclust._methods.fuzzy.model import (
    Model,
    compute_distances,
    compute_labels,
    compute_memberships,
)
from fastclust._methods.fuzzy.step import run_pass
from fastclust._runtime.shards import Shard, make_shard
from oracles import fuzzy as oracle

pytestmark = pytest.mark.usefixtures("simd")


def assert_matches_oracle(shard, X, model, A=None, tolerance=1e-11):
    centers, m, weights = model.centers, model.m, shard.weights
    d2 = oracle.compute_squared_distances(X, centers, A)
    factor = 1 if weights is None else weights
    step = run_pass(shard, model)
    close = {"rtol": tolerance, "atol": tolerance}
    assert_allclose(compute_distances(shard, model), np.sqrt(d2), **close)
    assert_allclose(d2[np.arange(len(X)), compute_labels(shard, model)], d2.min(axis=1), **close)
    assert_allclose(
        compute_memberships(shard, model), oracle.compute_memberships(X, centers, m, A), **close
    )
    assert_allclose(
        step.compute_means(), oracle.compute_next_centers(X, centers, m, A, weights), **close
    )
    assert_allclose(
        step.objective, oracle.compute_objective(X, centers, m, A, factor), rtol=tolerance
    )
    assert_allclose(step.inertia, (factor * d2.min(axis=1)).sum(), rtol=tolerance)


def draw_case(rng, dtype=np.float64, max_features=140):
    n, n_features, c = (
        int(np.exp(rng.uniform(0, np.log(limit)))) for limit in (1500, max_features, 40)
    )
    X = rng.normal(size=(n, n_features)).astype(dtype)
    weights = rng.random(n) * 10.0 ** rng.integers(-60, 60) if rng.random() < 0.5 else None
    return X, rng.normal(size=(c, n_features)).astype(dtype).astype(np.float64), weights


@pytest.mark.parametrize("m", [1.001, 1.3, 2, 3.5, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_any_shape(m, dtype, tolerance):
    rng = np.random.default_rng(0)
    # A distance's rounding error is multiplied by these exponents.
    tolerance *= max(1, 0.5 / (m - 1), m / 10)
    for _ in range(25):
        X, centers, weights = draw_case(rng, dtype)
        assert_matches_oracle(make_shard(X, weights), X, Model(centers, m), tolerance=tolerance)


@pytest.mark.parametrize("n_features", range(1, 70))
def test_every_feature_count(n_features):
    rng = np.random.default_rng(n_features)
    X = rng.normal(size=(550 if n_features < 5 else 70, n_features)).astype(np.float32)
    model = Model(X[:7] + np.float64(0.25), 2)
    assert_matches_oracle(make_shard(X), X, model, tolerance=1e-5)
    assert_matches_oracle(make_shard(X.astype(np.float64)), X, model)


@pytest.mark.parametrize("kind", ["diagonal", "shared", "adaptive"])
def test_norms(kind):
    rng = np.random.default_rng(1)
    for _ in range(15):
        X, centers, weights = draw_case(rng, max_features=40)
        c, n_features = centers.shape
        F = np.tril(rng.normal(size=(c, n_features, n_features)) / n_features) + np.eye(n_features)
        factor = {"diagonal": np.diagonal(F[0]).copy(), "shared": F[0], "adaptive": F}[kind]
        F = np.diag(factor) if kind == "diagonal" else factor
        A, shard, model = (
            F.swapaxes(-1, -2) @ F,
            make_shard(X, weights),
            Model(centers, 1.7, factor),
        )
        assert_matches_oracle(shard, X, model, A)
        assert_array_equal(
            compute_memberships(make_shard(centers), model._replace(m=100)), np.eye(c)
        )
        if kind == "adaptive":
            membership_weights = oracle.normalize_membership_weights(
                oracle.compute_log_memberships(X, centers, 1.7, A), 1.7, weights
            )
            offsets = X[:, None] - membership_weights.T @ X
            expected = np.einsum("ij,ijf,ijg->jfg", membership_weights, offsets, offsets)
            assert_allclose(run_pass(shard, model).compute_covariances(), expected, atol=1e-10)


@pytest.mark.parametrize("m", [1.01, 2, 40])
@pytest.mark.parametrize("c", [1, 3, 7, 10, 37])
@pytest.mark.parametrize("density", [0.03, 0.5])
def test_sparse_rows(m, c, density):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 90)) * (rng.random((600, 90)) < density)
    shard = Shard(Rows(sparse.csr_array(X), np.float64), rng.random(600))
    centers = rng.normal(size=(c, 90)) / 10
    centers[0] = X[np.count_nonzero(X, axis=1).argmax()]
    factor = rng.uniform(0.5, 2, 90)
    assert_matches_oracle(shard, X, Model(centers, m), tolerance=1e-9)
    assert_matches_oracle(shard, X, Model(centers, m, factor), np.diag(factor**2), 1e-9)


def test_sparse_rows_far_from_the_origin():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(100, 60)) * (rng.random((100, 60)) < 0.03)
    X[:, 0] = 1e9
    model = Model(X[:4] + 0.1, 2)
    actual = compute_memberships(Shard(Rows(sparse.csr_array(X), np.float64)), model)
    assert_allclose(actual, oracle.compute_memberships(X, model.centers, 2), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [1.001, 2, 100])
def test_a_row_on_a_center_belongs_to_it_alone(dtype, m):
    centers = np.array([[0.0, 1], [3, 4], [3, 4], [9, 9]])
    shard, model = make_shard(centers.astype(dtype)), Model(centers, m)
    expected = [[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0.5, 0.5, 0], [0, 0, 0, 1]]
    assert_array_equal(compute_memberships(shard, model), expected)
    assert_array_equal(compute_labels(shard, model), [0, 1, 1, 3])


def test_the_limits_of_m():
    X = np.random.default_rng(4).normal(size=(200, 3))
    shard, centers = make_shard(X), np.eye(3)
    assert_allclose(compute_memberships(shard, Model(centers, 1e9)), 1 / 3, atol=1e-8)
    hard = np.eye(3)[oracle.compute_squared_distances(X, centers).argmin(axis=1)]
    assert_array_equal(compute_memberships(shard, Model(centers, 1 + 1e-12)), hard)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cluster_that_no_row_is_nearest_to_still_moves(dtype):
    X = np.arange(3000, dtype=dtype)[:, None] // 1000
    means = run_pass(make_shard(X), Model(np.array([[0.9], [50]]), 1.001)).compute_means()
    assert_allclose(means, [[1], [2]], rtol=1e-6)


def test_a_center_without_membership_weight_is_unchanged():
    centers = np.array([[0.0], [1], [7]])
    assert_array_equal(
        run_pass(make_shard(centers[:2]), Model(centers, 2)).compute_means(), centers
    )


@pytest.mark.parametrize("n_features", [2, 50])
def test_a_large_constant_column_changes_nothing(n_features):
    X = np.random.default_rng(5).normal(size=(5000, n_features)).astype(np.float32) / 1000
    X[:, 0] = 1234567
    means = run_pass(make_shard(X), Model(X[:3].astype(np.float64), 2)).compute_means()
    assert_array_equal(means[:, 0], 1234567)
    assert_allclose(means[:, 1:], oracle.compute_next_centers(X, X[:3], 2)[:, 1:], atol=1e-9)


@dataclass
class ShardList:
    """An in-memory implementation of the Shards protocol."""

    local, is_sparse = None, False

    shards: list
    n_rows: int
    n_features: int
    dtype = np.dtype(np.float64)
    scale = 1.0

    def map(self, operation, *arguments):
        return [operation(shard, *arguments) for shard in self.shards]

    def map_rows(self, operation, *arguments, dtype, columns=None):
        return np.concatenate(self.map(operation, *arguments))


@pytest.mark.parametrize(
    "options",
    [
        {"m": 30},
        {"norm": "diagonal", "stop": "membership"},
        {"norm": "mahalanobis", "init": np.random.default_rng(7).random((900, 3))},
        {"norm": "adaptive", "init": "random_membership"},
    ],
)
def test_shards_give_the_result_of_the_whole(options):
    rng = np.random.default_rng(6)
    X = rng.normal(size=(900, 4)) + 6 * np.eye(4)[np.arange(900) // 300]
    weights = rng.random(900) * np.repeat([1, 40, 0.01], 300)
    ranges = [(0, 0), (0, 300), (300, 301), (301, 301), (301, 900)]
    shards = ShardList([Shard(Rows(X[a:b], X.dtype), weights[a:b], a) for a, b in ranges], 900, 4)
    options = {"m": 2, "init": X[::300] + 1, "max_iter": 8, "accelerate": False, "rng": 0} | options
    whole, sharded = fit_fuzzy(X, 3, weights=weights, **options), fit_fuzzy(shards, 3, **options)
    assert_allclose(sharded.objective_history, whole.objective_history, rtol=1e-9)
    assert_allclose(sharded.membership, whole.membership, atol=1e-9)


@pytest.mark.parametrize("n_features", [1, 2, 7, 33])
def test_adapted_factors_invert_the_covariances_at_unit_volume(n_features):
    rng = np.random.default_rng(n_features)
    roots, standardizer = (
        rng.normal(size=(3, n_features, 3 * n_features)),
        rng.uniform(0.5, 2, n_features),
    )
    covariances = roots @ roots.swapaxes(1, 2)
    actual = factors.compute_adaptive_factors(covariances, standardizer)
    volumes = np.linalg.det(covariances)[:, None, None] ** (1 / n_features)
    assert_array_equal(actual, np.tril(actual))
    assert_allclose(actual.swapaxes(1, 2) @ actual, volumes * np.linalg.inv(covariances), atol=1e-3)
    noise = (covariances - covariances[::-1]) * 1e-30  # of either sign, or zero
    assert_allclose(np.linalg.det(factors.compute_adaptive_factors(noise, standardizer)), 1)
