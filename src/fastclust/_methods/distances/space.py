"""The base class of all distance spaces."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastclust._kernels.linkage import triangle
from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances.metrics import Metric
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.memory import require_memory
from fastclust._runtime.progress import track_progress
from fastclust._runtime.threads import run_tasks

type Indexer = slice | Array

_TASK_WORK = 2**28  # multiply-adds; tens of milliseconds
_INLINE_WORK = 2**23  # below this, waking a thread costs more than it saves
_STRIP_ELEMENTS = 2**19
_ROW_MULTIPLE = 48  # a multiple of the kernels' point group and tile sizes


class Space:
    """Distances from `rows` to `others`, which are the same rows except in a query space."""

    symmetric = True
    parallel = True
    _allows_undefined = False

    def __init__(self, metric: Metric, rows: Matrix, others: Matrix | None = None) -> None:
        self.metric = metric
        self.rows = rows
        self.others = rows if others is None else others
        self.n_features: int = rows.shape[1]
        self.dtype: np.dtype[Any] = rows.dtype
        self.pair_work = float(self.n_features + 8)  # estimated multiply-adds per pair
        self._source_indices: Array | None = None

    @property
    def n_rows(self) -> int:
        return int(self.rows.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.others.shape[0])

    @abstractmethod
    def _fill_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        """Write a non-empty block to `out`, which has `self.dtype` and contiguous rows."""

    @abstractmethod
    def export_state(self) -> dict[str, Any]:
        """Return a copy, as plain values, of what `build_query_space` needs to measure new rows."""

    def compute_block(self, rows: Indexer, columns: Indexer, out: Array | None = None) -> Array:
        """Return the distances from `rows` to `columns`, computed on the calling thread."""
        shape = _count_indices(rows, self.n_rows), _count_indices(columns, self.n_columns)
        if out is None:
            out = np.empty(shape, self.dtype)
        elif out.shape != shape:
            raise ValueError(f"out must have shape {shape}; got {out.shape}.")
        elif out.dtype != self.dtype or out.strides[1] != out.itemsize:
            out[...] = self.compute_block(rows, columns)
            return out
        if out.size:
            self._fill_block(rows, columns, out)
        return out

    def take(self, indices: Array) -> Self:
        """Return the subspace of the rows `indices`, with the same fitted parameters."""
        subspace = copy(self)
        subspace.rows = subspace.others = self.rows[indices]
        subspace._source_indices = self._get_source_indices(indices)
        return subspace

    def rescale(self) -> Self:
        """Return a space with proportional distances whose sums cannot overflow."""
        return self

    def measure_coverage(self) -> Array | None:
        """Return each row's weighted count of values, or None if no value can be missing."""
        return None

    def allow_undefined(self) -> Self:
        """Return a view that gives NaN, not an error, for rows with no column in common."""
        space = copy(self)
        space._allows_undefined = True
        return space

    def run(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """Call `function` on each of `tasks`; in parallel, unless the metric is a callable."""
        return run_tasks(function, tasks) if self.parallel else [function(task) for task in tasks]

    def choose_block_size(self, max_side: int) -> int:
        """Return a square block's side, up to `max_side`, for a task short enough to interrupt."""
        return min(
            max_side,
            max(int((_TASK_WORK / self.pair_work) ** 0.5) // _ROW_MULTIPLE, 1) * _ROW_MULTIPLE,
        )

    def choose_strip_size(self, n_columns: int) -> int:
        """Return the number of rows per task, for distances to `n_columns` columns."""
        n_elements = min(_STRIP_ELEMENTS, _TASK_WORK / self.pair_work)
        fits_task = _ROW_MULTIPLE * n_columns * self.pair_work < 8 * _TASK_WORK
        min_rows = _ROW_MULTIPLE if fits_task else 6
        size = int(n_elements / max(n_columns, 1))
        return max(size - size % _ROW_MULTIPLE, min_rows)

    def split_strips(self, n_columns: int) -> list[slice]:
        return split_range(self.n_rows, self.choose_strip_size(n_columns))

    def compute_to_columns(self, columns: Indexer = slice(None)) -> Array:
        """Return the distances from all rows to `columns`, computed in parallel."""
        shape = self.n_rows, _count_indices(columns, self.n_columns)
        out = _allocate_distances(shape, self.dtype, self.n_rows)
        self.run(
            lambda rows: self.compute_block(rows, columns, out[rows]), self.split_strips(shape[1])
        )
        return out

    def compute_paired(self, rows: Array, columns: Array) -> Array:
        """Return the distance from rows[i] to columns[i], for each i."""
        out = np.empty(len(rows), self.dtype)
        order = np.argsort(rows, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
            out[group] = self.compute_block(rows[group[:1]], columns[group]).ravel()
        return out

    def compute_condensed(self) -> Array:
        """Return the upper triangle as a new float64 vector, in the order of `pdist`."""
        n = self.n_rows
        out = _allocate_distances((n * (n - 1) // 2,), np.float64, n)

        def fill_strip(rows: slice) -> None:
            # Passing one slice object twice lets a space exploit the block's symmetry.
            strip = self.compute_block(rows, rows if rows.stop == n else slice(rows.start, n))
            triangle.copy_strip(strip.astype(np.float64, copy=False), out, rows.start)
            advance(strip.size - len(strip) * (len(strip) + 1) // 2)

        # Strips of fewer rows compute less below the diagonal, and balance the load.
        is_small = n * n * self.pair_work < _INLINE_WORK / 4
        size = n if is_small else min(self.choose_strip_size(n), max(n // 48 * 6, _ROW_MULTIPLE))
        with track_progress("distances", len(out)) as advance:
            self.run(fill_strip, split_range(n, size))
        return out

    def compute_square(self, dtype: DTypeLike | None = None) -> Array:
        """Return a new square matrix of all distances, in `dtype`."""
        n = self.n_rows
        out = _allocate_distances((n, n), self.dtype if dtype is None else dtype, n)
        if n * n * self.pair_work < _INLINE_WORK:
            all_rows = slice(0, n)
            return self.compute_block(all_rows, all_rows, out)
        # At least two parts of similar size balance the load.
        size = n / max(2, math.ceil(n / self.choose_block_size(240)))
        parts = split_range(n, math.ceil(size / 8) * 8)

        def fill_pair(pair: tuple[slice, slice]) -> None:
            rows, columns = pair
            self.compute_block(rows, columns, out[rows, columns])
            if self.symmetric and rows != columns:
                blocks.copy_transposed(out[rows, columns], out[columns, rows])
            advance(1)

        pairs = [(a, b) for i, a in enumerate(parts) for b in parts[i * self.symmetric :]]
        with track_progress("distances", len(pairs)) as advance:
            self.run(fill_pair, pairs)
        return out

    def _get_source_indices(self, rows: Indexer) -> Array:
        """Return the indices of `rows` in the caller's data, before any `take`."""
        if self._source_indices is None:
            return as_index_array(rows, self.n_rows)
        return self._source_indices[rows]

    def _zero_diagonal(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        if self.others is not self.rows:
            return
        if isinstance(rows, slice) and isinstance(columns, slice) and self._source_indices is None:
            a, b = range(self.n_rows)[rows], range(self.n_rows)[columns]
            if a.step == b.step == 1:
                np.fill_diagonal(out[max(b.start - a.start, 0) :, max(a.start - b.start, 0) :], 0)
                return
        out[np.equal.outer(self._get_source_indices(rows), self._get_source_indices(columns))] = 0

    def _format_pair(self, rows: Indexer, columns: Indexer, is_invalid: Array) -> str:
        """Describe, for an error message, the first pair that `is_invalid` marks."""
        i, j = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
        row = self._get_source_indices(rows)[i]
        if self.others is not self.rows:
            return f"new row {row} and fitted row {as_index_array(columns, self.n_columns)[j]}"
        return "rows {} and {}".format(*sorted((row, self._get_source_indices(columns)[j])))


def split_range(count: int, size: int) -> list[slice]:
    """Split range(count) into slices of at most `size` elements."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def as_index_array(indexer: Indexer, count: int) -> Array:
    if isinstance(indexer, slice):
        return np.arange(*indexer.indices(count))
    indexer = np.ascontiguousarray(indexer, np.intp)
    if indexer.size and not 0 <= indexer.min() <= indexer.max() < count:
        raise IndexError(
            f"Row indices must be in [0, {count}); got {indexer.min()} to {indexer.max()}."
        )
    return indexer


def _count_indices(indexer: Indexer, count: int) -> int:
    return len(range(count)[indexer] if isinstance(indexer, slice) else indexer)


def _allocate_distances(shape: tuple[int, ...], dtype: DTypeLike, n_rows: int) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    advice = "Cluster a sample, or use a method that stores no distances."
    require_memory(size, f"The distance matrix of {n_rows:,} rows", advice)
    return np.empty(shape, dtype)
