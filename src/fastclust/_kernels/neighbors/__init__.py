"""Kernels for k-d trees, k-nearest-neighbor searches and minimum spanning trees."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("brute_force_knn", "bucket_knn", "ivf_knn", "kdtree_knn", "prim")
