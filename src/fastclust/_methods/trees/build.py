"""Validation of a linkage request, and dispatch to its implementation."""

from typing import Any, NamedTuple

import numpy as np

from fastclust._methods import linkage
from fastclust._methods.distances import (
    PrecomputedSpace,
    Space,
    build_space,
    canonicalize_metric,
    find_representatives,
)
from fastclust._methods.trees.connectivity import GRAPH_METHODS, link_along_graph
from fastclust._methods.trees.pairwise_median import link_pairwise_median, require_median_memory
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers, check_weights
from fastclust._runtime.options import check_choice

METHODS = (*linkage.METHODS, "pairwise_median")
CENTROID_METHODS = ("ward", "centroid", "median")


class LinkageResult(NamedTuple):
    """SciPy's linkage matrix, and the number of components of the connectivity graph, if any.

    `representatives` is the result of `find_representatives`, if any row was incomplete.
    """

    linkage_matrix: Array
    n_components: int = 1
    representatives: Array | None = None


def build_tree(
    data: Any,
    method: str = "ward",
    metric: Any = "euclidean",
    *,
    sample_weight: Any = None,
    connectivity: Any = None,
    overwrite: bool = False,
    **metric_args: Any,
) -> LinkageResult:
    """Build the tree of `data`: rows, a table, a square matrix, a `Space` or a condensed vector.

    `data` is modified only if it is a condensed vector and `overwrite` is True.
    """
    check_choice(method, "method", METHODS)
    if getattr(data, "ndim", 2) == 1 and not getattr(data.dtype, "names", None):
        return LinkageResult(_link_condensed(data, method, sample_weight, overwrite))
    space = (
        data if isinstance(data, Space) else build_tree_space(data, method, metric, **metric_args)
    )
    sizes = check_sizes(sample_weight, space.n_rows)
    if connectivity is not None:
        if method not in GRAPH_METHODS:
            raise ValueError(f"connectivity works with {', '.join(GRAPH_METHODS)}; got {method!r}.")
        return LinkageResult(*link_along_graph(space, connectivity, method, sizes))
    representatives = find_representatives(space)
    if representatives is None:
        return LinkageResult(_link_space(space, method, sizes))
    return LinkageResult(
        _link_complete_rows(space, method, sizes, representatives), 1, representatives
    )


def _link_space(space: Space, method: str, sizes: Array | None) -> Array:
    if method != "pairwise_median":
        return linkage.link_space(space, method, sizes)
    require_median_memory(space.n_rows, sizes is not None)
    return link_pairwise_median(space.compute_condensed(), space.n_rows, sizes)


def _link_complete_rows(
    space: Space, method: str, sizes: Array | None, representatives: Array
) -> Array:
    """Return the tree of the complete rows, with the others attached at height 0.

    Each incomplete row merges with its entry in `representatives`, so it changes no distance
    between clusters.
    """
    is_complete = representatives == np.arange(space.n_rows)
    complete, incomplete = np.flatnonzero(is_complete), np.flatnonzero(~is_complete)
    Z = _link_space(space.take(complete), method, None if sizes is None else sizes[complete])
    pairs = np.r_[
        np.c_[representatives[incomplete], incomplete], linkage.find_merge_pairs(Z, complete)
    ]
    return linkage.merges_to_linkage(pairs, np.r_[np.zeros(len(incomplete)), Z[:, 2]])


def build_tree_space(
    data: Any, method: str, metric: Any, name: str = "X", **metric_args: Any
) -> Space:
    """Return the space of `data`, after checking that `method` supports `metric`."""
    metric = canonicalize_metric(metric)
    if method in CENTROID_METHODS and metric not in ("euclidean", "precomputed"):
        raise ValueError(f"`method={method}` requires the distance metric to be Euclidean")
    # Like SciPy, compute in float64. `linkage.link_space` converts Euclidean rows itself.
    keeps_dtype = metric == "precomputed" or (metric == "euclidean" and method in linkage.METHODS)
    dtype = None if keeps_dtype else np.float64
    space = build_space(data, metric, name=name, dtype=dtype, **metric_args)
    if isinstance(space, PrecomputedSpace):
        space.check_symmetric()
    return space


def check_sizes(sample_weight: Any, n_rows: int) -> Array | None:
    sizes = check_weights(sample_weight, n_rows)
    if sizes is not None and not sizes.all():
        raise ValueError(
            f"sample_weight holds cluster sizes and must be positive, but is zero at row "
            f"{sizes.argmin()}. Drop such rows."
        )
    return sizes


def check_leaf_distances(distances: Any, name: str, n: int) -> Array:
    """Return `distances` as a valid float64 condensed matrix of `n` rows, possibly uncopied."""
    distances = as_numbers(distances, name)
    if (n_rows := linkage.count_rows(distances, name)) != n:
        raise ValueError(f"{name} holds the distances of {n_rows} rows, but Z has {n} leaves.")
    return linkage.check_condensed(distances, name, n)[0]


def _link_condensed(data: Array, method: str, sample_weight: Any, overwrite: bool) -> Array:
    n = linkage.count_rows(data, "y")
    sizes = check_sizes(sample_weight, n)
    if method != "pairwise_median":
        return linkage.link_condensed(data, method, sizes, overwrite)
    require_median_memory(n, sizes is not None)
    return link_pairwise_median(check_leaf_distances(data, "y", n), n, sizes)
