"""The fused pass of fuzzy c-means: distances, memberships and weighted sums."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("factors", "fused_pass", "indices", "means")
