"""The dendrogram, with SciPy's arguments and result."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from fastclust._methods.trees.layout import (
    Layout,
    compute_layout,
    locate_hidden_merges,
    select_top_levels,
)
from fastclust._methods.trees.nodes import MergeTree, read_tree
from fastclust._runtime.arrays import Array
from fastclust._runtime.options import check_choice

_DEFAULT_PALETTE = tuple(f"C{number}" for number in range(1, 10))
_palette = list(_DEFAULT_PALETTE)

# The style of the leaves' labels, keyed by the maximum number of leaves.
_FONT_SIZES = {20: 12, 30: 10, 50: 8, 85: 6, np.inf: 5}
_ROTATIONS = {20: 0, 40: 45, np.inf: 90}
_LEAF_SIDES = {"top": "bottom", "bottom": "top", "left": "right", "right": "left"}


def set_link_color_palette(palette: list[str] | tuple[str, ...] | None) -> None:
    """Set the colors that `dendrogram` gives its clusters in turn; None restores the default.

    Examples
    --------
    >>> set_link_color_palette(["teal", "orange"])
    >>> set_link_color_palette(None)
    """
    palette = _DEFAULT_PALETTE if palette is None else palette
    if not (isinstance(palette, list | tuple) and all(isinstance(c, str) for c in palette)):
        raise TypeError("palette must be a list or tuple of color strings")
    if not palette:
        raise ValueError("palette must have at least one color")
    _palette[:] = palette


def dendrogram(
    Z: Any,
    p: float = 30,
    truncate_mode: str | None = None,
    color_threshold: float | str | None = None,
    get_leaves: bool = True,
    orientation: str = "top",
    labels: Any = None,
    count_sort: str | bool = False,
    distance_sort: str | bool = False,
    show_leaf_counts: bool = True,
    no_plot: bool = False,
    no_labels: bool = False,
    leaf_font_size: float | None = None,
    leaf_rotation: float | None = None,
    leaf_label_func: Callable[[int], Any] | None = None,
    show_contracted: bool = False,
    link_color_func: Callable[[int], str] | None = None,
    ax: Any = None,
    above_threshold_color: str = "C0",
) -> dict[str, Any]:
    """Draw a tree of any depth, each merge as a link at its height.

    Parameters
    ----------
    Z : array-like of shape (n - 1, 4)
        A linkage matrix.
    p, truncate_mode
        ``"lastp"`` shows only the last `p` clusters, and ``"level"`` only the merges with at most
        `p` merges above them.
    color_threshold : float, optional
        Each subtree below this height gets a color; by default 0.7 times the greatest height.
    get_leaves : bool, default=True
        Whether the result lists the leaves.
    orientation : {"top", "bottom", "left", "right"}, default="top"
        The side on which the root is drawn.
    labels : sequence of length n, optional
        The rows' labels, which are drawn as plain text.
    count_sort, distance_sort : False, "ascending" (or True) or "descending"
        Sort each pair of siblings by their size, or else by their height.
    show_leaf_counts : bool, default=True
        Label a truncated subtree with its size.
    no_plot, no_labels : bool, default=False
        Draw nothing, or no labels.
    leaf_font_size, leaf_rotation : float, optional
        By default they follow the number of leaves.
    leaf_label_func, link_color_func : callable, optional
        The label of a leaf, and the color of a link, from its node id.
    show_contracted : bool, default=False
        Mark the heights of the merges inside truncated subtrees.
    ax : matplotlib.axes.Axes, optional
        By default the current axes.
    above_threshold_color : str, default="C0"

    Returns
    -------
    dict
        For each link its corners, ``"icoord"`` and ``"dcoord"``, and ``"color_list"``; from left
        to right the ``"leaves"``, their labels ``"ivl"`` and ``"leaves_color_list"``.

    Examples
    --------
    >>> dendrogram([[0, 1, 1, 2], [2, 3, 4, 3]], labels="abc", no_plot=True)["ivl"]
    ['c', 'a', 'b']
    """
    check_choice(orientation, "orientation", _LEAF_SIDES)
    if labels is not None and len(labels) != len(Z) + 1:
        raise ValueError("Dimensions of Z and labels must be consistent.")
    tree = read_tree(Z)
    n, counts, max_height = tree.n_leaves, np.asarray(Z)[:, 3], tree.heights.max()
    threshold = (
        0.7 * max_height if color_threshold in (None, "default") else float(color_threshold or 0)
    )
    keys, descending = _build_sort_keys(tree, counts, count_sort, distance_sort)
    layout = compute_layout(
        tree, _select_drawn_merges(tree, p, truncate_mode), threshold, keys, descending
    )

    leaves = layout.leaves.tolist()
    if leaf_label_func:
        names = list(map(leaf_label_func, leaves))
    else:
        get_name: Callable[[int], Any] = str if labels is None else list(labels).__getitem__
        size_format = "({:.0f})" if show_leaf_counts else ""
        names = [get_name(i) if i < n else size_format.format(counts[i - n]) for i in leaves]
    colors = _compute_link_colors(layout, link_color_func, above_threshold_color)
    if not no_plot:
        if math.isinf(max_height):
            row = tree.heights.argmax()
            raise ValueError(f"Z cannot be drawn: row {row} is infinitely high.")
        hidden_merges = locate_hidden_merges(tree, layout) if show_contracted else np.empty((0, 2))
        ax = _draw_links(
            ax, layout, colors, above_threshold_color, hidden_merges, orientation, max_height
        )
        _label_leaves(ax, [] if no_labels else names, orientation, leaf_font_size, leaf_rotation)
    return {
        "icoord": layout.x.tolist(),
        "dcoord": layout.y.tolist(),
        "ivl": names,
        "leaves": leaves if get_leaves else None,
        "color_list": colors.tolist(),
        "leaves_color_list": np.append(colors, np.array([None]))[layout.link_of_leaf].tolist(),
    }


def _select_drawn_merges(tree: MergeTree, p: Any, truncate_mode: str | None) -> Array:
    if not isinstance(p, Real):
        raise TypeError(f"p must be a number. Got {p!r}.")
    if math.isnan(p):
        raise ValueError("p must be a number, not NaN.")
    if truncate_mode is not None:
        check_choice(truncate_mode, "truncate_mode", ("lastp", "level", "mtica", "none"))
    n = tree.n_leaves
    p = int(np.clip(float(p), 0, n))
    if p <= 0 or truncate_mode in (None, "none"):
        return np.ones(n - 1, bool)
    return np.arange(n - 1) >= n - p if truncate_mode == "lastp" else select_top_levels(tree, p)


def _build_sort_keys(
    tree: MergeTree, counts: Array, count_sort: Any, distance_sort: Any
) -> tuple[Array | None, bool]:
    name, order = ("count_sort", count_sort) if count_sort else ("distance_sort", distance_sort)
    if not order:
        return None, False
    if isinstance(order, str):
        check_choice(order, name, ("ascending", "descending"))
    leaf_key, merge_keys = (1, counts) if count_sort else (0, tree.heights)
    return np.append(np.full(tree.n_leaves, leaf_key), merge_keys), order == "descending"


def _compute_link_colors(
    layout: Layout, get_color: Callable[[int], str] | None, above_color: str
) -> Array:
    if get_color is None:
        choices = np.fromiter([*_palette, above_color], object)
        return choices[np.where(layout.runs < 0, -1, layout.runs % (len(choices) - 1))]
    colors = list(map(get_color, layout.links.tolist()))
    if not all(isinstance(color, str) for color in colors):
        raise TypeError("link_color_func must return a matplotlib color string!")
    return np.array(colors, object)


def _draw_links(
    ax: Any,
    layout: Layout,
    colors: Array,
    above_color: str,
    hidden_merges: Array,
    orientation: str,
    max_height: float,
) -> Any:
    try:
        from matplotlib.collections import EllipseCollection, LineCollection
    except ImportError:
        raise ImportError(
            "Drawing needs matplotlib: pip install matplotlib, or pass no_plot=True."
        ) from None
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.gca()
    axes_order = slice(None, None, 1 if orientation in ("top", "bottom") else -1)
    height = 1.05 * max_height or 1
    heights = (0, height) if orientation in ("top", "right") else (height, 0)
    x_limits, y_limits = ((0, 10 * len(layout.leaves)), heights)[axes_order]
    ax.set(xlim=x_limits, ylim=y_limits)

    lines: Any = np.stack([layout.x, layout.y][axes_order], axis=2)
    links_by_color: dict[str, list[int]] = {}
    for link, color in enumerate(colors):
        links_by_color.setdefault(color, []).append(link)
    for color in sorted(links_by_color, key=lambda color: color == above_color):
        ax.add_collection(LineCollection(lines[links_by_color[color]], colors=[color]), False)
    if len(hidden_merges):
        ellipse_width, ellipse_height = [1, height / 100][axes_order]
        ellipses = EllipseCollection(
            ellipse_width,
            ellipse_height,
            0,
            units="xy",
            offsets=hidden_merges[:, axes_order],
            offset_transform=ax.transData,
            facecolor="k",
            alpha=0.5,
        )
        ax.add_collection(ellipses, False)
    return ax


def _label_leaves(
    ax: Any, names: list[Any], orientation: str, size: float | None, rotation: float | None
) -> None:
    is_vertical = orientation in ("top", "bottom")
    axis = ax.xaxis if is_vertical else ax.yaxis
    if size is None:
        size = next(size for max_leaves, size in _FONT_SIZES.items() if len(names) <= max_leaves)
    if rotation is None and is_vertical:
        rotation = next(
            angle for max_leaves, angle in _ROTATIONS.items() if len(names) <= max_leaves
        )
    axis.set_ticks_position(_LEAF_SIDES[orientation])
    axis.set_tick_params(tick1On=False, tick2On=False)
    positions = 10 * np.arange(len(names)) + 5
    axis.set_ticks(positions, names, size=size, rotation=rotation, parse_math=False)
