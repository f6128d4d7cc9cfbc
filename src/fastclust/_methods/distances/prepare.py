"""Metric parameters, and the row transforms that reduce a metric to one with a kernel."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastclust._kernels.core import rowwise
from fastclust._methods.constant_columns import is_constant_range
from fastclust._methods.distances.metrics import METRICS
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_array, check_finite, compute_safe_scale
from fastclust._runtime.options import check_number
from fastclust._runtime.threads import run_blocks

_NAMED_POWERS = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}


def fit_parameters(
    X: Array, metric: str, params: dict[str, Any], input_dtype: DTypeLike
) -> tuple[str, dict[str, Any]]:
    """Return the simplest name of `metric`, and its parameters for `prepare_rows`."""
    if metric == "minkowski":
        p = params.get("p", 2)
        p = p if p == math.inf else check_number(p, "p", 0, inclusive=False)
        if p * 32 < math.log2(X.shape[1]):
            raise ValueError(f"The 'p' parameter is too small: at {p}, distances would overflow.")
        return (_NAMED_POWERS[p], {}) if p in _NAMED_POWERS else (metric, {"p": p})
    spec = METRICS[metric]
    if spec.preparation != "whiten":
        return metric, params
    if params.get(str(spec.parameter)) is None:
        is_constant = is_constant_range(X.min(axis=0), X.max(axis=0), input_dtype)
        if is_constant.any():
            raise ValueError(
                f"Column {is_constant.argmax()} is constant, up to rounding, so the covariance "
                f"matrix is singular and metric={metric!r} is undefined. Drop the column."
            )
    factor = compute_safe_scale(check_finite(X), np.float64)
    scaled = X.astype(np.float64) * factor
    center = scaled.mean(axis=0)
    if metric == "seuclidean":
        whitening = _compute_inverse_std(scaled, factor, params.get("V"))
    else:
        whitening = _compute_whitening_matrix(scaled - center, factor, params.get("VI"))
    return metric, {"center": center / factor, "whitening": whitening}


def _compute_inverse_std(X: Array, factor: float, V: Any) -> Array:
    if V is None:
        return factor / X.std(axis=0, ddof=1)
    V = check_array([V], "V", dtype=np.float64)[0]
    if V.shape != X.shape[1:] or V.min() <= 0:
        raise ValueError(f"V must hold {X.shape[1]} positive variances, one for each column.")
    return V**-0.5


def _compute_whitening_matrix(centered: Array, factor: float, VI: Any) -> Array:
    """Return W such that W Wᵀ is `VI`, by default the inverse covariance of `centered`."""
    n_rows, n_features = centered.shape
    tolerance = n_features * np.finfo(float).eps
    if VI is not None:
        VI = check_array(VI, "VI", dtype=np.float64)
        if VI.shape != (n_features, n_features):
            raise ValueError(f"VI has shape {VI.shape}, expected {(n_features, n_features)}.")
        eigenvalues, eigenvectors = np.linalg.eigh((VI + VI.T) / 2)
        if eigenvalues[0] < -tolerance * eigenvalues[-1]:
            raise ValueError("VI must be positive semi-definite.")
        return eigenvectors * np.sqrt(eigenvalues.clip(0))
    # Factoring the correlation matrix keeps unequal column scales from appearing singular.
    norms = np.linalg.norm(centered, axis=0)
    if n_rows > n_features and norms.all():
        eigenvalues, eigenvectors = np.linalg.eigh((centered.T @ centered) / np.outer(norms, norms))
        if eigenvalues[0] > tolerance * eigenvalues[-1]:
            return eigenvectors * np.sqrt((n_rows - 1) / eigenvalues) * (factor / norms)[:, None]
    raise ValueError(
        "The covariance matrix is singular, so metric='mahalanobis' is undefined. It needs more "
        "rows than columns, and no column that is constant or linearly dependent on the others."
    )


def prepare_rows(
    X: Matrix,
    metric: str,
    params: dict[str, Any],
    name: str,
    input_dtype: DTypeLike | None = None,
    overwrite: bool = False,
) -> Matrix:
    """Return the rows on which the kernel of `metric` computes it, which may be `X` itself.

    `input_dtype` is the type of the caller's data, if X was converted from it.
    """
    input_dtype = X.dtype if input_dtype is None else input_dtype
    preparation = METRICS[metric].preparation
    if preparation in ("normalize", "center_normalize"):
        is_centered = preparation == "center_normalize"
        constant_row = _find_constant_row(X, input_dtype) if is_centered else X.shape[0]
        is_dense = isinstance(X, np.ndarray)
        units, zero_row = (
            _normalize_dense(X, is_centered, overwrite) if is_dense else _normalize_csr(X)
        )
        row = min(zero_row, constant_row)
        if row < X.shape[0] and not params.get("keep_zero_rows"):
            reason = "constant" if is_centered else "all zeros"
            raise ValueError(f"Row {row} of {name} is {reason}, so it has no {metric} distances.")
        return units
    if preparation == "binarize":
        return (X != 0).astype(X.dtype)
    if "whitening" in params:
        combine = np.multiply if metric == "seuclidean" else np.matmul
        return combine(X - params["center"], params["whitening"])
    return X


def _find_constant_row(X: Array, input_dtype: DTypeLike) -> int:
    """Return the index of the first row that is constant up to rounding, or else len(X)."""
    candidates = np.flatnonzero(np.abs(X[:, 0] / 2 - X[:, -1] / 2) <= 1e-5 * np.abs(X[:, 0]))
    if len(candidates):
        rows = X[candidates]
        candidates = candidates[is_constant_range(rows.min(axis=1), rows.max(axis=1), input_dtype)]
    return int(candidates[0]) if len(candidates) else len(X)


def _normalize_dense(X: Array, centered: bool, overwrite: bool) -> tuple[Array, int]:
    """Return `X` with unit rows, and the index of the first zero row, or else len(X)."""
    units = X if overwrite else np.empty_like(X)

    def normalize_block(start: int, stop: int) -> int:
        zero = start + rowwise.normalize_rows(X[start:stop], units[start:stop], centered)
        return zero if zero < stop else len(X)

    return units, min(run_blocks(normalize_block, len(X), 32 * X.shape[1]))


def _normalize_csr(X: Matrix) -> tuple[Matrix, int]:
    units = X.copy()
    units.eliminate_zeros()
    is_zero = np.diff(units.indptr) == 0
    counts, starts = np.diff(units.indptr)[~is_zero], units.indptr[:-1][~is_zero]
    values = units.data.astype(np.float64)
    values /= np.maximum.reduceat(np.abs(values), starts).repeat(counts)
    units.data[:] = values / np.sqrt(np.add.reduceat(values**2, starts)).repeat(counts)
    return units, int(is_zero.argmax()) if is_zero.any() else len(is_zero)
