"""Assignment of new rows to the nearest cluster under the fitted linkage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust._kernels.core import rowwise
from fastclust._kernels.trees import walks
from fastclust._methods.distances import Space, build_query_space
from fastclust._methods.neighbors import find_nearest_neighbors
from fastclust._methods.trees.build import CENTROID_METHODS
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import is_sparse
from fastclust._runtime.progress import track_progress


def summarize_clusters(
    space: dict[str, Any], Z: Array, labels: Array, method: str, sizes: Array | None
) -> dict[str, Any]:
    """Return what `predict_labels` needs, as plain values. `space` is the fitted space's state."""
    if method in ("single", "complete"):
        return {"method": method, "space": space}
    if method in ("weighted", "median"):
        sizes = walks.compute_dyadic_weights(Z, labels.max() + 1)
    totals = np.bincount(labels, sizes)
    weights = (1.0 if sizes is None else sizes) / totals.take(labels)
    if method not in CENTROID_METHODS:
        return {"method": method, "space": space, "shares": weights}
    centers = _compute_centers(space["rows"], labels, weights, len(totals))
    factors = np.sqrt(totals / (totals + 1.0)) if method == "ward" else 1
    return {"method": method, "space": space | {"rows": centers}, "factors": factors}


def predict_labels(X: Any, clusters: dict[str, Any], labels: Array) -> Array:
    """Return the label of each row of `X`. `labels` are those of the fitted rows."""
    method, fitted = clusters["method"], clusters["space"]
    if method == "single":
        return labels[
            find_nearest_neighbors(build_query_space(fitted, X).rescale(), 1).indices[:, 0]
        ]
    if method in CENTROID_METHODS:
        space = build_query_space(fitted, X).rescale()
        return _assign_nearest(space, slice(None), lambda block: block * clusters["factors"])

    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    starts = counts.cumsum() - counts
    weights = np.empty(0) if method == "complete" else clusters["shares"][order]

    def reduce_by_cluster(block: Array) -> Array:
        if method == "complete":
            return np.maximum.reduceat(block, starts, axis=1)
        if method != "pairwise_median":
            return np.add.reduceat(block * weights, starts, axis=1)
        parts = map(slice, starts, starts + counts, strict=True)
        return np.column_stack(
            [_compute_weighted_medians(block[:, part], weights[part]) for part in parts]
        )

    if fitted["metric"] == "precomputed":
        return _assign_nearest(build_query_space(fitted, X), order, reduce_by_cluster)
    space = build_query_space(fitted | {"rows": fitted["rows"][order]}, X).rescale()
    return _assign_nearest(space, slice(None), reduce_by_cluster)


def _compute_centers(rows: Matrix, labels: Array, weights: Array, n_clusters: int) -> Matrix:
    if not is_sparse(rows):
        return rowwise.sum_by_label(rows, labels, weights, n_clusters)
    from scipy.sparse import csc_array

    return type(rows)((csc_array((weights, labels, np.arange(len(labels) + 1))) @ rows).tocsr())


def _compute_weighted_medians(block: Array, weights: Array) -> Array:
    """Return the median of each row of `block`, under column `weights` that sum to 1."""
    if weights.min() == weights.max():
        ordered = np.sort(block, axis=1)
        return ordered[:, (len(weights) - 1) // 2] / 2 + ordered[:, len(weights) // 2] / 2
    order, rows = np.argsort(block, axis=1), np.arange(len(block))
    cumulative = weights[order].cumsum(axis=1)
    lower, upper = (
        order[rows, np.argmax(cumulative > 0.5 + tolerance, axis=1)]
        for tolerance in (-1e-12, 1e-12)
    )
    return block[rows, lower] / 2 + block[rows, upper] / 2


def _assign_nearest(
    space: Space, columns: slice | Array, reduce: Callable[[Array], Array]
) -> Array:
    labels = np.empty(space.n_rows, np.intp)

    def assign_strip(rows: slice) -> None:
        labels[rows] = reduce(space.compute_block(rows, columns)).argmin(axis=1)
        advance(rows.stop - rows.start)

    with track_progress("assigning rows", space.n_rows) as advance:
        space.run(assign_strip, space.split_strips(space.n_columns))
    return labels
