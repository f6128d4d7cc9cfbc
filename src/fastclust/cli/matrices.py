"""Checking, selecting and scaling a matrix a block at a time, because it may not fit in memory."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastclust._methods.constant_columns import is_constant_range
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite, get_float_dtype
from fastclust._runtime.progress import track_progress
from fastclust.cli.errors import SKIP_ADVICE, CommandError
from fastclust.cli.table import Features, SourceTable

_BLOCK_CELLS = 2**20
_MAX_COPY_BYTES = 2**28  # a larger working copy of a mapped array goes to a temporary file


def iter_blocks(values: Any, description: str) -> Iterator[slice]:
    """Yield ranges of a matrix's or a frame's rows that are small enough to copy."""
    step = max(1, _BLOCK_CELLS // max(1, values.shape[1]))
    with track_progress(description, len(values)) as advance:
        for start in range(0, len(values), step):
            yield slice(start, start + step)
            advance(min(step, len(values) - start))


def _allocate_copy(n_rows: int, n_columns: int, like: Array) -> Array:
    dtype = get_float_dtype(like.dtype)
    if not isinstance(like, np.memmap) or n_rows * n_columns * dtype.itemsize <= _MAX_COPY_BYTES:
        return np.empty((n_rows, n_columns), dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=(n_rows, n_columns))


def select_matrix(table: SourceTable, indices: list[int], skip: bool) -> tuple[Array, Array | None]:
    """Return the columns `indices` of a mapped matrix, and the mask of finite rows if `skip`."""
    array, is_range = table.cells, indices[-1] - indices[0] + 1 == len(indices)
    columns, kept = slice(indices[0], indices[-1] + 1) if is_range else indices, None
    try:  # on all threads; a failure may be due to a column that is not selected
        check_finite(array[:, columns] if is_range else array)
    except ValueError:
        blocks = iter_blocks(array, "checking")
        kept = np.concatenate([np.isfinite(array[rows, columns]).all(axis=1) for rows in blocks])
    if kept is not None and not kept.all() and not (skip and kept.any()):
        row = int(kept.argmin())
        index = indices[np.isfinite(array[row, columns]).argmin()]
        cause = f"{array[row, index]} is not a number"
        raise CommandError(f"{table.format_location(row, index)}: {cause}; {SKIP_ADVICE}")
    kept = None if kept is None or kept.all() else kept
    if kept is None and is_range and array.dtype.isnative:
        return array[:, columns], None
    n_rows, n_copied = len(array) if kept is None else int(kept.sum()), 0
    values = _allocate_copy(n_rows, len(indices), array)
    for rows in iter_blocks(array, "selecting"):
        part = array[rows, columns] if kept is None else array[rows, columns][kept[rows]]
        values[n_copied : (n_copied := n_copied + len(part))] = part
    return values, kept


def standardize_features(features: Features) -> Features:
    """Give each column mean 0 and standard deviation 1. A constant column becomes 0."""
    values, n_rows = features.values, len(features.values)
    ranges = [(values[rows].min(0), values[rows].max(0)) for rows in iter_blocks(values, "range")]
    low, high = np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))
    is_constant = is_constant_range(low, high, values.dtype)
    # Sums are taken in units of each column's largest magnitude, so that no square overflows.
    unit = np.ldexp(1.0, np.frexp(np.abs([low, high], dtype=float).max(axis=0))[1] - 1)
    origin, moments = values[0] / unit, np.zeros((2, len(unit)))
    for rows in iter_blocks(values, "spread"):
        part = values[rows] / unit - origin
        moments += np.array([part.sum(axis=0), np.einsum("ij,ij->j", part, part)]) / n_rows
    mean, variance = origin + moments[0], moments[1] - moments[0] ** 2
    spread = np.sqrt(np.where(is_constant | (variance <= 0), 1, variance))
    scaled = _allocate_copy(n_rows, len(unit), values)
    for rows in iter_blocks(values, "scaling"):
        scaled[rows] = np.where(is_constant, 0, (values[rows] / unit - mean) / spread)
    return replace(features, values=scaled, offset=mean * unit, spread=spread * unit)
