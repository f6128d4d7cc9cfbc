"""Which columns are measurements, and the values of those that are categories or dates."""

import re
from argparse import Namespace
from functools import partial
from unicodedata import normalize

import numpy as np
import polars as pl

from fastclust._runtime.arrays import Array
from fastclust.cli.errors import CommandError, format_list, quote_text
from fastclust.cli.numbers import Kind, ParsedColumn
from fastclust.cli.table import SourceTable, build_frame, format_column

# These patterns match a name as lowercase words with single spaces.
_RESULT_NAME = r"(cluster|membership \d+)( \d+)?"
_INDEX_NAME = r"unnamed \d+( \d+)?|level 0|index level \d+|row ?names?"
_ID_NAME = (
    r"id .*|(.* )?(id|[gu]uid|zip|(zip|post|postal) ?code|isbn|ean|sku|id number)|(tele)?phone"
    r"|(.* )?(?!(\w*(paid|acid|lipid|humid|[lq]uid|solid|valid|covid|[lr]oid|hybrid)|[abkmt]id"
    r"|grid)$)\w+id|id(?!le|ea|ade|ent)\w{3,}"  # joined to a word, as in customerid
)
_KEY_NAME = r"(.* )?(no|nr|number|code|key|row|#|account|version|ip|phone)|(row )?(index|idx)"
_DATE_NAME = r"(.* )?(?<!to )(date|datum|fecha|dob|timestamp)( .*)?|day|birthday|birthdate"
_DATE_FORMATS = ["%Y-%m-%d", "%d-%m-%Y", "%d-%B-%Y", "%B-%d-%Y", "%m-%d-%Y"]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"]


def find_columns(names: list[str], values: list[str], option: str) -> set[int]:
    """Return the indices that `option` lists by name, in any case and spacing, or by number."""

    def find_name(text: str) -> list[int]:
        *keys, key = (normalize("NFKC", name).casefold().split() for name in (*names, text))
        exact = [index for index, name in enumerate(names) if name == text]
        return exact or [index for index in range(len(names)) if keys[index] == key]

    indices: set[int] = set()
    for value in values:
        for text in [value] if find_name(value) else value.split(","):
            span = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", text.strip())
            if matches := find_name(text):
                indices.update(matches)
            elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(names):
                indices.update(range(int(span[1]) - 1, int(span[2] or span[1])))
            else:
                known = format_list(list(map(quote_text, names)))
                raise CommandError(f"{option}: no column {quote_text(text)}; there are {known}")
    return indices


def is_numeric(cells: pl.Series, column: ParsedColumn, is_gower: bool) -> bool:
    """Return whether a cell that is no number is an error in this column."""
    if is_gower and 2 * cells.n_unique() <= len(cells):  # 18-24 and 25-34 are categories
        return column.has_majority(Kind.NUMBER)
    return column.has_majority(Kind.NUMBER, Kind.MALFORMED)


def find_exclusion(name: str, cells: pl.Series, column: ParsedColumn, is_gower: bool) -> str | None:
    """Return the reason to leave out a column that no option selects, if there is one."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=ID)(?=[A-Z][a-z])", " ", name).lower()
    words = " ".join(re.findall(r"[^\W_]+|#", words))
    if re.fullmatch(_RESULT_NAME, words):
        return "an earlier result"
    if re.fullmatch(_INDEX_NAME, words):
        return "index"
    if column.count_cells(Kind.MISSING) == len(cells) and not (is_gower and cells.count()):
        return "empty"
    if has_numbers := column.has_majority(Kind.NUMBER):
        if re.fullmatch(_DATE_NAME, words) and resembles_dates(column.values) and not is_gower:
            return "dates"
        if column.unit or (column.values[:100] % 1 > 0).any() or (column.values % 1 > 0).any():
            return None
    is_id = re.fullmatch(_ID_NAME, words)
    is_key = is_id or re.fullmatch(_KEY_NAME, words)
    if has_numbers:
        values = column.values[column.kinds == Kind.NUMBER]
        is_unique_key = is_key and len(np.unique(values)) == len(values) > 2
        if is_id or is_unique_key or is_long_integer(cells, column):
            return "identifiers"
        steps = np.diff(values)
        is_count = len(values) > 2 and (steps > 0).all() and (steps == 1).mean() >= 0.95
        return "row numbers" if is_count else None
    if is_numeric(cells, column, is_gower):
        return "identifiers" if is_key else None
    if column.has_majority(Kind.DATE):
        return None if is_gower else "dates"
    if not is_gower or cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return "text" if cells.dtype == pl.String else "not numbers"
    is_label = cells.dtype == pl.String and cells.n_unique() == len(cells)
    return "identifiers" if is_id else "different in every row" if is_label else None


def is_long_integer(cells: pl.Series, column: ParsedColumn) -> bool:
    """Return whether the cells are integers too long for float64, such as account numbers."""
    is_large = (np.abs(column.values) > 2**53).any() and not cells.dtype.is_float()
    return bool(is_large and not cells.cast(pl.String).str.contains("[eE.]").any())


def resembles_dates(values: Array) -> bool:
    """Return whether the values may be a spreadsheet's day numbers since 1950, or YYYYMMDD."""
    if not (values[:100] > 18_000).any():
        return False
    low, high = np.nanquantile(values, [0.1, 0.9], method="nearest")
    return bool(18_000 < low <= high < 55_000 or 19000101 <= low <= high <= 21001231)


