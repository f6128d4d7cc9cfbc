"""Kernels for tree traversal, connectivity-constrained linkage and pairwise-median linkage."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("leaf_order")
