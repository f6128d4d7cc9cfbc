"""Tables of typed NumPy columns, which a DataFrame and the command's reader both supply."""

import datetime
import sys
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import (
    as_numbers,
    check_integer_precision,
    check_shape,
    get_float_dtype,
    is_dask,
    is_sparse,
    refuse_lazy_frame,
)


@dataclass(frozen=True)
class Table:
    """Named columns of equal length, whose dtypes say how they are compared.

    Numbers (NaN or a mask marks missing ones), dates and durations (NaT) and `datetime.time`
    objects are compared by size. Booleans, text and other objects (None, NaN or "") are equal or
    not. A column of objects that `levels` lists, by its position, is an ordered category and is
    compared by rank.
    """

    names: tuple[Any, ...]
    columns: tuple[Array, ...]
    levels: dict[int, list[Any]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    def to_matrix(self, name: str) -> Array:
        """Return the columns as a numeric matrix. `name` identifies the table in errors."""
        for label, column in zip(self.names, self.columns, strict=True):
            if column.dtype.kind not in "biuf":
                raise ValueError(
                    f"Column {label!r} of {name} is not numeric. For tables with text, categories, "
                    "dates or missing values, use metric='gower'."
                )
            check_integer_precision(column, column[:, None], f"{name}[[{label!r}]]")
        return np.column_stack(self.columns)


def as_table(X: Any, name: str = "X") -> Table:
    """Convert `X`, a DataFrame, a frame with `to_pandas`, a record array or rows, to a Table."""
    if is_sparse(X) or is_dask(X):
        as_numbers(X, name)  # raises an error that names the remedy
    refuse_lazy_frame(X, name)
    X = _convert_to_pandas(X)
    if hasattr(X, "iloc"):
        check_shape(X.shape, name)
        X = _convert_pandas_frame(X)
    elif isinstance(X, np.ndarray) and X.dtype.names:
        X = Table(X.dtype.names, tuple(infer_dtype(X[label]) for label in X.dtype.names))
    elif not isinstance(X, Table):
        # A list of rows would otherwise be all text if one element is.
        values = np.asanyarray(X, None if hasattr(X, "dtype") else object)
        check_shape(values.shape, name)
        X = Table(tuple(range(values.shape[1])), tuple(map(infer_dtype, values.T)))
    check_shape(X.shape, name)
    return X


def take_rows(X: Any, indices: Array) -> Any:
    """Return rows of a table as a DataFrame or array that holds no value of any other row."""
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if not hasattr(X, "iloc"):
        return np.asanyarray(X, getattr(X, "dtype", object))[indices]
    import pandas as pd

    rows = X.take(indices)
    for column_index in range(rows.shape[1]):
        rows.isetitem(column_index, _drop_unused_values(rows.iloc[:, column_index].array))
    index = rows.index
    levels = [_drop_unused_values(index.get_level_values(i).array) for i in range(index.nlevels)]
    if isinstance(index, pd.MultiIndex):
        return rows.set_axis(pd.MultiIndex.from_arrays(levels, names=index.names))
    return rows.set_axis(pd.Index(levels[0], name=index.name, tupleize_cols=False))


def _drop_unused_values(values: Any) -> Any:
    """Return a pandas array without the categories or Arrow buffers of other rows.

    An ordered category keeps all its levels, which define the ranks.
    """
    import pandas as pd

    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
        return values.remove_unused_categories()
    if isinstance(dtype, pd.ArrowDtype) and not getattr(dtype.pyarrow_dtype, "ordered", False):
        return pd.array(values.tolist(), dtype)
    return values


def _convert_to_pandas(X: Any) -> Any:
    """Return a Polars or Arrow table as a pandas one, and anything else as it is."""
    if not hasattr(X, "to_pandas"):
        return X
    # By default, both libraries round the integers of a column with nulls to float64.
    library = type(X).__module__.partition(".")[0]
    if library == "polars":
        return X.to_pandas(use_pyarrow_extension_array=True)
    return X.to_pandas(integer_object_nulls=True) if library == "pyarrow" else X.to_pandas()


def _convert_pandas_frame(frame: Any) -> Table:
    columns, levels = [], {}
    for column_index, (_, series) in enumerate(frame.items()):
        if hasattr(series.dtype, "pyarrow_dtype") and series.dtype.kind not in "iuf":
            series = series.array.__arrow_array__().to_pandas()  # the NumPy-backed equivalent
        dtype = series.dtype
        if dtype.name == "category":
            categories = series.cat.categories.tolist()
            column = np.fromiter([*categories, None], object)[series.cat.codes]
            if dtype.ordered:
                levels[column_index] = categories
        elif dtype.name.startswith("period"):
            column = series.dt.to_timestamp().to_numpy()
        elif isinstance(dtype, np.dtype):
            column = infer_dtype(series.to_numpy())
        elif dtype.kind == "M":  # with a time zone
            column = series.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
        elif dtype.kind in "iuf":
            column = _convert_nullable_numbers(series)
        else:
            column = infer_dtype(series.to_numpy(object, na_value=None))
        columns.append(column)
    return Table(tuple(frame.columns), tuple(columns), levels)


def _convert_nullable_numbers(series: Any) -> Array:
    """Return a nullable, Arrow or sparse column of numbers as a NumPy array."""
    dtype = series.dtype
    numpy_dtype = dtype.subtype if hasattr(dtype, "subtype") else dtype.numpy_dtype
    if dtype.kind != "f":
        return _mark_missing(series.fillna(0).to_numpy(numpy_dtype), series.isna().to_numpy())
    return np.asarray(series.to_numpy(get_float_dtype(numpy_dtype), na_value=np.nan))


def is_missing(value: Any) -> bool:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not value if isinstance(value, str | bytes) else bool(np.any(value != value))


def infer_dtype(column: Array) -> Array:
    """Return objects that are all numbers, all dates or all durations as that dtype."""
    if isinstance(column, np.ma.MaskedArray):
        column = np.array(column.tolist(), object)
    if column.dtype.kind != "O":
        return column
    types = set(map(type, column))
    if types <= {str, bool, type(None)} or any(type(value) is str and value for value in column):
        return column
    values = [None if is_missing(value) else value for value in column]
    types = set(map(type, values)) - {type(None)}
    if all(issubclass(value_type, datetime.timedelta | np.timedelta64) for value_type in types):
        return np.array(values, "timedelta64[us]") if types else column
    if all(issubclass(value_type, datetime.date | np.datetime64) for value_type in types):
        return np.array([_convert_to_utc(value) for value in values], "datetime64[us]")
    if all(
        issubclass(value_type, Real | Decimal) and value_type is not bool for value_type in types
    ):
        return _convert_numbers(values, types)
    return column


def _convert_numbers(values: list[Any], types: set[type]) -> Array:
    """Return numbers and None in the dtype that keeps their digits and shows their precision."""
    if all(issubclass(cell_type, Integral) for cell_type in types):
        integers = np.array([value or 0 for value in values])
        if integers.dtype.kind in "iu":
            return _mark_missing(integers, np.array([value is None for value in values]))
    return np.array(values, np.float32 if types == {np.float32} else np.float64)


def _mark_missing(integers: Array, is_null: Array) -> Array:
    """Return integers with NaN where `is_null`, or with a mask if float64 would round them."""
    if not is_null.any():
        return integers
    if max(-int(integers.min()), int(integers.max())) <= 2**53:
        return np.where(is_null, np.nan, integers)
    return np.ma.MaskedArray(integers, is_null)


def _convert_to_utc(timestamp: Any) -> Any:
    if getattr(timestamp, "tzinfo", None) is None:
        return timestamp
    return timestamp.astimezone(datetime.UTC).replace(tzinfo=None)
