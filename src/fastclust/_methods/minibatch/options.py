"""The options of mini-batch k-means."""

from collections.abc import Callable
from dataclasses import dataclass

from fastclust._methods.kmeans.fit import Init


@dataclass(frozen=True)
class MiniBatchOptions:
    """Validated options, named as in the estimator. `init` is in the rows' scale."""

    n_clusters: int
    init: Init
    n_init: int
    init_size: int
    batch_size: int
    max_iter: int
    tol: float
    max_no_improvement: int | None
    reassignment_ratio: float
    spherical: bool
    on_round: Callable[[int, float], object] | None = None
    """Called with the number of steps so far and the smoothed estimate of the inertia."""
