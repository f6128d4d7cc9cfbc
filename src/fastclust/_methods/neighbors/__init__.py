"""Nearest-neighbor searches and minimum spanning trees."""

from fastclust._methods.neighbors.search import find_nearest_neighbors
from fastclust._methods.neighbors.top_k import Neighbors

__all__ = ["Neighbors", "find_nearest_neighbors"]
