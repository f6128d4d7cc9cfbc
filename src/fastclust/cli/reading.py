"""From a file name to a source table, by the name's suffix."""

import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fastclust.cli.delimited import read_delimited
from fastclust.cli.errors import CommandError
from fastclust.cli.table import SourceTable, build_frame, format_value, normalize_names

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_IMAGE_ADVICE = "to cluster an image's pixels, save image.reshape(-1, n_channels) as .npy"


def read_table(options: Namespace) -> SourceTable:
    """Read `options.file`, or standard input for "-"."""
    path = Path(options.file)
    try:
        return _read_file(path, path.suffix.lower(), options)
    except CommandError, MemoryError:
        raise
    except UnicodeError:
        media_type = import_module("mimetypes").guess_file_type(path)[0] or "text/plain"
        reason = f"not {options.encoding} text: give --encoding cp1252, --encoding utf-16 or "
        reason += "another encoding, or if it has a binary format, that format's suffix"
        if not media_type.startswith("text/") and "excel" not in media_type:  # .csv on Windows
            advice = _IMAGE_ADVICE if "image" in media_type else "give CSV, xlsx or Parquet"
            reason = f"{media_type}, not a table; {advice}"
        raise CommandError(f"the file is {reason}") from None
    except Exception as error:  # each library has its own errors for a corrupt file
        reason = getattr(error, "strerror", None) or f"not a readable {path.suffix} file ({error})"
        raise CommandError(reason) from error


def _read_file(path: Path, suffix: str, options: Namespace) -> SourceTable:
    if options.file == "-":
        return read_delimited(sys.stdin.buffer.read(), options)
    if suffix == ".npy":
        return _convert_array(np.lib.format.open_memmap(path, "r"))
    with path.open("rb") as file:  # libraries would interpret a name as a pattern or a URL
        if suffix in (".parquet", ".pq"):
            return _convert_arrow(import_module("pyarrow.parquet").ParquetFile(file).read())
        if suffix in (".feather", ".arrow"):
            return _convert_arrow(import_module("pyarrow.ipc").open_file(file).read_all())
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            from fastclust.cli.workbook import read_workbook

            return read_workbook(file, options)
        module = _DECOMPRESSORS.get(suffix)
        return read_delimited(
            (import_module(module).open(file) if module else file).read(), options
        )


def _convert_array(array: Any) -> SourceTable:
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise CommandError(f"the array must hold real numbers of up to 64 bits, not {array.dtype}")
    if array.ndim not in (1, 2) or not array.size:
        advice = f"; {_IMAGE_ADVICE}" if array.ndim == 3 else ""
        raise CommandError(f"the array must have rows and columns, not shape {array.shape}{advice}")
    array = array.reshape(len(array), -1)
    return SourceTable(normalize_names([""] * array.shape[1]), array, range(1, len(array) + 1))


def _convert_arrow(table: Any) -> SourceTable:
    if not table.num_rows or not table.num_columns:
        raise CommandError("the file has no rows")
    header, rows = table.column_names, range(1, table.num_rows + 1)
    columns = [_convert_arrow_column(table.select([index])) for index in range(len(header))]
    levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
    indices = tuple(index for index, name in enumerate(header) if name in levels)
    match levels:  # pandas stores a RangeIndex in the metadata alone
        case [{"name": str(name), "start": start, "stop": stop, "step": step}]:
            if len(values := pl.Series(range(start, stop, step))) == len(rows):
                indices, header, columns = (len(header),), [*header, name], [*columns, values]
    return SourceTable(header, build_frame(columns), rows, index_columns=indices, arrow_table=table)


def _convert_arrow_column(table: Any) -> pl.Series:
    """Convert a one-column Arrow table. Extension types become their usual text."""
    column, metadata = table.column(0), table.field(0).metadata or {}
    extension = getattr(column.type, "extension_name", metadata.get(b"ARROW:extension:name", ""))
    if "pandas." in str(extension):  # Period and Interval, which only pandas can decode
        texts = table.to_pandas().reset_index().iloc[:, -1].astype("string")
        return pl.Series(texts.to_numpy(object, na_value=None).tolist(), dtype=pl.Categorical)
    if extension or str(column.type).startswith(("decimal256", "month_day_nano")):
        return pl.Series(map(format_value, column.to_pylist()), dtype=pl.String)
    return pl.Series(column)
