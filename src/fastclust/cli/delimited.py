"""From delimited text to a source table."""

import codecs
import csv
import io
import re
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from itertools import batched, islice
from typing import Any

import numpy as np
import polars as pl

from fastclust.cli.errors import CommandError
from fastclust.cli.layout import find_table
from fastclust.cli.table import SourceTable

_DELIMITERS = "\t;|,"  # a tie goes to the first, which is less likely to be part of a cell
_SAMPLE_CHARACTERS, _MIN_SAMPLE_LINES, _BATCH_ROWS = 2**14, 10, 2**14
_WIDTH_ERROR = (
    "line {} has more than the {} cells of the lines above it: quote cells that hold the "
    "delimiter, or give --delimiter or --skip-lines"
)


def read_delimited(content: bytes, options: Namespace) -> SourceTable:
    needs_bom = content.startswith(codecs.BOM_UTF8) or options.encoding != "utf-8"
    if options.encoding != "utf-8":
        content = content.decode(options.encoding).encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    content = content[len("".join(islice(lines, min(options.skip_lines, len(content)))).encode()) :]
    if not (sample := [*islice(lines, _MIN_SAMPLE_LINES), *lines.readlines(_SAMPLE_CHARACTERS)]):
        raise CommandError("the file has no rows")
    if "\0" in sample[0]:  # UTF-16 without a byte-order mark is valid UTF-8
        raise UnicodeError
    csv.field_size_limit(2**31 - 1)
    dialect = _detect_dialect(sample, options.delimiter)
    records, delimiter = list(csv.reader(sample, **dialect)), dialect["delimiter"]
    if options.header is not False and _has_row_names(records, delimiter):
        content, records[0] = delimiter.encode() + content, ["", *records[0]]
    cells = _parse_cells(content, dialect, max(1, *map(len, records)), options.skip_lines + 1)
    line_numbers = np.arange(1, len(cells) + 1) + options.skip_lines
    if has_quotes := b'"' in content:
        breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
        line_numbers[1:] += breaks.to_series().cum_sum().to_numpy()[:-1]
    grid = SourceTable([], cells, line_numbers, delimiter, needs_bom, has_quotes)
    table, header_row, columns = find_table(grid, options)
    # An unquoted delimiter shifts the cells after it into columns that the header lacks.
    if header_row in range(len(records)) and columns[-1] >= (width := len(records[header_row])):
        row = table.cells[:, -1].str.contains(r"\S").arg_max()
        raise CommandError(_WIDTH_ERROR.format(table.line_numbers[row], width))
    return table


def _detect_dialect(sample: list[str], delimiter: str | None) -> dict[str, Any]:
    """Return the dialect under which most lines have the same number of cells, above one."""

    def count_regular_rows(dialect: dict[str, Any]) -> int:
        widths = Counter(len(record) for record in csv.reader(sample, **dialect) if record[1:])
        return max(widths.values(), default=0)

    # csv.Sniffer is no substitute: it misreads title lines and decimal commas.
    marks = delimiter or [mark for mark in _DELIMITERS if mark in "".join(sample)] or ","
    dialects = [{"delimiter": m, "skipinitialspace": s} for m in marks for s in (False, True)]
    return max(dialects, key=count_regular_rows)


def _has_row_names(records: list[list[str]], delimiter: str) -> bool:
    """Return whether each row starts with a distinct name that has no header cell, as R writes."""
    header, rows = records[0], [record for record in records[1:-1] if record]
    if len(header) < 2 or any(len(row) != len(header) + 1 for row in rows):
        return False
    names = {row[0] for row in rows if not re.fullmatch(r"-?\d*[.,]\d+", row[0])}
    # Unquoted decimal commas also add a cell to each row.
    has_points = delimiter != "," or re.search(r"\d\.\d", str(rows))
    return bool(has_points) and len(names) == len(rows) and any(row[-1].strip() for row in rows)


def _parse_cells(content: bytes, dialect: dict[str, Any], width: int, start: int) -> pl.DataFrame:
    """Return all cells as text. `start` is the number of the first line.

    Polars is far faster than the csv module, but its result is defined only for RFC 4180, and
    its errors have no line number.
    """
    schema, delimiter = dict.fromkeys(map(str, range(width)), pl.String), dialect["delimiter"]
    if not dialect["skipinitialspace"] and _is_rfc_4180(content, delimiter):
        source = codecs.BOM_UTF8 * content.startswith(b"x") + content  # x^ is zlib's signature
        settings = {"separator": delimiter, "schema": schema, "missing_columns": "insert"}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(source, has_header=False, **settings)
    lines, line_number = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), start
    reader = csv.reader(lines, strict=True, quoting=csv.QUOTE_NOTNULL, **dialect)

    def pad_record(record: list[Any]) -> list[Any]:
        nonlocal line_number
        if any(record[width:]):
            raise CommandError(_WIDTH_ERROR.format(line_number, width))
        line_number = start + reader.line_num
        return record[:width] + [None] * (width - len(record))

    try:
        batches = batched(map(pad_record, reader), _BATCH_ROWS, strict=False)
        return pl.concat(pl.DataFrame(rows, schema, orient="row") for rows in batches)
    except csv.Error:
        advice = 'quote the whole cell and write marks inside as "", not \\"; or give --delimiter'
        raise CommandError(f"line {line_number} has a stray quotation mark: {advice}") from None


def _is_rfc_4180(content: bytes, delimiter: str) -> bool:
    """Return whether quotation marks only enclose whole cells, and each CR precedes an LF."""
    cell_character = b"[^%s\r\n]" % re.escape(delimiter.encode())
    quoted_cell = b'(?<!%s)(?:"[^"]*+")++(?!%s)' % (cell_character, cell_character)
    if b'"' in content and not re.fullmatch(b'[^"]*+(?:%s[^"]*+)*+' % quoted_cell, content):
        return False
    return b"\r" not in content or not re.search(b"\r(?!\n)", content)
