"""Hierarchical clustering under the names of `scipy.cluster.hierarchy` and fastcluster.

>>> from fastclust.hierarchy import fcluster, linkage
>>> fcluster(linkage([[0], [1], [10], [12]], "ward"), 2, "maxclust")
array([1, 1, 2, 2], dtype=int32)
"""

from scipy.cluster.hierarchy import (
    ClusterNode,
    ClusterWarning,
    DisjointSet,
    correspond,
    from_mlab_linkage,
    is_monotonic,
    is_valid_im,
    is_valid_linkage,
    leaders,
    maxinconsts,
    maxRstat,
    num_obs_linkage,
    to_mlab_linkage,
)

from fastclust.hierarchy._cuts import cut_tree, fcluster, fclusterdata, is_isomorphic
from fastclust.hierarchy._dendrogram import dendrogram, set_link_color_palette
from fastclust.hierarchy._linkage import (
    average,
    centroid,
    complete,
    linkage,
    linkage_vector,
    median,
    optimal_leaf_ordering,
    single,
    ward,
    weighted,
)
from fastclust.hierarchy._summaries import cophenet, inconsistent, leaves_list, maxdists, to_tree

__all__ = [
    "ClusterNode",
    "ClusterWarning",
    "DisjointSet",
    "average",
    "centroid",
    "complete",
    "cophenet",
    "correspond",
    "cut_tree",
    "dendrogram",
    "fcluster",
    "fclusterdata",
    "from_mlab_linkage",
    "inconsistent",
    "is_isomorphic",
    "is_monotonic",
    "is_valid_im",
    "is_valid_linkage",
    "leaders",
    "leaves_list",
    "linkage",
    "linkage_vector",
    "maxRstat",
    "maxdists",
    "maxinconsts",
    "median",
    "num_obs_linkage",
    "optimal_leaf_ordering",
    "set_link_color_palette",
    "single",
    "to_mlab_linkage",
    "to_tree",
    "ward",
    "weighted",
]
