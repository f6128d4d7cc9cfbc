"""From a source table and its labels to a file: complete or absent, and with text kept as text."""

import functools
import gzip
import io
import math
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from fastclust._runtime.arrays import Array
from fastclust.cli.errors import CommandError
from fastclust.cli.matrices import iter_blocks
from fastclust.cli.numbers import match_cells, parse_numbers
from fastclust.cli.table import Features, SourceTable, build_frame, format_column, format_value

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx", ".npy")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]\s*\S|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-]\p{Sc}?[0-9.,][0-9.,:'’\s]*(?:[eE][+-]?[0-9]+)?[\s\p{Sc}\p{L}%‰°℃²³/]*$"
# What a number cannot reproduce: leading zeros, a plus sign, an integer of more than 15 digits.
_CODE = r"^\s*(?:-?0[0-9]|\+|-?(?:[0-9]\s?){16,}$)"
_TIME_FORMATS: dict[type, str] = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss"}
_TIME_FORMATS |= {time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class LabeledTable(NamedTuple):
    table: SourceTable
    features: Features
    added: pl.DataFrame  # the appended columns

    def iter_blocks(self) -> Iterator[tuple[slice, list[pl.Series]]]:
        """Yield a range of rows at a time, with the source columns and then the added ones."""
        for rows in iter_blocks(self.table.cells, "writing"):
            if isinstance(cells := self.table.cells[rows], np.ndarray):
                cells = map(pl.Series, np.array(cells.T, cells.dtype.newbyteorder("="), order="C"))
            yield rows, [*cells, *self.added[rows]]

    def convert_clustered_text(self) -> dict[int, pl.Series]:
        """Return a text file's clustered columns as numbers, with null where a cell stays text."""
        if not self.table.delimiter or not (indices := self.features.column_indices):
            return {}
        cells, numbers = self.table.cells[:, indices], {}
        masks = match_cells(cells, _CODE).T, match_cells(cells, r"[^-0-9\s]").T
        columns = zip(indices, parse_numbers(cells, self.features.decimal), *masks, strict=True)
        for index, (_, values, unit), is_code, is_fraction in columns:
            series = pl.Series(np.where(is_code | bool(unit), np.nan, values), nan_to_null=True)
            numbers[index] = series if is_fraction.any() else series.cast(pl.Int64)
        return numbers


def build_added_columns(table: SourceTable, kept: Array | None, result: Any) -> pl.DataFrame:
    """Return cluster, membership_0 and so on, with a suffix if `table` has such a column."""
    memberships = () if result.membership is None else result.membership.T
    added = pl.DataFrame({"cluster": pl.Series(result.labels, dtype=pl.Int64)})
    added = added.hstack([pl.Series(f"membership_{i}", m) for i, m in enumerate(memberships)])
    stems, taken, count = added.columns, {name.strip().lower() for name in table.header}, 1
    while taken.intersection(added.columns):
        count += 1
        added.columns = [f"{stem}_{count}" for stem in stems]
    if kept is None:
        return added
    return added.select(pl.all().gather(pl.Series(kept.cumsum() - 1).set(pl.Series(~kept), None)))


def check_destination(name: str, source: str, suffixes: tuple[str, ...]) -> None:
    """Refuse, before the fit, a file that cannot or must not be written."""
    path = Path(name)
    if not path.name.lower().endswith(suffixes):
        raise CommandError(f"{name}: the name must end in one of {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise CommandError(f"{name}: there is no directory {path.parent}")
    if path.exists():
        if os.path.samestat(path.stat(), os.fstat(0) if source == "-" else os.stat(source)):
            raise CommandError(f"{name} is the input; write to another file")
        if not path.is_file() or not os.access(path, os.W_OK):
            raise CommandError(f"{name} is not a file that can be replaced")


def check_sheet_size(n_rows: int, n_columns: int) -> None:
    if n_rows >= _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        limit = f"a worksheet holds {_SHEET_ROWS - 1:,} rows of {_SHEET_COLUMNS:,} columns"
        raise CommandError(f"{limit}, not {n_rows:,} of {n_columns:,}: write .csv or .parquet")


@contextmanager
def open_atomic(name: str) -> Iterator[IO[bytes]]:
    """Open a temporary file that is renamed to `name` on success, and deleted otherwise."""
    path = Path(name).resolve()
    temporary = path.with_name(f".fastclust-{os.urandom(6).hex()}.tmp")
    with ExitStack() as cleanup:
        # Termination signals raise only here: during a fit, their default action is quicker.
        for number in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
            is_main_thread = threading.current_thread() is threading.main_thread()
            if is_main_thread and signal.getsignal(number) == signal.SIG_DFL:
                cleanup.callback(signal.signal, number, signal.signal(number, _raise_interrupt))
        cleanup.callback(temporary.unlink, missing_ok=True)
        try:
            with temporary.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, temporary)
                yield file
            temporary.replace(path)
        except OSError as error:
            if isinstance(error, BrokenPipeError):  # of standard output, while a picture is open
                raise
            raise CommandError(f"cannot write {name}: {error.strerror or error}") from error


def _raise_interrupt(number: int, _frame: object) -> None:
    raise KeyboardInterrupt(number)


def write_table(labeled: LabeledTable, name: str, verbatim: bool) -> int:
    """Write the format of `name`'s suffix. Return the number of cells given an apostrophe."""
    writers = {".parquet": _write_parquet, ".xlsx": _write_workbook, ".npy": _write_labels}
    with ExitStack() as files:
        file: Any = sys.stdout.buffer if name == "-" else files.enter_context(open_atomic(name))
        if writer := writers.get(Path(name := name.lower()).suffix):
            writer(labeled, file)
            return 0
        if name.endswith(".gz"):
            file = files.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))
        return _write_delimited(labeled, file, name.removesuffix(".gz"), verbatim)


