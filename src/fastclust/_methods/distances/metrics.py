"""One record per metric: its aliases, its kernel and the properties that methods select by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastclust._runtime.arrays import Array
from fastclust._runtime.options import check_choice

type Metric = str | Callable[..., float]

# The values of the kernels' `Metric` enum.
EUCLIDEAN, SQEUCLIDEAN, CITYBLOCK, CHEBYSHEV, MINKOWSKI = range(5)
COSINE, HAMMING, JACCARD, CANBERRA = range(5, 9)
NO_KERNEL = -1


@dataclass(frozen=True)
class MetricSpec:
    """The properties of a metric. The defaults describe a callable."""

    aliases: str = ""  # SciPy's and scikit-learn's, separated by spaces
    code: int = NO_KERNEL
    degree: int = 0  # scaling the prepared rows by s scales the kernel's distances by s**degree
    parameter: str | None = None  # the one keyword that the kernel path supports
    preparation: Literal["normalize", "center_normalize", "whiten", "binarize"] | None = None
    relative_cost: int = 1  # per feature, relative to a squared difference
    supports_sparse: bool = False
    allows_missing: bool = False
    # The distance of Boolean rows from (n_unequal, n_true_a, n_true_b, n_features).
    boolean_formula: Callable[[Array, Array, Array, int], Array] | None = None

    @property
    def has_kernel(self) -> bool:
        return self.code != NO_KERNEL


def _compute_yule(n_unequal: Array, n_true_a: Array, n_true_b: Array, n_features: int) -> Array:
    n_both = (n_true_a + n_true_b - n_unequal) / 2
    discordant = (n_true_a - n_both) * (n_true_b - n_both)
    concordant = n_both * (n_features - n_both - n_unequal)
    return np.asarray(2 * discordant / np.maximum(concordant + discordant, 1))


METRICS = {
    "braycurtis": MetricSpec(),
    "canberra": MetricSpec(code=CANBERRA, relative_cost=8),
    "chebyshev": MetricSpec("chebychev cheby cheb ch infinity", CHEBYSHEV, degree=1),
    "cityblock": MetricSpec("cblock cb c l1 manhattan", CITYBLOCK, degree=1, supports_sparse=True),
    "correlation": MetricSpec("co", COSINE, preparation="center_normalize"),
    "cosine": MetricSpec(
        "cos", COSINE, parameter="keep_zero_rows", preparation="normalize", supports_sparse=True
    ),
    "dice": MetricSpec(boolean_formula=lambda unequal, a, b, _: unequal / (a + b)),
    "euclidean": MetricSpec("euclid eu e l2", EUCLIDEAN, degree=1, supports_sparse=True),
    "gower": MetricSpec(allows_missing=True),
    "hamming": MetricSpec("hamm ha h matching", HAMMING),
    "haversine": MetricSpec(),
    "jaccard": MetricSpec("jacc ja j", JACCARD, preparation="binarize"),
    "jensenshannon": MetricSpec("js"),
    "mahalanobis": MetricSpec(
        "mahal mah", EUCLIDEAN, degree=1, parameter="VI", preparation="whiten"
    ),
    "minkowski": MetricSpec("mi m pnorm p", MINKOWSKI, degree=1, parameter="p", relative_cost=32),
    "nan_euclidean": MetricSpec(allows_missing=True),
    "precomputed": MetricSpec(),
    "rogerstanimoto": MetricSpec(
        "sokalmichener", boolean_formula=lambda unequal, _a, _b, n: 2 * unequal / (n + unequal)
    ),
    "russellrao": MetricSpec(
        boolean_formula=lambda unequal, a, b, n: (2 * n + unequal - (a + b)) / (2 * n)
    ),
    "seuclidean": MetricSpec("se s", EUCLIDEAN, degree=1, parameter="V", preparation="whiten"),
    "sokalsneath": MetricSpec(
        boolean_formula=lambda unequal, a, b, _: 4 * unequal / (a + b + 3 * unequal)
    ),
    "sqeuclidean": MetricSpec("sqe sqeuclid", SQEUCLIDEAN, degree=2, supports_sparse=True),
    "yule": MetricSpec(boolean_formula=_compute_yule),
}
_CANONICAL_NAMES = {
    alias: name for name, spec in METRICS.items() for alias in (name, *spec.aliases.split())
}
_DEFAULT_SPEC = MetricSpec()


def canonicalize_metric(metric: Any) -> Metric:
    """Return the key of `metric` in `METRICS`, or `metric` itself if it is callable."""
    if isinstance(metric, str) and (name := _CANONICAL_NAMES.get(metric.lower())):
        return name
    return metric if callable(metric) else check_choice(metric, "metric", METRICS)


def get_metric_spec(metric: Any) -> MetricSpec:
    """Return the record of a canonical `metric`, or the default record for any other value."""
    return METRICS.get(metric, _DEFAULT_SPEC) if isinstance(metric, str) else _DEFAULT_SPEC
