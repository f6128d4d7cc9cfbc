"""The benchmark suite: ``python -m fastclust.bench [family] [--full]``.

A family is a module in ``cases/`` with a list ``CASES``; ``cases/kmeans.py`` is an example.
"""

from fastclust.bench.case import BenchmarkCase, Call, Implementation, Quality
from fastclust.bench.datasets import load_dataset, make_blobs

__all__ = ["BenchmarkCase", "Call", "Implementation", "Quality", "load_dataset", "make_blobs"]
