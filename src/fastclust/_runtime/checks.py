"""The one check of input arrays. Its wording is what scikit-learn's estimator checks expect."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastclust._kernels.core import scans
from fastclust._kernels.core.rows import TYPE_CODES, Rows
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.threads import run_tasks

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_MAX_EXACT_INTEGER = 2**53
_MIN_RANGE_IN_ULPS = 64  # rounding then moves a value by under 1% of its column's range
_SCAN_BLOCK_SIZE = 2**19  # in one task
_MAX_BOXED_ELEMENTS = 2**11  # boxing so few is cheaper than inspecting a frame's dtypes


def is_sparse(X: Any) -> bool:
    # SciPy takes long to import, and nobody holds a sparse matrix before it is imported.
    sparse = None if type(X) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(X))


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


def is_pandas_frame(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame)


def refuse_lazy_frame(values: Any, name: str) -> None:
    if type(values).__name__ == "LazyFrame":
        raise TypeError(f"{name} is a LazyFrame, which holds no rows yet. Pass {name}.collect().")


def get_float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return the type to compute in: float32 for float16 and float32, otherwise float64."""
    return _SINGLE if np.dtype(dtype).char in "ef" else _DOUBLE


def as_numbers(values: Any, name: str) -> Array:
    """Return an array of any shape whose type the kernels can read, copied only if it has to be."""
    array = values if type(values) is np.ndarray else _as_array(values, name)
    dtype = array.dtype
    if dtype in TYPE_CODES and array.flags.aligned:
        return array
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {dtype}.")
    if dtype.kind in "OUST":
        return _parse_objects(values, array, name)
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold numbers, not {dtype}.")
    return array.astype(get_float_dtype(dtype))


def _as_array(values: Any, name: str) -> Array:
    if is_pandas_frame(values):
        return np.asarray(_convert_frame(values, sparse=False))
    if is_dask(values):
        raise TypeError(
            f"{name} is a Dask collection, but this method needs all rows in memory. Reduce them "
            "to prototypes with KMeans first (see 'Large data' in the manual), or call .compute()."
        )
    refuse_lazy_frame(values, name)
    if is_sparse(values):
        raise TypeError(f"Sparse data was passed for {name}, but dense data is required.")
    if np.ma.is_masked(values):
        raise ValueError(f"Input {name} has masked values.")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length.") from error


def _convert_frame(frame: Any, sparse: bool) -> Any:
    """Convert a numeric frame to an array, or to a sparse matrix if it is sparse and `sparse` is
    True. Any other frame is returned unchanged."""
    rows, columns = frame.shape
    if (
        rows * columns <= _MAX_BOXED_ELEMENTS
        and (elements := frame.to_numpy()).dtype.kind in "biuf"
    ):
        return elements
    dtypes = set(frame.dtypes.values)
    kinds = {dtype.kind for dtype in dtypes}
    if not kinds <= set("biuf"):
        return frame
    if sparse and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) for dtype in dtypes) and not kinds > {"b"}:
        return frame.to_numpy()
    # pandas would box every cell of floats beside booleans, or of nullable columns.
    single = all(dtype == np.float32 or dtype.kind == "b" for dtype in dtypes)
    return frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)


def _parse_objects(values: Any, array: Array, name: str) -> Array:
    if array.ndim != 2:
        return _to_floats(array, name)
    numbers = np.empty(array.shape)
    for index, label in enumerate(getattr(values, "columns", range(array.shape[1]))):
        numbers[:, index] = _to_floats(array[:, index], f"Column {label!r} of {name}")
    return numbers


def _to_floats(elements: Array, what: str) -> Array:
    advice = "For text, categories, dates or missing values, use a method with metric='gower'."
    if elements.dtype.kind != "O":
        raise ValueError(f"{what} holds text (strings), not numbers. {advice}")
    try:
        return elements.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{what} is not numeric ({error}). {advice}") from None


def _as_csr(X: Any, name: str) -> Matrix:
    """Return CSR with float values and sorted, distinct, valid indices. X is not modified."""
    if X.format == "csr" and _is_readable_csr(X):
        return X
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {X.dtype}.")
    _check_indices(X, name)
    X = X.tocsr()
    if _is_readable_csr(X):
        return X
    parts = X.data, X.indices, X.indptr
    X = type(X)(tuple(part.copy() for part in parts), X.shape, dtype=get_float_dtype(X.dtype))
    X.sum_duplicates()
    return X


