"""Pruning of the clusters that cannot be a row's nearest, for the Euclidean silhouette.

Let u be a row and v range over a cluster, both measured from the cluster's center. By Jensen's
inequality, applied along u and orthogonally to it, the square of the mean of |u - v| lies between

    |u|² + (mean length of v orthogonal to u)²    and    |u|² + mean |v|².
"""

import numpy as np

from fastclust._methods.distances import VectorSpace, build_query_space, build_space
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_tasks

_MARGIN = 1 + 1e-5  # far above the rounding of the bounds
_MAX_CANDIDATES = 16  # per row, which keeps memory linear


def find_candidate_rows(
    space: VectorSpace, codes: Array, bounds: Array, budget: float
) -> list[Array] | None:
    """Return, per cluster, its members and the rows whose nearest other cluster it may be.

    Cluster c is rows bounds[c] to bounds[c + 1] of `space`. Return None if the number of distances
    from those rows to the clusters' members exceeds `budget`.
    """
    sizes = np.diff(bounds)
    terms = run_tasks(_compute_bound_terms, np.split(space.rows, bounds[1:-1]))
    centers, lower_terms, upper_terms = map(np.array, zip(*terms, strict=True))
    to_centers = build_space(centers, "sqeuclidean").export_state()

    def prune_strip(rows: slice) -> Array | None:
        squares = build_query_space(to_centers, space.rows[rows]).compute_to_columns()
        own = np.arange(len(squares)), codes[rows]
        squares[own] = np.inf
        is_candidate = squares + lower_terms <= _MARGIN * (squares + upper_terms).min(
            axis=1, keepdims=True
        )
        is_candidate[own] = True
        if np.count_nonzero(is_candidate) > _MAX_CANDIDATES * len(squares):
            return None
        return np.argwhere(is_candidate) + np.array([rows.start, 0])

    strips = space.split_strips(8 * max(len(sizes), space.n_features))
    strip_pairs = [pairs for pairs in run_tasks(prune_strip, strips) if pairs is not None]
    if len(strip_pairs) < len(strips):
        return None
    rows, clusters = np.concatenate(strip_pairs).T
    counts = np.bincount(clusters)
    if counts @ sizes > budget:
        return None
    return np.split(rows[np.argsort(clusters, kind="stable")], counts.cumsum()[:-1])


def _compute_bound_terms(members: Array) -> tuple[Array, float, float]:
    """Return the center of `members`, and the terms added to |u|² in the two bounds."""
    center = members.mean(axis=0, dtype=np.float64)
    offsets = members - center
    squares = np.einsum("ij,ij->i", offsets, offsets)
    radii = np.sqrt(squares)
    # The component of v orthogonal to a unit vector e is at least |v| - (v·e)² / |v|. The mean of
    # the last term is at most the Frobenius norm of the mean of v vᵀ / |v|.
    offsets /= np.sqrt(np.maximum(radii, 1e-300))[:, None]
    orthogonal_length = max(radii.mean() - _compute_gram_norm(offsets) / len(members), 0)
    return center, orthogonal_length**2, squares.mean()


def _compute_gram_norm(A: Array) -> float:
    """Return the Frobenius norm of AᵀA, via distances: BLAS threads would oversubscribe the
    pool."""
    A = np.ascontiguousarray(A if len(A) < A.shape[1] else A.T)
    squares = np.einsum("ij,ij->i", A, A)
    products = (np.add.outer(squares, squares) - build_space(A, "sqeuclidean").compute_square()) / 2
    return float(np.sqrt(np.einsum("ij,ij->", products, products)))
