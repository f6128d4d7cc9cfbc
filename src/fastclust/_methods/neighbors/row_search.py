"""Fill NeighborLists from dense rows, or from the centers of clusters of those rows."""

import math
from typing import NamedTuple

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.neighbors import brute_force_knn, bucket_knn, kdtree_knn
from fastclust._methods.distances import METRICS
from fastclust._methods.neighbors.block_pairs import run_block_pairs
from fastclust._methods.neighbors.bounded_lists import NeighborLists
from fastclust._methods.neighbors.kdtree import KDTree, build_kdtree
from fastclust._methods.neighbors.planning import Search, plan_list_search
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_blocks, run_tasks

EUCLIDEAN, SQEUCLIDEAN = METRICS["euclidean"].code, METRICS["sqeuclidean"].code

_LEAF_SIZE = 32
_TASK_WORK = 2**29


class Points(NamedTuple):
    """Contiguous float64 rows, a kernel metric code with its power, and the work per distance."""

    rows: Array
    metric: int
    p: float
    pair_work: float


class ClusterTree:
    """A k-d `tree` whose points are the clusters `ids`, with per-node data for pruning."""

    def __init__(self, tree: KDTree, ids: Array) -> None:
        self.tree, self.ids = tree, ids.astype(np.int32)
        self.groups = np.empty(len(tree.bounds), np.int32)
        self.half_inverse_sizes = np.empty(len(tree.bounds))


