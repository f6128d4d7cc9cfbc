"""Kernels that assign rows to their nearest centers and accumulate per-cluster sums."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules(
    "cluster_sums",
    "direct",
    "filtering",
    "measures",
    "quantized",
    "seeding",
    "sparse",
    "streaming",
    "triangle_inequality",
)
