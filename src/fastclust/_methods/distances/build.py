"""Construction of the `Space` for an input and a metric."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastclust._methods.distances.generic import GenericSpace
from fastclust._methods.distances.gower import (
    GowerSpace,
    encode_queries,
    encode_table,
    fit_encoding,
)
from fastclust._methods.distances.haversine import check_coordinates
from fastclust._methods.distances.metrics import (
    METRICS,
    Metric,
    canonicalize_metric,
    get_metric_spec,
)
from fastclust._methods.distances.precomputed import PrecomputedSpace
from fastclust._methods.distances.prepare import fit_parameters, prepare_rows
from fastclust._methods.distances.space import Space
from fastclust._methods.distances.table import Table, as_table
from fastclust._methods.distances.validation import check_distances
from fastclust._methods.distances.vector import SparseSpace, VectorSpace
from fastclust._runtime.arrays import Matrix
from fastclust._runtime.checks import as_matrix, check_finite, get_float_dtype, is_sparse
from fastclust._runtime.memory import require_memory

_MAX_SPARSE_DENSITY = 1 / 8  # above this, the dense kernel is faster than the sparse one


def build_space(
    X: Any,
    metric: Any = "euclidean",
    *,
    name: str = "X",
    dtype: DTypeLike | None = None,
    source: Any = None,
    **params: Any,
) -> Space:
    """Validate `X` and `metric`, and return their space. `X` may be shared but is not modified.

    `dtype` is the float type to compute in; by default float32 input stays float32. Under the
    cosine metric a zero row is an error, unless `keep_zero_rows=True` sets its distances to 1, as
    scikit-learn does. If `X` was converted from a DataFrame, `source` is that frame, for the column
    names in errors.
    """
    metric = canonicalize_metric(metric)
    if metric == "gower":
        table = as_table(X, name)
        scheme = fit_encoding(table, name, **params)
        return GowerSpace(scheme, encode_table(table, scheme, name))
    if metric == "precomputed":
        return PrecomputedSpace(check_distances(_unwrap_table(X, name), name, dtype=dtype), name)
    original = as_matrix(_unwrap_table(X, name), name, sparse=True)
    X, max_abs = _check_rows(original, metric, name, dtype, X if source is None else source)
    spec = get_metric_spec(metric)
    if callable(metric) or not spec.has_kernel or params.keys() - {spec.parameter}:
        return GenericSpace(metric, params, _densify(X, name))
    if not isinstance(X, np.ndarray) and (
        not spec.supports_sparse or X.nnz > _MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1]
    ):
        X = _densify(X, name)
    if spec.preparation or spec.parameter:
        metric, params = fit_parameters(X, metric, params, original.dtype)
        is_copy = isinstance(original, np.ndarray) and not np.may_share_memory(X, original)
        X = prepare_rows(X, metric, params, name, original.dtype, overwrite=is_copy)
    if "whitening" in params:
        max_abs = check_finite(X, name)
    return (VectorSpace if isinstance(X, np.ndarray) else SparseSpace)(metric, params, max_abs, X)


def build_query_space(state: dict[str, Any], X: Any, *, name: str = "X") -> Space:
    """Return the space from the rows of `X` to the fitted rows that `state` stores."""
    metric = state["metric"]
    if metric == "precomputed":
        matrix = check_distances(_unwrap_table(X, name), name, n_columns=state["width"])
        return PrecomputedSpace(matrix, name, state["columns"])
    fitted = state["rows"]
    if metric == "gower":
        scheme = state["scheme"]
        return GowerSpace(scheme, encode_queries(as_table(X, name), scheme, fitted, name), fitted)
    original = as_matrix(_unwrap_table(X, name), name, sparse=True)
    X, _ = _check_rows(original, metric, name, None, X)
    if X.shape[1] != fitted.shape[1]:
        raise ValueError(f"{name} has {X.shape[1]} features, but {fitted.shape[1]} were fitted.")
    float_dtype, params = np.promote_types(X.dtype, fitted.dtype), state["params"]
    X, fitted = X.astype(float_dtype, copy=False), fitted.astype(float_dtype, copy=False)
    X = type(fitted)(X) if is_sparse(fitted) else _densify(X, name)
    if not state["on_kernels"]:
        return GenericSpace(metric, params, X, fitted)
    rows = prepare_rows(X, metric, params, name, original.dtype)
    max_abs = max(check_finite(rows, name), check_finite(fitted))
    return (SparseSpace if is_sparse(rows) else VectorSpace)(metric, params, max_abs, rows, fitted)


def _unwrap_table(X: Any, name: str) -> Any:
    return X.to_matrix(name) if isinstance(X, Table) else X


def _check_rows(
    X: Matrix, metric: Metric, name: str, dtype: DTypeLike | None, source: Any
) -> tuple[Matrix, float]:
    """Return `X` as C-contiguous or CSR floats, and its maximum absolute value."""
    source = None if isinstance(source, Table) else source  # its `columns` are not names
    float_dtype = get_float_dtype(X.dtype) if dtype is None else dtype
    is_dense = isinstance(X, np.ndarray)
    X = np.ascontiguousarray(X, float_dtype) if is_dense else X.astype(float_dtype, copy=False)
    if get_metric_spec(metric).allows_missing:
        X = _densify(X, name)
        return X, check_finite(np.where(np.isnan(X), 0, X), name, source)
    max_abs = check_finite(X, name, source)
    if metric == "haversine":
        check_coordinates(_densify(X, name), name)
    return X, max_abs


def _densify(X: Matrix, name: str) -> Matrix:
    if not is_sparse(X):
        return X
    names = ", ".join(metric for metric, spec in METRICS.items() if spec.supports_sparse)
    advice = f"Sparse rows stay sparse only under the metrics {names}."
    require_memory(X.shape[0] * X.shape[1] * X.dtype.itemsize, f"A dense copy of {name}", advice)
    return X.toarray()