class RowSearch:
    """A neighbor search among `points`, or among cluster centers after `update_centers`.

    Euclidean rows are searched by squared distance, in float32 while `uses_float32` is set. Where
    positions are rounded, the maximum rounding error is subtracted from the lists. If a k-d tree is
    used, `rows` is permuted by `order`.
    """

    def __init__(self, points: Points) -> None:
        rows, metric = points.rows, SQEUCLIDEAN if points.metric == EUCLIDEAN else points.metric
        self.rows, self.metric, self.p = rows, metric, points.p
        self.n_features, self.all_indices = rows.shape[1], np.arange(len(rows))
        self.pair_work = int(points.pair_work)
        self.order: Array | None = None
        self.uses_float32 = metric == SQEUCLIDEAN
        self._row_tree: ClusterTree | None = None
        self._offsets: Array | None = None
        self._offset_indices: Array | None = None
        self._positions: dict[type, tuple[Array, Array, float]] = {}
        if self._plan_search(len(rows), len(rows)) is Search.KD_TREE:
            # In tree order, neighbors are also close in memory.
            tree = build_kdtree(rows, _LEAF_SIZE)
            self.rows, self.order = tree.points, tree.order
            self._row_tree = ClusterTree(tree, self.all_indices)

    def update_centers(self, offsets: Array, offset_indices: Array, moved: Array) -> None:
        """Search among rows + offsets[offset_indices]; only the clusters `moved` have changed."""
        self._offsets, self._offset_indices, self._row_tree = offsets, offset_indices, None
        for points, origin, scale in self._positions.values():
            self._write_positions(points, moved, origin, scale)

    def fill_bounds(
        self,
        lists: NeighborLists,
        queries: Array,
        targets: Array,
        precise: bool = False,
        limits: Array | None = None,
    ) -> bool:
        """Fill the `lists` of `queries`, a subset of `targets`; both are ascending.

        Return True if the search was in float64, which `precise` enforces. For `limits`, see
        `kdtree_knn.search_clusters`.
        """
        search = Search.KD_TREE if self._row_tree else self._plan_search(len(queries), len(targets))
        real: type = np.float64
        if search is Search.KD_TREE:
            self._search_tree(lists, queries, targets, limits)
        else:
            real = np.float32 if self.uses_float32 and not precise else np.float64
            self._scan_targets(lists, queries, targets, real, search)
        if real is np.float32 or self._offsets is not None:
            points, _, scale = self._get_positions(real)
            brute_force_knn.subtract_rounding_error(lists, points, scale, queries)
        return real is np.float64

    def fill_distances(
        self,
        lists: NeighborLists,
        queries: Array,
        precise: bool = False,
        limits: Array | None = None,
    ) -> None:
        """Call `fill_bounds` for `queries` among all rows, and make the listed distances exact."""
        if not self.fill_bounds(lists, queries, self.all_indices, precise, limits):
            run_blocks(
                lambda start, stop: brute_force_knn.rerank_lists(
                    lists, self.rows, self.metric, self.p, queries[start:stop]
                ),
                len(queries),
                16 * lists.ids.shape[1] * self.n_features,
            )

    def _plan_search(self, n_queries: int, n_targets: int) -> Search:
        is_euclidean = self.metric == SQEUCLIDEAN
        return plan_list_search(n_queries, n_targets, self.n_features, self.pair_work, is_euclidean)

    def _search_tree(
        self, lists: NeighborLists, queries: Array, targets: Array, limits: Array | None
    ) -> None:
        if self._row_tree is not None:
            cluster_tree, indices = self._row_tree, queries
        else:
            points = self._get_positions(np.float64)[0]
            tree = build_kdtree(points.take(targets, axis=0), _LEAF_SIZE)
            cluster_tree = ClusterTree(tree, targets[tree.order])
            is_query = np.zeros(len(self.rows), bool)
            is_query[queries] = True
            indices = np.flatnonzero(is_query[cluster_tree.ids])
        kdtree_knn.update_nodes(lists, cluster_tree)

        def search_block(start: int, stop: int) -> None:
            block = indices[start:stop]
            if limits is not None:
                block = kdtree_knn.prune_queries(lists, cluster_tree, block, limits)
            kdtree_knn.search_clusters(lists, cluster_tree, block, limits)

        run_blocks(search_block, len(indices), 2**10 * 2 ** (self.n_features / 2))

    def _scan_targets(
        self, lists: NeighborLists, queries: Array, targets: Array, real: type, search: Search
    ) -> None:
        points, _, scale = self._get_positions(real)
        source = lists, points, Rows(points, real), self.metric, self.p, scale**-2
        work = len(targets) * self.pair_work
        if search is Search.BUCKETS:
            run_blocks(
                lambda a, b: bucket_knn.search_rows(*source, queries[a:b], targets),
                len(queries),
                work,
            )
            return
        lists.clear(queries)
        if search is Search.SYMMETRIC_SCAN:
            size = min(math.isqrt(_TASK_WORK // self.pair_work), max(len(targets) // 16, 256))
            run_block_pairs(
                lambda a, b: brute_force_knn.scan_rows(*source, targets[a], targets[b], True),
                len(targets),
                max(size, 16),
            )
        else:
            size = min(max(_TASK_WORK // work, 16), max(len(queries) // 8, 2**22 // work, 16))
            size -= size % 16
            run_tasks(
                lambda a: brute_force_knn.scan_rows(*source, queries[a : a + size], targets, False),
                range(0, len(queries), size),
            )
        lists.set_unlisted_bounds(queries)

    def _get_positions(self, real: type) -> tuple[Array, Array, float]:
        """Return the rows or centers as (position - origin) * scale, with that origin and scale."""
        if real is np.float64 and self._offsets is None:
            return self.rows, np.zeros(self.n_features), 1.0
        if real not in self._positions:
            if real is np.float64:
                origin, scale = _find_exact_origin(self.rows), 1.0
            else:
                origin = estimate_median(self.rows)
                extent = max(self.rows.max() - origin.min(), origin.max() - self.rows.min())
                scale = math.ldexp(1, min(24 - math.frexp(extent)[1], 500))
            points: Array = np.empty(self.rows.shape, real)
            self._write_positions(points, self.all_indices, origin, scale)
            self._positions[real] = points, origin, scale
        return self._positions[real]

    def _write_positions(self, points: Array, clusters: Array, origin: Array, scale: float) -> None:
        source = self.rows, self._offsets, self._offset_indices
        run_blocks(
            lambda start, stop: brute_force_knn.write_positions(
                points, *source, clusters[start:stop], origin, scale
            ),
            len(clusters),
            16 * self.n_features,
        )


def estimate_median(rows: Array) -> Array:
    """Return the per-column median of a strided sample of `rows`."""
    sample = rows[:: 1 + len(rows) // 64]
    return np.sort(sample, axis=0)[len(sample) // 2]


def _find_exact_origin(rows: Array) -> Array:
    """Return each column's minimum where subtracting it from `rows` is exact, and otherwise 0."""
    # For few features, reducing batches of rows is many times faster than reducing single rows.
    size = min(1 + 256 // rows.shape[1], len(rows))
    batches = rows[: len(rows) // size * size].reshape(-1, size, rows.shape[1])
    extremes = np.concatenate([batches.min(axis=0), batches.max(axis=0), rows[-size:]])
    low, high = extremes.min(axis=0), extremes.max(axis=0)
    return np.where((high <= 2 * low) | (low >= 2 * high), low, 0)
