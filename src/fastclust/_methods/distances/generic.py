"""Metrics without a `metric_tile` kernel, which may be undefined for some pairs, and callables."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances.haversine import convert_chords_to_angles, project_to_sphere
from fastclust._methods.distances.metrics import EUCLIDEAN, SQEUCLIDEAN, Metric, get_metric_spec
from fastclust._methods.distances.space import Indexer, Space
from fastclust._runtime.arrays import Array


def _fill_haversine(A: Array, B: Array, out: Array) -> None:
    others = Rows(project_to_sphere(B), np.float64)
    blocks.fill(project_to_sphere(A), others, EUCLIDEAN, 2, out)
    convert_chords_to_angles(out)


def _fill_ratios(A: Array, B: Array, metric: str, out: Array) -> None:
    points = np.ascontiguousarray(A, np.float64)
    blocks.fill_ratios(
        points, Rows(points if A is B else B, np.float64), blocks.RATIOS[metric], out
    )
    if metric == "nan_euclidean":
        out *= A.shape[1]
        np.sqrt(out, out=out)


def _fill_boolean(A: Array, B: Array, formula: Callable[..., Array], out: Array) -> None:
    count_dtype = np.float32 if A.shape[1] < 2**24 else np.float64
    points: Array = np.ascontiguousarray(A != 0, count_dtype)
    others: Array = points if A is B else (B != 0).astype(count_dtype)
    n_unequal = np.empty(out.shape, count_dtype)
    blocks.fill(points, Rows(others, count_dtype), SQEUCLIDEAN, 2, n_unequal)
    n_true_a, n_true_b = (np.einsum("ij->i", side).astype(np.float64) for side in (points, others))
    out[...] = n_unequal
    out[...] = formula(out, n_true_a[:, None], n_true_b, A.shape[1])


def _compute_with_scipy(A: Array, B: Array, metric: Any, params: dict[str, Any]) -> Array:
    from scipy.spatial.distance import cdist, pdist, squareform

    is_symmetric = A is B
    if get_metric_spec(metric).boolean_formula:
        A, B = A != 0, B != 0
    distances = (
        squareform(pdist(A, metric, **params)) if is_symmetric else cdist(A, B, metric, **params)
    )
    return np.asarray(distances)


class GenericSpace(Space):
    """Dense rows under a metric that is derived from kernel sums, or computed by `cdist`."""

    def __init__(
        self, metric: Metric, params: dict[str, Any], rows: Array, others: Array | None = None
    ) -> None:
        super().__init__(metric, rows, others)
        self.params = params
        self.dtype = np.dtype(np.float64)
        self.parallel = not callable(metric)
        has_formula = get_metric_spec(metric).boolean_formula is not None
        self._uses_kernels = (
            self.parallel and not params and (has_formula or metric in blocks.RATIOS)
        )
        self.pair_work *= 2048 if callable(metric) else 4 if self._uses_kernels else 32

    def export_state(self) -> dict[str, Any]:
        params, rows = deepcopy(self.params), self.rows.copy()
        return {"metric": self.metric, "params": params, "rows": rows, "on_kernels": False}

    def measure_coverage(self) -> Array | None:
        if self.metric != "nan_euclidean":
            return None
        return np.asarray(np.count_nonzero(~np.isnan(self.rows), axis=1))

    def _fill_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        A = self.rows[rows]
        B = A if rows is columns and self.rows is self.others else self.others[columns]
        metric: Any = self.metric
        with np.errstate(all="ignore"):
            if metric == "haversine":
                _fill_haversine(A, B, out, **self.params)
            elif not self._uses_kernels:
                out[...] = _compute_with_scipy(A, B, metric, self.params)
            elif formula := get_metric_spec(metric).boolean_formula:
                _fill_boolean(A, B, formula, out)
            else:
                _fill_ratios(A, B, metric, out)
        self._zero_diagonal(rows, columns, out)
        if self._allows_undefined:
            return
        min_distance = out.min()
        # Formulas such as 1 - similarity may round to just below zero.
        if not -1e-6 <= min_distance <= out.max() < np.inf:
            is_invalid = ~np.isfinite(out) | (out < -1e-6)
            pair = self._format_pair(rows, columns, is_invalid)
            raise ValueError(
                f"metric={metric!r} gives {out[is_invalid][0]} for {pair}; distances must be "
                "finite and non-negative."
            )
        if min_distance < 0:
            np.maximum(out, 0, out=out)
