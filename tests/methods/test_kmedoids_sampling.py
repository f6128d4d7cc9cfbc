"""The weights of k-medoids, and its search on a validated sample."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclust import config_context
from fastclust._methods import kmedoids
from fastclust._methods.distances import build_space
from fastclust._methods.sampling import SpaceSampler, fit_and_validate
from groups import add_sentinels, make_groups
from oracles.scores import compute_best_swap_gain


@pytest.fixture(autouse=True)
def limit_sample_size(monkeypatch):
    monkeypatch.setattr(kmedoids, "MATRIX_ROWS", 500)


def fit_medoids(X, k, metric="euclidean", seed=0, **options):
    rng = np.random.default_rng(seed)
    return kmedoids.fit_kmedoids(build_space(X, metric), k, rng=rng, **options)


@pytest.mark.parametrize(
    ("metric", "container"),
    [("euclidean", np.float32), ("cityblock", sparse.csr_array), ("chebyshev", np.asarray)],
)
@pytest.mark.parametrize("seed", range(3))
def test_sentinels_become_medoids(metric, container, seed):
    centers = 10 * np.eye(5)
    X, is_clean = add_sentinels(make_groups(centers, [8000] * 5, seed=seed)[0], 3, seed=seed)
    expected = cdist(X[is_clean], centers, metric).min(axis=1).sum()
    assert fit_medoids(container(X), 8, metric, seed).inertia < 1.02 * expected


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "gower"])
@pytest.mark.parametrize("rare", [[5, 9, -4], 10.0 ** np.arange(1, 20, 3), np.arange(2, 90)])
def test_k_distinct_rows_give_k_clusters(metric, rare):
    X = np.r_[np.zeros(20_000), np.ones(20_000), rare][:, None]
    result = fit_medoids(X, 2 + len(rare), metric)
    assert len(np.unique(result.labels)) == 2 + len(rare)
    assert result.inertia == 0


def test_a_sample_that_missed_a_distant_row_is_rejected():
    X = make_groups([0, 1e6], [5000, 1])[0]
    sampler, rng, maxima = SpaceSampler(build_space(X)), np.random.default_rng(0), []

    def choose_extremes(sample):
        maxima.append(sample.indices[-1])
        return sample.indices[[0, -1]]

    guide, sample = fit_and_validate(sampler, choose_extremes, sampler.draw(50, rng), 200, rng)
    assert maxima[0] < maxima[1] == guide[1] == 5000
    assert (sample.indices[-1], sample.weights[-1]) == (5000, 1)
    assert sample.weights.sum() == pytest.approx(len(X), rel=0.1)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("init", ["random", "k-medoids++", "heuristic", "build"])
@pytest.mark.parametrize("k", [1, 5])
def test_no_swap_lowers_the_weighted_loss(metric, init, k):
    rng = np.random.default_rng(k)
    X, counts = rng.random((60, 2)), rng.integers(0, 6, 60)
    D = cdist(X, X)
    D.flags.writeable = False
    result = fit_medoids(D if metric == "precomputed" else X, k, metric, init=init, weights=counts)
    repeated = np.arange(60).repeat(counts)
    assert counts[result.medoids].all()
    assert (
        compute_best_swap_gain(D[np.ix_(repeated, repeated)], repeated.searchsorted(result.medoids))
        < 1e-9
    )
    assert result.inertia == pytest.approx(D[result.medoids].min(axis=0) @ counts)
    np.testing.assert_array_equal(result.labels, D[result.medoids].argmin(axis=0))


def test_heavy_rows_become_medoids_on_any_threads():
    X = np.random.default_rng(0).random((20_000, 2))
    weights = np.ones(len(X))
    weights[[3, 777, 19_000]] = 1e12
    results = []
    for n_threads in 1, 3:
        with config_context(n_threads=n_threads):
            results.append(fit_medoids(X, 6, weights=weights).medoids)
    assert {3, 777, 19_000} <= set(results[0])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 0, 0, 0]}, "positive sample_weight; got 1"),
        ({"weights": [1, 1, 0, 1], "init": [0, 2]}, "init holds row 2"),
        ({"weights": [1, -1, 1, 1]}, "Negative values in sample_weight"),
    ],
)
def test_invalid_weights_raise_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        fit_medoids(np.eye(4), 2, **options)
