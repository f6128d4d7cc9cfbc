"""Choosing the number of clusters from eigenvalues and eigenvectors."""

import numpy as np

from fastclust._methods.spectral.assign import cluster_qr, compute_cluster_sums
from fastclust._methods.spectral.embedding import Embedding, normalize_rows
from fastclust._methods.spectral.gaps import compute_log_gaps
from fastclust._runtime.arrays import Array

_GRAPH_WEIGHTS = (1.0, 0.5)  # the smooth graph, and the sharp one if there is one
_EIGENVALUE_OFFSET = 0.05  # times the mean of the first 2k eigenvalues
_MIN_OFFSET_COUNT = 21
_SEPARATION_WEIGHT = 0.5  # of the jump with almost no offset, which favors components
_VARIANCE_OFFSET, _VARIANCE_WEIGHT = 0.05, 2.0
_MAX_SMALL_K, _MAX_LARGE_CANDIDATES = 20, 8  # a larger k is scored only if its jump ranks so high
_MIN_SAMPLE_SIZE, _SAMPLED_ROWS_PER_CLUSTER = 2048, 16


def choose_cluster_count(*embeddings: Embedding) -> int:
    """Return the k ≥ 2 with a large eigenvalue ratio and a small variance within clusters.

    The ratio alone is also large after the first few eigenvalues of an elongated cluster, but there
    the eigenvectors vary smoothly instead of in steps, and so vary within the clusters.
    """
    spectra = [_get_spectrum(embedding) for embedding in embeddings]
    length, weights = min(map(len, spectra)), _GRAPH_WEIGHTS[: len(spectra)]
    if length < 3 or not spectra[0][length - 1]:
        return min(length, len(embeddings[0].vectors))
    jumps = np.dot(weights, [_compute_jumps(values[:length]) for values in spectra])
    sample_size = max(_MIN_SAMPLE_SIZE, _SAMPLED_ROWS_PER_CLUSTER * length)
    samples = [_sample_rows(embedding.vectors, sample_size) for embedding in embeddings]

    best_k, best_score = 2, -np.inf
    for rank, k in enumerate(2 + np.argsort(-jumps[1:], kind="stable")):
        if (score := jumps[k - 1]) <= best_score:
            break
        if rank >= _MAX_LARGE_CANDIDATES and k > max(_MAX_SMALL_K, embeddings[0].n_components):
            continue
        for weight, embedding, sample in zip(weights, embeddings, samples, strict=True):
            if k > embedding.n_components and score > best_score:
                variance = _measure_variance(sample[:, :k])
                score -= weight * _VARIANCE_WEIGHT * np.log1p(variance / _VARIANCE_OFFSET)
        if score > best_score:
            best_k, best_score = int(k), score
    return best_k


def _get_spectrum(embedding: Embedding) -> Array:
    """Return the eigenvalues that may separate clusters; later ones describe single nodes."""
    values, n_nodes = embedding.values, len(embedding.vectors)
    if len(values) == n_nodes and embedding.next_value:
        return np.append(values, embedding.next_value)
    return values[: max(n_nodes // 3, 4, 2 * embedding.n_components)]


def _compute_jumps(values: Array) -> Array:
    """Return the log ratios of consecutive `values`, discounted where both are relatively small."""
    counts = np.maximum(2 * np.arange(1, len(values)), _MIN_OFFSET_COUNT).clip(max=len(values))
    offsets = _EIGENVALUE_OFFSET * values.cumsum()[counts - 1] / counts + (1e-12 * values[-1] or 1)
    jumps = np.log((values[1:] + offsets) / (values[:-1] + offsets))
    return np.add(jumps, _SEPARATION_WEIGHT * compute_log_gaps(values))


def _sample_rows(vectors: Array, size: int) -> Array:
    if len(vectors) <= size:
        return vectors
    return vectors[np.random.default_rng(0).choice(len(vectors), size, replace=False)]


def _measure_variance(vectors: Array) -> float:
    """Return the within-cluster variance of the unit rows of `vectors`, one cluster per column."""
    vectors = vectors / (np.abs(vectors).max() or 1)
    k, labels = vectors.shape[1], cluster_qr(vectors)
    sums = compute_cluster_sums(normalize_rows(vectors), labels, k)
    explained = (sums**2).sum(axis=1) / np.bincount(labels, minlength=k).clip(1)
    return max(len(vectors) - float(explained.sum()), 0) / max(len(vectors) - k, 1)
