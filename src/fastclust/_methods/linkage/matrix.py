"""Linkage on a condensed matrix.

In a contraction, one pass fills each cluster's neighbor list, chains on those lists merge about
half of the clusters, and a second pass builds the matrix of the remaining ones. Both passes read
whole rows on all threads, whereas the classic algorithms gather columns on one thread. Those merge
the last clusters, and all clusters under single, centroid and median linkage.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.linkage import condensed_linkage, contraction, nn_chain, triangle
from fastclust._kernels.neighbors import prim, spanning_tree
from fastclust._methods.linkage.merges import LinkageMethod, Merges
from fastclust._methods.linkage.planning import Algorithm, plan_linkage
from fastclust._methods.neighbors.bounded_lists import NeighborLists
from fastclust._methods.neighbors.row_search import Points
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.progress import Advance
from fastclust._runtime.threads import partition_rows, run_blocks, run_tasks

LIST_LENGTH = 16
MAX_MEMBERS = 64  # a distance between clusters costs the product of their member counts
MAX_REMAINING_FRACTION = 0.92  # if a contraction leaves more clusters, the classic chain is faster
_BAND_ROWS = 256
_CACHE_ELEMENTS = 2**20  # of the row cache beside a matrix that may be overwritten


@dataclass(frozen=True)
class Contraction:
    """Clusters after `merges`: cluster c has `ids[c]` and `members[starts[c]:starts[c + 1]]`."""

    merges: Merges
    ids: Array
    members: Array
    starts: Array
    labels: Array


def get_merges(forest: nn_chain.ClusterForest) -> Merges:
    return Merges(forest.pairs[: forest.n_merges], forest.heights[: forest.n_merges])


def contract_forest(forest: nn_chain.ClusterForest, advance: Advance) -> Contraction:
    """Make all merges that the lists of `forest` prove, and return the resulting clusters."""
    n = len(forest.sizes)
    forest.follow_chains(np.arange(n), n, advance)
    ids, labels, counts = np.unique(forest.find_roots(), return_inverse=True, return_counts=True)
    members = np.argsort(labels, kind="stable")
    return Contraction(get_merges(forest), ids, members, np.r_[0, counts.cumsum()], labels)


def require_matrix_memory(n_clusters: float, method: LinkageMethod) -> None:
    require_memory(
        4 * n_clusters**2,
        f"The distance matrix for method='{method.name}'",
        "From rows, no matrix is needed for 'single', 'ward', 'centroid' and 'median', nor for "
        "'average' and 'weighted' under the metrics 'cosine', 'correlation' and 'sqeuclidean'.",
    )


def _allocate_matrix(n: int, method: LinkageMethod) -> Array:
    require_matrix_memory(n, method)
    size = n * (n - 1) // 2
    # glibc retains twice its largest freed block for the next call. Untouched padding makes that
    # cover the row cache too, whose page faults would otherwise double the time of a small job.
    return np.empty(size + min(size, _CACHE_ELEMENTS))[:size]


def compute_matrix(points: Points, method: LinkageMethod) -> Array:
    """Return the condensed distance matrix of `points`; `method` is named if it does not fit."""
    rows, metric, p, pair_work = points
    n = len(rows)
    matrix = _allocate_matrix(n, method)
    arguments = Rows(rows, rows.dtype), metric, p, matrix
    count = len(partition_rows(n, n / 2 * pair_work))
    if count == 1:
        triangle.fill_columns(*arguments, 0, n)
    else:  # bands of columns that hold equal parts of the triangle
        starts = [int(n * math.sqrt(i / count)) // 8 * 8 for i in range(count)]
        bands = list(pairwise([*starts, n]))
        run_tasks(lambda band: triangle.fill_columns(*arguments, *band), bands)
    return matrix


def link_matrix(
    matrix: Array,
    method: LinkageMethod,
    sizes: Array,
    square_scale: float,
    overwrite: bool,
    advance: Advance,
) -> Merges:
    """Run `method` on the condensed `matrix` of clusters that have the initial `sizes`.

    Unless `square_scale` is 0, values are multiplied by it and squared. For Ward's method the
    results must be squared distances between centers. `matrix` is modified only if `overwrite`.
    """
    n = len(sizes)
    algorithm = plan_linkage(method, n)
    if algorithm is Algorithm.PRIM:
        return Merges(*prim.link_matrix(matrix, n))
    if algorithm is Algorithm.SLINK:
        return Merges(*spanning_tree.run_slink(matrix, n, advance))
    if algorithm is Algorithm.CONTRACTION:
        lists = NeighborLists(n, LIST_LENGTH, sizes if method.name == "ward" else None)
        lists.fill_from_matrix(matrix, square_scale)
        forest = nn_chain.ClusterForest(lists, method.code, sizes)
        forest.use_matrix(matrix, square_scale, MAX_MEMBERS)
        clusters = contract_forest(forest, lambda steps: None)
        m = len(clusters.ids)
        if m == 1:
            return clusters.merges
        if m <= MAX_REMAINING_FRACTION * n:
            advance(n - m)
            weights, variances = forest.member_weights, lists.variances[clusters.ids]
            out = matrix[: m * (m - 1) // 2] if overwrite else _allocate_matrix(m, method)
            _contract_matrix(matrix, square_scale, method, clusters, weights, variances, out)
            remaining = link_matrix(out, method, forest.sizes[clusters.ids], 0, True, advance)
            return clusters.merges.concatenate(remaining.map_ids(clusters.ids))

    cache_size = n // 2 + 2  # enough rows never to write to the matrix
    if overwrite:
        cache_size = min(cache_size, max(_CACHE_ELEMENTS // n, 4))
    else:
        require_matrix_memory(n, method)
    state = condensed_linkage.MatrixClusters(method.code, sizes, matrix, square_scale, cache_size)
    if method.is_reducible:
        state.follow_chain(advance)
    else:
        state.merge_closest(advance)
    return Merges(state.pairs, state.heights)


def _contract_matrix(
    matrix: Array,
    square_scale: float,
    method: LinkageMethod,
    clusters: Contraction,
    weights: Array,
    variances: Array,
    out: Array,
) -> None:
    """Write the condensed matrix of `clusters` to `out`, which may be the start of `matrix`."""
    n, m, use_max = len(weights), len(clusters.ids), method.name == "complete"
    buffer = np.empty((min(_BAND_ROWS, m), m))
    membership = clusters.members, clusters.starts, clusters.labels, weights
    contract_band = partial(contraction.contract_band, matrix, square_scale, *membership, use_max)

    def add_band(top: int, band: Array) -> None:
        run_blocks(lambda a, b: contract_band(band[a:b], top + a), len(band), 8 * n * n / m)
        add = partial(contraction.add_band, band, top, variances, use_max, out)
        run_blocks(add, top + len(band), 32 * len(band))

    for top in range(0, m, _BAND_ROWS):
        add_band(top, buffer[: m - top])
