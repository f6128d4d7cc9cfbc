"""Rows that aggregate other rows, such as subtotals and averages."""

import numpy as np
import polars as pl

from fastclust._runtime.arrays import Array

_SUM_LABEL = (
    r"tota(?:le?s?|al|ux|lt)\b|\b(?:sum|suma|soma|summa|razem|toplam)\b|(?:summe|gesamt|ergebnis)\b"
    r"|итог|всего|[合小总総][計计]|[합소총]계"
)
_STATISTIC_LABEL = (
    r"\b(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|std|st\.? ?dev|sd|mittelwert"
    r"|durchschnitt|moyenne|promedio|m[eé]dia)\b\W?$|平均"
)
_LABEL_TOLERANCE, _EXACT_TOLERANCE, _WINDOW_ROWS = 0.03, 1e-3, 2**12


@np.errstate(all="ignore")
def find_total_rows(texts: pl.DataFrame, values: Array) -> Array:
    """Return a mask of the rows of `values` that aggregate others. `texts` may label them."""
    is_total = np.zeros(len(values), bool)
    if texts.width:
        _mark_labeled_totals(pl.concat(texts.get_columns()).str.to_lowercase(), values, is_total)
    _mark_exact_totals(values, is_total)
    return is_total


def _mark_labeled_totals(texts: pl.Series, values: Array, is_total: Array) -> None:
    """Mark rows whose label names an aggregate, if their numbers roughly confirm it."""
    pattern = f"{_SUM_LABEL}|{_STATISTIC_LABEL}".replace(r"\b", r"(?-u:\b)")
    if not (indices := texts.str.contains(pattern).arg_true()).len():
        return
    labels, rows = texts.gather(indices), indices.to_numpy() % len(values)
    is_sum = labels.str.contains(_SUM_LABEL).to_numpy()
    is_data = ~is_total
    is_data[rows[is_sum | labels.is_unique().to_numpy()]] = False
    # Compare each row with the run of data rows above it, the run below it, and all data rows.
    data, n_above = np.nan_to_num(values[is_data]), (is_data.cumsum() - is_data)[rows]
    bounds = np.unique([0, *n_above, *(n_above + is_data[rows]), len(data)])
    above, below = (bounds.take(bounds.searchsorted(n_above) + i, mode="clip") for i in (-1, 1))
    sums, norms = (np.pad(part.cumsum(axis=0), ((1, 0), (0, 0))) for part in (data, np.abs(data)))
    is_confirmed = labels.str.contains(r"^\W*(?:sub|grand)\W?totals?\W*$").to_numpy(writable=True)
    is_confirmed |= is_sum & (values[rows] > 3 * np.abs(data).max(axis=0, initial=0)).all(axis=1)
    for start, stop in (above, n_above), (n_above, below), (bounds[:1], bounds[-1:]):
        count = (stop - start)[:, None]
        error = values[rows] * np.where(is_sum[:, None], 1, count) - sums[stop] + sums[start]
        is_close = (np.abs(error) < _LABEL_TOLERANCE * (norms[stop] - norms[start])) & (count > 1)
        is_mean = (is_close | np.isnan(error)).all(axis=1) & (count[:, 0] * data.shape[1] > 8)
        is_confirmed |= is_close.any(axis=1) & (is_sum | is_mean)
    # A label that most of its rows do not confirm is a category, such as the company Total.
    groups = labels.rank("dense").to_numpy()
    is_total[rows] = (2 * np.bincount(groups, is_confirmed) > np.bincount(groups))[groups]
    candidates = np.flatnonzero(~is_data)
    for row in *candidates, *candidates[::-1]:  # such as Median next to Total
        is_total[row] = is_total[max(row - 1, 0) : row + 2].any()


def _mark_exact_totals(values: Array, is_total: Array) -> None:
    """Mark rows, whatever their label, that are the sum of the preceding run or of all others."""
    min_rows, start = max(4, 10 // values.shape[1]), 0
    while len(run := np.nan_to_num(values[start : start + _WINDOW_ROWS])) > min_rows:
        is_sum = np.isclose(run[1:], run.cumsum(axis=0)[:-1], _EXACT_TOLERANCE, 0).all(axis=1)
        is_sum &= (np.abs(run[1:]) > 2 * np.maximum.accumulate(np.abs(run))[:-1]).any(axis=1)
        if not is_sum[min_rows - 1 :].any():
            break
        start += min_rows + int(is_sum[min_rows - 1 :].argmax()) + 1
        is_total[start - 1] = True
    if len(values) > min_rows:
        typical = np.median(np.abs(np.nan_to_num(values[:_WINDOW_ROWS])), axis=0)
        rows = [r for r in (0, -1, -2, -3) if (np.abs(values[r]) > min_rows * typical).any()]
        for row in rows:  # footnotes may follow a total
            is_other = ~is_total
            is_other[row] = False
            sums = np.nansum(values[is_other], axis=0)
            is_total[row] |= np.allclose(values[row], sums, _EXACT_TOLERANCE, 0)
