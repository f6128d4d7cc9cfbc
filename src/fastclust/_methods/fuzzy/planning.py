"""The choice among the implementations of a fuzzy c-means pass.

| implementation | distances | weighted sums |
|---|---|---|
| sparse | stored CSR values, lanes over clusters | the same |
| rows | tile product | row-major rows, lanes over features |
| tiles | tile product | the chunk's tiles, lanes over rows |
| narrow | rows held in registers | as tiles |

Each of them computes the membership weights directly, or as logarithms if they may underflow.
"""

import math
from dataclasses import dataclass
from typing import Literal

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.fuzzy import fused_pass
from fastclust._runtime.arrays import Array

_MAX_SPARSE_DENSITY = 0.1  # denser CSR rows are faster to process as dense rows
_MIN_ROW_VECTORS = 2  # "rows" needs this many vectors of features
_MAX_NARROW_FEATURES = 4

# The direct form flushes weights below 2 ** -100 to zero. A typical weight is c ** -m.
_MIN_LOG2_WEIGHT = -30
_MIN_CLUSTER_WEIGHT_RATIO = 1e-12

# Costs, in multiply-adds.
_SPARSE_ENTRY_WORK = 8  # a stored value, relative to a dense one
_LOAD_WORK = 8  # loading and transposing a value
_SQUARE_WORK, _POWER_WORK = 16, 80  # a membership for m = 2, and for any other m

type Implementation = Literal["sparse", "rows", "tiles", "narrow"]


@dataclass(slots=True)  # not frozen, which is slower to construct; every pass makes one
class PassPlan:
    implementation: Implementation
    is_float32: bool
    row_work: float  # approximate multiply-adds per row


def plan_pass(rows: Rows, n_clusters: int, m: float, factor: Array | None) -> PassPlan:
    """Choose the implementation and float type for `rows`, under the norm's `factor`."""
    n_values: float = rows.n_features
    factor_ndim = 0 if factor is None else factor.ndim
    is_float32 = factor is None and rows.dtype.itemsize == 4
    n_stored = rows.data.nnz / max(len(rows), 1) if rows.is_sparse else n_values

    implementation: Implementation
    if factor_ndim < 2 and n_stored < _MAX_SPARSE_DENSITY * n_values:
        implementation, is_float32, n_values = "sparse", False, _SPARSE_ENTRY_WORK * n_stored
    elif factor_ndim == 3:
        implementation = "tiles"  # scatter matrices are summed from tiles
    elif n_values * (4 if is_float32 else 8) >= _MIN_ROW_VECTORS * fused_pass.VECTOR_BYTES:
        implementation = "rows"
    elif factor is None and n_values <= _MAX_NARROW_FEATURES:
        implementation = "narrow"
    else:
        implementation = "tiles"

    membership_work = _SQUARE_WORK if m == 2 else _POWER_WORK
    row_work = n_clusters * (2 * n_values + membership_work) + _LOAD_WORK * n_values
    if factor is not None and factor.ndim > 1:
        row_work += 2 * factor.size
    return PassPlan(implementation, is_float32, row_work)


def needs_log_domain(n_clusters: int, m: float, has_given_memberships: bool) -> bool:
    """Return True if the membership weights are expected to underflow in the direct form."""
    return (has_given_memberships and m != 2) or -m * math.log2(n_clusters) <= _MIN_LOG2_WEIGHT


def may_have_underflowed(weight_in_clusters: list[float]) -> bool:
    """Return True if a direct pass left a cluster so little weight that it must be repeated."""
    return not min(weight_in_clusters) > _MIN_CLUSTER_WEIGHT_RATIO * max(weight_in_clusters)
