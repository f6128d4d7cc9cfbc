"""Distances between rows under any metric, behind the `Space` interface."""

from fastclust._methods.distances.build import build_query_space, build_space
from fastclust._methods.distances.incomplete import find_complete_rows, find_representatives
from fastclust._methods.distances.metrics import METRICS, canonicalize_metric, get_metric_spec
from fastclust._methods.distances.precomputed import PrecomputedSpace
from fastclust._methods.distances.space import Space
from fastclust._methods.distances.table import Table, as_table
from fastclust._methods.distances.validation import check_affinities, check_distances
from fastclust._methods.distances.vector import VectorSpace

__all__ = [
    "METRICS",
    "PrecomputedSpace",
    "Space",
    "Table",
    "VectorSpace",
    "as_table",
    "build_query_space",
    "build_space",
    "canonicalize_metric",
    "check_affinities",
    "check_distances",
    "find_complete_rows",
    "find_representatives",
    "get_metric_spec",
]