def _write_labels(labeled: LabeledTable, file: IO[bytes]) -> None:
    buffer = io.BytesIO()  # on a real file, np.save may not notice a full disk
    np.save(buffer, labeled.added[:, 0].fill_null(-1).cast(pl.Int32).to_numpy())
    file.write(buffer.getbuffer())


def _write_delimited(labeled: LabeledTable, file: IO[bytes], name: str, verbatim: bool) -> int:
    (table, features, added), n_escaped = labeled, 0
    delimiter = "\t" if name.endswith(".tsv") else ";" if table.delimiter == ";" else ","
    settings: Any = {"separator": delimiter, "decimal_comma": features.decimal == ","}
    if delimiter == table.delimiter != features.decimal and not table.has_quotes:
        settings["quote_style"] = "never"  # No cell can need it, and the test takes time.
    # A column in which every cell was parsed as a number holds no formula.
    number_columns = set(features.column_indices if features.kept is None else ())

    def escape_formulas(cells: pl.Series) -> pl.Series:
        nonlocal n_escaped
        cells = format_column(cells)
        if verbatim or not (is_formula := cells.str.contains(_FORMULA)).any():
            return cells
        is_formula &= ~cells.str.contains(_SIGNED_NUMBER)
        n_escaped += int(is_formula.sum())
        return ("'" + cells).zip_with(is_formula, cells)

    # Python's own writes distinguish a full disk from a closed pipe. One buffer serves all
    # blocks, which saves the page faults of new ones.
    buffer = io.BytesIO()

    def write_frame(frame: pl.DataFrame, include_bom: bool = False) -> None:
        buffer.seek(0)
        frame.write_csv(buffer, include_header=False, include_bom=include_bom, **settings)
        file.write(buffer.getbuffer()[: buffer.tell()])

    header = escape_formulas(pl.Series([text or None for text in table.header + added.columns]))
    write_frame(header.to_frame().transpose(), table.needs_bom and name != "-")
    for _, block in labeled.iter_blocks():
        for index, cells in enumerate(block):
            if index not in number_columns and not cells.dtype.is_numeric():
                block[index] = escape_formulas(cells)
        write_frame(build_frame(block))
    return n_escaped


