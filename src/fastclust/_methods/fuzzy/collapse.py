"""Detection of coincident centers, and a value of m that separates them."""

import numpy as np

from fastclust._methods.fuzzy.model import compute_min_center_distance
from fastclust._methods.fuzzy.pilot import FUZZIFIERS, Pilot
from fastclust._methods.fuzzy.step import PassResult, run_direct_pass
from fastclust._methods.kmeans.sampling import compute_total_weight
from fastclust._runtime.shards import Shard

# Two centers coincide if their squared distance is below these fractions of the mean squared
# distance from a row to its nearest center, and of the closest pair's after a k-means step.
_INERTIA_FRACTION, _KMEANS_FRACTION = 0.015, 0.04
_KMEANS_M = 1 + 1e-12


def describe_collapse(step: PassResult, pilot: Pilot, lacks_groups: bool = False) -> str | None:
    """Return a warning if the centers of `step` coincide, else None.

    `lacks_groups` means that m="auto" stopped lowering m because the rows are unclustered.
    """
    model, shards, n_clusters = step.model, pilot.shards, pilot.n_clusters
    min_distance = compute_min_center_distance(model)
    if min_distance > _INERTIA_FRACTION * step.inertia / compute_total_weight(shards):
        return None
    n_distinct = len(set().union(*shards.map(_find_distinct_rows, n_clusters)))
    if n_distinct < n_clusters:
        return (
            f"Number of distinct clusters ({n_distinct}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X."
        )
    # Clusters of different shapes, such as crossing lines, can validly share a center.
    if model.is_adaptive:
        return None
    kmeans_step = run_direct_pass(shards, model._replace(m=_KMEANS_M))
    kmeans_distance = compute_min_center_distance(
        model._replace(centers=kmeans_step.compute_means())
    )
    if (
        kmeans_step.weight_in_clusters.all()
        and min_distance > _KMEANS_FRACTION * kmeans_distance > 0
    ):
        return None
    if lacks_groups:
        return (
            f"Centers coincide at m={model.m:g}, because X shows no groups: with its columns "
            f"shuffled it clusters as well. To partition it anyway, pass "
            f"m={pilot.find_separating_fuzzifier():g}."
        )
    return (
        f"Centers coincide at m={model.m:g}, so there are fewer than {n_clusters} distinct "
        f"clusters. From the default start, m={_suggest_fuzzifier(model.m, pilot):g} keeps them "
        "apart; FuzzyCMeans(m='auto') looks for the largest m that does."
    )


def _find_distinct_rows(shard: Shard, n_required: int) -> set[bytes]:
    """Return the distinct rows of positive weight: all of them, or at least `n_required`."""
    distinct_rows: set[bytes] = set()
    size = max(2 * n_required, 1024 // shard.n_features)
    for start in range(0, shard.n_rows, size):
        rows = shard.rows.read(start, start + size) + 0.0  # -0 becomes 0
        if shard.weights is not None:
            rows = rows[shard.weights[start : start + size] > 0]
        distinct_rows.update(
            rows.view((np.void, rows.itemsize * shard.n_features)).ravel().tolist()
        )
        if len(distinct_rows) >= n_required:
            break
    return distinct_rows


def _suggest_fuzzifier(m: float, pilot: Pilot) -> float:
    """Return a value up to `m` that is safe for any rows, or a larger one that passes a trial.

    Centers that coincide repel each other if m < 1 / (1 - 2λ), where λ is the top eigenvalue of the
    mean of e eᵀ over the rows' directions e from them (Yu, Cheng and Huang, "Analysis of the
    weighting exponent in the FCM", 2004). That matrix has trace 1, so λ is at least 1 / its rank,
    and 1 + 1 / rank is under half way to the limit.
    """
    rank = min(pilot.shards.n_features, pilot.shards.n_rows)
    safe_m = min(m, next((value for value in FUZZIFIERS if value <= 1 + 1 / rank), FUZZIFIERS[-1]))
    # A large stride limits the number of trials.
    candidates = (
        [value for value in FUZZIFIERS if safe_m < value < m][4::3] if pilot.is_cheap else []
    )
    return next(filter(pilot.keeps_centers_apart, candidates), safe_m)