def convert_other_column(
    table: SourceTable, index: int, column: ParsedColumn, options: Namespace, notes: list[str]
) -> Array:
    """Return categories or dates for Gower's distance, and append to `notes` how they were read."""
    cells = table.cells[:, index]
    if not column.has_majority(Kind.DATE):
        texts = format_column(cells).str.normalize("NFKC").str.replace_all(r"\s+", " ")
        texts = texts.str.strip_chars().replace("", None)  # NA and None are words here
        # Letter case is significant only in codes of up to two characters, such as Aa and AA.
        is_code = not (texts.str.len_chars() > 2).any()
        keys = texts if is_code else texts.str.to_lowercase().str.strip_suffix(".")
        cells = build_frame([texts, keys]).select(pl.first("0").over("1")).to_series()
        for row in (cells != texts).arg_true()[:1]:
            notes.append(f"read {quote_text(texts[row])} as the category {quote_text(cells[row])}")
        return cells.to_numpy()
    notes.append(f"compared {quote_text(table.header[index])} as dates")
    if cells.dtype == pl.String:
        texts = cells.str.strip_chars().set(pl.Series(column.kinds == Kind.MISSING), None)
        cells, is_unclear = _parse_dates(texts, options.date_format)
        for row in (is_unclear & texts.is_not_null()).arg_true():
            cause = f"cannot tell which date {quote_text(texts[row])} is"
            advice = "give a --date-format such as %d/%m/%Y, or --ignore the column"
            raise CommandError(f"{table.format_location(row, index)}: {cause}; {advice}")
    if cells.dtype == pl.Datetime and not cells.dt.time().to_physical().max():
        cells = cells.dt.date()
    return (cells.cast(pl.Duration("ns")) if cells.dtype == pl.Time else cells).to_numpy()


def _parse_dates(texts: pl.Series, date_format: str | None) -> tuple[pl.Series, pl.Series]:
    """Return the dates by the format that fits most cells, and a mask of the unclear cells."""
    formats = _DATE_FORMATS[: -1 if texts.str.contains(r"^\d+\.").any() else None]  # 1.2. is d.m.
    if not date_format:  # complete a time of day and a month, then use hyphens as separators
        texts = texts.str.replace(r"^(\d+:)", "1970-01-01 $1").str.replace(r"^\d{4}\W\d+$", "$0-1")
        texts = texts.str.replace(r"^(\w+)\W+(\w+)\W+(\d+)[T, ]*", "$1-$2-$3 ").str.strip_chars()
    parse = partial(texts.str.to_datetime, time_unit="us", time_zone="UTC", strict=False)
    readings = [
        pl.select(pl.coalesce(parse(form + time) for time in _TIME_FORMATS)).to_series()
        for form in ([date_format] if date_format else formats)
    ]
    dates, other = (max(order, key=pl.Series.count) for order in (readings, readings[::-1]))
    return dates, dates.is_null() | dates.ne_missing(other)
