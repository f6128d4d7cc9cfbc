"""Gower's distance (Gower 1971, "A general coefficient of similarity and some of its properties").

Each column is encoded so that it contributes min(|a - b|, 1): ordered values are scaled to the
range 0 to 1, categories get integer codes, and missing values are NaN.
"""

import datetime
from copy import deepcopy
from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.pairwise import blocks
from fastclust._methods.constant_columns import is_constant_range
from fastclust._methods.distances.space import Indexer, Space
from fastclust._methods.distances.table import Table, infer_dtype, is_missing
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_array

_KINDS = {"i": "number", "u": "number", "f": "number", "M": "date", "m": "duration"}
_CONVERTED_KINDS = ("rank", "time")  # ordered, but stored as objects
_UNORDERED_KINDS = ("presence", "category")


class GowerSpace(Space):
    """Encoded rows. `scheme` has a dict for each column, as `fit_encoding` makes them."""

    def __init__(
        self, scheme: list[dict[str, Any]], rows: Array, others: Array | None = None
    ) -> None:
        super().__init__("gower", rows, others)
        self.scheme = scheme
        self.pair_work *= 4
        self._weights = np.array([column["weight"] for column in scheme])
        self._presence_thresholds = np.array(
            [0 if encoding["kind"] == "presence" else -np.inf for encoding in scheme], float
        )
        # If some column has no missing value, every distance is defined.
        has_missing = np.isnan(rows).any(axis=0) | np.isnan(self.others).any(axis=0)
        self._has_missing = has_missing.any()
        self._always_defined = (
            ~has_missing & (self._weights > 0) & (self._presence_thresholds < 0)
        ).any()

    def export_state(self) -> dict[str, Any]:
        # Only the categories of these rows are stored; any other differs from every row.
        scheme, rows = [dict(encoding) for encoding in self.scheme], self.rows.copy()
        for encoding, column in zip(scheme, rows.T, strict=True):
            if encoding["kind"] == "category":
                is_present = ~np.isnan(column)
                used, column[is_present] = np.unique(column[is_present], return_inverse=True)
                encoding["levels"] = [encoding["levels"][int(index)] for index in used]
        return {"metric": self.metric, "scheme": deepcopy(scheme), "rows": rows}

    def measure_coverage(self) -> Array | None:
        if not self._has_missing:
            return None
        # A constant column distinguishes no rows, so its values do not count.
        is_varying = np.fmin.reduce(self.rows) < np.fmax.reduce(self.rows)
        return np.asarray(np.einsum("ij,j->i", ~np.isnan(self.rows), self._weights * is_varying))

    def _fill_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        points, others = np.ascontiguousarray(self.rows[rows]), self.others[columns]
        ratio = blocks.RATIOS["gower"]
        blocks.fill_ratios(
            points, Rows(others, self.dtype), ratio, out, self._weights, self._presence_thresholds
        )
        if self._always_defined or self._allows_undefined or not np.isnan(out).any():
            return
        self._zero_diagonal(rows, columns, out)
        if np.isnan(out).any():
            pair = self._format_pair(rows, columns, np.isnan(out))
            raise ValueError(
                f"The Gower distance is undefined: {pair} have no column in common. Drop one of "
                "them or impute its missing values."
            )


def fit_encoding(
    table: Table, name: str, weights: Any = None, asymmetric: Any = ()
) -> list[dict[str, Any]]:
    """Return, for each column of `table`, its kind, weight, and range or categories."""
    n_features = table.shape[1]
    weights = np.ones(n_features) if weights is None else check_array([weights], "weights")[0]
    if len(weights) != n_features or weights.min() < 0 or not weights.any():
        raise ValueError(f"weights must be {n_features} numbers, none negative and not all zero.")
    asymmetric = [asymmetric] if isinstance(asymmetric, str) else list(asymmetric)
    for label in asymmetric:
        if label not in table.names:
            raise ValueError(f"asymmetric names {label!r}, which is not a column of {name}.")
    scheme = []
    for index, (label, column) in enumerate(zip(table.names, table.columns, strict=True)):
        description = f"Column {label!r} of {name}"
        encoding: dict[str, Any] = {"weight": float(weights[index] / weights.max())}
        if label in asymmetric:
            scheme.append(encoding | {"kind": "presence"})
        elif index in table.levels:
            scheme.append(encoding | {"kind": "rank", "levels": table.levels[index]})
        elif column.dtype.kind in _KINDS:
            scheme.append(encoding | {"kind": _KINDS[column.dtype.kind]})
        elif _are_times(levels := _find_distinct_values(column, description)):
            scheme.append(encoding | {"kind": "time"})
        else:
            scheme.append(encoding | {"kind": "category", "levels": levels})
        if scheme[-1]["kind"] not in _UNORDERED_KINDS:
            scheme[-1] |= _fit_range(column, scheme[-1], description)
    return scheme


def _find_distinct_values(column: Array, description: str) -> list[Any]:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {description} has type {column.dtype}.")
    try:
        return [value for value in dict.fromkeys(column.tolist()) if not is_missing(value)]
    except TypeError as error:
        raise TypeError(
            f"{description} holds values that cannot be categories ({error})."
        ) from None


def _are_times(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, datetime.time) for value in values)


