"""Detection of constant columns, for all code that divides by a column's variance or range."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import get_float_dtype

# The largest range that counts as rounding error, in machine epsilons of the column's magnitude,
# by item size. Float32 has fewer digits, so its tolerance is smaller.
_MAX_RANGE_IN_EPSILONS = {4: 8, 8: 256}


def is_constant_range(low: ArrayLike, high: ArrayLike, dtype: DTypeLike) -> Array:
    """Return, elementwise, whether a minimum `low` and a maximum `high` differ only by rounding.

    `dtype` is the type in which the caller's data is stored. Integers are exact, also when they
    are stored as floats, so they are constant only if equal.
    """
    low, high = np.asarray(low), np.asarray(high)
    if np.dtype(dtype).kind != "f":
        return np.asarray(low == high)
    limits = np.finfo(get_float_dtype(dtype))
    epsilon = float(limits.eps)
    low, high = low.astype(np.float64), high.astype(np.float64)
    magnitude = np.maximum(np.abs(low), np.abs(high))
    tolerance = _MAX_RANGE_IN_EPSILONS[limits.dtype.itemsize] * epsilon * magnitude
    are_integers = (low == np.rint(low)) & (high == np.rint(high)) & (magnitude <= 2 / epsilon)
    return np.asarray((low == high) | ((high / 2 - low / 2 <= tolerance / 2) & ~are_integers))


def find_constant_columns(X: Matrix) -> Array:
    """Return a Boolean mask of the constant columns of a finite array or CSR matrix."""
    low, high = X.min(axis=0), X.max(axis=0)
    if not isinstance(X, np.ndarray):
        low, high = low.toarray().ravel(), high.toarray().ravel()
    return is_constant_range(low, high, X.dtype)
