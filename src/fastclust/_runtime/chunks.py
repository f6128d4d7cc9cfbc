"""A Dask array or DataFrame as shards: one for each chunk of rows, living where the chunk lives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import DTypeLike

from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import (
    as_matrix,
    as_numbers,
    check_max_weight,
    check_shape,
    check_values,
    find_max_weight,
    is_dask,
)
from fastclust._runtime.memory import get_memory_limit
from fastclust._runtime.settings import config_context
from fastclust._runtime.shards import Shard, ensure_aligned

_WEIGHT_COLUMN = "__fastclust_sample_weight__"


@dataclass(frozen=True)
class Chunks:
    """Checked rows, not yet computed."""

    blocks: list[Any]
    weights: list[Any]
    lengths: list[int]
    n_features: int
    dtype: np.dtype[Any]
    largest: float
    shuffled_frame: Any = None
    """The input, if it is a DataFrame whose row order may differ between computations."""


@dataclass(eq=False)
class ChunkShards:
    """The `Shards` of a Dask collection. Only an operation's arguments and results travel."""

    chunks: Chunks
    dtype: np.dtype[Any]
    scale: float
    transforms: tuple[Callable[[Shard], Shard], ...] = ()
    _persisted: list[Any] | None = field(default=None, init=False)

    @property
    def n_rows(self) -> int:
        return sum(self.chunks.lengths)

    @property
    def n_features(self) -> int:
        return self.chunks.n_features

    @property
    def local(self) -> None:
        return None

    @property
    def is_sparse(self) -> bool:
        return False  # each chunk decides for itself

    @property
    def n_elements(self) -> int:
        return self.n_rows * self.n_features

    def map[Result](self, operation: Callable[..., Result], *arguments: Any) -> list[Result]:
        if self._persisted is None:
            self._persisted = [shard for shard in self._make_lazy_shards() if shard is not None]
            # Persisted shards keep their caches between passes. The scheduler rebuilds a lost one.
            size = self.n_rows * self.n_features * self.dtype.itemsize
            if _has_cluster() or size < get_memory_limit() / 4:
                self._persisted = list(dask.persist(*self._persisted))
        call = _as_node(operation, arguments)
        return list(dask.compute(*(_delay(_apply)(call, shard) for shard in self._persisted)))

    def map_rows(
        self,
        operation: Callable[..., Array],
        *arguments: Any,
        dtype: DTypeLike,
        columns: int | None = None,
    ) -> Any:
        if (frame := self.chunks.shuffled_frame) is not None:
            # Only a result that derives from the frame itself stays aligned with its rows.
            layout = self.dtype, self.scale, self.transforms
            function = partial(_apply_to_partition, _Call(operation, arguments), layout)
            empty = np.empty((0,) if columns is None else (0, columns), dtype)
            return frame.map_partitions(partial(function, empty), meta=function(empty, frame._meta))
        # New shards, so that the lazy result keeps no caches alive and shares none.
        call, tail = _as_node(operation, arguments), () if columns is None else (columns,)
        blocks = [
            _delay(np.empty)((0, *tail), dtype) if shard is None else _delay(_apply)(call, shard)
            for shard in self._make_lazy_shards()
        ]
        # da.concatenate would drop empty blocks, and the result would no longer line up with X.
        name = f"per-row-{dask.base.tokenize([block.key for block in blocks])}"
        column = (0,) * len(tail)
        layer: dict[Any, Any] = {(name, i, *column): block.key for i, block in enumerate(blocks)}
        graph = HighLevelGraph.from_collections(name, layer, dependencies=blocks)
        return da.Array(graph, name, (tuple(self.chunks.lengths), *zip(tail)), dtype)

    def derive(self, operation: Callable[[Shard], Shard], scale: float) -> ChunkShards:
        return replace(self, scale=scale, transforms=(*self.transforms, operation))

    def _make_lazy_shards(self) -> list[Any]:
        """One lazy shard for each chunk, or None if it is empty."""
        chunks = self.chunks
        make = _as_node(_make_shard, (self.dtype, self.scale, self.transforms))
        offsets = accumulate(chunks.lengths, initial=0)
        return [
            _delay(_apply)(make, block, weights, offset) if length else None
            for block, weights, length, offset in zip(
                chunks.blocks, chunks.weights, chunks.lengths, offsets, strict=False
            )
        ]


def check_chunks(X: Any, sample_weight: Any, persist: bool) -> Chunks:
    """Check every chunk in one pass. With `persist`, a cluster keeps them for later passes."""
    check_shape((1,) * X.ndim, "X")
    is_frame = hasattr(X, "columns")
    shuffled_frame = X if is_frame and _is_shuffled(X) else None
    # Dask would shuffle X and a column of the same frame separately, in different orders.
    joins_weights = shuffled_frame is not None and _is_co_aligned(X, sample_weight)
    if is_frame:
        blocks = (X.assign(**{_WEIGHT_COLUMN: sample_weight}) if joins_weights else X).to_delayed()
    else:
        X = da.asarray(resolve_column_count(X))
        blocks = X.rechunk({1: -1}).to_delayed().ravel().tolist()
    if is_dask(sample_weight) and not joins_weights:
        _check_row_order(blocks[0])
    if persist and _has_cluster():
        blocks = list(dask.persist(*blocks))
    if joins_weights:
        pairs = [dask.delayed(_split_weights, nout=2, pure=False)(block) for block in blocks]
        blocks, weights = map(list, zip(*pairs, strict=True))
    inspections = dask.compute(*(_delay(_inspect_block)(block) for block in blocks))
    lengths = [length for length, _ in inspections]
    n_features = int(X.shape[1])
    check_shape((sum(lengths), n_features), "X")
    checks = _raise_first_error([result for _, result in inspections], lengths)
    dtype = np.result_type(*(dtype for dtype, _ in checks))
    if sample_weight is None:
        weights = [None] * len(lengths)
    else:
        weights = weights if joins_weights else _partition_weights(sample_weight, lengths)
        results = dask.compute(*(_delay(_catch_error)(find_max_weight, block) for block in weights))
        check_max_weight(max(_raise_first_error(list(results), lengths)))
    largest = max(largest for _, largest in checks)
    return Chunks(blocks, weights, lengths, n_features, dtype, largest, shuffled_frame)


