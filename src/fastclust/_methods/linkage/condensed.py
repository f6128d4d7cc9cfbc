"""The layout and checks of a condensed distance matrix: the upper triangle, row by row."""

import math
from functools import partial

import numpy as np

from fastclust._kernels.linkage import triangle
from fastclust._methods.distances.validation import compute_rounding_tolerance
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.threads import run_blocks

_MIN_SQUARABLE = 1e-150
_SCAN_BLOCK_SIZE = 2**15


def get_condensed_slice(rows: slice, n: int) -> slice:
    """Return the slice of a condensed matrix of `n` rows that holds the entries of `rows`."""
    return slice(*(i * (2 * n - i - 1) // 2 for i in (rows.start, rows.stop)))


def count_rows(distances: Array, name: str) -> int:
    """Return the number of rows of the condensed `distances`; errors call it `name`."""
    n = (1 + math.isqrt(1 + 8 * distances.size)) // 2
    if distances.ndim != 1 or n < 2 or n * (n - 1) // 2 != distances.size:
        raise ValueError(
            f"{name} must be a condensed distance matrix, whose length is n(n-1)/2 for n >= 2 "
            f"rows; its shape is {distances.shape}."
        )
    return n


def check_squares(distances: Array, name: str, scale: float) -> None:
    """Raise if the square of a positive one of `distances`, times `scale`, would underflow."""
    for first in range(0, len(distances), _SCAN_BLOCK_SIZE):
        block = distances[first : first + _SCAN_BLOCK_SIZE]
        underflowing = block[(block > 0) & (block < _MIN_SQUARABLE / scale)]
        if len(underflowing):
            raise ValueError(
                f"{name} has distances too far apart in size to be squared: {underflowing[0]} and "
                f"{distances.max()}. Lower the largest ones."
            )


def check_condensed(distances: Array, name: str, n: int) -> tuple[Array, float]:
    """Return the distances of n rows as contiguous float64, and the largest of them.

    Raise, naming the rows, unless all are finite and non-negative. Values that are negative only
    by rounding become 0 in a copy; `distances` is never modified.
    """
    checked = np.ascontiguousarray(distances, np.float64)
    largest = _find_maximum(checked)
    if largest < math.inf:
        return checked, largest
    index = int(checked.argmin())  # the first NaN, if there is one
    if math.isfinite(checked[index]) and checked.max() == math.inf:
        index = int(checked.argmax())
    value = checked[index]
    if math.isfinite(value) and -value <= compute_rounding_tolerance(checked, distances.dtype):
        if np.may_share_memory(checked, distances):
            require_memory(2 * checked.nbytes, f"{name} with a copy", f"Clip {name} at zero.")
            checked = checked.copy()
        np.maximum(checked, 0, out=checked)
        return checked, _find_maximum(checked)
    ends = np.arange(n - 1, 0, -1).cumsum()
    row = np.searchsorted(ends, index, "right")
    raise ValueError(
        f"{name} has the {'negative' if math.isfinite(value) else 'non-finite'} distance {value} "
        f"between rows {row} and {n - ends[row] + index}; a condensed distance matrix must contain "
        "only finite values of at least zero."
    )


def _find_maximum(distances: Array) -> float:
    """Return the largest value, or infinity if any is negative or NaN."""
    return max(run_blocks(partial(triangle.find_maximum, distances), len(distances), 8))
