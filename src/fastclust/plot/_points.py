"""Scatter plots of rows in two dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_matrix, check_array, is_sparse
from fastclust._runtime.options import check_integer
from fastclust.plot import _style

_MARKERS = "o^sDv"  # distinguish clusters once the colors repeat
_MAX_LEGEND_ENTRIES = 20
_MAX_NUMBERED_CENTERS = 40
_MAX_MDS_ROWS = 1500
_MAX_ELEMENTS = 2**23


@dataclass(frozen=True)
class _Projection:
    rows: Array
    points: Array
    centers: Array | None
    axis_names: Sequence[str]


def clusters(
    X: Any,
    labels: Any,
    centers: Any = None,
    *,
    metric: str = "euclidean",
    feature_names: Sequence[str] | None = None,
    max_points: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows, colored by cluster, with their centers.

    More than two columns are projected on their first two principal components.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. A memory map is not read whole.
    labels : array-like of shape (n_samples,)
        Each row's cluster.
    centers : array-like of shape (n_clusters, n_features), optional
        Drawn as numbered discs.
    metric : str
        With another metric, such as `"gower"` or `"precomputed"`, about 1,500 rows are placed by
        classical multidimensional scaling, and `centers` is not drawn.
    feature_names : sequence of str, optional
        Axis labels. The default is a DataFrame's column names.
    max_points : int
        Above this many rows a sample is drawn, in which small clusters stay visible.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import plot
    >>> ax = plot.clusters([[0, 0], [1, 0], [9, 9], [9, 8]], [0, 0, 1, 1])
    """
    check_integer(max_points, "max_points", 1)
    if metric == "euclidean":
        matrix = as_matrix(X, sparse=True)
        names, codes = _style.encode_labels(labels, matrix.shape[0])
        projection = _project_rows(
            matrix, codes, centers, _get_feature_names(X, feature_names), max_points
        )
    else:
        from fastclust._methods.distances import build_space

        space = build_space(X, metric)
        names, codes = _style.encode_labels(labels, space.n_rows)
        rows = _style.sample_rows(codes, min(max_points, _MAX_MDS_ROWS))
        axis_names = [f"principal coordinate {axis} ({metric} distance)" for axis in (1, 2)]
        projection = _Projection(
            rows, _project_mds(space.take(rows).compute_square()), None, axis_names
        )
    colors = to_rgba_array(_style.get_colors(names))[codes[projection.rows]]
    return _draw_points(projection, names, codes, colors, ax)


