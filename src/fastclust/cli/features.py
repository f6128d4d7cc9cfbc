"""From a source table to the feature matrix."""

from argparse import Namespace

import numpy as np
import polars as pl

from fastclust._methods.constant_columns import find_constant_columns
from fastclust._runtime.arrays import Array
from fastclust.cli import columns, totals
from fastclust.cli.errors import GOWER_ADVICE, SKIP_ADVICE, CommandError, format_list, quote_text
from fastclust.cli.matrices import select_matrix
from fastclust.cli.numbers import Kind, ParsedColumn, detect_decimal, parse_numbers
from fastclust.cli.table import Features, SourceTable, format_value, normalize_names

Columns = dict[int, ParsedColumn]


def select_features(table: SourceTable, options: Namespace) -> Features:
    names, notes = normalize_names(table.header), list(table.notes)
    reasons = dict.fromkeys(table.index_columns, "index")
    for index in columns.find_columns(names, options.ignore or [], "--ignore"):
        reasons[index] = "ignored"
    if chosen := columns.find_columns(names, options.columns or [], "--columns"):
        reasons = {index: "not chosen" for index in range(len(names)) if index not in chosen}
    indices = [index for index in range(len(names)) if index not in reasons]
    if (is_frame := isinstance(table.cells, pl.DataFrame)) and indices:
        decimal, parsed = _parse_columns(table, indices, options.decimal)
        numbers = _classify_columns(table, parsed, reasons, options)
    left_out = [(names[index], reasons[index]) for index in sorted(reasons)]
    if len(left_out) == len(names):
        listing = format_list([f"{quote_text(name)} ({reason})" for name, reason in left_out])
        advice = f"check --delimiter, give --columns, or {GOWER_ADVICE}"
        raise CommandError(f"no column of numbers is left among {listing}: {advice}")
    if not is_frame:
        matrix, kept = select_matrix(table, indices, options.skip_bad_rows)
        return Features([names[index] for index in indices], matrix, kept, left_out, indices)
    notes += ["read numbers with a decimal comma"] if decimal == "," else []
    for index, column in numbers.items():
        if column.unit:
            notes.append(f"read {quote_text(names[index])} in {column.unit}")
        elif columns.resembles_dates(column.values) and not (column.values % 1 > 0).any():
            notes.append(f"clustered {quote_text(names[index])} as numbers; they may be dates")
    values = pl.DataFrame([column.values for column in numbers.values()], orient="col")
    matrix = values.to_numpy(order="c").reshape(len(table.cells), len(numbers))
    is_bad = _find_bad_rows(table, numbers, matrix, options, notes)
    kept, rows = (~is_bad, ~is_bad) if is_bad.any() else (None, slice(None))
    others = [
        (names[i], columns.convert_other_column(table, i, parsed[i], options, notes)[rows])
        for i in indices
        if i not in reasons and i not in numbers
    ]
    names, indices = [names[index] for index in numbers], list(numbers)
    return Features(names, matrix[rows], kept, left_out, indices, others, decimal, tuple(notes))


def _parse_columns(table: SourceTable, indices: list[int], mark: str | None) -> tuple[str, Columns]:
    """Return the decimal mark, which is `mark` if given, and the parsed columns `indices`."""
    cells = table.cells[:, indices]
    decimal, unclear = (mark, None) if mark else detect_decimal(cells, table.delimiter)
    if unclear:
        raise CommandError(
            f"{table.format_location(unclear[0], indices[unclear[1]])}: cannot tell the decimal "
            f"mark of {quote_text(cells[unclear])}; give --decimal . or --decimal ,"
        )
    for index in table.mixed_columns.keys() & indices:  # a stored 1.234 is never a thousand
        texts = [format_value(value, decimal) for value in table.mixed_columns[index]]
        cells = cells.with_columns(pl.Series(str(index), texts, pl.String))
    return decimal, dict(zip(indices, parse_numbers(cells, decimal), strict=True))


def _classify_columns(
    table: SourceTable, parsed: Columns, reasons: dict[int, str], options: Namespace
) -> Columns:
    """Return the numeric columns to cluster, and add those to leave out to `reasons`."""
    names, cells = normalize_names(table.header), table.cells.get_columns()
    is_gower = getattr(options, "metric", None) == "gower"
    numbers = [i for i, column in parsed.items() if columns.is_numeric(cells[i], column, is_gower)]
    for index, column in parsed.items():
        if not options.columns:
            if reason := columns.find_exclusion(names[index], cells[index], column, is_gower):
                reasons[index] = reason
        elif index not in numbers and not (is_gower and cells[index].count()):
            name = quote_text(names[index])
            raise CommandError(f"column {name} holds no numbers; for text or dates, {GOWER_ADVICE}")
        elif columns.is_long_integer(cells[index], column) and find_constant_columns(column.values):
            raise CommandError(f"the integers in {names[index]!r} differ too little for float64")
    if not is_gower and all(index in reasons for index in numbers):  # nothing else could be meant
        for index in [index for index in numbers if reasons[index] == "row numbers"]:
            del reasons[index]
    return {index: parsed[index] for index in numbers if index not in reasons}


def _find_bad_rows(
    table: SourceTable, numbers: Columns, values: Array, options: Namespace, notes: list[str]
) -> Array:
    """Return a mask of the rows with a total or a bad cell, or raise without --skip-bad-rows."""
    max_kind = Kind.MISSING if getattr(options, "metric", None) == "gower" else Kind.NUMBER
    is_total = np.zeros(len(values), bool)
    is_bad = np.any([is_total, *(column.kinds > max_kind for column in numbers.values())], axis=0)
    if numbers and not options.keep_totals:
        texts = table.cells.drop(str(i) for i in numbers if not numbers[i].count_cells(Kind.WORD))
        texts = texts.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
        is_total = totals.find_total_rows(texts, values)
    if is_total.any():
        locations = format_list(list(map(table.format_location, np.flatnonzero(is_total).tolist())))
        notes.append(f"left the totals in {locations} unlabeled")
        if not options.skip_bad_rows:
            cause = f"{locations} {'hold' if is_total.sum() > 1 else 'holds'} the totals"
            raise CommandError(f"{cause} of other rows; {SKIP_ADVICE}, --keep-totals clusters them")
    if not is_bad.any() or (options.skip_bad_rows and not (is_bad | is_total).all()):
        return np.asarray(is_bad | is_total)
    row = int(is_bad.argmax())
    index = next(index for index in numbers if numbers[index].kinds[row] > max_kind)
    cell = str(table.cells[row, index] or "").strip()
    cause = f"{quote_text(cell)} is not a number" if cell else "the cell is empty"
    advice = f"{SKIP_ADVICE} ({is_bad.sum():,} of {len(is_bad):,}), --ignore leaves a column out"
    if numbers[index].kinds[row] == Kind.MALFORMED:
        advice += ", --decimal and --delimiter set the separators"
    if row < 10 and np.isnan(values[: row + 1]).all() and table.arrow_table is None:
        advice += f"; if this is the header, give --skip-lines {table.line_numbers[row] - 1}"
    raise CommandError(f"{table.format_location(row, index)}: {cause}; {advice}")
