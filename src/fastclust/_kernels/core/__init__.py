"""What every family of kernels shares: vectors, tiles, rows, metrics and worker threads."""

from fastclust._kernels import vector_modules

__getattr__ = vector_modules("rowwise", "scans")
