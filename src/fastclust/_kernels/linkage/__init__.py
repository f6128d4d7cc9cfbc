"""Kernels that merge the closest clusters."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules(
    "center_linkage", "condensed_linkage", "contraction", "nn_chain", "triangle"
)