def resolve_column_count(X: Any) -> Any:
    """Return a Dask collection like `X` whose number of columns is known."""
    return X.copy().compute_chunk_sizes() if X.ndim == 2 and np.isnan(X.shape[1]) else X


def _is_shuffled(frame: Any) -> bool:
    names = (type(node).__name__ for node in frame.optimize(fuse=False).expr.walk())
    return any("Shuffle" in name or "P2P" in name for name in names)


def _is_co_aligned(frame: Any, weights: Any) -> bool:
    """Return True if `weights` is a Dask Series that is computed row by row from `frame`."""
    from dask.dataframe import Series
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return isinstance(weights, Series) and bool(are_co_aligned(frame.expr, weights.expr))


def _check_row_order(block: Any) -> None:
    if any("diskshuffle" in dask.utils.key_split(key) for key in block.dask):
        raise ValueError(
            "X comes from a Dask shuffle whose row order changes between computations, so it "
            "cannot be paired with sample_weight. Pass a DataFrame and one of its columns, as in "
            "fit(frame[features], sample_weight=frame.weight), or call .persist() on the frame."
        )


def _split_weights(partition: Any) -> tuple[Any, Array]:
    weights = partition[_WEIGHT_COLUMN].to_numpy(np.float64, na_value=np.nan)
    return partition.drop(columns=_WEIGHT_COLUMN), weights


def _partition_weights(weights: Any, lengths: list[int]) -> list[Any]:
    if not is_dask(weights):
        weights = as_numbers(weights, "sample_weight")
        weights = da.from_array(np.full(sum(lengths), weights) if weights.ndim == 0 else weights)
    elif not isinstance(weights, da.Array):
        weights = weights.to_dask_array()
    if np.isnan(weights.size):
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(lengths),):
        raise ValueError(
            f"sample_weight.shape == {weights.shape}, expected {(sum(lengths),)}: one weight a row."
        )
    return list(weights.astype(np.float64).rechunk((tuple(lengths),)).to_delayed())


def _raise_first_error(results: list[Any], lengths: list[int]) -> list[Any]:
    """The results of the chunks that have rows, unless one is an error."""
    for index, result in enumerate(results):
        if isinstance(result, Exception):
            start = sum(lengths[:index])
            raise type(result)(f"In chunk {index}, which starts at row {start}: {result}")
    return [result for result, length in zip(results, lengths, strict=True) if length]


def _has_cluster() -> bool:
    """Whether a `distributed` client is the scheduler; its workers spill what does not fit."""
    return hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")


def _delay(function: Callable[..., Any]) -> Any:
    return dask.delayed(function, pure=False)


@dataclass(frozen=True, eq=False)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        # Under protocol 5, arrays would stay wherever they fell in the message, unaligned.
        return _load_call, (cloudpickle.dumps((self.function, self.arguments), protocol=4),)


def _load_call(pickled: bytes) -> _Call:
    return _Call(*cloudpickle.loads(pickled))


def _as_node(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """A call as one node of the graph, so that it is sent once to each worker, not each chunk."""
    return dask.delayed(_Call(function, arguments), traverse=False, pure=False)


# What follows runs on the workers, on one thread each: the scheduler already fills the cores.


def _apply(call: _Call, *first: Any) -> Any:
    # A chunk that came over the network may be unaligned too.
    with config_context(n_threads=1, progress=False):
        return call.function(*map(ensure_aligned, first), *call.arguments)


def _apply_to_partition(call: _Call, layout: tuple[Any, ...], empty: Array, partition: Any) -> Any:
    """Return the per-row result of `call` as a pandas object with the index of `partition`."""
    import pandas as pd

    values = empty
    if len(partition):
        values = _apply(call, _apply(_Call(_make_shard, layout), partition, None, 0))
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, partition.index)


def _catch_error[Result](check: Callable[[Any], Result], block: Any) -> Result | Exception:
    try:
        return _apply(_Call(check, ()), block)
    except (TypeError, ValueError) as error:
        return error


def _inspect_block(block: Any) -> tuple[int, Any]:
    return block.shape[0], _catch_error(_check_block, block) if block.shape[0] else None


def _check_block(block: Any) -> tuple[np.dtype[Any], float]:
    return check_values(as_matrix(block, sparse=True), "X", block)


def _make_shard(
    block: Any,
    weights: Array | None,
    offset: int,
    dtype: DTypeLike,
    scale: float,
    transforms: tuple[Callable[[Shard], Shard], ...],
) -> Shard:
    rows = Rows(as_matrix(block, sparse=True), dtype, scale)
    shard = Shard(rows, None if weights is None else np.ascontiguousarray(weights), offset)
    for transform in transforms:
        shard = transform(shard)
    return shard
