"""SciPy's seven agglomerative clustering methods, from rows or from condensed distances."""

from fastclust._methods.linkage.condensed import check_condensed, count_rows, get_condensed_slice
from fastclust._methods.linkage.link import link_condensed, link_space
from fastclust._methods.linkage.merges import METHODS, find_merge_pairs, merges_to_linkage

__all__ = [
    "METHODS",
    "check_condensed",
    "count_rows",
    "find_merge_pairs",
    "get_condensed_slice",
    "link_condensed",
    "link_space",
    "merges_to_linkage",
]