def _is_readable_csr(X: Any) -> bool:
    parts = data, indices, indptr = X.data, X.indices, X.indptr
    return (
        data.dtype in (np.float32, np.float64)
        and indices.dtype == indptr.dtype in (np.int32, np.int64)
        and all(part.ndim == 1 and part.flags.c_contiguous and part.flags.aligned for part in parts)
        and len(data) == len(indices)
        and scans.is_canonical(indptr, indices, *X.shape)
    )


def _check_indices(X: Any, name: str) -> None:
    # SciPy's checks may replace their matrix's arrays, so they get a matrix of their own.
    try:
        if X.format == "coo":
            type(X)((X.data, X.coords), X.shape)
        elif X.format in ("csr", "csc", "bsr"):
            type(X)((X.data, X.indices, X.indptr), X.shape).check_format(full_check=True)
            if X.indptr[-1] <= 0 and X.indptr.any():
                raise ValueError("indptr decreases")
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from None


def check_shape(shape: tuple[int, ...], name: str, min_rows: int = 1) -> None:
    if len(shape) == 2 and shape[0] >= min_rows and shape[1]:
        return
    if len(shape) > 2:
        raise ValueError(
            f"Expected a 2D array for {name}, got a {len(shape)}D array of shape {shape} instead. "
            f"Use {name}.reshape(-1, {shape[-1]}) to cluster along the last axis, as for an "
            f"image's pixels, or {name}.reshape({shape[0]}, -1) to cluster the first axis' entries."
        )
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array for {name}, got a {len(shape)}D array instead. Reshape your data "
            "with array.reshape(-1, 1) if it has one feature, or array.reshape(1, -1) if one row."
        )
    for count, min_count, unit in (shape[0], min_rows, "sample"), (shape[1], 1, "feature"):
        if count < min_count:
            raise ValueError(
                f"Found array {name} with {count} {unit}(s) (shape={shape}) while a minimum of "
                f"{min_count} is required."
            )


def as_matrix(X: Any, name: str = "X", *, sparse: bool = False, min_rows: int = 1) -> Matrix:
    """Return a 2-D numeric array, or CSR if `sparse` allows it, not yet checked for NaN."""
    source = X
    if is_pandas_frame(X):
        X = _convert_frame(X, sparse)
    if sparse and is_sparse(X):
        check_shape(X.shape, name, min_rows)
        X = _as_csr(X, name)
    else:
        X = as_numbers(X, name)
        check_shape(X.shape, name, min_rows)
    if X.shape[0] and (X is not source or X.dtype.kind != "f"):
        check_integer_precision(source, X, name)
    return X


def check_integer_precision(source: Any, X: Matrix, name: str) -> None:
    """Refuse an integer column of `source`, converted to `X`, that varies only in the digits that
    float64 lacks. All its values are huge, so the first row shows which columns to read."""
    sparse = not isinstance(X, np.ndarray)
    first_row = X.data[: X.indptr[1]] if sparse else X[0]
    if X.dtype.itemsize < 8 or not (is_huge := abs(first_row) >= _MAX_EXACT_INTEGER).any():
        return
    for index in X.indices[: X.indptr[1]][is_huge] if sparse else np.flatnonzero(is_huge):
        label = _get_column_label(source, index)
        if hasattr(source, "columns"):
            column = np.asarray(source[label])
        else:
            column = source.tocsr()[:, [index]].toarray() if sparse else X[:, index]
        if column.dtype.kind in "iu":
            low, high = int(column.min()), int(column.max())
            if 0 < high - low < _MIN_RANGE_IN_ULPS * math.ulp(high):
                raise ValueError(
                    f"Column {label!r} of {name} holds integers from {low} to {high}, which "
                    "float64 cannot tell apart. Subtract the column's minimum first."
                )


def _get_column_label(source: Any, index: int | np.integer[Any]) -> Any:
    return list(source.columns)[index] if hasattr(source, "columns") else int(index)


def check_finite(X: Matrix, name: str = "X", source: Any = None) -> float:
    """Raise, naming the cell, if an array or CSR matrix holds NaN or infinity.

    `source` is the caller's container, for its column names. Returns the largest absolute value;
    for integers, which need no scaling, simply 1.
    """
    values = X if isinstance(X, np.ndarray) else X.data[: X.nnz]
    if values.dtype.kind != "f" or not values.size:
        return 1.0
    if values.flags.forc:
        values = values.ravel(order="K")
    if values.size <= _SCAN_BLOCK_SIZE:
        max_abs = _find_max_abs(values)
    else:
        max_abs = np.max(run_tasks(_find_max_abs, _split_blocks(values)))
    if math.isnan(max_abs):
        raise ValueError(_describe_non_finite(X, name, source))
    return float(max_abs)


