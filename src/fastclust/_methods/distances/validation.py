"""Validation of precomputed distances and affinities, shared by all methods and scores."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastclust._methods.distances.matrix_kind import is_distance_like, is_similarity_like
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_array, get_float_dtype, is_sparse
from fastclust._runtime.memory import require_memory
from fastclust._runtime.threads import run_blocks

_ROUNDING_IN_EPSILONS = 64
_SAMPLED_VALUES = 1024
_SIMILARITY_ADVICE = (
    "Convert similarities to distances first, for example with 1 - S or S.max() - S, or pass them "
    "to SpectralClustering(affinity='precomputed')."
)


def check_distances(
    X: Any,
    name: str = "X",
    *,
    dtype: DTypeLike | None = None,
    n_columns: int | None = None,
    sparse: bool = False,
) -> Matrix:
    """Return X as a float matrix of finite, non-negative distances. X is never modified.

    X must be square, and neither triangular nor a matrix of similarities. With `n_columns`, it
    instead holds the distances from new rows to that many training rows. If `sparse` is True, a
    sparse X is returned as CSR, and only its stored entries are distances.
    """
    matrix = _check_matrix(X, name, "distance", dtype, n_columns, sparse)
    if n_columns is not None:
        return matrix
    if _has_dominant_diagonal(matrix):
        raise ValueError(
            f"{name} looks like a similarity (affinity) matrix, but precomputed distances are "
            "expected: it contains non-zero elements on the diagonal, which on average exceed the "
            f"other elements. {_SIMILARITY_ADVICE}"
        )
    if is_sparse(matrix):
        return matrix
    _check_both_triangles(matrix, name)
    if is_similarity_like(matrix):
        raise ValueError(
            f"{name} looks like a similarity (affinity) matrix with a zero diagonal, but "
            "precomputed distances are expected: its largest elements join the rows that are most "
            f"alike. {_SIMILARITY_ADVICE}"
        )
    return matrix


def check_affinities(X: Any, name: str = "X", *, n_columns: int | None = None) -> Matrix:
    """Return X as a dense or CSR float matrix of finite, non-negative affinities.

    X must be square, and not a matrix of distances. With `n_columns`, it instead holds the
    affinities of new rows to that many training rows. X is never modified.
    """
    matrix = _check_matrix(X, name, "affinity", None, n_columns, sparse=True)
    if n_columns is None and is_distance_like(matrix):
        raise ValueError(
            f"{name} looks like a distance matrix, but precomputed affinities (similarities) are "
            "expected: its diagonal is zero, and its largest elements join the rows that are least "
            "alike. Pass distances to SpectralClustering(metric='precomputed'), or convert them, "
            "for example with np.exp(-D / D.mean()). If these are affinities, set the diagonal, "
            "which is otherwise ignored, to their maximum."
        )
    return matrix


def compute_rounding_tolerance(values: Array, dtype: DTypeLike) -> float:
    """Return how far below zero rounding can take an element of the vector `values`.

    `dtype` is the type in which the caller supplied the values.
    """
    epsilon = float(np.finfo(get_float_dtype(dtype)).eps)
    sample = values[:: 1 + len(values) // _SAMPLED_VALUES]
    positive = np.sort(sample[sample > 0])
    # The median, unlike the maximum, ignores huge "never merge" sentinels.
    median = float(positive[(len(positive) - 1) // 2]) if len(positive) else 0.0
    # 1 - similarity errs by epsilons of 1, and may have been computed in float32.
    float32_error = _ROUNDING_IN_EPSILONS * float(np.finfo(np.float32).eps)
    tolerance = max(
        _ROUNDING_IN_EPSILONS * epsilon * median, min(float32_error, 1e-3 * float(values.max()))
    )
    # If all rows are duplicates, only its being a multiple of epsilon identifies that error.
    error = -float(values.min())
    if error <= _ROUNDING_IN_EPSILONS * epsilon and error % epsilon == 0:
        return max(tolerance, error)
    return tolerance


def _check_matrix(
    X: Any, name: str, quantity: str, dtype: DTypeLike | None, n_columns: int | None, sparse: bool
) -> Matrix:
    """Check shape and range. Values that are negative only by rounding become 0 in a copy."""
    matrix = check_array(X, name, dtype=dtype, sparse=sparse)
    if n_columns is None and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"The precomputed {quantity} matrix {name} must be square; got shape {matrix.shape}."
        )
    if n_columns not in (None, matrix.shape[1]):
        raise ValueError(
            f"The precomputed {quantity} matrix {name} must have a column for each of the "
            f"{n_columns} training rows; got shape {matrix.shape}."
        )
    values = _get_values(matrix)
    minimum = min(run_blocks(lambda a, b: values[a:b].min(initial=0), len(values), 8), default=0)
    if minimum >= 0:
        return matrix
    tolerance = compute_rounding_tolerance(values, matrix.dtype)
    if -minimum > tolerance:
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        is_similarity = quantity == "distance" and matrix.diagonal().min() > tolerance
        advice = f" It looks like a similarity matrix. {_SIMILARITY_ADVICE}" * bool(is_similarity)
        raise ValueError(
            f"Negative values in data: {name} has the negative {quantity} {minimum:g} at "
            f"row {row}, column {column}.{advice}"
        )
    require_memory(2 * values.nbytes, f"{name} with a copy", f"Clip {name} at zero in place.")
    matrix = matrix.copy()
    np.maximum(_get_values(matrix), 0, out=_get_values(matrix))
    if n_columns is None and not is_sparse(matrix) and matrix.diagonal().max() <= tolerance:
        np.fill_diagonal(matrix, 0)
    return matrix


def _get_values(matrix: Matrix) -> Array:
    """Return a flat view of the stored elements."""
    values: Array = matrix.data[: matrix.nnz] if is_sparse(matrix) else matrix.reshape(-1)
    return values


def _has_dominant_diagonal(matrix: Matrix) -> bool:
    """Return whether the diagonal's mean exceeds the matrix's, as it does for every kernel."""
    diagonal, values = matrix.diagonal(), _get_values(matrix)
    if diagonal.max() <= _ROUNDING_IN_EPSILONS * np.finfo(matrix.dtype).eps:
        return False
    with np.errstate(over="ignore"):
        return bool(diagonal.mean(dtype=np.float64) > (1 + 1e-9) * values.mean(dtype=np.float64))


def _check_both_triangles(matrix: Array, name: str) -> None:
    """Raise if exactly one triangle of a square matrix is all zero."""
    if matrix[0, -1] and matrix[-1, 0]:
        return
    has_upper = any(row[index + 1 :].any() for index, row in enumerate(matrix))
    has_lower = any(row[:index].any() for index, row in enumerate(matrix))
    if has_upper != has_lower:
        raise ValueError(
            f"The precomputed distance matrix {name} is triangular, not symmetric: its "
            f"{'lower' if has_upper else 'upper'} triangle is all zero. Pass {name} + {name}.T."
        )
