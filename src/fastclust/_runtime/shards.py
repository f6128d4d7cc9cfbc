"""Rows in pieces, so that one driver serves arrays, memory maps, CSR matrices and Dask arrays.

A driver sees only centers and sums. Whatever touches rows is an *operation*: a module-level
function `operation(shard, *arguments)`. It may keep state in `shard.cache` to be faster next time,
but must give the same answer from an empty cache, because a lost shard is rebuilt from its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_matrix
from fastclust._runtime.memory import fits_in_memory, get_memory_limit, require_memory
from fastclust._runtime.threads import run_blocks


class Shards(Protocol):
    """All the rows. They read as the caller's values times `scale`; so do centers in a driver."""

    @property
    def n_rows(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def scale(self) -> float: ...

    @property
    def local(self) -> Shard | None:
        """All the rows as one shard in this process, or None if they are distributed."""

    @property
    def is_sparse(self) -> bool:
        """True if the sparse kernels read all the rows."""

    @property
    def n_elements(self) -> int:
        """The values that one pass reads: only the stored ones if `is_sparse`."""

    def map[Result](self, operation: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return the operation's small result for each shard, in row order."""

    def map_rows(
        self,
        operation: Callable[..., Array],
        *arguments: Any,
        dtype: DTypeLike,
        columns: int | None = None,
    ) -> Any:
        """Return the operation's value, or `columns` values, for each row; lazily on Dask."""

    def derive(self, operation: Callable[[Shard], Shard], scale: float) -> Shards:
        """Return the shards that `operation` makes of these, which read at `scale`."""


@dataclass(eq=False)
class Shard:
    """A range of rows in this process, starting at row `offset`. Alone, it is also `Shards`."""

    rows: Rows
    weights: Array | None = None
    offset: int = 0
    cache: dict[str, Any] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_features(self) -> int:
        return self.rows.n_features

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.rows.dtype

    @property
    def scale(self) -> float:
        return self.rows.scale

    @property
    def local(self) -> Shard:
        return self

    @property
    def is_sparse(self) -> bool:
        # Denser CSR rows are faster when the dense kernels expand them one at a time.
        rows = self.rows
        return rows.is_sparse and 2 * rows.data.nnz < len(rows) * (rows.n_features - 8)

    @property
    def n_elements(self) -> int:
        rows = self.rows
        return int(rows.data.nnz) if self.is_sparse else len(rows) * rows.n_features

    @property
    def cache_budget(self) -> int:
        """Bytes for caches beyond a few numbers a row: about half the input, within reason."""
        n_bytes = self.__sizeof__() * 7 // 16 + 28 * self.n_rows
        return n_bytes if fits_in_memory(32 * n_bytes) else int(get_memory_limit() / 32)

    def __sizeof__(self) -> int:
        # Dask reads this too, and so moves an operation to the shard rather than the reverse.
        data = self.rows.data
        return int(data.data.nbytes if self.rows.is_sparse else data.nbytes)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that came over a network stay wherever they fell in the message.
        vars(self).update(state)
        rows = self.rows
        data = as_matrix(rows.data, sparse=True) if rows.is_sparse else ensure_aligned(rows.data)
        self.rows = Rows(data, rows.dtype, rows.scale, ensure_aligned(rows.row_scales))
        self.weights = ensure_aligned(self.weights)

    def map[Result](self, operation: Callable[..., Result], *arguments: Any) -> list[Result]:
        return [operation(self, *arguments)]

    def map_rows(
        self,
        operation: Callable[..., Array],
        *arguments: Any,
        dtype: DTypeLike,
        columns: int | None = None,
    ) -> Any:
        return operation(self, *arguments)

    def derive(self, operation: Callable[[Shard], Shard], scale: float) -> Shard:
        return operation(self)


def ensure_aligned(value: Any) -> Any:
    """Return a copy of an unaligned array, and any other `value` unchanged."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def make_shard(array: Array, weights: Array | None = None) -> Shard:
    """Wrap a float `array` that is already checked and safely scaled."""
    return Shard(Rows(array, array.dtype), weights)


def copy_rows(rows: Rows, row_indices: Array) -> Array:
    """Return `rows.take(row_indices)`, computed on all threads."""
    out = np.empty((len(row_indices), rows.n_features), rows.dtype)
    work = 200 + 24 * rows.n_features
    run_blocks(
        lambda start, stop: rows.take(row_indices[start:stop], out[start:stop]),
        len(row_indices),
        work,
    )
    return out


def require_centers(shards: Shards, k: int) -> None:
    """Refuse a job whose dense centers, with their copies and sums, cannot fit in memory."""
    require_memory(
        k * shards.n_features * (4 * shards.dtype.itemsize + 24),
        f"Finding {k:,} dense centers of {shards.n_features:,} features",
        "Use fewer clusters or features.",
    )
