"""Numbers as people write them: 1,234.5 and 1.234,5, (12) and 12-, CHF 5 and 5 kg."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastclust._runtime.arrays import Array

SAMPLE_ROWS = 200
_MISSING_WORDS = ["", "-", "--", "?", ".", "na", "n/a", "n.a.", "nan", "null", "none", "#n/a"]
_DATE = (
    r"(?-u)^(?:(?:\d{4}[-/.][0-3]?\d[-/.][0-3]?\d|[A-Za-z.]{3,9} [0-3]?\d,? [12]\d{3}"
    r"|[0-3]?\d[-/. ]+(?:[0-3]?\d|[A-Za-z]{3,9})[-/. ]+(?:[12]\d)?\d\d)(?:[T, ]+\d+:\d\d(?u:.*))?"
    r"|[12]\d{3}[-/]\d\d|[01]?\d[-/][12]\d{3}|\d+:\d\d[\d:.]* ?[APap]?[Mm]?)$"
)
_NOTATION = (
    r"^(?<before>[-+(]?)\s*(?<prefix>(?:[^-+(0-9.,\s]+(?:(?-u:\b)\.)?)?)\s*(?<sign>[-+(]?)"
    r"(?<digits>[.,]?[0-9]+(?:[.,'’\s][0-9]+)*[.,]?(?:[eE][+-]?[0-9]+)?|-)"
    r"(?<after>[-)]?)\s*(?<suffix>[^-+()0-9\s]{0,6})(?<close>[-)]?)$"
)
_DIGITS = r"^(?:[1-9][0-9]{0,2}(?:[,'’\s][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|[0-9]*)"
# Codes such as S001, 12AB3, 10-pack and 2nd contain digits, but are not numbers.
_CODE = r"[\p{L}#].*[0-9]|[0-9](?:-\p{L}|(?:st|nd|rd|th)$)"
# Full-width, Arabic, Persian, Devanagari, Bengali and Thai digits; signs; directional marks.
_ASCII_FORMS = {chr(ord(zero) + digit): str(digit) for zero in "０٠۰०০๐" for digit in range(10)}
_ASCII_FORMS |= dict(zip("−–－．，٫٬", "---.,.,", strict=True)) | {"\u200e": "", "\u200f": ""}
_GROUPED = r"[0-9],[0-9]|^[^-+0-9. ].*[0-9]\.[0-9]{3}$|\.[0-9]{3}\s?€"  # as a person writes
_MAX_LENGTH = 40


class Kind:
    """What a cell holds. These are plain integers, since NumPy compares an IntEnum slowly."""

    NUMBER, MISSING, MALFORMED, DATE, WORD = range(5)  # MALFORMED: mostly digits, but no number


class ParsedColumn(NamedTuple):
    kinds: Array
    values: Array  # float64, finite exactly where the kind is NUMBER
    unit: str = ""  # the unit or currency that most numbers have

    def count_cells(self, *kinds: int) -> int:
        return sum(int(np.count_nonzero(self.kinds == kind)) for kind in kinds)

    def has_majority(self, *kinds: int) -> bool:
        """Return whether at least half of the cells that are not missing have one of `kinds`."""
        n_present = len(self.kinds) - self.count_cells(Kind.MISSING)
        return 2 * self.count_cells(*kinds) >= max(1, n_present)


def match_cells(cells: pl.DataFrame, pattern: str = r"\S") -> Array:
    """Return a mask of the text cells that contain `pattern`; by default, of the filled ones."""
    empty = pl.Series(dtype=pl.String).clear(len(cells))
    texts = pl.concat([column if column.dtype == pl.String else empty for column in cells])
    matches = texts.str.contains(pattern).fill_null(False)
    return matches.to_numpy(writable=True).reshape(cells.shape, order="F")


def parse_numbers(cells: pl.DataFrame, decimal: str) -> list[ParsedColumn]:
    """Cast plain numbers, and then parse the other text of all columns in one batch."""
    text = pl.col(pl.String)
    is_padded = any(isinstance(cell, str) and cell != cell.strip() for cell in cells.row(-1))
    text = _use_decimal_point(text.str.strip_chars() if is_padded else text, decimal)
    casts = (part.cast(pl.Float64, strict=False) for part in (text, pl.selectors.numeric()))
    columns, pending, sources = [], {}, cells.get_columns()
    converted = cells.with_columns(casts).rechunk()  # on all threads, unlike to_numpy
    for index, (source, cast) in enumerate(zip(sources, converted, strict=True)):
        kinds = np.zeros(len(source), np.uint8)
        if cast.dtype != pl.Float64:
            kind = Kind.DATE if source.dtype.is_temporal() else Kind.WORD
            kinds[:] = np.where(source.is_null(), Kind.MISSING, kind)
            values = np.full(len(source), np.nan)
        elif (rows := np.flatnonzero(~np.isfinite(values := cast.to_numpy()))).size:
            if source.dtype == pl.String:
                pending[index] = rows
            else:
                kinds[rows] = np.where(np.isnan(values[rows]), Kind.MISSING, Kind.MALFORMED)
                values = np.where(kinds == Kind.NUMBER, values, np.nan)
        columns.append(ParsedColumn(kinds, values))
    if pending:  # one gather for all columns, because each Polars call has a fixed cost
        indices = np.concatenate([rows + i * len(cells) for i, rows in enumerate(pending.values())])
        texts = pl.concat([sources[index] for index in pending]).gather(indices)
        parsed = _parse_notations(texts.alias("text"), decimal)
        offsets = np.cumsum([len(rows) for rows in pending.values()])[:-1]
        parts = zip(*(np.split(array, offsets) for array in parsed[1:]), strict=True)
        for (index, rows), part in zip(pending.items(), parts, strict=True):
            kinds, values = columns[index].kinds, columns[index].values.copy()
            unit_ids = np.zeros(len(cells), np.intp)
            kinds[rows], values[rows], unit_ids[rows] = part
            unit_id = np.bincount(unit_ids[kinds == Kind.NUMBER], minlength=1).argmax()
            has_other_unit = (kinds == Kind.NUMBER) & (unit_ids != unit_id)
            kinds[has_other_unit | np.isinf(columns[index].values)] = Kind.MALFORMED
            values[kinds != Kind.NUMBER] = np.nan
            columns[index] = ParsedColumn(kinds, values, parsed[0][unit_id])
    return columns


def _use_decimal_point(texts: pl.Expr, decimal: str) -> pl.Expr:
    return texts.str.replace_many({",": ".", ".": ","}) if decimal == "," else texts


def _parse_notations(texts: pl.Series, decimal: str) -> tuple[Any, ...]:
    """Return the list of units, and each text's kind, value and index in that list."""
    # A leading apostrophe is the escape that spreadsheets, and our CSV output, put before text.
    texts = texts.fill_null("").str.replace_many(_ASCII_FORMS).str.strip_chars(" \t\r\n\xa0\"'")
    kinds = np.where(texts.str.contains(_DATE), Kind.DATE, Kind.WORD)
    kinds[texts.str.to_lowercase().is_in(_MISSING_WORDS).to_numpy()] = Kind.MISSING
    values, unit_ids = np.full(len(texts), np.nan), np.zeros(len(texts), np.intp)
    is_candidate = texts.str.contains("^[^0-9]{0,8}[-0-9]") & (texts.str.len_chars() <= _MAX_LENGTH)
    if not (rows := np.flatnonzero((kinds == Kind.WORD) & is_candidate.to_numpy())).size:
        return [""], kinds, values, unit_ids
    texts = texts.gather(rows).str.replace(r"([0-9])[.,]--?( |$)", "$1$2")  # 20.- is positive
    parts = texts.str.extract_groups(_NOTATION).struct.unnest().with_columns(texts)
    text, digits, prefix, suffix = map(pl.col, ("text", "digits", "prefix", "suffix"))
    sign, unit = pl.concat_str("before", "sign", "after", "close"), prefix + suffix
    is_amount = text.str.contains(r"[ .,\xa0]") & unit.str.contains(r"^[A-Z]?.{1,3}\.?$")
    currencies = list(filter(_is_currency, parts.select(unit.filter(is_amount).unique())[:, 0]))
    is_code = text.str.contains(_CODE) & ~text.str.contains(r"[0-9][.,][0-9]")
    is_amount &= unit.is_in(currencies)
    is_amount |= unit.str.contains(r"^\p{L}?\p{L}?\p{L}?\p{Sc}\p{L}?$")
    digits = pl.when(is_amount, digits == "-").then(pl.lit("0")).otherwise(digits)  # $ - is zero
    digits = _use_decimal_point(digits, decimal)
    is_number = digits.str.contains(_DIGITS + r"(?:\.[0-9]*)?(?:[eE].*)?$")
    is_number &= sign.is_in(["", "+", "-", "()"]) & (is_amount | (prefix == "") & ~is_code)
    is_number &= suffix.str.contains(r"^(?:[\p{L}\p{Sc}%‰°℃℉]|$)")
    value = digits.str.replace_all(r"[,'’\s]", "").cast(pl.Float64, strict=False)
    has_more_digits = text.str.count_matches("[0-9]") > text.str.count_matches(r"\p{L}")
    result = parts.lazy().select(
        value=pl.when(is_number).then(value * sign.replace_strict(["-", "()"], -1, default=1)),
        unit=pl.when(is_number).then(unit.str.strip_chars()).otherwise(pl.lit("")),
        is_malformed=has_more_digits & ~is_code,
    )
    values[rows], names, is_malformed = result.collect()
    kinds[rows[is_malformed.to_numpy()]], kinds[np.isfinite(values)] = Kind.MALFORMED, Kind.NUMBER
    units = sorted({"", *names.unique()})
    unit_ids[rows] = names.cast(pl.Enum(units)).to_physical()
    return units, kinds, values, unit_ids


