"""Fast k-means, fuzzy, hierarchical and spectral clustering behind familiar interfaces."""

import lazy_loader

from fastclust._runtime import environment as _environment  # noqa: F401  (reads the environment now)

# The names in __init__.pyi load on first use, because scikit-learn takes a second to import.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# `from fastclust import *` omits the submodules: `plot` needs an optional dependency.
__all__ = sorted({*_names} - {"__version__", "fuzzy", "hierarchy", "metrics", "plot"})
