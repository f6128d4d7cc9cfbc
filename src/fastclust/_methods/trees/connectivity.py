"""Linkage constrained by a connectivity graph, with scikit-learn's cluster distances.

Ward's distance is between whole clusters. The other three use only the graph's edges.
"""

from typing import Any

import numpy as np

from fastclust._kernels.linkage import numbering
from fastclust._kernels.trees import graph_merges
from fastclust._methods.distances import Space, build_space
from fastclust._methods.linkage import (
    find_merge_pairs,
    get_condensed_slice,
    link_condensed,
    link_space,
    merges_to_linkage,
)
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import as_matrix, check_finite, compute_safe_scale, is_sparse
from fastclust._runtime.memory import require_memory
from fastclust._runtime.progress import track_progress

GRAPH_METHODS = ("ward", "complete", "average", "single")
_BYTES_PER_EDGE = 200
_MAX_OFFSET_RATIO = 2**10  # a column whose offset exceeds its range by this factor is shifted


def link_along_graph(
    space: Space, connectivity: Any, method: str, sizes: Array | None
) -> tuple[Array, int]:
    """Return the linkage matrix and the number of connected components, which merge last."""
    n = space.n_rows
    graph = _symmetrize_graph(connectivity, n)
    sizes = np.ones(n) if sizes is None else sizes
    pairs, heights = np.empty((n - 1, 2), np.intp), np.empty(n - 1)
    if method == "ward":
        n_merges = _link_by_ward(space, graph, sizes, pairs, heights)
    else:
        n_merges = _link_by_edges(space, graph, method, sizes, pairs, heights)
    # A cut at any height must finish the components before it joins them.
    heights[n_merges:] = np.maximum(heights[n_merges:], heights[:n_merges].max(initial=0))
    return merges_to_linkage(pairs, heights), n - n_merges


def _symmetrize_graph(connectivity: Any, n: int) -> Matrix:
    """Return the non-zero pattern of `connectivity` as a symmetric Boolean CSR matrix."""
    from scipy.sparse import csr_array

    graph = as_matrix(connectivity, "connectivity", sparse=True)
    if graph.shape != (n, n):
        raise ValueError(f"Wrong shape for connectivity matrix: {graph.shape} for {n} rows.")
    check_finite(graph, "connectivity")
    n_edges = graph.nnz if is_sparse(graph) else np.count_nonzero(graph)
    advice = "Use a sparser graph, or none."
    require_memory(_BYTES_PER_EDGE * n_edges / 2, f"A graph of {n_edges:,} entries", advice)
    graph = csr_array(graph != 0)
    return graph + graph.T


def _link_by_ward(space: Space, graph: Matrix, sizes: Array, pairs: Array, heights: Array) -> int:
    X = space.export_state()["rows"]
    require_memory(16 * X.shape[0] * X.shape[1], "Ward's linkage along a graph")
    X = (X.toarray() if is_sparse(X) else X).astype(np.float64, copy=False)
    scale = compute_safe_scale(check_finite(X), np.float64)
    X *= scale
    # Sums lose precision far from the origin. Shifting no others keeps scikit-learn's ties.
    X -= np.where(np.abs(X[0]) > _MAX_OFFSET_RATIO * np.ptp(X, axis=0), X[0], 0)
    max_size = sizes.max()
    sizes = (sizes / max_size).clip(1e-100)  # products of sizes must not underflow
    sums = np.multiply(X, sizes[:, None], out=X)
    indptr, indices = graph.indptr.astype(np.intp), graph.indices.astype(np.intp)
    merger = graph_merges.WardMerger(indptr, indices, sums, sizes, pairs, heights)
    n_merges = _run_merger(merger, len(X))
    if n_merges < len(heights):
        roots = np.delete(np.arange(len(X)), pairs[:n_merges, 1])
        Z = link_space(build_space(sums[roots] / sizes[roots, None]), "ward", sizes[roots])
        _write_merges(Z, roots, pairs[n_merges:], heights[n_merges:])
    with np.errstate(over="ignore"):
        heights *= np.sqrt(max_size)
        heights /= scale
    if np.isinf(heights).any():
        raise ValueError("The heights are too large to be finite; scale the data.")
    return n_merges


def _link_by_edges(
    space: Space, graph: Matrix, method: str, sizes: Array, pairs: Array, heights: Array
) -> int:
    n = space.n_rows
    rows = np.repeat(np.arange(n), np.diff(graph.indptr))
    is_upper = rows < graph.indices
    endpoints = np.column_stack([rows[is_upper], graph.indices[is_upper]])
    endpoints = endpoints.astype(np.intp, copy=False)
    lengths = space.compute_paired(endpoints[:, 0], endpoints[:, 1]).astype(np.float64, copy=False)
    if method == "single":
        order = numbering.stable_argsort(lengths)
        order = order[graph_merges.select_spanning_edges(endpoints.take(order, axis=0), n)]
        n_merges = len(order)
        pairs[:n_merges], heights[:n_merges] = endpoints.take(order, axis=0), lengths[order]
    else:
        merger = graph_merges.EdgeMerger(
            endpoints, lengths, sizes, method == "average", pairs, heights
        )
        n_merges = _run_merger(merger, n)
    if n_merges < len(heights):
        _join_components(space, graph, method, sizes, pairs[n_merges:], heights[n_merges:])
    return n_merges


def _run_merger(merger: Any, n_rows: int) -> int:
    n_merges = 0
    with track_progress("merging", n_rows - 1) as advance:
        while not merger.is_done():
            n_merges, n_previous = merger.advance(), n_merges
            advance(n_merges - n_previous)
    return n_merges


def _join_components(
    space: Space, graph: Matrix, method: str, sizes: Array, pairs: Array, heights: Array
) -> None:
    """Link the components as if an edge joined the closest rows of each pair of them."""
    from scipy.sparse.csgraph import connected_components

    n_components, labels = connected_components(graph, directed=False)
    advice = "Add edges, or cluster the components one by one."
    require_memory(4 * n_components**2, f"Joining the graph's {n_components:,} components", advice)
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(n_components + 1))
    grouped = space.take(order)
    distances = np.empty(n_components * (n_components - 1) // 2)

    def fill_component_row(component: int) -> None:
        start, stop = starts[component : component + 2].tolist()
        later_rows, step = slice(stop, space.n_rows), max(1, 2**20 // (space.n_rows - stop))
        nearest = space.run(
            lambda row: np.minimum.reduceat(
                grouped.compute_block(slice(row, min(row + step, stop)), later_rows).min(axis=0),
                starts[component + 1 : -1] - stop,
            ),
            range(start, stop, step),
        )
        distances[get_condensed_slice(slice(component, component + 1), n_components)] = np.min(
            nearest, axis=0
        )

    for component in range(n_components - 1):
        fill_component_row(component)
    Z = link_condensed(distances, method, sizes=np.bincount(labels, sizes), overwrite=True)
    _write_merges(Z, order[starts[:-1]], pairs, heights)


def _write_merges(Z: Array, members: Array, pairs: Array, heights: Array) -> None:
    """Write the merges of `Z` to `pairs` and `heights`; its leaf i is the row `members[i]`."""
    pairs[:], heights[:] = find_merge_pairs(Z, members), Z[:, 2]
