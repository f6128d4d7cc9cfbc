"""Precomputed distance matrices."""

from typing import Any, Self

import numpy as np

from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances.space import Indexer, Space, split_range
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite, compute_safe_scale
from fastclust._runtime.threads import run_tasks


class PrecomputedSpace(Space):
    """A distance matrix, held in `rows`, which may be the caller's array."""

    symmetric = False

    def __init__(self, matrix: Array, name: str, query_columns: Array | None = None) -> None:
        super().__init__("precomputed", matrix)
        self.name = name
        self.pair_work = 8.0
        self._query_columns = query_columns  # in a query space, the columns to read

    @property
    def n_columns(self) -> int:
        return self.rows.shape[1] if self._query_columns is None else len(self._query_columns)

    def export_state(self) -> dict[str, Any]:
        columns = self._get_source_indices(slice(None)).copy()
        # These keys are part of the pickle format.
        return {"metric": self.metric, "width": self.n_features, "columns": columns}

    def take(self, indices: Array) -> Self:
        subspace = type(self)(self.rows[np.ix_(indices, indices)], self.name)
        subspace._source_indices, subspace.n_features = (
            self._get_source_indices(indices),
            self.n_features,
        )
        return subspace

    def rescale(self) -> Self:
        if self._query_columns is not None:
            return self  # no row of a query bounds the other rows' magnitudes
        # Sums are float64, and by the triangle inequality one row bounds all distances.
        factor = compute_safe_scale(check_finite(self.rows[0]), np.float64)
        return self if factor >= 1 else type(self)(self.rows * factor, self.name)

    def check_zero_diagonal(self) -> None:
        is_invalid = self.rows.diagonal() > 100 * np.finfo(self.dtype).eps
        if is_invalid.any():
            raise ValueError(
                "The precomputed distance matrix contains non-zero elements on the diagonal, first "
                f"in row {is_invalid.argmax()}. Use np.fill_diagonal({self.name}, 0)."
            )

    def check_symmetric(self) -> None:
        if pair := self.find_asymmetry():
            raise ValueError(
                f"The precomputed distances {self.name} are not symmetric: they differ for {pair}."
            )

    def find_asymmetry(self) -> str:
        """Describe a pair of rows whose two distances differ beyond rounding, or return ""."""
        parts = split_range(self.n_rows, 256)

        def compare_strip(index: int) -> str:
            rows = parts[index]
            for columns in parts[index:]:
                upper = self.rows[rows, columns]
                lower = np.empty(upper.shape, self.dtype)
                blocks.copy_transposed(self.rows[columns, rows], lower)
                if (upper != lower).any():
                    is_invalid = _find_mismatches(upper, lower)
                    if is_invalid.any():
                        return self._format_pair(rows, columns, is_invalid)
            return ""

        return next(filter(None, run_tasks(compare_strip, range(len(parts)))), "")

    def _fill_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        if self._query_columns is not None:
            columns = self._query_columns[columns]
        if isinstance(rows, slice) or isinstance(columns, slice):
            out[...] = self.rows[rows, columns]
        else:
            out[...] = self.rows[np.ix_(rows, columns)]


def _find_mismatches(upper: Array, lower: Array) -> Array:
    """Return a mask of where `upper` and `lower` differ by more than rounding error.

    Small distances may have the absolute error of large ones, but not that of huge sentinel values.
    """
    differences = np.abs(upper - lower)
    is_invalid: Array = differences > 1e-3 * upper
    if is_invalid.any() and upper.any():
        is_invalid &= differences > min(1e-3 * upper.max(), 0.1 * np.median(upper[upper > 0]))
    return is_invalid
