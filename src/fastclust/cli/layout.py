"""Where the table is in a grid of text: titles, the header, blank rows and empty margins."""

from argparse import Namespace
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from fastclust._runtime.arrays import Array
from fastclust.cli.errors import CommandError, format_count
from fastclust.cli.numbers import SAMPLE_ROWS, Kind, detect_decimal, match_cells, parse_numbers
from fastclust.cli.table import SourceTable, build_frame, normalize_names


def find_table(grid: SourceTable, options: Namespace) -> tuple[SourceTable, Any, list[int]]:
    """Return the table in `grid`, and the indices in `grid` of its header and its columns."""
    cells, unit = grid.cells, "line" if grid.delimiter else "row"
    is_filled = match_cells(cells[:, :1])[:, 0]  # the first column decides for nearly all rows
    is_filled[~is_filled] = match_cells(cells.filter(~is_filled)).any(axis=1)
    rows: Any = np.flatnonzero(is_filled & (grid.line_numbers > options.skip_lines))
    if not rows.size:
        raise CommandError("the file has no rows")
    n_titles, has_header = (0, options.header)
    if has_header is None:
        n_titles, has_header = _detect_header(cells[rows[:SAMPLE_ROWS]], rows)
    if has_header is None:
        message = f"{grid.format_location(rows[0])} may be column names or data: say --header or "
        n_above = grid.line_numbers[rows[n_titles]] - 1
        advice = f", with --skip-lines {n_above} if the table starts at {unit} {n_above + 1}"
        raise CommandError(f"{message}--no-header{advice if n_titles else ''}")
    notes = [f"skipped {format_count(n_titles, unit)} above the header"] if n_titles else []
    first_row, rows = int(rows[n_titles]), rows[n_titles + has_header :]
    if not rows.size:
        raise CommandError("the file has a header but no rows")
    names = [name or "" for name in cells.row(first_row)]
    columns = [i for i, n in enumerate(names) if n.strip() or match_cells(cells[rows, [i]]).any()]
    header = [names[i] for i in columns] if has_header else normalize_names([""] * len(columns))
    notes += [] if has_header else ["no header: the first row is data"]
    if (n_blank := int(rows[-1] - rows[0] + 1 - len(rows))) and len(columns) > 1:
        notes.append(f"skipped {format_count(n_blank, 'blank row')}")
    else:  # in a single column, a blank row is an empty cell
        rows = slice(int(rows[0]), int(rows[-1]) + 1)
    table = replace(
        grid,
        header=header,
        cells=build_frame(cells[:, columns][rows].get_columns()),
        line_numbers=grid.line_numbers[rows],
        notes=(*grid.notes, *notes),
        index_columns=tuple(takewhile(lambda i: not header[i].strip(), range(len(header)))),
    )
    return table, first_row if has_header else None, columns


def _detect_header(sample: pl.DataFrame, rows: Array) -> tuple[int, bool | None]:
    """Count the titles in `sample`, the grid's first `rows`, and return if a header follows."""
    columns = parse_numbers(sample, detect_decimal(sample, ",")[0])
    kinds, values = (np.array(part).T for part in zip(*(c[:2] for c in columns), strict=True))
    is_filled = match_cells(sample)
    usual_columns = np.flatnonzero(is_filled[len(sample) // 2 :].mean(axis=0) > 0.5)
    # A header may leave the first column, an index, without a name.
    start = int(is_filled[:, usual_columns[1:]].all(axis=1).argmax())
    is_detached, n_filled = rows[start] - rows[0] > start, is_filled[:start].sum(axis=1)
    if start and (is_detached or n_filled[0] == 1 or not is_filled[0, usual_columns[-1]]):
        has_header = _is_header(sample[start:], kinds[start:], values[start:])
        max_filled = max(1, len(usual_columns) / 2 if Kind.NUMBER in kinds else 1)
        are_titles = n_filled.max() <= max_filled and Kind.NUMBER not in kinds[:start]
        if has_header is not False:
            return start, has_header if is_detached or are_titles else None
    return 0, _is_header(sample, kinds, values)


def _is_header(sample: pl.DataFrame, kinds: Array, values: Array) -> bool | None:
    """Return whether the first row holds column names, or None if that is ambiguous."""
    first, below, texts = kinds[0], kinds[1:], sample.row(0)
    if not below.size:
        return Kind.NUMBER not in first
    n_present = np.maximum(1, (below != Kind.MISSING).sum(axis=0))
    is_numeric, is_date = (2 * (below == k).sum(0) >= n_present for k in (Kind.NUMBER, Kind.DATE))
    text_columns = np.flatnonzero(~is_numeric & ~is_date & (first != Kind.MISSING)).tolist()
    is_numeric[0] &= bool(texts[0])  # a saved index has no name
    is_number = is_numeric & (first == Kind.NUMBER)
    has_value = is_number.any() or Kind.DATE in first[is_date]
    if (first[is_numeric] >= Kind.DATE).any() or Kind.WORD in first[is_date]:
        return None if has_value else True
    recurs = any(texts[index] in sample[1:, index] for index in text_columns)
    if not has_value:
        return None if recurs or is_numeric.any() else True
    if not texts[0] and texts[1:] == tuple(map(str, range(len(texts) - 1))):
        return True  # pandas' default names
    if text_columns:  # country,2023,2024 is a header, but text that recurs below is a value
        return False if recurs else None
    # Numbers may be names if only the first row has years, a count, no fractions, or its size.
    values, n_columns = values[:, is_number], is_number.sum()
    steps, are_integers = np.diff(values), (values % 1 == 0).all(axis=1)
    patterns = [are_integers & (np.abs(values - 2000) <= 100).all(axis=1), ~values.any(axis=1)]
    if n_columns > 1:
        patterns[1:] = [(steps == 1).all(1), (steps > 0).all(1) & (are_integers | (n_columns > 4))]
        patterns.append(are_integers & (len({t for t in texts if t and t.isdigit()}) == n_columns))
    patterns.append((np.abs(values - values[-1]) > 10 * np.ptp(values[1:], axis=0)).all(axis=1))
    return None if any(p[0] and p[1:].mean() <= 0.5 for p in patterns) else False
