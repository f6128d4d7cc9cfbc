"""Kernels for affinity graphs and their eigenvectors."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("eigenblocks")