def _write_parquet(labeled: LabeledTable, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    table, numbers = labeled.table, labeled.convert_clustered_text()
    numbers = {i: n for i, n in numbers.items() if n.count() == table.cells[:, i].count()}
    names, reserved = dict[str, None](), {*table.header, *labeled.added.columns}
    for index, original in enumerate(table.header):  # Parquet needs distinct names
        name = original or f"column_{index + 1}"
        while name in names or (name != original and name in reserved):
            name += "_"
        names[name] = None
    with ExitStack() as stack:
        for rows, block in labeled.iter_blocks():
            block = [numbers[i][rows] if i in numbers else cells for i, cells in enumerate(block)]
            if table.arrow_table is None:
                batch = build_frame(block[: len(names)]).to_arrow().rename_columns(list(names))
            else:
                batch = table.arrow_table[rows]
            for cells in block[len(names) :]:
                batch = batch.append_column(cells.name, cells.to_arrow())
            if rows.start == 0:
                writer = stack.enter_context(ParquetWriter(file, batch.schema, compression="zstd"))
            writer.write_table(batch)


class _ExactFloat(float):
    def __format__(self, format_spec: str) -> str:  # XlsxWriter asks for 16 of the 17 digits
        return repr(self).removesuffix(".0").upper()


def _write_workbook(labeled: LabeledTable, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook, exceptions

    header, archive = labeled.table.header + labeled.added.columns, io.BytesIO()
    check_sheet_size(len(labeled.added), len(header))
    numbers = labeled.convert_clustered_text()
    with TemporaryDirectory() as directory, ExitStack() as cleanup:
        book = Workbook(archive, {"constant_memory": True, "tmpdir": directory, "use_zip64": True})
        get_format = functools.cache(lambda pattern: book.add_format({"num_format": pattern}))
        sheet = book.add_worksheet("clusters")
        cleanup.callback(lambda: sheet.fh.close())  # else a full disk is reported again at exit
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, 18)
        _write_row(sheet, 0, header, get_format)
        for rows, block in labeled.iter_blocks():
            columns = list(map(_convert_for_sheet, block))
            for index, values in labeled.table.mixed_columns.items():
                columns[index] = values[rows]
            for index in numbers:
                pairs = zip(numbers[index][rows], columns[index], strict=True)
                columns[index] = [text if number is None else number for number, text in pairs]
            for row, cells in enumerate(zip(*columns, strict=True), rows.start + 1):
                _write_row(sheet, row, cells, get_format)
        try:
            book.close()
        except exceptions.FileCreateError as error:
            raise error.args[0] from None
    file.write(archive.getbuffer())


def _convert_for_sheet(cells: pl.Series) -> list[Any]:
    if cells.dtype in (pl.Float16, pl.Float32):  # 0.1, not 0.10000000149
        return cells.cast(pl.String).cast(pl.Float64).to_list()
    if isinstance(cells.dtype, pl.Datetime):  # a sheet has milliseconds and no time zone
        is_exact = not cells.dtype.time_zone and not (cells.dt.nanosecond() % 10**6).max()
        cells = cells if is_exact else format_column(cells)
    return cells.to_list()


def _write_row(sheet: Any, row: int, cells: Any, get_format: Any) -> None:
    for column, cell in enumerate(cells):
        kind = type(cell)
        if (kind is float and math.isfinite(cell)) or (kind is int and abs(cell) < 10**15):
            sheet.write_number(row, column, _ExactFloat(cell))
        elif kind is bool:
            sheet.write_boolean(row, column, cell)
        elif kind is Decimal and Decimal(f"{float(cell):.15g}") == cell:
            pattern = f"{0:.{max(0, -cell.as_tuple().exponent)}f}"
            sheet.write_number(row, column, _ExactFloat(cell), get_format(pattern))
        elif kind in _TIME_FORMATS and getattr(cell, "year", 1901) > 1900:
            sheet.write_datetime(row, column, cell, get_format(_TIME_FORMATS[kind]))
        elif cell is not None and sheet.write_string(row, column, format_value(cell)):
            cause = f"row {row + 1} has a cell of more than a worksheet's 32,767 characters"
            raise CommandError(f"{cause}: write .csv or .parquet")
