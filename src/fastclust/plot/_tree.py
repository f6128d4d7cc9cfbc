"""The dendrogram with its cut."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_array
from fastclust._runtime.options import check_integer
from fastclust.plot import _style


def dendrogram(
    tree: Any,
    *,
    n_clusters: int | None = None,
    distance_threshold: float | None = None,
    leaf_names: Sequence[object] | Array | None = None,
    max_leaves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree with its cut, each cluster in the color that `clusters` gives it.

    `fastclust.hierarchy.dendrogram` is the one with SciPy's arguments.

    Parameters
    ----------
    tree : linkage matrix, or fitted AgglomerativeClustering or BisectingKMeans
        An `AgglomerativeClustering` supplies its own cut.
    n_clusters : int, optional
        Cut into this many clusters.
    distance_threshold : float, optional
        Or cut at this height.
    leaf_names : sequence of str, optional
        One for each row. The default is the row's index.
    max_leaves : int
        A larger tree shows only its last merges, with the sizes of the branches in parentheses.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastclust import hierarchy, plot
    >>> ax = plot.dendrogram(hierarchy.linkage([[0], [1], [10], [12]], "ward"), n_clusters=2)
    """
    from fastclust import hierarchy
    from fastclust._methods.trees import cut_by_count, cut_by_threshold

    check_integer(max_leaves, "max_leaves", 2)
    if hasattr(tree, "fit") and not hasattr(tree, "linkage_matrix_"):
        raise ValueError("tree must be a linkage matrix or a fitted estimator that has one.")
    if n_clusters is not None and distance_threshold is not None:
        raise ValueError("Pass n_clusters or distance_threshold, not both.")
    Z = check_array(getattr(tree, "linkage_matrix_", tree), "tree", dtype=np.float64)
    hierarchy.is_valid_linkage(Z, throw=True, name="tree")
    n_leaves = len(Z) + 1
    if leaf_names is not None and len(leaf_names) != n_leaves:
        raise ValueError(f"leaf_names has {len(leaf_names)} names for {n_leaves} leaves.")
    is_bisecting = hasattr(tree, "objective_history_")  # its leaves are the clusters
    labels: Array | None
    if distance_threshold is not None:
        labels = cut_by_threshold(Z, distance_threshold)
    elif n_clusters is not None:
        labels = cut_by_count(Z, n_clusters)
    else:
        labels = np.arange(n_leaves) if is_bisecting else getattr(tree, "labels_", None)

    get_color = _make_color_function(Z, labels)
    layout = hierarchy.dendrogram(Z, max_leaves, "lastp", no_plot=True, link_color_func=get_color)
    leaves = layout["leaves"]
    xlabel = "cluster" if is_bisecting else "row"
    xlabel += ", or (size of branch)" if n_leaves > max_leaves else ""
    ax = _style.prepare_axes(ax, xlabel, "inertia before the split" if is_bisecting else "height")
    links = np.stack([layout["icoord"], layout["dcoord"]], axis=-1)
    ax.add_collection(LineCollection(list(links), colors=layout["color_list"], linewidths=1.4))
    positions = 5 + 10 * np.arange(len(leaves))
    ax.scatter(
        positions, 0 * positions, s=16, c=list(map(get_color, leaves)), clip_on=False, zorder=3
    )
    names: Sequence[object] = range(n_leaves) if leaf_names is None else list(leaf_names)
    texts = [
        _style.truncate_text(names[leaf], 24)
        if leaf < n_leaves
        else f"({Z[leaf - n_leaves, 3]:,.0f})"
        for leaf in leaves
    ]
    rotation = 90 if len(leaves) * max(map(len, texts)) > 40 else 0
    ax.set_xticks(positions, texts, rotation=rotation, fontsize=8, parse_math=False, usetex=False)
    ax.set(xlim=(0, 10 * len(leaves)), ylim=(0, 1.05 * Z[:, 2].max() or 1))
    n_labels = 0 if labels is None else int(labels.max()) + 1
    if 1 < n_labels <= min(len(leaves), n_leaves - 1):
        height = _find_cut_height(Z, n_labels, distance_threshold)
        if height is not None:
            _style.draw_reference_line(ax, height, f"cut into {n_labels} clusters", horizontal=True)
    return ax


def _find_cut_height(Z: Array, n_clusters: int, threshold: float | None) -> float | None:
    """Return a height above all merges within the clusters and below all merges between them.

    Return None if inversions or ties leave no such height.
    """
    within, between = np.split(Z[:, 2], [len(Z) + 1 - n_clusters])
    lower, upper = within.max(), between.min()
    height = lower / 2 + upper / 2 if threshold is None else threshold
    return float(height) if lower < height <= upper else None


def _make_color_function(Z: Array, labels: Array | None) -> Callable[[int], str]:
    """Return a function from a node id to its cluster's color, or to gray above the cut."""
    if labels is None:
        return lambda node: _style.COLORS[0]
    n_leaves, n_clusters = len(labels), int(labels.max()) + 1

    def get_color(node: int) -> str:
        if node >= 2 * n_leaves - n_clusters:
            return _style.GRAY
        while node >= n_leaves:
            node = int(Z[node - n_leaves, :2].min())
        return _style.get_color(labels[node])

    return get_color
