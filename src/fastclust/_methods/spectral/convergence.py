"""The result and the stopping criterion of the eigensolvers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust._runtime.arrays import Array

ROUNDING_ERROR = {"float32": 1e-13, "float64": 1e-15}  # in an estimate of an eigenvalue's error


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    vectors: Array
    converged: bool
    next_value: float = 0.0
    """An estimate of the next eigenvalue; 0 if unknown."""


def compute_max_error(values: Array, n_pairs: int, tol: float, dtype: np.dtype[Any]) -> float:
    """Return tol² times eigenvalue number `n_pairs`, plus rounding.

    An error estimate is too low by the relative gap to the block's last eigenvalue, and is compared
    with that gap. So where the gap is under 0.1 the bound shrinks with its square, and as the gap
    tends to 0, the true error stays below (3·tol)² of it.
    """
    last, largest = float(values[n_pairs - 1]), float(values[-1])
    gap = (largest - last) / largest if largest else 1.0
    factor = min(max(gap * (3 + 70 * gap), 0.2 if dtype == np.float32 else 0.0), 1)
    rounding = ROUNDING_ERROR[dtype.name] * (1 + 10 * largest)
    return (tol * factor) ** 2 * max(last, 1e-3 * largest) + rounding
