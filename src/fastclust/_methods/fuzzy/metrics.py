"""Distances from the rows to the centers under the non-Euclidean metrics of SciPy's `cdist`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances import METRICS
from fastclust._methods.distances.prepare import prepare_rows
from fastclust._methods.fuzzy.model import split_by_cache_size
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite, compute_safe_scale
from fastclust._runtime.threads import run_blocks

DistanceFunction = Callable[[Array], Rows]
"""Maps centers in the rows' scale to a column-major matrix of unscaled distances."""

_EUCLIDEAN_ALIASES = ("euclidean", "euclid", "eu", "e", "minkowski")
_KERNEL_METRICS = ("sqeuclidean", "cityblock", "chebyshev", "canberra", "cosine", "correlation")
# SciPy estimates these metrics' parameters from all the rows that one call is given.
_FITTED_PARAMETERS = dict.fromkeys(("seuclidean", "se", "s"), "V") | dict.fromkeys(
    ("mahalanobis", "mahal", "mah"), "VI"
)
_ESTIMATES = {"V": "rows.var(axis=0, ddof=1)", "VI": "np.linalg.inv(np.atleast_2d(np.cov(rows.T)))"}
_CDIST_WORK = 16


def require_fitted_parameters(metric: Any, parameters: Mapping[str, Any]) -> None:
    """Raise ValueError if SciPy would estimate the `parameters` of `metric` from the test rows."""
    key = _FITTED_PARAMETERS.get(metric.lower()) if isinstance(metric, str) else None
    if key and parameters.get(key) is None:
        raise ValueError(
            f"metric={metric!r} depends on the {'variances' if key == 'V' else 'covariance'} of "
            f"the training data. Pass metric_params={{{key!r}: {_ESTIMATES[key]}}}, where "
            "rows = np.vstack([data.T, cntr]) holds the data and centers of the fit."
        )


def make_distance_function(
    rows: Rows, metric: Any, parameters: Mapping[str, Any] | None = None
) -> DistanceFunction | None:
    """Return the distance function for `rows`, or None if the fused pass implements `metric`."""
    name = metric.lower() if isinstance(metric, str) else None
    if name in _EUCLIDEAN_ALIASES and not parameters:
        return None
    if name in _KERNEL_METRICS and rows.scale == 1 and not parameters:
        points = rows.data
        if name in ("cosine", "correlation"):
            points = prepare_rows(rows.read(0, len(rows)), name, {}, "the samples")
        fill = partial(_fill_with_kernel, points, name)
    else:
        is_splittable = name not in (None, *_FITTED_PARAMETERS)
        fill = partial(
            _fill_with_scipy, Rows(rows.data, np.float64), metric, parameters or {}, is_splittable
        )

    def compute_distances(centers: Array) -> Rows:
        out = np.empty((len(centers), len(rows)))
        fill(centers / rows.scale, out)
        max_value = check_finite(out.T, f"matrix of {metric!r} distances to the centers")
        return Rows(out.T, np.float64, compute_safe_scale(max_value, np.float64))

    return compute_distances


def _fill_with_kernel(points: Array, metric: str, centers: Array, out: Array) -> None:
    centers, code = prepare_rows(centers, metric, {}, "the centers"), METRICS[metric].code

    def fill_block(start: int, stop: int) -> None:
        blocks.fill(centers, Rows(points[start:stop], np.float64), code, 2, out[:, start:stop])

    run_blocks(fill_block, len(points), 2 * centers.size)


def _fill_with_scipy(
    rows: Rows,
    metric: Any,
    parameters: Mapping[str, Any],
    is_splittable: bool,
    centers: Array,
    out: Array,
) -> None:
    from scipy.spatial.distance import cdist

    def fill_block(start: int, stop: int) -> None:
        for a, b in split_by_cache_size(start, stop, max(centers.shape)):
            out[:, a:b] = cdist(rows.read(a, b), centers, metric, **parameters).T

    if is_splittable:
        run_blocks(fill_block, len(rows), _CDIST_WORK * centers.size)
    else:
        out[:] = cdist(rows.read(0, len(rows)), centers, metric, **parameters).T