def _find_max_abs(values: Array) -> float:
    return scans.find_max_abs(np.ascontiguousarray(values, get_float_dtype(values.dtype)).ravel())


def _split_blocks(values: Array) -> list[Array]:
    step = max(1, _SCAN_BLOCK_SIZE // values[0].size)
    return [values[start : start + step] for start in range(0, len(values), step)]


def _describe_non_finite(X: Matrix, name: str, source: Any) -> str:
    values = X if isinstance(X, np.ndarray) else X.data
    blocks = _split_blocks(values)
    index = next(i for i, block in enumerate(blocks) if not np.isfinite(block).all())
    position = np.argwhere(~np.isfinite(blocks[index]))[0].tolist()
    position[0] += index * len(blocks[0])
    what = "NaN" if np.isnan(values[tuple(position)]) else "infinity"
    if values is not X:
        position = [
            int(np.searchsorted(X.indptr, position[0], "right")) - 1,
            X.indices[position[0]],
        ]
    where = f"position {position[0]}"
    if len(position) == 2:
        where = f"row {position[0]}, column {_get_column_label(source, position[1])!r}"
    return f"Input {name} contains {what} at {where}; only finite values are accepted."


def compute_safe_scale(largest: float, dtype: DTypeLike) -> float:
    """Return a power of two, usually 1, that keeps sums of squares up to `largest` in range."""
    lowest, highest = (-20, 40) if np.dtype(dtype).itemsize == 4 else (-300, 400)
    exponent = math.frexp(largest)[1]
    if lowest <= exponent <= highest:
        return 1.0
    return math.ldexp(1.0, highest - exponent if exponent > 0 else min(-exponent, 1000))


def needs_float64(largest: float, typical: float) -> bool:
    """Return True if float32 squares of `typical` would underflow at the scale of `largest`."""
    return largest > 2.0**50 * max(typical, 2.0**-10)


def check_values(X: Matrix, name: str = "X", source: Any = None) -> tuple[np.dtype[Any], float]:
    """`check_finite`, with the type to compute in: float64 beside a fill value such as 1e37."""
    dtype, largest = get_float_dtype(X.dtype), check_finite(X, name, source)
    if dtype == np.float32 and needs_float64(largest, 0):
        probe = np.abs(Rows(X, dtype).take(np.linspace(0, X.shape[0] - 1, 32)))
        if not probe.any() or needs_float64(largest, float(probe[probe > 0].min())):
            dtype = np.dtype(np.float64)
    return dtype, largest


def check_array(
    X: Any,
    name: str = "X",
    *,
    dtype: DTypeLike | None = None,
    sparse: bool = False,
    min_rows: int = 1,
) -> Matrix:
    """Return finite rows as a C-contiguous float array (or CSR), which may be X itself."""
    source, X = X, as_matrix(X, name, sparse=sparse, min_rows=min_rows)
    real = get_float_dtype(X.dtype) if dtype is None else dtype
    if X.dtype != real:
        with np.errstate(over="ignore"):
            X = X.astype(real) if is_sparse(X) else X.astype(real, order="C")
    elif isinstance(X, np.ndarray):
        X = np.ascontiguousarray(X)
    check_finite(X, name, source)
    return X


def check_rows(X: Any, name: str = "X", *, min_rows: int = 1) -> Rows:
    """Return finite dense or sparse rows, not copied, that read as floats at a safe scale."""
    source, X = X, as_matrix(X, name, sparse=True, min_rows=min_rows)
    real, largest = check_values(X, name, source)
    return Rows(X, real, compute_safe_scale(largest, real))


def check_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    """Return `n_rows` non-negative float64 weights, not all zero, or None for equal weights."""
    if weights is None:
        return None
    array = as_numbers(weights, name)
    if array.ndim == 0:
        array = np.full(n_rows, array)
    if array.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {array.shape}, expected {(n_rows,)}: one weight a row.")
    array = np.ascontiguousarray(array, np.float64)
    check_max_weight(find_max_weight(array, name), name)
    return array


def find_max_weight(weights: Array, name: str = "sample_weight") -> float:
    """Return the maximum of float64 `weights`, which must be finite and not negative."""
    largest = check_finite(weights, name)
    if weights.min(initial=0) < 0:
        raise ValueError(f"Negative values in {name}, first at row {np.argmax(weights < 0)}.")
    return largest


def check_max_weight(largest: float, name: str = "sample_weight") -> None:
    if largest == 0:
        raise ValueError(f"{name} must contain at least one non-zero weight; all are zero.")
    if not 1e-50 <= largest <= 1e50:
        raise ValueError(f"The largest {name}, {largest:g}, must be between 1e-50 and 1e50.")