def memberships(
    X: Any,
    membership: Any,
    centers: Any = None,
    *,
    feature_names: Sequence[str] | None = None,
    max_points: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row in the color of its highest membership, fading as that falls to 1/c.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    membership : array-like of shape (n_samples, n_clusters)
        A fitted `FuzzyCMeans`'s `membership_`, or the transpose of `cmeans`'s `u`.
    centers, feature_names, max_points, ax : optional
        As in `clusters`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import plot
    >>> ax = plot.memberships([[0, 0], [5, 4], [9, 9]], [[1, 0], [0.6, 0.4], [0, 1]])
    """
    check_integer(max_points, "max_points", 1)
    matrix, membership = as_matrix(X, sparse=True), as_matrix(membership, "membership")
    if len(membership) != matrix.shape[0]:
        raise ValueError(f"membership has {len(membership)} rows, but X has {matrix.shape[0]}.")
    codes, n_clusters = membership.argmax(axis=1), membership.shape[1]
    projection = _project_rows(
        matrix, codes, centers, _get_feature_names(X, feature_names), max_points
    )
    max_membership = check_array(membership[projection.rows], "membership").max(axis=1)
    saturation = (
        (n_clusters * max_membership - 1) / (n_clusters - 1) if n_clusters > 1 else max_membership
    )
    names = np.arange(n_clusters)
    cluster_colors = to_rgba_array(_style.get_colors(names))[codes[projection.rows]]
    neutral_color = to_rgba_array("0.88")
    ax = _draw_points(
        projection,
        names,
        codes,
        neutral_color + saturation.clip(0, 1)[:, None] * (cluster_colors - neutral_color),
        ax,
    )
    ax.set_title("Paler rows are shared between clusters", loc="left", fontsize="medium")
    return ax


def _get_feature_names(X: Any, feature_names: Sequence[str] | None) -> Sequence[str] | None:
    return getattr(X, "columns", None) if feature_names is None else feature_names


def _project_rows(
    X: Any, codes: Array, centers: Any, names: Sequence[str] | None, max_rows: int
) -> _Projection:
    n_features = X.shape[1]
    names = [f"feature {index}" for index in range(n_features)] if names is None else list(names)
    if len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names, but X has {n_features} columns.")
    if centers is not None:
        centers = check_array(centers, "centers", dtype=np.float64)
        if centers.shape[1] != n_features:
            raise ValueError(f"centers has {centers.shape[1]} columns, but X has {n_features}.")
    if not is_sparse(X):
        max_rows = min(max_rows, max(1000, _MAX_ELEMENTS // n_features))
    rows = _style.sample_rows(codes, max_rows)
    points = check_array(X[rows], dtype=np.float64, sparse=True)
    if n_features > 2:
        return _project_pca(rows, points, centers)
    points = points.toarray() if is_sparse(points) else points
    if n_features == 2:
        return _Projection(rows, points, centers, names)
    if centers is not None:
        centers = np.column_stack([centers, np.full(len(centers), len(codes) / 2)])
    return _Projection(rows, np.column_stack([points, rows]), centers, [names[0], "row"])


def _project_pca(rows: Array, points: Any, centers: Array | None) -> _Projection:
    """Project `points` on two principal components by subspace iteration, for dense or CSR rows."""
    scale = abs(points).max() or 1.0
    points = points / scale
    mean = np.asarray(points.mean(axis=0)).ravel()
    if is_sparse(points):
        total, shift = points.multiply(points).sum() - len(rows) * (mean @ mean), mean
    else:
        points, shift = points - mean, np.zeros_like(mean)
        total = np.square(points).sum()
    basis = np.random.default_rng(0).normal(size=(len(mean), min(len(mean), 10)))
    for _ in range(8):
        basis = np.linalg.qr(points.T @ (points @ basis - shift @ basis))[0]
    scores = points @ basis - shift @ basis
    variances, rotation = (part[..., :-3:-1] for part in np.linalg.eigh(scores.T @ scores))
    names = [
        f"principal component {axis + 1} ({max(0, variance) / (total or 1):.0%} of variance)"
        for axis, variance in enumerate(variances)
    ]
    centers = None if centers is None else (centers - mean * scale) @ basis @ rotation
    return _Projection(rows, scores @ rotation * scale, centers, names)


def _project_mds(distances: Array) -> Array:
    """Embed `distances` in two dimensions by classical multidimensional scaling (Torgerson)."""
    from scipy.linalg import eigh

    if (count := len(distances)) < 2:
        return np.zeros((count, 2))
    scale = distances.max() or 1.0
    products = -0.5 * np.square(distances / scale, dtype=np.float64)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1)[:, None]
    values, vectors = eigh(products, subset_by_index=(count - 2, count - 1))
    return np.asarray((vectors * np.sqrt(values.clip(0)) * scale)[:, ::-1])


def _draw_points(
    projection: _Projection, names: Array, codes: Array, colors: Array, ax: Axes | None
) -> Axes:
    ax = _style.prepare_axes(ax, *(_style.truncate_text(name) for name in projection.axis_names))
    count = len(projection.rows)
    size = float(np.clip(500 / np.sqrt(count), 4, 40))
    marker_ids = np.arange(len(names)) // len(_style.COLORS) % len(_MARKERS)
    point_marker_ids = marker_ids[codes[projection.rows]]
    for marker_id in np.unique(point_marker_ids):
        mask = point_marker_ids == marker_id
        ax.scatter(
            projection.points[mask, 0],
            projection.points[mask, 1],
            s=size,
            c=colors[mask],
            marker=_MARKERS[marker_id],
            linewidths=0,
            rasterized=count > 2000,
        )
    if projection.centers is not None:
        _draw_centers(ax, projection.centers, names)
    if len(names) <= _MAX_LEGEND_ENTRIES:
        handles = [
            Line2D([], [], color=color, marker=_MARKERS[marker_id], linestyle="")
            for color, marker_id in zip(_style.get_colors(names), marker_ids, strict=True)
        ]
        texts = [_style.truncate_text(name, 20) for name in names]
        legend_options: dict[str, Any] = {
            "loc": "upper left",
            "bbox_to_anchor": (1, 1),
            "frameon": False,
        }
        legend = ax.legend(
            handles, texts, title="cluster", handletextpad=0, labelspacing=0.2, **legend_options
        )
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)
    _style.annotate_sample_size(ax, count, len(codes))
    return ax


def _draw_centers(ax: Axes, centers: Array, names: Array) -> None:
    is_numbered = len(centers) <= _MAX_NUMBERED_CENTERS
    size = 150 if is_numbered else 14
    xs, ys = centers.T
    ax.scatter(xs, ys, s=size, c=[(1, 1, 1, 0.8)], edgecolors=_style.FOREGROUND, linewidths=0.9)
    if is_numbered:
        has_own_names = names.dtype.kind in "iu" and len(names) == len(centers)
        for name, (x, y) in zip(
            names if has_own_names else range(len(centers)), centers, strict=True
        ):
            ax.text(
                x,
                y,
                str(name),
                ha="center",
                va="center_baseline",
                fontsize=7.5,
                color=_style.FOREGROUND,
            )