def _is_currency(prefix: str) -> bool:
    from price_parser import parse_price

    symbol = prefix.strip(". ")  # price-parser omits symbols that are unreliable in prose
    currency = parse_price(f"{symbol}. 1").currency or ""
    return currency.rstrip(".") == symbol or symbol in ("R", "Q", "L", "K", "S/", "KSh")


def detect_decimal(cells: pl.DataFrame, delimiter: str | None) -> tuple[str, Any]:
    """Return the mark that reads most cells, and in a tie the row and column of an unclear one."""
    rows, sample = np.arange(min(SAMPLE_ROWS, len(cells))), cells.head(SAMPLE_ROWS)
    if not any(match_cells(part, "[0-9][.,][0-9]").any() for part in (sample[:, -1:], sample)):
        is_marked = match_cells(cells, "[0-9][.,][0-9]").any(axis=1)
        rows = np.r_[rows, np.flatnonzero(is_marked)[:SAMPLE_ROWS]]
        sample = cells[rows]
    is_written = match_cells(sample, _GROUPED).any(axis=0)
    if delimiter == "," and not is_written.any():
        return ".", None
    margin, unclear = 0, None
    readings = zip(parse_numbers(sample, "."), parse_numbers(sample, ","), strict=True)
    for index, (point, comma) in enumerate(readings):
        if point.has_majority(Kind.NUMBER, Kind.MALFORMED):
            margin += point.count_cells(Kind.NUMBER) - comma.count_cells(Kind.NUMBER)
            differs = np.abs(point.values - comma.values) > 0
            # Outside of semicolon files, three decimals in every number mean a program wrote them.
            is_fixed_point = differs.sum() == point.count_cells(Kind.NUMBER)
            if differs.any() and (delimiter == ";" or is_written[index] or not is_fixed_point):
                unclear = unclear or (int(rows[differs.argmax()]), index)
    return "," if margin < 0 else ".", None if margin else unclear
