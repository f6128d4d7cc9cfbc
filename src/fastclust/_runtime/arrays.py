"""Names for the array types in signatures."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any
"""A 2-D array or a SciPy CSR matrix."""
