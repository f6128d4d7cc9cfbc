"""From a worksheet to a source table."""

import datetime
import posixpath
import re
import zipfile
from argparse import Namespace
from dataclasses import replace
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fastclust.cli.errors import CommandError, format_list, quote_text
from fastclust.cli.layout import find_table
from fastclust.cli.table import SourceTable, build_frame, format_value

# calamine allocates the whole rectangle around a sheet's filled cells.
_MAX_AREA, _MAX_AREA_PER_CELL = 2**22, 50
_FILLED_CELL = rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*+(?<!/)>(?!</)'
_UNEVALUATED_CELL = (  # an empty <v> is a value only in a cell of type "str"
    rb'<c r="(\w+)"(?:[^>]*?( t="str"))?+[^>]*+><f\b[^>]*+>(?:[^<]*+</f>)?+'
    rb"(?(2)|(?:<v ?/>|<v></v>)?)</c>"
)


def read_workbook(file: IO[bytes], options: Namespace) -> SourceTable:
    sheet, n_sheets = _load_sheet(file, options.sheet)
    if not sheet.height:
        raise CommandError(f"sheet {quote_text(sheet.name)} has no rows")
    stored = list(zip(*sheet.to_python(preserve_errors=True, empty_as_none=True), strict=True))
    first_row = sheet.start[0] + 1
    texts = build_frame([pl.Series(map(format_value, cells), dtype=pl.String) for cells in stored])
    notes = (f"read sheet {quote_text(sheet.name)}",) if n_sheets > 1 else ()
    grid = SourceTable([], texts, np.arange(len(texts)) + first_row, needs_bom=True, notes=notes)
    table, _, column_indices = find_table(grid, options)
    columns, mixed_columns = table.cells.get_columns(), {}
    rows = (table.line_numbers - first_row).tolist()
    for index, grid_index in enumerate(column_indices):
        values = [stored[grid_index][row] for row in rows]
        types = set(map(type, values)) - {type(None)}
        if types == {datetime.date, datetime.datetime}:  # midnight is read as a date
            columns[index] = pl.Series(np.array(values, "datetime64[us]"))
        elif types and types <= {int, float}:
            numbers = pl.Series(values, dtype=pl.Float64)
            are_integers = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
            columns[index] = numbers.cast(pl.Int64) if are_integers else numbers
        elif len(types) == 1 and next(iter(types)).__module__ in ("builtins", "datetime"):
            columns[index] = pl.Series(values)
        elif types:
            mixed_columns[index] = values
    return replace(table, cells=build_frame(columns), mixed_columns=mixed_columns)


def _load_sheet(file: IO[bytes], requested: str | None) -> tuple[Any, int]:
    """Return the sheet `requested`, or else the only visible table, and the number of sheets."""
    book = CalamineWorkbook.from_filelike(file)
    is_xlsx = zipfile.is_zipfile(file) and "xl/workbook.xml" in zipfile.ZipFile(file).namelist()
    worksheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if requested:
        names = [sheet.name for sheet in worksheets if sheet.name.lower() == requested.lower()]
    sources = {name: _read_sheet_xml(zipfile.ZipFile(file), name) for name in names if is_xlsx}
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 2]
    tables = tables or [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(tables) != 1:
        known = format_list([quote_text(sheet.name) for sheet in tables or worksheets])
        raise CommandError(f"choose among {known} with --sheet")
    # calamine reads a formula that has no stored value as an empty cell.
    if match := re.search(_UNEVALUATED_CELL, sources.get(tables[0].name, b"")):
        advice = "open the workbook in a spreadsheet program and save it"
        raise CommandError(f"cell {match[1].decode()} has a formula with no stored value: {advice}")
    return tables[0], len(worksheets)


def _read_sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return the XML of an xlsx sheet, unless its cells span too large a rectangle."""
    index = archive.read("xl/workbook.xml")
    sheets = ElementTree.fromstring(index).iterfind(".//{*}sheet")
    ids = [v for s in sheets if s.get("name") == name for k, v in s.items() if k.endswith("}id")]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") in ids)
    xml = archive.read(posixpath.join("/xl", target)[1:])
    cells = re.findall(_FILLED_CELL, xml) or [(b"A", b"1")]
    letters = max({letters for letters, _ in cells}, key=lambda text: (len(text), text))
    n_columns = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    if n_columns * int(cells[-1][1]) > (limit := max(_MAX_AREA, _MAX_AREA_PER_CELL * len(cells))):
        raise CommandError(
            f"sheet {quote_text(name)} extends to {(letters + cells[-1][1]).decode()}, beyond the "
            f"limit of {limit:,} mostly empty cells: delete the cells far from the table"
        )
    if b"fullCalcOnLoad" in index and not re.search(rb"</f><v>(?!0<)", xml):
        return xml.replace(b"</f><v>0</v>", b"</f>")  # XlsxWriter's placeholder is no value
    return xml
