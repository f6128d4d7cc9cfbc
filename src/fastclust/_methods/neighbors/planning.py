"""Select a neighbor search from the metric and the shape, unless one is forced."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum, auto

from fastclust._methods.distances import Space, VectorSpace

MIN_INDEXED_QUERIES = 256  # fewer do not amortize building a k-d tree or an IVF index
_MAX_TREE_FEATURES = 7
_MIN_IVF_COLUMN_BYTES = 32_000  # in bytes, because the float32 filter gains more on float64

# Crossovers of the searches that fill NeighborLists.
_MAX_LIST_TREE_FEATURES = 16
_MIN_LIST_TREE_QUERIES = 96
_MIN_ROWS_PER_ORTHANT = 16
_MAX_BUCKET_TARGETS, _MAX_BUCKET_WORK = 2**12, 2**18  # the rows and costs then fit in the cache
_MIN_SYMMETRIC_WORK = 2**26  # below this, synchronization costs more than the repeated distances

_forced: ContextVar[tuple[StrEnum, ...]] = ContextVar("fastclust_forced", default=())


class Search(StrEnum):
    KD_TREE = auto()
    IVF = auto()
    BUCKETS = auto()
    SYMMETRIC_SCAN = auto()
    SCAN = auto()


@contextmanager
def force_implementations(*implementations: StrEnum) -> Iterator[None]:
    """Make each planning function return the first applicable of `implementations`, if any."""
    token = _forced.set(implementations)
    try:
        yield
    finally:
        _forced.reset(token)


def select_implementation[T: StrEnum](candidates: dict[T, bool]) -> T:
    """Return a forced one of the applicable `candidates`, or else the first that maps to True."""
    for forced in _forced.get():
        for candidate in candidates:
            if candidate is forced:
                return candidate
    return max(candidates, key=candidates.__getitem__)


def plan_knn_search(space: Space, power: float) -> Search:
    """Select the search for `space`, whose metric is a norm of order `power`, or 0 if none."""
    candidates: dict[Search, bool] = {}
    if isinstance(space, VectorSpace) and power:
        is_indexed = space.n_rows >= MIN_INDEXED_QUERIES
        candidates[Search.KD_TREE] = is_indexed and space.n_features <= _MAX_TREE_FEATURES
        if power == 2:
            column_bytes = space.n_columns * space.dtype.itemsize
            candidates[Search.IVF] = is_indexed and column_bytes > _MIN_IVF_COLUMN_BYTES
    candidates[Search.SCAN] = True
    return select_implementation(candidates)


def plan_list_search(
    n_queries: int, n_targets: int, n_features: int, pair_work: int, is_euclidean: bool
) -> Search:
    """Select the search that fills the NeighborLists of `n_queries` of the `n_targets` rows."""
    candidates: dict[Search, bool] = {}
    query_work = n_targets * pair_work
    if is_euclidean and n_features <= _MAX_LIST_TREE_FEATURES:
        candidates[Search.KD_TREE] = (
            n_queries >= min(_MIN_LIST_TREE_QUERIES, n_targets)
            and n_targets >= _MIN_ROWS_PER_ORTHANT << n_features
        )
    if n_queries == n_targets:
        candidates[Search.SYMMETRIC_SCAN] = n_queries * query_work > _MIN_SYMMETRIC_WORK
    candidates[Search.BUCKETS] = n_targets <= _MAX_BUCKET_TARGETS and query_work <= _MAX_BUCKET_WORK
    candidates[Search.SCAN] = True
    return select_implementation(candidates)
