"""The gaps between consecutive eigenvalues."""

import numpy as np

from fastclust._runtime.arrays import Array

_OFFSET = 4e-4


def compute_log_gaps(values: Array) -> Array:
    """Return the log ratios of consecutive `values`: entry k - 1 is for eigenvalues k + 1 and k.

    The offset discounts a ratio between two negligible eigenvalues.
    """
    return np.diff(np.log(values + (_OFFSET * values.mean() or 1)))
