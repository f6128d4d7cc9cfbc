"""Kernels for pairwise distances and their reductions."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("blocks", "moments", "sums", "swaps")
