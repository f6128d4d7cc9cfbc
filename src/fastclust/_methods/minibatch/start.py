"""The initial centers of mini-batch k-means."""

import numpy as np

from fastclust._methods.bisecting.growth import BisectingOptions, grow_tree
from fastclust._methods.kmeans.fit import initialize_centers
from fastclust._methods.kmeans.lloyd import convert_means
from fastclust._methods.kmeans.sampling import draw_sample
from fastclust._methods.kmeans.seeding import choose_greedy_seeds, draw_validated_sample
from fastclust._methods.kmeans.statistics import IncrementalStatistics
from fastclust._methods.kmeans.step import compute_inertia
from fastclust._methods.minibatch.options import MiniBatchOptions
from fastclust._methods.trees import build_tree, cut_by_count
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards, make_shard, require_centers

_MAX_SEEDING_WORK = 2**14  # rows × centers × features
_MAX_ELEMENTS = 2**19
_MIN_ELEMENTS = 2**15  # initializing on this many costs less than the round it saves
_SPLIT_ITERATIONS = 3


def choose_init_size(shards: Shards, k: int, batch_size: int) -> int:
    """Return the default `init_size` for `k` clusters and batches of `batch_size` rows."""
    target_size = max(128 * k, _MIN_ELEMENTS // (shards.n_features + 24))
    max_size = min(target_size, _MAX_ELEMENTS // (1 if shards.is_sparse else shards.n_features))
    return max(min(3 * batch_size, max_size), 8 * k)


def choose_initial_centers(
    shards: Shards, options: MiniBatchOptions, rng: np.random.Generator, validate: bool = False
) -> Array:
    """Return the best of `n_init` initializations, each fitted and scored on `init_size` rows.

    With `validate`, those rows are the validated sample, which takes a pass over all rows.
    """
    k, init, size = options.n_clusters, options.init, options.init_size
    require_centers(shards, k)

    def draw_rows() -> Shard:
        if (local := shards.local) and local.n_rows <= size:
            return Shard(local.rows, local.weights)
        return (
            draw_validated_sample(shards, size, k, rng)
            if validate
            else draw_sample(shards, size, rng)
        )

    def initialize_once() -> Array:
        if isinstance(init, str) and init == "k-means++":
            return _seed_by_bisection(draw_rows(), k, options.spherical, rng)
        return initialize_centers(shards, k, init, rng)

    if options.n_init == 1:
        return initialize_once()
    validation_rows = draw_rows()
    candidates = (initialize_once() for _ in range(options.n_init))
    return min(candidates, key=lambda centers: compute_inertia(validation_rows, centers))


def _seed_by_bisection(sample: Shard, k: int, spherical: bool, rng: np.random.Generator) -> Array:
    """Return `k` merged leaves of a bisecting tree on `sample`; for tiny inputs, k-means++
    seeds."""
    if k == 2 or (k > 2 and sample.n_rows * k * sample.n_features > _MAX_SEEDING_WORK):
        # Early splits cut through some clusters; merging the extra leaves rejoins them.
        n_leaves = 2 if k == 2 else (3 * k + 1) // 2
        options = BisectingOptions(
            n_leaves, init="k-means++", max_iter=_SPLIT_ITERATIONS, tol=1e-3, spherical=spherical
        )
        grown = grow_tree(sample, options, rng)
        if len(grown.weights) >= k:
            return merge_centers(grown.tree.get_leaf_centers(), grown.weights, k, spherical)
    return sample.rows.take(choose_greedy_seeds(sample, k, rng))


def merge_centers(leaves: Array, weights: Array, k: int, spherical: bool) -> Array:
    """Merge the weighted `leaves` into `k` centers by Ward's method."""
    if len(leaves) == k:
        return leaves
    sizes = np.maximum(weights / weights.max(), 1e-9)
    merges = build_tree(leaves, "ward", sample_weight=sizes).linkage_matrix
    groups = cut_by_count(merges, k).astype(np.intc)
    members = np.empty((k, leaves.shape[1]), leaves.dtype)
    members[groups] = leaves
    merged = IncrementalStatistics(make_shard(leaves, sizes), groups, members).compute_statistics(
        members
    )
    return convert_means(merged.means, members, spherical)
