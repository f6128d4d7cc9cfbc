"""Coordinates of a dendrogram's leaves and links."""

from dataclasses import dataclass

import numpy as np

from fastclust._kernels.trees import walks
from fastclust._methods.trees.nodes import MergeTree
from fastclust._runtime.arrays import Array


@dataclass(frozen=True)
class Layout:
    """Leaves are at x = 5, 15, 25 and so on. A drawn leaf may be a truncated subtree.

    Links are in post-order; `x` and `y` hold the four corners of each. Consecutive links below the
    color threshold form runs, numbered from the left; the others have run -1.
    """

    leaves: Array
    links: Array
    x: Array
    y: Array
    runs: Array
    link_of_leaf: Array


def select_top_levels(tree: MergeTree, n_levels: int) -> Array:
    """Return a mask of the merges with at most `n_levels` ancestors."""
    return walks.compute_depths(tree.children)[tree.n_leaves :] <= n_levels


def compute_layout(
    tree: MergeTree, is_drawn: Array, threshold: float, keys: Array | None, descending: bool
) -> Layout:
    """Lay out the merges in `is_drawn`, with siblings sorted by their `keys`, if given."""
    n, children = tree.n_leaves, tree.children
    if keys is not None:
        is_swapped = (keys[children[:, 0]] > keys[children[:, 1]]) != descending
        children = np.where(is_swapped[:, None], children[:, ::-1], children)
    is_below = tree.heights < threshold
    leaves, links, x, runs = walks.compute_layout(
        children, is_drawn.view(np.uint8), is_below.view(np.uint8)
    )
    link_children = children[links]
    y = np.zeros(2 * n - 1)
    y[n + links] = tree.heights[links]
    corners = np.column_stack([link_children[:, 0], n + links, n + links, link_children[:, 1]])
    parent_links = np.full(2 * n - 1, -1)
    parent_links[link_children] = np.arange(len(links))[:, None]
    return Layout(
        leaves,
        n + links,
        x[link_children].repeat(2, axis=1),
        y[corners],
        runs[links],
        parent_links[leaves],
    )


def locate_hidden_merges(tree: MergeTree, layout: Layout) -> Array:
    """Return the x coordinate and height of each merge inside a truncated subtree."""
    leaf_indices = tree.label_subtrees(layout.leaves)
    leaf_indices[layout.leaves] = -1
    leaf_indices = leaf_indices[tree.n_leaves :]
    return np.column_stack([10 * leaf_indices + 5, tree.heights])[leaf_indices >= 0]
