"""The kernels of seeding, refinement and sampling, against their definitions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.kmeans import measures, seeding, strata
from fastclust._runtime.checks import check_rows

LAYOUTS = {"C": np.asarray, "Fortran": np.asfortranarray, "CSR": sparse.csr_array}


def sample_indices(probabilities, uniforms):
    return np.searchsorted(np.cumsum(probabilities), uniforms * probabilities.sum(), "right")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_rows", "n_features"), [(30, 2), (64, 9), (131, 70), (200, 301)])
def test_each_seed_is_the_best_of_its_pool(simd, dtype, layout, n_rows, n_features):
    rng = np.random.default_rng(n_rows)
    X, weights = rng.normal(size=(n_rows, n_features)).astype(dtype), rng.random(n_rows)
    distances, seeds = cdist(X, X, "sqeuclidean"), np.empty(20, np.intp)
    seeder = seeding.Seeder(check_rows(LAYOUTS[layout](X)), weights, layout == "CSR", seeds, 19)
    for pool_size, max_count in (1, 1), (5, 1), (19, 4), (3, 1), (12, 3):
        done, uniforms = seeder.n_seeds, rng.random(pool_size)
        min_distances = distances[seeds[:done]].min(axis=0) if done else 1
        pool = sample_indices(weights * min_distances, uniforms)
        seeder.draw_candidates(uniforms)
        seeder.measure_candidates(0, -(-n_rows // seeding.BUCKET_SIZE))
        seeder.choose_seeds(max_count)
        assert done < seeder.n_seeds <= done + max_count
        for seed_index in range(done, seeder.n_seeds):
            min_distances = distances[seeds[:seed_index]].min(axis=0, initial=np.inf)
            assert (
                seeds[seed_index]
                == pool[(np.minimum(distances[pool], min_distances) @ weights).argmin()]
            )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("k", "n_features"), [(2, 1), (7, 3), (65, 20)])
def test_cheapest_merges_minimize_ward_cost(simd, dtype, k, n_features):
    rng = np.random.default_rng(k)
    centers, weights = rng.normal(size=(k, n_features)).astype(dtype), rng.uniform(1, 9, k)
    partners, costs = np.empty(k, np.intp), np.empty(k)
    measures.find_cheapest_merges(
        Rows(centers, dtype), (1 / weights).astype(dtype), partners, costs, 0, k
    )
    table = cdist(centers, centers, "sqeuclidean") / np.add.outer(1 / weights, 1 / weights)
    np.fill_diagonal(table, np.inf)
    np.testing.assert_array_equal(partners, table.argmin(axis=1))
    np.testing.assert_allclose(costs, table.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("rate", [0.05, 0.9, 7.3])
@pytest.mark.parametrize("is_uniform", [True, False])
def test_sample_weights_are_unbiased(rate, is_uniform):
    rng = np.random.default_rng(0)
    weights = np.ones(40) if is_uniform else rng.integers(4, size=40) / 2
    rates, totals = rate * rng.uniform(1, 2, 40), np.zeros(40)
    for seed in range(6000):
        if is_uniform:
            indices, sample_weights = strata.draw_uniform_rows(40, rate, seed, 100)
        else:
            indices, sample_weights = strata.draw_rows(rates, weights, seed, 100)
        assert (indices[1:] > indices[:-1]).all()
        totals[indices - 100] += sample_weights
    assert not totals[weights == 0].any()
    np.testing.assert_allclose(totals / 6000, weights, rtol=0.06 / rate**0.5)
