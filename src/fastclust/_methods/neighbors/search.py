"""The k-nearest-neighbor search of a space."""

from collections.abc import Callable

import numpy as np

from fastclust._kernels.neighbors import kdtree_knn
from fastclust._methods.distances import Space, VectorSpace
from fastclust._methods.distances.space import split_range
from fastclust._methods.neighbors.blocks import search_blocks
from fastclust._methods.neighbors.ivf import search_ivf
from fastclust._methods.neighbors.kdtree import build_kdtree
from fastclust._methods.neighbors.planning import MIN_INDEXED_QUERIES, Search, plan_knn_search
from fastclust._methods.neighbors.top_k import Neighbors, create_lists
from fastclust._runtime.arrays import Array
from fastclust._runtime.options import check_integer
from fastclust._runtime.progress import Advance, track_progress
from fastclust._runtime.threads import run_tasks

_MAX_EXACT_ROWS = 20_000

# For each metric that ranks rows like a norm of their difference: the order of the norm, and the
# function that converts the kernel's values to the metric's.
_NORMS: dict[object, tuple[float, Callable[..., object]]] = {
    "euclidean": (2, np.sqrt),
    "seuclidean": (2, np.sqrt),
    "mahalanobis": (2, np.sqrt),
    "sqeuclidean": (2, np.positive),
    "cosine": (2, lambda squares, out: np.multiply(squares, 0.5, out=out)),
    "correlation": (2, lambda squares, out: np.multiply(squares, 0.5, out=out)),
    "cityblock": (1, np.positive),
    "chebyshev": (np.inf, np.positive),
}


def find_nearest_neighbors(
    space: Space, k: int, *, skip_self: bool = False, exact: bool = True
) -> Neighbors:
    """Return the `k` nearest fitted rows for each row of `space`, which may hold new rows.

    Ties go to the lowest index, except among duplicates of the query. If `skip_self`, a row is not
    its own neighbor. Unless `exact`, a search among more than 20,000 rows that uses no k-d tree has
    a recall of about 98%.
    """
    check_integer(k, "n_neighbors", 1, space.n_columns - skip_self)
    out, length = Neighbors.allocate(space.n_rows, k), k + skip_self
    power, convert = _NORMS.get(space.metric, (0, np.positive))
    search = plan_knn_search(space, power)
    exact = exact or space.n_columns <= _MAX_EXACT_ROWS or space.n_rows < MIN_INDEXED_QUERIES
    with track_progress("neighbors", space.n_rows) as advance:
        if search is Search.KD_TREE:
            _search_tree(space.others, space.rows, power, length, out, advance)
        elif search is Search.IVF:
            search_ivf(space.others, space.rows, length, exact, out, advance)
        else:
            search_blocks(space, length, exact or space.metric == "precomputed", out, advance)
            return out
    convert(out.distances, out=out.distances)
    assert isinstance(space, VectorSpace)
    if space.scale != 1:
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(out.distances, space.scale, out.distances, where=out.distances > 0)
    return out


def _search_tree(
    X: Array, queries: Array, power: float, k: int, out: Neighbors, advance: Advance
) -> None:
    tree = build_kdtree(X, leaf_size=12)
    query_tree = tree if queries is X else build_kdtree(queries, leaf_size=12)

    def search_block(rows: slice) -> None:
        lists = create_lists(rows.stop - rows.start, k, np.float64)
        kdtree_knn.search_rows(tree, power, query_tree.points[rows], *lists)
        out.store_lists(query_tree.order[rows], lists)
        advance(rows.stop - rows.start)

    run_tasks(
        search_block,
        split_range(len(queries), 16 * max(1, 2**14 // (k * X.shape[1] * (8 + k // 8)))),
    )
