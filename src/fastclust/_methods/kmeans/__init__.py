"""K-means: seeding, refinement of the initial centers by swaps, and Lloyd's iteration."""

from fastclust._methods.kmeans.fit import KMeansOptions, fit_kmeans
from fastclust._methods.kmeans.lloyd import KMeansResult
from fastclust._methods.kmeans.step import assign_rows

__all__ = ["KMeansOptions", "KMeansResult", "assign_rows", "fit_kmeans"]
