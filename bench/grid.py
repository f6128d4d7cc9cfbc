"""The sweep's grid: row counts, feature counts, k and input layouts that nothing was tuned to.

The whole grid would take days, so each call gets a few points. They are sampled without
replacement, so that every value of each axis occurs. FASTCLUST_SWEEP_SEED selects other points.
"""

import importlib
import itertools
import os
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from fastclust.bench.datasets import Data, make_blobs
from scipy import sparse

ROW_COUNTS = [100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000]
FEATURE_COUNTS = [1, 2, 5, 9, 20, 70, 200, 600, 1500]
CLUSTER_COUNTS = [2, 3, 7, 25, 90, 400, 1500, 4000]
DENSE_LAYOUTS = ["C", "Fortran", "DataFrame"]
ALL_LAYOUTS = [*DENSE_LAYOUTS, "CSR"]


@dataclass(frozen=True)
class GridPoint:
    """A shape, a number of clusters and an input layout."""

    n: int
    d: int
    k: int
    dtype: str
    layout: str

    @property
    def data(self) -> Data:
        """The point's name, and the function that generates its rows."""
        return f"{self.n:,} x {self.d} {self.dtype} {self.layout}", self.make_rows

    def make_rows(self) -> Any:
        """Generate the rows in the point's layout."""
        X = make_blobs(self.n, self.d, 12, self.dtype, seed=1)
        if self.layout == "DataFrame":
            return importlib.import_module("pandas").DataFrame(X)
        if self.layout == "CSR":
            return sparse.csr_matrix(X * (np.abs(X) > np.quantile(np.abs(X[:1000]), 0.9)))
        return np.asfortranarray(X) if self.layout == "Fortran" else X


def sample_grid(
    call: str,
    count: int,
    is_feasible: Callable[[int, int, int], bool],
    layouts: Sequence[str] = DENSE_LAYOUTS,
) -> Iterator[GridPoint]:
    """Yield `count` points for which `is_feasible(n, d, k)`, each unlike the previous ones."""
    rng = random.Random(f"{call} {os.environ.get('FASTCLUST_SWEEP_SEED', 0)}")
    grid = [
        (n, d, k)
        for n, d, k in itertools.product(ROW_COUNTS, FEATURE_COUNTS, CLUSTER_COUNTS)
        if 5 * k <= n and n * d <= 2e7 and is_feasible(n, d, k)
    ]
    rng.shuffle(grid)
    sampled: list[tuple[int, int, int]] = []
    dtypes = itertools.cycle(rng.sample(["float32", "float64"], 2))
    for layout in itertools.islice(itertools.cycle(rng.sample(layouts, len(layouts))), count):
        choices = [shape for shape in grid if layout != "CSR" or shape[1] >= 70]
        sampled.append(
            min(choices, key=lambda shape: np.equal(shape, np.reshape(sampled, (-1, 3))).sum())
        )
        yield GridPoint(*sampled[-1], next(dtypes), layout)


def limit_products(limit: float) -> Callable[[int, int, int], bool]:
    """Bound the work of a pass of every row against every center."""
    return lambda n, d, k: n * (d + 8) * (k + 8) <= limit


def limit_pairs(limit: float, max_clusters: int = 90) -> Callable[[int, int, int], bool]:
    """Bound the work of a pass over every pair of rows."""
    return lambda n, d, k: n * n * (d + 60) <= limit and k <= max_clusters
