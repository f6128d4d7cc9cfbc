"""Classification of a matrix with a zero diagonal as distances or similarities.

Groups of similar rows give a double-centered matrix large eigenvalues: positive ones if it holds
similarities, negative ones if it holds distances (the basis of classical multidimensional
scaling). A matrix without clear evidence is neither, and is accepted as either.
"""

import numpy as np

from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import is_sparse

_SAMPLED_ROWS = 32
_MIN_ROWS_FOR_DISTANCES = 5
_MIN_ROWS_FOR_SIMILARITIES = 16  # fewer arbitrary distances may resemble similarities by chance


def is_distance_like(matrix: Matrix) -> bool:
    """Return whether a square, non-negative, dense or CSR matrix evidently holds distances."""
    n_rows = matrix.shape[0]
    if n_rows < _MIN_ROWS_FOR_DISTANCES or (is_sparse(matrix) and matrix.nnz < n_rows**2 / 8):
        return False
    diagonal = matrix.diagonal().max()
    if diagonal > 1e-3 * matrix[[0, -1]].max():
        return False
    sample = _sample_submatrix(matrix)
    if _is_adjacency_like(sample):
        return False
    min_eigenvalue, max_eigenvalue, mean = _compute_extreme_eigenvalues(sample)
    # Most metrics have no positive eigenvalue, and the others only small ones. Few rows are
    # weaker evidence, so they get less tolerance.
    tolerance = 0.25 * min(len(sample) / _SAMPLED_ROWS, 1) ** 2
    return max_eigenvalue <= tolerance * -min_eigenvalue and -(min_eigenvalue + mean) > 1.5 * (
        max_eigenvalue + mean
    )


def is_similarity_like(matrix: Array) -> bool:
    """Return whether a square, non-negative array evidently holds similarities."""
    if len(matrix) < _MIN_ROWS_FOR_SIMILARITIES:
        return False
    # Almost all distance matrices exit here; the eigenvalues would dominate a small call.
    if _has_distance_profile(matrix, 0) and _has_distance_profile(matrix, -1):
        return False
    sample = _sample_submatrix(matrix)
    # A frequent maximum is a "never merge" sentinel, and may mark the pairs of any group of rows.
    if np.count_nonzero(sample == sample.max()) > sample.size / 20:
        return False
    min_eigenvalue, max_eigenvalue, mean = _compute_extreme_eigenvalues(sample)
    return max_eigenvalue + mean > 3 * -(min_eigenvalue + mean)


def _has_distance_profile(matrix: Array, index: int) -> bool:
    """Return whether a row differs more from the row of its largest element than of its least."""
    row = matrix[index]
    # The two least elements include the diagonal one, so the second is another row's.
    min_column, max_column = row.argpartition(1)[1], row.argmax()
    with np.errstate(over="ignore"):
        return bool(np.abs(matrix[max_column] - row).sum() > np.abs(matrix[min_column] - row).sum())


def _sample_submatrix(matrix: Matrix) -> Array:
    """Return a symmetric principal submatrix with a zero diagonal and elements of at most 1.

    It has evenly spaced rows and the column of each one's maximum, so that it also contains the
    edges inside small groups.
    """
    indices = np.arange(_SAMPLED_ROWS) * matrix.shape[0] // _SAMPLED_ROWS
    indices = np.union1d(indices, np.asarray(matrix[indices].argmax(axis=1)))
    block = matrix[np.ix_(indices, indices)]
    sample: Array = (block.toarray() if is_sparse(block) else block).astype(np.float64)
    np.fill_diagonal(sample, 0)
    sample /= sample.max() or 1
    return (sample + sample.T) / 2


def _is_adjacency_like(sample: Array) -> bool:
    """Return whether a graph is unweighted or lacks many edges.

    In a distance matrix, a zero joins duplicates, whose rows and so row sums are equal.
    """
    weights, sums = sample[sample > 0], sample.sum(axis=1)
    n_missing_edges = np.count_nonzero((sample == 0) & ~np.isclose(sums[:, None], sums))
    is_unweighted = not len(weights) or weights.min() == weights.max()
    return bool(is_unweighted or n_missing_edges > sample.size / 20)


def _compute_extreme_eigenvalues(sample: Array) -> tuple[float, float, float]:
    """Return the double-centered sample's extreme eigenvalues, and its off-diagonal mean.

    The zero diagonal lowers every eigenvalue by that mean. The constant vector is excluded.
    """
    row_means = sample.mean(axis=1)
    total_mean = float(row_means.mean())
    mean = total_mean * len(sample) / (len(sample) - 1)
    # The last term moves the constant vector's eigenvalue from 0 to the average of the others.
    centered = sample - row_means - row_means[:, None] + total_mean - mean / len(sample)
    eigenvalues = np.linalg.eigvalsh(centered)
    return float(eigenvalues[0]), float(eigenvalues[-1]), mean
