"""Every assigner must give the labels of the brute-force one, and that one the oracle's."""

import numpy as np
import pytest
from scipy import sparse

from fastclust._methods.kmeans.assignment import (
    BruteForceAssigner,
    FilteringAssigner,
    HamerlyAssigner,
    QuantizedAssigner,
    SparseAssigner,
    TriangleInequalityAssigner,
)
from fastclust._runtime.checks import check_rows
from oracles import kmeans as oracle

FEATURE_COUNTS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 70, 131, 300]
ASSIGNERS = {
    "hamerly": lambda rows, centers: HamerlyAssigner(rows),
    "filtering": lambda rows, centers: FilteringAssigner(rows),
    "triangle inequality": lambda rows, centers: TriangleInequalityAssigner(rows),
    "quantized, no bounds": lambda rows, centers: QuantizedAssigner(rows, centers, 0),
    "quantized, group bounds": lambda rows, centers: QuantizedAssigner(
        rows, centers, 36 * len(rows)
    ),
    "quantized, all bounds": lambda rows, centers: QuantizedAssigner(rows, centers, 10**9),
}


def make_degenerate_rows(rng, n_rows, n_features, dtype):
    """Return blobs at a random offset and scale, sometimes with outliers, duplicates or ties."""
    X = rng.normal(size=(12, n_features))[rng.integers(12, size=n_rows)] * rng.choice([0, 3, 300])
    X += rng.normal(size=X.shape)
    if rng.random() < 0.3:
        X[rng.integers(n_rows, size=3)] *= 1e4
    if rng.random() < 0.3:
        X = X[rng.integers(n_rows // 4, size=n_rows)]
    if rng.random() < 0.3:
        X = X.round()
    return ((X + rng.choice([0, 1e4])) * rng.choice([1, 1e-25, 1e25])).astype(dtype)


def compute_labels(assigner, centers, n_rows):
    labels = np.empty(n_rows, np.intc)
    assigner.assign(centers, labels)
    return labels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", FEATURE_COUNTS)
def test_brute_force_finds_the_nearest_center(simd, dtype, n_features):
    rng = np.random.default_rng(n_features)
    for n_rows in 1, 7, 15, 16, 17, 63, 64, 65, 200:
        X = (rng.normal(size=(n_rows, n_features)) + 1000).astype(dtype)
        centers = (rng.normal(size=(rng.integers(1, 14), n_features)) + 1000).astype(dtype)
        labels = compute_labels(BruteForceAssigner(check_rows(X)), centers, n_rows)
        np.testing.assert_array_equal(labels, oracle.find_nearest(X, centers)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ASSIGNERS)
def test_assigners_match_brute_force_as_centers_shift(simd, dtype, name):
    for seed in range(24):
        rng = np.random.default_rng(seed)
        n_features = rng.choice(FEATURE_COUNTS[:4] if name == "filtering" else FEATURE_COUNTS)
        k = rng.choice([1, 2, 5, 16, 17, 40, 300])
        n_rows = 256 * k + 3 if k <= 17 else rng.integers(300, 1500)
        rows = check_rows(
            np.asarray(make_degenerate_rows(rng, n_rows, n_features, dtype), order="CCF"[seed % 3])
        )
        X = rows.read(0, n_rows)
        centers = X[rng.integers(n_rows, size=k)]
        assigner, labels = ASSIGNERS[name](rows, centers), np.empty(n_rows, np.intc)
        for iteration in range(6):
            assigner.assign(centers, labels)
            expected = compute_labels(BruteForceAssigner(rows), centers, n_rows)
            np.testing.assert_array_equal(labels, expected, f"seed {seed}, pass {iteration}")
            sums = sparse.csr_array((np.ones(n_rows), (labels, np.arange(n_rows))), (k, n_rows))
            counts = np.bincount(labels, minlength=k)[:, None]
            centers = np.where(counts, sums @ X / np.maximum(counts, 1), centers).astype(dtype)
            if iteration == 3:
                centers[rng.integers(k)] = X[rng.integers(n_rows)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_features", "k"), [(40, 30), (100, 5)])
def test_one_row_breaks_ties_as_a_batch_does(simd, dtype, n_features, k):
    rng = np.random.default_rng(0)
    X = (rng.integers(3, size=(200, n_features)) * 0.1).astype(dtype)
    centers = X[:k].copy()
    batch = compute_labels(BruteForceAssigner(check_rows(X)), centers, 200)
    row_by_row = [
        compute_labels(BruteForceAssigner(check_rows(row[None])), centers, 1)[0] for row in X
    ]
    np.testing.assert_array_equal(row_by_row, batch)
    tiled = compute_labels(BruteForceAssigner(check_rows(np.asfortranarray(X))), centers, 200)
    np.testing.assert_array_equal(tiled, batch)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [1, 5, 16, 33, 150])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_sparse_assigner_finds_the_nearest_center(simd, dtype, k, offset):
    rng = np.random.default_rng(k)
    X = rng.random((300, 101)) * (rng.random((300, 101)) < 0.08)
    centers = rng.random((k, 101)) * 0.2
    X[:, 3] += offset
    centers[:, 3] += offset
    X, centers = X.astype(dtype), centers.astype(dtype)
    labels = compute_labels(SparseAssigner(check_rows(sparse.csr_array(X))), centers, 300)
    np.testing.assert_array_equal(labels, oracle.find_nearest(X, centers)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [1, 2, 7, 40])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (0, 1e25)])
def test_sparse_assigner_stays_exact_as_centers_shift(simd, dtype, k, offset, scale):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(700, 60)) * (rng.random((700, 60)) < 0.08)
    X[:, 3] += offset
    rows = check_rows(sparse.csr_array((X * scale).astype(dtype)))
    X, assigner, labels = rows.read(0, 700), SparseAssigner(rows), np.empty(700, np.intc)
    centers = X[:k]
    for shift_scale in 0.3, 0.1, 0.01, 0.01, 0, 0.001, 0.03, 0.03, 1:
        shifts = rng.normal(size=centers.shape) * (rng.random((k, 1)) < 0.6) * shift_scale / 8
        centers = (centers + shifts * scale * rows.scale).astype(dtype)
        assigner.assign(centers, labels)
        expected_distances = oracle.find_nearest(X.astype(float), centers.astype(float))[1]
        distances = ((X.astype(float) - centers[labels]) ** 2).sum(axis=1)
        np.testing.assert_allclose(distances, expected_distances, rtol=100 * np.finfo(dtype).eps)
