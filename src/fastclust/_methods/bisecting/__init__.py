"""Bisecting k-means: a tree of 2-means splits, grown on a sample and evaluated on all rows."""

from fastclust._methods.bisecting.fit import BisectingResult, fit_bisecting
from fastclust._methods.bisecting.growth import STRATEGIES, BisectingOptions
from fastclust._methods.bisecting.tree import BisectingTree, assign_leaves

__all__ = [
    "STRATEGIES",
    "BisectingOptions",
    "BisectingResult",
    "BisectingTree",
    "assign_leaves",
    "fit_bisecting",
]