def _convert_ordered(column: Array, encoding: dict[str, Any], description: str) -> Array:
    """Return ordered categories as ranks, or times of day as seconds since midnight (UTC)."""
    if encoding["kind"] == "rank":
        return _encode_levels(column, encoding["levels"], description)
    seconds = {}
    for time in _find_distinct_values(column, description):
        if not isinstance(time, datetime.time):
            raise ValueError(
                f"{description} held times of day during fit, but has the value {time!r}."
            )
        offset = (time.utcoffset() or datetime.timedelta()).total_seconds()
        whole_seconds = 3600 * time.hour + 60 * time.minute + time.second - offset
        seconds[time] = whole_seconds + time.microsecond / 1e6
    return np.array([seconds.get(value, np.nan) for value in column.tolist()], np.float64)


def _fit_range(column: Array, encoding: dict[str, Any], description: str) -> dict[str, Any]:
    if encoding["kind"] in _CONVERTED_KINDS:
        column = _convert_ordered(column, encoding, description)
    present = np.ma.compressed(column)
    present = present[present == present]
    if not len(present):
        return {"low": None, "half_range": 0.0}
    low = present.min()
    half_range = float(np.nanmax(_compute_half_offsets(column, low, description)))
    is_constant = is_constant_range(low, present.max(), column.dtype)
    return {"low": low, "half_range": 0.0 if is_constant else half_range}


def _compute_half_offsets(column: Array, low: Any, description: str) -> Array:
    """Return (column - low) / 2, without overflow or rounding of large integers and dates."""
    if column.dtype.kind in "Mm":
        # In microseconds every difference fits; nanoseconds overflow after 292 years.
        unit = f"{column.dtype.kind}8[us]"
        return (column.astype(unit) - low.astype(unit)) / np.timedelta64(2, "us")
    if column.dtype.kind in "iu" and low.dtype.kind in "iu" and _fits_dtype(column, low.dtype):
        column = column.astype(low.dtype, copy=False)
        differences = np.maximum(column, low) - np.minimum(column, low)
        offsets = differences.astype(f"u{column.itemsize}") * np.where(column < low, -0.5, 0.5)
        return np.asarray(np.ma.filled(offsets, np.nan))
    if np.isinf(column).any():
        raise ValueError(f"{description} contains infinity at row {np.isinf(column).argmax()}.")
    return np.asarray(np.ma.filled(column.astype(np.float64), np.nan) / 2 - float(low) / 2)


def _fits_dtype(integers: Array, dtype: np.dtype[Any]) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= int(integers.min()) and int(integers.max()) <= limits.max


def _encode_levels(
    column: Array, levels: list[Any], description: str, *, strict: bool = True
) -> Array:
    """Return each value's index in `levels`. Others are an error if `strict`, else len(levels)."""
    codes = {level: code for code, level in enumerate(levels)}
    for value in _find_distinct_values(column, description):
        if strict and value not in codes:
            raise ValueError(f"{description} has the value {value!r}; it takes only {levels}.")
        codes.setdefault(value, len(levels))
    return np.array([codes.get(value, np.nan) for value in column.tolist()], np.float64)


def encode_table(table: Table, scheme: list[dict[str, Any]], name: str) -> Array:
    if table.shape[1] != len(scheme):
        raise ValueError(f"{name} has {table.shape[1]} columns, but {len(scheme)} were fitted.")
    rows = np.empty(table.shape)
    for index, encoding in enumerate(scheme):
        description = f"Column {table.names[index]!r} of {name}"
        rows[:, index] = _encode_column(table.columns[index], encoding, description)
    return rows


def encode_queries(table: Table, scheme: list[dict[str, Any]], fitted: Array, name: str) -> Array:
    """Encode new rows for comparison with the encoded rows `fitted`.

    Ordered values are clipped to within 1 of all fitted values. That reduces their differences
    equally, whereas capping each difference at 1 would lose their order.
    """
    is_ordered = [encoding["kind"] not in _UNORDERED_KINDS for encoding in scheme]
    lower = np.where(is_ordered, np.fmax.reduce(fitted, initial=0) - 1, -np.inf)
    upper = np.where(is_ordered, np.fmin.reduce(fitted, initial=1) + 1, np.inf)
    rows = encode_table(table, scheme, name)
    return np.clip(rows, lower, upper, out=rows)


def _encode_column(column: Array, encoding: dict[str, Any], description: str) -> Array | float:
    kind = encoding["kind"]
    if kind == "presence":
        return _encode_levels(column, [False, True], description)
    if kind == "category":
        return _encode_levels(column, encoding["levels"], description, strict=False)
    if encoding["low"] is None and kind != "rank":
        return np.nan
    if kind in _CONVERTED_KINDS:
        column = _convert_ordered(column, encoding, description)
    elif _KINDS.get((column := infer_dtype(column)).dtype.kind) != kind:
        if _find_distinct_values(column, description):
            raise ValueError(f"{description} held {kind}s during fit, but has type {column.dtype}.")
        return np.nan
    if encoding["low"] is None:
        return np.nan
    offsets = _compute_half_offsets(column, encoding["low"], description)
    with np.errstate(over="ignore"):
        return offsets / encoding["half_range"] if encoding["half_range"] else 0 * offsets
