"""Plots of a clustering, drawn with Matplotlib. Each function takes `ax=` and returns it."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("fastclust.plot needs Matplotlib, the 'plot' extra: pip install matplotlib")

from fastclust.plot._curves import convergence, eigengap, k_scores, silhouettes
from fastclust.plot._points import clusters, memberships
from fastclust.plot._tree import dendrogram

__all__ = [
    "clusters",
    "convergence",
    "dendrogram",
    "eigengap",
    "k_scores",
    "memberships",
    "silhouettes",
]
