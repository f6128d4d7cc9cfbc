"""Kernels that split a cluster by 2-means, and assign rows to the leaves of a tree of splits."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("leaves", "splitting")
