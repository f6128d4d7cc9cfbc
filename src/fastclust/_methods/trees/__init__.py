"""Construction of linkage trees, and operations on them."""

from fastclust._methods.trees.build import METHODS, LinkageResult, build_tree
from fastclust._methods.trees.cuts import cut_by_count, cut_by_threshold

__all__ = ["METHODS", "LinkageResult", "build_tree", "cut_by_count", "cut_by_threshold"]
