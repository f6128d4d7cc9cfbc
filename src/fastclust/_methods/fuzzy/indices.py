"""Validity indices of a fuzzy partition, for comparing fits with the same m."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.fuzzy import indices
from fastclust._methods.fuzzy.model import compute_min_center_distance
from fastclust._methods.fuzzy.prediction import scale_to_model
from fastclust._methods.fuzzy.step import run_pass
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import (
    as_matrix,
    check_array,
    check_finite,
    compute_safe_scale,
    get_float_dtype,
)
from fastclust._runtime.opening import open_shards
from fastclust._runtime.options import check_number
from fastclust._runtime.threads import run_blocks

_SUM_TOLERANCE = 0.02  # accepts memberships that were rounded to two decimals
_ELEMENT_WORK, _LOG_WORK = 16, 48


class _MembershipStatistics(NamedTuple):
    memberships: Rows
    max_value: float
    coefficient: float
    entropy: float


def _summarize(
    U: Any, name: str = "U", *, sum_to_one: bool = True, with_entropy: bool = False
) -> _MembershipStatistics:
    U = as_matrix(U, name)
    memberships, n_rows = Rows(U, get_float_dtype(U.dtype)), len(U)
    if sum_to_one:
        min_sum, max_sum = 1 - _SUM_TOLERANCE, 1 + _SUM_TOLERANCE
    else:
        min_sum, max_sum = float(np.finfo(memberships.dtype).smallest_subnormal), math.inf

    def summarize_block(start: int, stop: int) -> tuple[int, float, float, float]:
        return indices.summarize_memberships(
            memberships, start, stop, min_sum, max_sum, with_entropy
        )

    max_value = squares = bits = 0.0
    work = U.shape[1] * (_LOG_WORK if with_entropy else _ELEMENT_WORK)
    for invalid_row, block_max, block_squares, block_bits in run_blocks(
        summarize_block, n_rows, work
    ):
        if invalid_row >= 0 or block_max == math.inf:
            _raise_invalid_row(U, name, invalid_row)
        max_value, squares, bits = (
            max(max_value, block_max),
            squares + block_squares,
            bits + block_bits,
        )
    return _MembershipStatistics(
        memberships, max_value, squares / n_rows, bits * math.log(2) / n_rows
    )


def _raise_invalid_row(U: Array, name: str, row: int) -> None:
    check_finite(U, name)
    if U[row].min() < 0:
        raise ValueError(f"{name} has a negative membership for sample {row}.")
    raise ValueError(
        f"The memberships of sample {row} in {name} sum to {sum(U[row].tolist()):g}, not 1. "
        f"Is {name} transposed?"
    )


def check_memberships(U: Any, name: str = "U", *, sum_to_one: bool = True) -> Rows:
    """Return `U` as Rows, checking that it is finite and non-negative, with positive row sums."""
    memberships, max_value, *_ = _summarize(U, name, sum_to_one=sum_to_one)
    return Rows(memberships.data, memberships.dtype, compute_safe_scale(max_value, np.float32))


def partition_coefficient(U: ArrayLike) -> float:
    """Compute Bezdek's partition coefficient, Σ u² / n.

    It is 1 for a hard partition and 1 / c when every membership is 1 / c. Higher is better.

    Parameters
    ----------
    U : array-like of shape (n_samples, n_clusters)
        Memberships, each row summing to 1.

    Examples
    --------
    >>> from fastclust.metrics import partition_coefficient
    >>> partition_coefficient([[1, 0], [0.5, 0.5]])
    0.75
    """
    return _summarize(U).coefficient


def partition_entropy(U: ArrayLike) -> float:
    """Compute Bezdek's partition entropy, -Σ u ln u / n.

    It is 0 for a hard partition and ln c when every membership is 1 / c. Lower is better.

    Parameters
    ----------
    U : array-like of shape (n_samples, n_clusters)
        Memberships, each row summing to 1.

    Examples
    --------
    >>> from fastclust.metrics import partition_entropy
    >>> round(partition_entropy([[1, 0], [0.5, 0.5]]), 4)
    0.3466
    """
    return _summarize(U, with_entropy=True).entropy


def xie_beni_score(X: ArrayLike, U: ArrayLike, centers: ArrayLike, m: float = 2.0) -> float:
    """Compute the Xie-Beni index: Σ uᵐ d² / n over the minimum squared distance of two centers.

    Distances are Euclidean. Lower is better, and centers that coincide give infinity.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    U : array-like of shape (n_samples, n_clusters)
        Memberships, each row summing to 1.
    centers : array-like of shape (n_clusters, n_features)
        At least two.
    m : float, default=2
        The fuzzifier, at least 1.

    Examples
    --------
    >>> from fastclust.metrics import xie_beni_score
    >>> U = [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> xie_beni_score([[0], [2], [10], [12]], U, [[1], [11]])
    0.01
    """
    points = check_array(centers, "centers", min_rows=2)
    shard, model, _ = scale_to_model(open_shards(X, None, points), points, check_number(m, "m", 1))
    memberships, expected = check_memberships(U), (shard.n_rows, len(points))
    if memberships.data.shape != expected:
        raise ValueError(
            f"U has shape {memberships.data.shape}, expected {expected}: one row per row of X "
            "and one column per center."
        )
    objective = run_pass(shard, model, memberships, with_sums=False).objective
    min_distance = compute_min_center_distance(model)
    return objective / shard.n_rows / min_distance if min_distance else math.inf
