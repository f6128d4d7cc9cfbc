"""The source table, which is written back, and the feature matrix, which is clustered."""

import datetime
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fastclust._runtime.arrays import Array


@dataclass(frozen=True)
class SourceTable:
    """The data rows of a file, with each cell as it was read: text, or the stored type."""

    header: list[str]
    cells: Any  # a Polars frame with columns named by index, or a memory-mapped matrix
    line_numbers: Any  # of each row, as an editor or a spreadsheet shows them
    delimiter: str | None = None  # None unless the file is delimited text
    needs_bom: bool = False  # a spreadsheet wrote it, and needs the mark to recognize UTF-8
    has_quotes: bool = True  # False if the text file has no quotation mark
    notes: tuple[str, ...] = ()
    index_columns: tuple[int, ...] = ()  # a saved pandas index, or R's row names
    mixed_columns: dict[int, list[Any]] = field(default_factory=dict)  # `cells` has their text
    arrow_table: Any = None  # a Parquet or Feather file, with its exact schema and metadata

    def format_location(self, row: int, column: int | None = None) -> str:
        name = "" if column is None else f", column {normalize_names(self.header)[column]!r}"
        return f"{'line' if self.delimiter else 'row'} {self.line_numbers[row]}{name}"


@dataclass(frozen=True)
class Features:
    """The parsed values of the rows and columns that are clustered."""

    names: list[str]
    values: Array  # (input - offset) / spread after scaling
    kept: Array | None  # mask of the table's clustered rows, or None for all
    left_out: list[tuple[str, str]]  # name and reason
    column_indices: list[int]  # of `names` in the table
    others: list[tuple[str, Array]] = field(default_factory=list)  # categories and dates
    decimal: str = "."
    notes: tuple[str, ...] = ()
    offset: Array | float = 0.0
    spread: Array | float = 1.0

    def undo_scaling(self, points: Array) -> Array:
        return np.asarray(points * self.spread + self.offset, np.float64)


def build_frame(columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([cells.alias(str(index)) for index, cells in enumerate(columns)])


def normalize_names(header: list[str]) -> list[str]:
    """Return the names that messages show and that options select columns by."""
    return [" ".join(name.split()) or f"column_{index + 1}" for index, name in enumerate(header)]


def format_value(value: object, decimal: str = ".") -> str | None:
    """Return the usual text of a typed cell."""
    match value:
        case float():
            return repr(value).removesuffix(".0").replace(".", decimal)
        case datetime.timedelta():  # as [h]:mm:ss
            hours, remainder = divmod(abs(value), datetime.timedelta(hours=1))
            return f"{'-' if value.days < 0 else ''}{hours}{str(remainder)[1:]}"
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=format_value)
        case bytes():
            text = value.decode(errors="surrogateescape")
            return text if text.isprintable() else value.hex()
    return None if value is None else str(value)


def format_column(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.to_string("%F %T%.f%:z" if cells.dtype.time_zone else "%F %T%.f")
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Time):
        return pl.Series(map(format_value, cells.to_list()), dtype=pl.String)
    return cells.cast(pl.String)
