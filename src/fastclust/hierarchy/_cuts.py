"""Flat clusters from a linkage matrix."""

import math
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import is_valid_im

from fastclust._methods.distances import canonicalize_metric
from fastclust._methods.trees import METHODS, build_tree
from fastclust._methods.trees.build import build_tree_space
from fastclust._methods.trees.cuts import (
    cut_at_levels,
    cut_by_max_count,
    cut_by_value,
    is_same_partition,
)
from fastclust._methods.trees.heights import compute_inconsistency
from fastclust._methods.trees.nodes import read_tree
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers
from fastclust._runtime.options import check_choice
from fastclust.hierarchy._summaries import check_depth

_CRITERIA = ("inconsistent", "distance", "maxclust", "monocrit", "maxclust_monocrit")


def fcluster(
    Z: Any,
    t: float,
    criterion: str = "inconsistent",
    depth: int = 2,
    R: Any = None,
    monocrit: Any = None,
) -> Array:
    """Cut a tree into flat clusters: the largest subtrees that meet a criterion.

    Parameters
    ----------
    Z : array-like of shape (n - 1, 4)
        A linkage matrix.
    t : float
        The threshold or, for the ``maxclust`` criteria, the greatest number of clusters.
    criterion : str, default="inconsistent"
        - ``"inconsistent"``: no merge in the subtree has an inconsistency above `t`.
        - ``"distance"``: no merge in the subtree is higher than `t`.
        - ``"monocrit"``: the subtree's value in `monocrit` is at most `t`.
        - ``"maxclust"``, ``"maxclust_monocrit"``: as the last two, with the lowest threshold that
          leaves at most `t` clusters. Tied merges are applied together, so there may be fewer.
    depth : int, default=2
        The depth for `inconsistent`, unless its result is given as `R`.
    R : array-like of shape (n - 1, 4), optional
    monocrit : array-like of shape (n - 1,), optional
        A value for each merge, no greater than its parent's.

    Returns
    -------
    ndarray of int32, of shape (n,)
        Labels from 1.

    Examples
    --------
    >>> fcluster([[0, 1, 1, 2], [2, 3, 4, 3]], 1, "distance")
    array([1, 1, 2], dtype=int32)
    """
    tree = read_tree(Z)
    threshold = _check_threshold(t, criterion)
    n_merges = len(tree.heights)
    if criterion.endswith("monocrit"):
        if monocrit is None:
            raise ValueError(f"criterion={criterion!r} needs monocrit.")
        values = _check_merge_values(monocrit, "monocrit", (n_merges,))
    elif criterion != "inconsistent":
        values = tree.compute_subtree_maxima(tree.heights)
    elif R is None:
        values = tree.compute_subtree_maxima(
            compute_inconsistency(tree, check_depth(depth, "depth"))[:, 3]
        )
    else:
        R = _check_merge_values(R, "R", (n_merges, 4))
        is_valid_im(R, throw=True, name="R")
        values = tree.compute_subtree_maxima(R[:, 3])
    if criterion.startswith("maxclust"):
        return cut_by_max_count(tree, values, int(min(threshold, tree.n_leaves)))
    return cut_by_value(tree, values, threshold)


def fclusterdata(
    X: Any,
    t: float,
    criterion: str = "inconsistent",
    metric: Any = "euclidean",
    depth: int = 2,
    method: str = "single",
    R: Any = None,
) -> Array:
    """Call `linkage` on the rows of `X`, then `fcluster`, with the arguments of both.

    Examples
    --------
    >>> fclusterdata([[0], [1], [5]], 2, "maxclust")
    array([1, 1, 2], dtype=int32)
    """
    _check_threshold(t, criterion)
    check_choice(method, "method", METHODS)
    if canonicalize_metric(metric) != "gower" and len(np.shape(X)) != 2:
        raise TypeError("The observation matrix X must be an n by m array.")
    Z = build_tree(build_tree_space(X, method, metric), method).linkage_matrix
    return fcluster(Z, t, criterion, depth, R)


def cut_tree(Z: Any, n_clusters: Any = None, height: Any = None) -> Array:
    """Return labels for several cuts of `Z`; by default, for all n.

    Parameters
    ----------
    Z : array-like of shape (n - 1, 4)
        A linkage matrix.
    n_clusters : int or array-like, optional
        For each k, the first n - k merges are applied, which leaves exactly k clusters.
    height : float or array-like, optional
        For each, the subtrees whose merges are all strictly below it are the clusters.

    Returns
    -------
    ndarray of shape (n, n_cuts)
        Labels from 0, in the order of their first rows.

    Examples
    --------
    >>> cut_tree([[0, 1, 1, 2], [2, 3, 4, 3]], [3, 2]).T
    array([[0, 1, 2],
           [0, 0, 1]])
    """
    tree = read_tree(Z)
    n = tree.n_leaves
    if height is not None and n_clusters is not None:
        raise ValueError("At least one of either height or n_clusters must be None")
    if height is not None:
        return cut_at_levels(
            tree, tree.compute_subtree_maxima(tree.heights), _check_levels(height, "height")
        ).T
    counts = (
        np.arange(n, 0.0, -1) if n_clusters is None else _check_levels(n_clusters, "n_clusters")
    )
    if (counts < 1).any() or (counts != np.floor(counts)).any():
        raise ValueError(f"n_clusters must be integers of at least 1. Got {n_clusters!r}.")
    return cut_at_levels(tree, np.arange(n - 1.0), n - counts).T


def is_isomorphic(T1: Any, T2: Any) -> bool:
    """Return whether the label vectors `T1` and `T2` describe the same partition.

    Examples
    --------
    >>> is_isomorphic([1, 1, 2], [5, 5, 3]), is_isomorphic([1, 2, 3], [1, 2, 1])
    (True, False)
    """
    T1, T2 = np.asarray(T1), np.asarray(T2)
    if T1.ndim != 1 or T1.shape != T2.shape:
        raise ValueError("T1 and T2 must be one-dimensional, with the same number of elements.")
    return is_same_partition(T1, T2)


def _check_threshold(t: Any, criterion: str) -> float:
    check_choice(criterion, "criterion", _CRITERIA)
    values = as_numbers(t, "t")
    threshold = float(values.item()) if values.size == 1 else math.nan
    if criterion.startswith("maxclust") and not threshold >= 1:
        raise ValueError(f"t is a number of clusters and must be at least 1. Got {t!r}.")
    if math.isnan(threshold):
        raise ValueError(f"t must be a number. Got {t!r}.")
    return threshold


def _check_merge_values(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    values = as_numbers(values, name).astype(np.float64, copy=False)
    if values.shape != shape or np.isnan(values).any():
        raise ValueError(f"{name} must have shape {shape} and no NaN; its shape is {values.shape}.")
    return values


def _check_levels(values: Any, name: str) -> Array:
    levels = np.atleast_1d(as_numbers(values, name)).astype(np.float64)
    if levels.ndim != 1 or np.isnan(levels).any():
        raise ValueError(f"{name} must be a number or a vector of numbers. Got {values!r}.")
    return levels
