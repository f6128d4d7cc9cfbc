import numpy as np
import pytest

from classic import make_blobs_around_centers, make_column, make_five_gaussians
from fastclust import KMeans, k_means, kmeans_plusplus


def make_lattice(seed, side, size):
    means = np.indices((side, side)).reshape(2, -1).T * 6.0
    X = np.repeat(means, size, axis=0)
    return X + np.random.default_rng(seed).normal(size=X.shape), means


@pytest.mark.parametrize("size", [60, 1500])
def test_refinement_escapes_local_optima(size):
    X, means = make_lattice(0, 6, size)
    optimum = KMeans(36, init=means).fit(X).inertia_

    def count_optimal_fits(**options):
        fits = (KMeans(36, n_init=1, random_state=seed, **options).fit(X) for seed in range(8))
        return sum(fit.inertia_ < 1.01 * optimum for fit in fits)

    assert count_optimal_fits() == count_optimal_fits(init="random", refine=True) == 8
    assert count_optimal_fits(refine=False) < 8
    assert count_optimal_fits(init="random") == 0


@pytest.mark.parametrize("refine", ["auto", False])
def test_seeding_finds_ten_distant_rows_among_a_million(refine):
    X = make_five_gaussians(0, 1_000_000)[0]
    X[500_000:500_010] += 2000
    for seed in range(3):
        labels = KMeans(6, refine=refine, random_state=seed).fit_predict(X)
        assert np.count_nonzero(labels == labels[500_000]) == 10


def test_functions_and_callable_init(capsys):
    X = make_column(0, 1, 10, 11)
    centers, labels, inertia, n_iter = k_means(
        X, 2, init=lambda rows, k, random_state: rows[[0, 3]], verbose=1, return_n_iter=True
    )
    assert (centers.ravel().tolist(), labels.tolist()) == ([0.5, 10.5], [0, 0, 1, 1])
    assert (inertia, n_iter) == (1, 2)
    assert "Iteration 0, inertia 1.0" in capsys.readouterr().out
    for rows in make_blobs_around_centers(0, 300, 3), make_blobs_around_centers(0, 9000, 3):
        centers, indices = kmeans_plusplus(rows, 10, random_state=0, n_local_trials=9)
        np.testing.assert_array_equal(centers, rows[indices])
        assert len(set(indices)) == 10


def test_plain_seeding_draws_by_squared_distance(simd):
    X, weights = make_column(0, 1, 3), [1e9, 3, 1]
    draws = (
        kmeans_plusplus(X, 2, sample_weight=weights, n_local_trials=1, random_state=seed)[1][1]
        for seed in range(600)
    )
    assert sum(draw == 2 for draw in draws) / 600 == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize("seed", [12, 25, 35, 41, 59])
def test_refinement_separates_a_small_group_from_a_large_cluster(seed):
    rng = np.random.default_rng(seed)
    means = 30 * rng.normal(size=(4, 3))
    X = np.repeat(means, [20000, 300, 30, 10], axis=0) + rng.normal(size=(20340, 3))
    best = KMeans(4, init=means).fit(X).inertia_
    assert KMeans(4, random_state=seed).fit(X).inertia_ < 1.01 * best


@pytest.mark.parametrize(("value", "weight"), [(1e-160, 1), (0.5, 1e-310)])
def test_a_denormal_inertia_still_guides_a_sample(value, weight):
    X, weights = np.arange(200_000.0)[:, None] % 3, np.ones(200_000)
    X[0], weights[0] = value, weight
    model = KMeans(3, random_state=0).fit(X, sample_weight=weights)
    np.testing.assert_allclose(np.sort(model.cluster_centers_.ravel()), [0, 1, 2], atol=1e-12)
