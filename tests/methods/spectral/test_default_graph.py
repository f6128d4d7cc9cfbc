import numpy as np
import pytest
from fastclust.bench import shapes
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from classic import get_partition, make_column, make_five_gaussians, make_squares
from fastclust._methods.distances import build_space
from fastclust._methods.neighbors import find_nearest_neighbors
from fastclust._methods.spectral import SpectralOptions, fit_spectral, sweep_spectral
from fastclust._methods.spectral.neighbor_graphs import SHARP, LocalGraph
from oracles.spectral import build_neighbor_mask, to_dense


def run_fit(X, k, **options):
    return fit_spectral(X, k, SpectralOptions(**options), np.random.default_rng(0))


def score_shape(name, seed):
    X, groups = shapes.make_shape(name, seed)
    labels = run_fit(X, groups.max() + 1).labels
    return adjusted_rand_score(groups[groups >= 0], labels[groups >= 0])


def test_weights_follow_their_formula():
    X = make_five_gaussians(0, 200)[0]
    nearest, distances = find_nearest_neighbors(build_space(X), 12, skip_self=True), cdist(X, X)
    ranks = np.argsort(np.argsort(distances, axis=1), axis=1)
    bandwidths = nearest.distances[:, :6].mean(axis=1)
    scales = np.outer(bandwidths, bandwidths)
    shared = (ranks <= 12).astype(float) @ (ranks <= 12).T / 13
    expected = np.maximum(np.exp(-2 * distances**2 / scales) * shared**4, 1e-7)
    expected *= np.minimum(np.median(bandwidths) ** 2 / scales, 1) * build_neighbor_mask(
        distances, 6
    )
    expected *= np.where((ranks <= 6) & (ranks <= 6).T, 1, 0.15)
    W = LocalGraph(nearest, 6).build_matrix(SHARP, drop_negligible=False)
    np.testing.assert_allclose(W.toarray(), expected, rtol=1e-10)
    assert (W != W.T).nnz == 0


@pytest.mark.parametrize("name", shapes.SEPARATED | shapes.CLUTTERED)
def test_distinct_shapes_are_recovered(name):
    assert score_shape(name, seed=10) > 0.95


def test_touching_shapes_are_mostly_recovered():
    assert np.mean([score_shape(name, seed=10) for name in shapes.TOUCHING]) > 0.9


def test_irregular_and_noisy_shapes_are_mostly_recovered():
    assert np.mean([score_shape(name, seed=10) for name in shapes.UNTIDY | shapes.NOISY]) > 0.95


def test_k_is_found_for_separated_shapes():
    datasets = [shapes.make_shape(name, seed=11) for name in shapes.SEPARATED]
    assert (
        np.mean([run_fit(X, "auto").n_clusters == groups.max() + 1 for X, groups in datasets])
        >= 0.9
    )


@pytest.mark.parametrize(("make_data", "k"), [(make_squares, 4), (make_five_gaussians, 5)])
def test_k_is_found_for_the_classic_datasets(make_data, k):
    assert sum(run_fit(make_data(seed)[0], "auto").n_clusters == k for seed in range(100, 110)) >= 9


def test_more_eigenvalues_are_examined_when_there_are_many_clusters():
    X = np.vstack(shapes.make_blobs(np.random.default_rng(0), 50, 30, 6))
    result = run_fit(X, "auto")
    assert result.n_clusters == 30
    assert result.embedding.shape == (1500, 30)


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e300])
def test_the_scale_of_the_data_does_not_matter(two_arcs, scale):
    X, arcs = two_arcs
    assert get_partition(run_fit(X * scale, 2).labels) == get_partition(arcs)


@pytest.mark.parametrize("metric", ["euclidean", "canberra", "gower", "precomputed"])
def test_duplicates_are_merged_under_any_metric(metric):
    X, groups = make_five_gaussians(0, 150)
    rows = np.random.default_rng(0).permutation(np.arange(150).repeat(12))
    X = X + 50 * groups[:, None] + 20
    result = run_fit(
        cdist(X[rows], X[rows]) if metric == "precomputed" else X[rows], 5, metric=metric
    )
    assert get_partition(result.labels) == get_partition(groups[rows])
    assert result.affinity.shape == (1800, 1800)
    assert np.count_nonzero(np.diff(result.affinity.indptr)) <= 150


def test_sparse_duplicates_are_merged():
    X = sparse.csr_matrix(np.eye(3, 50).repeat(30, axis=0))
    assert get_partition(run_fit(X, 3).labels) == get_partition(np.arange(90) // 30)


def test_many_duplicates_of_one_row_are_a_cluster(two_arcs):
    X, arcs = two_arcs
    labels = run_fit(np.vstack([X, np.full((100, 2), 9.0)]), 3).labels
    assert get_partition(labels) == get_partition(np.r_[arcs, [2] * 100])


@pytest.mark.parametrize("size", [1, 2, 5, 12, 20])
def test_a_far_group_takes_its_nearest_rows_label(two_arcs, size):
    X, arcs = two_arcs
    far = 40 + 0.01 * np.random.default_rng(0).normal(size=(size, 2))
    expected = np.r_[arcs, arcs[cdist(far, X).argmin(axis=1)]]
    assert get_partition(run_fit(np.vstack([X, far]), 2).labels) == get_partition(expected)


def test_tiny_groups_are_clusters_if_needed_to_reach_k():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(900, 2)), 50 + 0.1 * rng.normal(size=(5, 2))])
    assert np.bincount(run_fit(X, 2).labels).tolist() == [900, 5]


def test_the_nearest_components_share_a_cluster():
    X = make_column(0, 30, 1000, 1030).repeat(40, axis=0) + np.random.default_rng(0).random(
        (160, 1)
    )
    assert get_partition(run_fit(X, 2).labels) == get_partition(np.arange(160) // 80)


def test_near_duplicates_are_joined_by_distance(two_arcs):
    X, arcs = (np.repeat(part, 12, axis=0) for part in two_arcs)
    X = X + 1e-9 * np.random.default_rng(0).normal(size=X.shape)
    assert get_partition(run_fit(X, 2).labels) == get_partition(arcs)


@pytest.mark.parametrize("n", [2, 3, 5, 12])
def test_every_k_works_on_a_few_rows(n):
    X = np.random.default_rng(n).normal(size=(n, 2))
    for k in range(1, n + 1):
        assert len(np.unique(run_fit(X, k).labels)) == k
    assert 2 <= run_fit(X, "auto").n_clusters <= n


def test_rbf_neighbors_keeps_every_edge():
    X = np.vstack([make_five_gaussians(0, 200)[0], [[500, 500]]])
    W = run_fit(X, 5, affinity="rbf_neighbors", n_neighbors=7).affinity
    np.testing.assert_array_equal(to_dense(W) > 0, build_neighbor_mask(cdist(X, X), 7))


@pytest.mark.parametrize("affinity", ["auto", "nearest_neighbors"])
def test_a_sweep_gives_every_k(affinity):
    X, groups = make_five_gaussians(0)
    options = SpectralOptions(affinity=affinity)
    results = sweep_spectral(X, range(2, 9), options, np.random.default_rng(0))
    assert [len(np.unique(result.labels)) for result in results] == list(range(2, 9))
    assert adjusted_rand_score(groups, results[3].labels) > 0.95
