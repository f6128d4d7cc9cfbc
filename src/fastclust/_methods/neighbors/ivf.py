"""k-nearest-neighbor search of high-dimensional rows in an inverted-file (IVF) index.

No row of another list is nearer to a query than the hyperplane that bisects that list's center and
the query's own. Probing every list whose bisector is within the k-th neighbor's distance is
therefore exact. A smaller radius skips the farthest of these lists, which hold few neighbors.
"""

import math
from functools import partial

import numpy as np

from fastclust._kernels.neighbors import ivf_knn
from fastclust._methods.distances import VectorSpace
from fastclust._methods.distances.space import split_range
from fastclust._methods.neighbors.top_k import (
    CALIBRATION_QUERIES,
    TARGET_RECALL,
    Neighbors,
    create_lists,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite
from fastclust._runtime.progress import Advance
from fastclust._runtime.shards import make_shard
from fastclust._runtime.threads import run_blocks, run_tasks

_TRAINING_ROWS = 24  # per list
_TASK_WORK = 2**32  # multiply-adds: a few tenths of a second at most
_EXACT_RADIUS_FACTOR = 1.001  # covers the rounding of center_distances


def search_ivf(
    X: Array, queries: Array, k: int, exact: bool, out: Neighbors, advance: Advance
) -> None:
    """Write the `k` nearest rows of `X` for `queries` to `out`, with squared distances."""
    index = IVFIndex(X, check_finite(X) if queries is X else max(map(check_finite, (X, queries))))
    list_ids = index.labels if queries is X else index.assign_lists(queries)
    order = np.argsort(list_ids, kind="stable")
    radius_factor, probed_fraction = _EXACT_RADIUS_FACTOR, 1.0
    if not exact:
        radius_factor, probed_fraction = index.calibrate_radius(queries, list_ids, order, k)

    def search_block(rows: slice) -> None:
        query_indices = order[rows]
        lists = index.search(queries[query_indices], list_ids[query_indices], k, radius_factor)
        out.store_lists(query_indices, lists)
        advance(len(query_indices))

    size = min(_TASK_WORK / (probed_fraction * X.size), len(queries) / 8, 2048)
    run_tasks(search_block, split_range(len(queries), 6 * math.ceil(size / 6)))


def _compute_squared_distances(A: Array, B: Array) -> Array:
    return VectorSpace("sqeuclidean", {}, 1.0, A, B).compute_block(slice(None), slice(None))


class IVFIndex:
    """The rows of `X` grouped by k-means center, as float32 tiles of their residuals."""

    def __init__(self, X: Array, max_abs: float) -> None:
        self.X, self.scale = X, math.ldexp(1.0, -math.frexp(max_abs)[1])
        self.centers = _train_centers(X)
        self.labels = self.assign_lists(X)
        self.center_distances = np.sqrt(_compute_squared_distances(self.centers, self.centers))

        size = ivf_knn.get_tile_size()
        self.sizes = np.bincount(self.labels, minlength=len(self.centers))
        n_tiles = -(-self.sizes // size)
        self.list_starts = np.r_[0, n_tiles.cumsum()].astype(np.intp)
        padding = self.list_starts[:-1] * size - (self.sizes.cumsum() - self.sizes)
        self.members = np.full((n_tiles.sum(), size), -1, np.int32)
        slots = np.arange(len(X)) + padding.repeat(self.sizes)
        self.members.ravel()[slots] = np.argsort(self.labels, kind="stable")

        tile_lists = np.arange(len(self.centers)).repeat(n_tiles)
        self.tiles = np.empty((len(tile_lists), X.shape[1], size), np.float32)
        self.half_squares = np.empty(self.members.shape, np.float32)
        source = X, self.centers, self.scale, self.members, tile_lists
        pack = partial(ivf_knn.pack_tiles, *source, self.tiles, self.half_squares)
        run_blocks(pack, len(tile_lists), 32 * self.tiles[0].size)
        self.radii = np.zeros(len(self.centers))
        max_half_squares = self.half_squares.max(axis=1, where=self.members >= 0, initial=0)
        np.maximum.at(self.radii, tile_lists, np.sqrt(2 * max_half_squares, dtype=np.float64))

    def assign_lists(self, rows: Array) -> Array:
        labels = np.empty(len(rows), np.int32)

        def assign_block(part: slice) -> None:
            labels[part] = _compute_squared_distances(rows[part], self.centers).argmin(axis=1)

        run_tasks(assign_block, split_range(len(rows), 1 + min(1023, 2**28 // self.centers.size)))
        return labels

    def search(
        self, queries: Array, list_ids: Array, k: int, radius_factor: float
    ) -> tuple[Array, Array]:
        squares = _compute_squared_distances(self.centers, queries)
        own_squares = squares[list_ids, np.arange(len(queries))]
        lists = create_lists(len(queries), k, self.X.dtype)
        packed = self.members, self.list_starts, self.tiles, self.half_squares, self.radii
        index = self.X, self.centers, self.scale, *packed, self.center_distances
        # Probing the nearest lists first tightens the thresholds for the many distant ones.
        for factor in 0, radius_factor / 3, radius_factor:
            ivf_knn.search_lists(*index, queries, list_ids, own_squares, squares, factor, *lists)
        return lists

    def calibrate_radius(
        self, queries: Array, list_ids: Array, order: Array, k: int
    ) -> tuple[float, float]:
        """Return the radius factor for TARGET_RECALL, and the fraction of rows that it probes.

        Both are measured on a sample of `queries` that is evenly spaced in `order`.
        """
        sample = order[np.linspace(0, len(order) - 1, CALIBRATION_QUERIES).astype(np.intp)]

        def compute_required_factors(part: slice) -> tuple[Array, Array]:
            rows, own_ids = queries[sample[part]], list_ids[sample[part]]
            distances, indices = self.search(rows, own_ids, k, _EXACT_RADIUS_FACTOR)
            squares = _compute_squared_distances(rows, self.centers)
            excesses = squares - squares[np.arange(len(rows)), own_ids, None]
            radii = np.sqrt(distances[:, -1:])
            with np.errstate(divide="ignore", invalid="ignore"):
                factors = excesses / (2 * self.center_distances[own_ids] * radii)
            factors = np.nan_to_num(factors, posinf=np.inf)
            # The query and its duplicates are always found, so they do not count toward recall.
            return np.take_along_axis(factors, self.labels[indices], 1)[distances > 0], factors

        size = 6 * math.ceil(min(_TASK_WORK / self.X.size, CALIBRATION_QUERIES / 4) / 6)
        parts = run_tasks(compute_required_factors, split_range(CALIBRATION_QUERIES, size))
        neighbor_factors, list_factors = map(np.concatenate, zip(*parts, strict=True))
        quantile = np.quantile(neighbor_factors, TARGET_RECALL) if len(neighbor_factors) else 1
        radius_factor = min(max(float(quantile), 0.05), _EXACT_RADIUS_FACTOR)
        n_probed = ((list_factors <= radius_factor) * self.sizes).sum(axis=1).mean()
        return radius_factor, (1 + n_probed) / len(self.X)


def _train_centers(X: Array) -> Array:
    """Return approximate k-means centers of `X`, from a fixed seed for reproducibility."""
    # Imported here so that hierarchical clustering does not load the k-means kernels.
    from fastclust._methods.kmeans import KMeansOptions, fit_kmeans

    count, rng = math.isqrt(len(X)), np.random.default_rng(0)
    sample = X[rng.choice(len(X), min(len(X), _TRAINING_ROWS * count), replace=False)]
    shard = make_shard(sample)
    options = KMeansOptions(count, init="random", max_iter=6, refine=False)
    return np.ascontiguousarray(fit_kmeans(shard, options, rng).centers, X.dtype)
