"""Growth of the tree, on rows in this process.

After Steinbach, Karypis and Kumar, "A comparison of document clustering techniques" (2000).
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from operator import attrgetter

import numpy as np

from fastclust._kernels.bisecting import splitting
from fastclust._methods.bisecting.tree import BisectingTree
from fastclust._methods.kmeans.trials import estimate_visit_cost, try_splits
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shard

_RANKS = {
    "best_split": attrgetter("gain"),
    "biggest_inertia": attrgetter("inertia"),
    "largest_cluster": attrgetter("weight"),
}
STRATEGIES = tuple(_RANKS)

_MAX_CONCURRENT_TRIALS = 64
_MAX_CONCURRENT_ELEMENTS = 2**21


@dataclass(frozen=True)
class BisectingOptions:
    """Validated options. A callable `init` returns two centers for the given row indices."""

    n_clusters: int
    strategy: str = "best_split"
    init: str | Callable[[Shard, Array], Array] = "random"
    n_init: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    spherical: bool = False


@dataclass(frozen=True)
class GrownTree:
    tree: BisectingTree
    weights: Array
    """Of the leaves."""
    min_gain: float
    converged: bool


def grow_tree(shard: Shard, options: BisectingOptions, rng: np.random.Generator) -> GrownTree:
    """Split the cluster that `options.strategy` ranks first, until there are `options.n_clusters`
    or none can be split."""
    rows, sparse, rank = shard.rows, shard.is_sparse, _RANKS[options.strategy]
    # Under "best_split" a poor trial excludes a cluster permanently, so it gets extra runs.
    adds_starts = options.strategy == "best_split" and not callable(options.init)
    init_options = options.init == "k-means++", options.n_init, adds_starts
    context = splitting.SplitContext(
        rows, shard.weights, sparse, options.spherical, *init_options, options.max_iter, options.tol
    )
    root = context.make_root(int(rng.integers(2**63)))
    parents: list[splitting.Cluster] = []
    queue: list[tuple[float, int, splitting.Cluster]] = []
    counter = count()
    n_splits = options.n_clusters - 1
    visit_cost = estimate_visit_cost(shard)
    max_lookahead = min(_MAX_CONCURRENT_TRIALS, _MAX_CONCURRENT_ELEMENTS // shard.n_features) // 2

    def enqueue_clusters(clusters: tuple[splitting.Cluster, ...]) -> None:
        if not (clusters[0].is_finished and clusters[-1].is_finished):
            # Trials are independent, so those likely to be needed next run in parallel with these.
            lookahead = min(max_lookahead, (n_splits - len(parents)) // 3)
            likely = [
                parent.children for _, _, parent in sorted(queue[: 4 * lookahead])[:lookahead]
            ]
            trials = [
                child for pair in (clusters, *likely) for child in pair if not child.is_finished
            ]
            if callable(options.init):
                for trial in trials:
                    trial.set_initial_pairs(
                        [options.init(shard, trial.members) for _ in range(options.n_init)]
                    )
            try_splits(trials, visit_cost)
        for cluster in clusters:
            if cluster.children:
                heapq.heappush(queue, (-rank(cluster), next(counter), cluster))

    with track_progress("splits", n_splits) as advance:
        if n_splits:
            enqueue_clusters((root,))
        while queue and len(parents) < n_splits:
            parents.append(heapq.heappop(queue)[2])
            if len(parents) < n_splits:
                enqueue_clusters(parents[-1].children)
            advance(1)
    return _flatten_tree(shard, root, parents)


def _flatten_tree(
    shard: Shard, root: splitting.Cluster, parents: list[splitting.Cluster]
) -> GrownTree:
    """Convert the clusters that were split, `parents`, to a tree of arrays."""
    indices = {cluster: index for index, cluster in enumerate(parents)}
    weights: list[float] = []
    stack = [root]
    while stack:
        cluster = stack.pop()
        if cluster in indices:
            stack += reversed(cluster.children)
        else:
            indices[cluster] = ~len(weights)
            weights.append(cluster.weight)
    pairs = np.array([cluster.pair for cluster in parents], shard.dtype)
    child_indices = np.array(
        [indices[child] for cluster in parents for child in cluster.children], np.intc
    )
    return GrownTree(
        BisectingTree(pairs.reshape(-1, 2, shard.n_features), child_indices.reshape(-1, 2)),
        np.array(weights),
        min((cluster.gain for cluster in parents), default=0.0),
        all(cluster.converged for cluster in parents),
    )
