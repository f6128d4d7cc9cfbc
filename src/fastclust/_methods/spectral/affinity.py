"""Kernels, plain neighbor graphs and precomputed matrices as affinities."""

import numpy as np

from fastclust._methods.distances import PrecomputedSpace, Space
from fastclust._methods.distances.space import split_range
from fastclust._methods.neighbors import find_nearest_neighbors
from fastclust._methods.spectral.graph import Graph
from fastclust._methods.spectral.neighbor_graphs import (
    apply_gaussian,
    build_connectivity_graph,
    build_gaussian_graph,
)
from fastclust._methods.spectral.options import SpectralOptions
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import is_sparse
from fastclust._runtime.memory import require_memory
from fastclust._runtime.options import check_integer
from fastclust._runtime.threads import run_tasks

_SYMMETRY_TOL = 1e-6  # relative


def require_dense_memory(n_rows: int) -> None:
    """Raise unless a dense float64 affinity matrix of `n_rows` fits in memory."""
    require_memory(
        8 * n_rows**2,
        f"A dense affinity of {n_rows:,} rows",
        "Use a neighbor graph: affinity='auto' without gamma, 'rbf_neighbors' or "
        "'nearest_neighbors'.",
    )


def build_affinity(space: Space, options: SpectralOptions) -> Matrix:
    """Return the affinity matrix of `space` under an affinity that is not locally scaled."""
    k, exact = options.n_neighbors, options.neighbors == "exact"
    gamma = options.kernel_gamma
    if options.effective_affinity == "nearest_neighbors":
        # As in scikit-learn, a row counts as its own first neighbor.
        check_integer(k, "n_neighbors", 1, space.n_rows)
        indices = np.arange(space.n_rows, dtype=np.int32)[:, None]
        if k > 1:
            nearest = find_nearest_neighbors(space.rescale(), k - 1, skip_self=True, exact=exact)
            indices = np.hstack([indices, nearest.indices])
        return build_connectivity_graph(indices)
    if options.effective_affinity == "rbf":
        require_dense_memory(space.n_rows)
        W = space.compute_square(np.float64)
        run_tasks(
            lambda rows: apply_gaussian(W[rows], gamma), split_range(len(W), 1 + 2**16 // len(W))
        )
    else:
        W = build_gaussian_graph(
            find_nearest_neighbors(space, k, skip_self=True, exact=exact), gamma
        )
    return require_edges(W, gamma)


def require_edges(W: Matrix, gamma: float) -> Matrix:
    """Return `W`, or raise if every entry off its diagonal has underflowed under `gamma`."""
    if Graph.from_matrix(W).find_components().sizes[0] == 1 < W.shape[0]:
        raise ValueError(
            f"With gamma={gamma}, the affinity of every two rows underflows to zero. Lower gamma, "
            "or use gamma=None with affinity='auto', which scales the kernel locally."
        )
    return W


def symmetrize_matrix(W: Matrix) -> tuple[Matrix, bool]:
    """Return (W + Wᵀ) / 2, and whether that differs from `W` by more than rounding."""
    if is_sparse(W):
        transpose = W.T.tocsr()
        differences = abs(W - transpose)
        if not differences.nnz:
            return W, False
        return W * 0.5 + transpose * 0.5, bool(differences.max() > _SYMMETRY_TOL * W.max())

    blocks = split_range(len(W), min(256, 1 + len(W) // 4))

    def is_asymmetric(index: int) -> bool:
        pairs = (
            (W[blocks[index], columns], W[columns, blocks[index]].T) for columns in blocks[index:]
        )
        return any(
            not np.array_equal(a, b) and (np.abs(a - b) > _SYMMETRY_TOL * a).any() for a, b in pairs
        )

    if not any(run_tasks(is_asymmetric, range(len(blocks)))):
        return W, False
    require_dense_memory(len(W))
    mean = np.empty_like(W)
    run_tasks(
        lambda rows: np.add(W[rows] / 2, W[:, rows].T / 2, out=mean[rows]), split_range(len(W), 16)
    )
    return mean, True


def find_smallest_entries(distances: Matrix, k: int) -> Array:
    """Return the columns of each row's `k` smallest `distances`; if sparse, of those stored."""
    if not is_sparse(distances):
        return find_nearest_neighbors(PrecomputedSpace(distances, "X"), k).indices
    lengths = np.diff(distances.indptr)
    if lengths.min() < k:
        raise ValueError(
            f"{k} neighbors per sample are required, but row {lengths.argmin()} stores only "
            f"{lengths.min()} distances. Lower n_neighbors, or precompute more neighbors."
        )
    rows = np.arange(len(lengths)).repeat(lengths)
    order = np.lexsort((distances.data[: len(rows)], rows))
    return distances.indices[order[distances.indptr[:-1, None] + np.arange(k)]].astype(np.int32)
