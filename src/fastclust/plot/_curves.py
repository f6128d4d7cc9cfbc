"""Plots of cluster quality and convergence."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers
from fastclust._runtime.options import check_integer
from fastclust.plot import _style

_MAX_MARKERS = 60
_MAX_TICK_LABELS = 24


def k_scores(result: Any, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a criterion against the number of clusters, and mark the k that was chosen.

    Parameters
    ----------
    result : result of `select_k`
        The scores for each k.
    criterion : str, optional
        A key of `result.scores`. By default the one that selected k, or else the silhouette.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import plot, select_k
    >>> ax = plot.k_scores(select_k([[0], [1], [10], [11], [20], [21]], range(2, 5)))
    """
    if criterion is None:
        criterion = next(
            name
            for name in (result.criterion, "silhouette", *result.scores)
            if name in result.scores
        )
    if criterion not in result.scores:
        raise ValueError(f"criterion must be one of {list(result.scores)}, got {criterion!r}.")
    values = np.asarray(result.scores[criterion], float)
    ax = _draw_curve(ax, result.ks, values, "number of clusters, k", criterion.replace("_", " "))
    _style.draw_reference_line(ax, result.best_k, f"chosen: k = {result.best_k}")
    return ax


def eigengap(eigenvalues: Any, n_clusters: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a graph Laplacian's smallest eigenvalues; k clusters show as a jump after the k-th.

    Parameters
    ----------
    eigenvalues : array-like, or fitted SpectralClustering
        In ascending order. Fit with `n_clusters="auto"` to have some beyond the k-th.
    n_clusters : int, optional
        Where to mark the gap. The default is the estimator's.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import plot
    >>> ax = plot.eigengap([0, 0, 0.015, 0.02], n_clusters=2)
    """
    values = _read_series(eigenvalues, "eigenvalues_", "eigenvalues")
    if n_clusters is None:
        n_clusters = getattr(eigenvalues, "n_clusters_", None)
    else:
        check_integer(n_clusters, "n_clusters", 1)
    ax = _draw_curve(ax, np.arange(len(values)) + 1, values, "rank", "eigenvalue of the Laplacian")
    if (max_value := values.max(initial=0)) > 0:  # a gap is a ratio, and some values are 0
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(max_value) - 2), linscale=0.5)
    if n_clusters is not None:
        _style.draw_reference_line(ax, n_clusters + 0.5, f"k = {n_clusters}")
    return ax


def convergence(history: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the objective after each iteration (each split, for bisecting k-means).

    Parameters
    ----------
    history : array-like, or fitted estimator with `objective_history_`
        The objective's values.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import plot
    >>> ax = plot.convergence([90.0, 41.5, 40.2, 40.1])
    """
    values = _read_series(history, "objective_history_", "history")
    xlabel = "split" if hasattr(history, "linkage_matrix_") else "iteration"
    return _draw_curve(ax, np.arange(len(values)) + 1, values, xlabel, "objective")


def silhouettes(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    max_points: int = 5000,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's sorted silhouette values, and their mean.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or their distances if `metric="precomputed"`.
    labels : array-like of shape (n_samples,)
        Each row's cluster.
    metric : str
        As in `fastclust.metrics.silhouette_samples`.
    max_points : int
        Above this many rows the values are those of a random sample.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import plot
    >>> ax = plot.silhouettes([[0], [1], [10], [11]], [0, 0, 1, 1])
    """
    from fastclust._methods.distances import build_space
    from fastclust._methods.scores import compute_silhouette_values

    check_integer(max_points, "max_points", 3)
    space = build_space(X, metric)
    names, codes = _style.encode_labels(labels, space.n_rows)
    rows = _style.sample_rows(np.zeros_like(codes), max_points)  # uniform, for an unbiased mean
    values, codes = compute_silhouette_values(space.take(rows), codes[rows]), codes[rows]
    ax = _style.prepare_axes(ax, "silhouette", "cluster")
    offset, midpoints, spacing = 0.0, [], len(rows) / (8 * len(names))
    for code, color in enumerate(_style.get_colors(names)):
        bars = np.sort(values[codes == code])[::-1]
        if len(bars):
            edges = offset + np.arange(len(bars) + 1)
            ax.stairs(bars, edges, orientation="horizontal", fill=True, color=color)
        midpoints.append(offset + len(bars) / 2)
        offset += len(bars) + spacing
    labeled = [0]
    for code, midpoint in enumerate(midpoints):  # skip labels that would overlap
        if midpoint - midpoints[labeled[-1]] >= offset / _MAX_TICK_LABELS:
            labeled.append(code)
    texts = [_style.truncate_text(name, 20) for name in names[labeled]]
    ax.set_yticks(np.take(midpoints, labeled), texts, parse_math=False, usetex=False)
    ax.set(xlim=(min(0.0, values.min() - 0.02), 1), ylim=(offset, -spacing))
    _style.draw_reference_line(ax, values.mean(), f"mean {values.mean():.2f}")
    _style.annotate_sample_size(ax, len(rows), space.n_rows)
    return ax


def _read_series(source: Any, attribute: str, name: str) -> Array:
    if hasattr(source, "fit") and not hasattr(source, attribute):
        raise ValueError(f"{name} must be numbers or a fitted estimator that has {attribute}.")
    values = as_numbers(getattr(source, attribute, source), name)
    if values.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {values.shape}.")
    if not (is_finite := np.isfinite(values)).all():
        raise ValueError(
            f"{name}[{is_finite.argmin()}] is {values[~is_finite][0]}; it must be finite."
        )
    return values


def _draw_curve(ax: Axes | None, x: Any, y: Array, xlabel: str, ylabel: str) -> Axes:
    ax = _style.prepare_axes(ax, xlabel, ylabel)
    ax.plot(x, y, color=_style.COLORS[0], marker="o" if len(y) <= _MAX_MARKERS else None)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax
