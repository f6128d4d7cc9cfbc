"""Metrics with a kernel, for dense and for CSR rows."""

import math
from copy import copy
from typing import Any, Self

import numpy as np

from fastclust._kernels.core import scans
from fastclust._kernels.core.rows import Rows
from fastclust._kernels.pairwise import blocks, sparse_blocks
from fastclust._methods.distances.metrics import (
    CANBERRA,
    COSINE,
    EUCLIDEAN,
    JACCARD,
    METRICS,
    SQEUCLIDEAN,
)
from fastclust._methods.distances.space import Indexer, Space, as_index_array, split_range
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import compute_safe_scale
from fastclust._runtime.opening import require_comparable
from fastclust._runtime.shards import Shard
from fastclust._runtime.threads import run_blocks


def _sample_rows(rows: Matrix) -> Array:
    return Rows(rows, np.float64).take(np.linspace(0, rows.shape[0] - 1, 32))


class KernelSpace(Space):
    """Prepared rows whose kernel distances, times `scale`, are the metric's distances.

    `max_abs` is the maximum absolute value in the rows. Rows of extreme magnitude are converted to
    float64 and, if that is not enough, multiplied by a power of two.
    """

    def __init__(
        self,
        metric: str,
        params: dict[str, Any],
        max_abs: float,
        rows: Matrix,
        others: Matrix | None = None,
    ) -> None:
        self.spec = METRICS[metric]
        self.code, degree = self.spec.code, self.spec.degree
        self.params, self.p = params, params.get("p", 2.0)
        self.scale = self._factor = 1.0
        if (degree or self.code == CANBERRA) and compute_safe_scale(max_abs, rows.dtype) != 1:
            self._factor = compute_safe_scale(max_abs, np.float64) if degree else 1.0
            if self._factor < 1 and self.code in (EUCLIDEAN, SQEUCLIDEAN):
                fitted = None if others is None else _sample_rows(others)
                require_comparable(Shard(Rows(rows, np.float64, self._factor)), fitted)
            rows = rows.astype(np.float64) * self._factor
            others = None if others is None else others.astype(np.float64) * self._factor
            self.scale = math.prod([1 / self._factor] * degree)
        super().__init__(metric, rows, others)
        self.pair_work *= self.spec.relative_cost

    def rescale(self) -> Self:
        if self.scale == 1:
            return self
        space = copy(self)
        space.scale = 1.0
        return space

    def export_state(self) -> dict[str, Any]:
        params = {name: copy(value) for name, value in self.params.items()}
        rows = self.rows * (1 / self._factor)
        return {"metric": self.metric, "params": params, "rows": rows, "on_kernels": True}

    def find_zero_rows(self, rows: Matrix) -> Array:
        """Return a mask of the `rows` that are all zero and kept by `keep_zero_rows`."""
        if not self.params.get("keep_zero_rows"):
            return np.zeros(rows.shape[0], bool)
        return np.asarray((rows != 0).sum(axis=1)).ravel() == 0

    def _postprocess_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        if self.params.get("keep_zero_rows"):
            out[self.find_zero_rows(self.rows[rows])] = 1
            out[:, self.find_zero_rows(self.others[columns])] = 1
            self._zero_diagonal(rows, columns, out)
        if self.scale == 1:
            return
        with np.errstate(over="ignore", under="ignore"):
            # One factor at a time, because the square of the factor may be out of range.
            for _ in range(self.spec.degree):
                out /= self._factor
        if np.isinf(out).any():
            pair = self._format_pair(rows, columns, np.isinf(out))
            raise ValueError(
                f"The distance between {pair} is too large to be finite; scale the data."
            )


class VectorSpace(KernelSpace):
    """Dense C-contiguous rows, on the SIMD kernels."""

    def _fill_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        points = np.ascontiguousarray(self.rows[rows])
        blocks.fill(points, Rows(self.others[columns], self.dtype), self.code, self.p, out)
        self._postprocess_block(rows, columns, out)

    def convert_to_float32(self) -> VectorSpace | None:
        """Return a float32 space of the offsets from the first row, or None if it has no benefit.

        A distance then has an error of about 1e-7 times its two rows' distances from the first row.
        """
        rows = self.rows
        is_large = self.n_features >= 32 and rows.size * self.n_rows >= 2**22
        is_shift_invariant = self.spec.degree or self.code == COSINE
        if self.dtype == np.float32 or not (is_large and is_shift_invariant):
            return None
        if self.find_zero_rows(rows).any():
            return None
        offsets = np.empty(rows.shape, np.float32)

        def subtract_first_row(start: int, stop: int) -> float:
            with np.errstate(over="ignore"):
                np.subtract(rows[start:stop], rows[0], out=offsets[start:stop])
            return scans.find_max_abs(offsets[start:stop].ravel())

        max_abs = float(np.max(run_blocks(subtract_first_row, len(rows), 32 * self.n_features)))
        if not max_abs > 0 or compute_safe_scale(max_abs, np.float32) != 1:
            return None
        return VectorSpace(str(self.metric), {"p": self.p}, max_abs, offsets)

    def compute_paired(self, rows: Array, columns: Array) -> Array:
        is_shift_invariant = self.code not in (JACCARD, CANBERRA)
        if not is_shift_invariant or self.scale != 1 or self.params.get("keep_zero_rows"):
            return super().compute_paired(rows, columns)
        out, origin = np.empty(len(rows), self.dtype), np.zeros((1, self.n_features), self.dtype)

        def measure_pairs(part: slice) -> None:
            differences = self.rows.take(rows[part], 0) - self.others.take(columns[part], 0)
            blocks.fill(origin, Rows(differences, self.dtype), self.code, self.p, out[None, part])

        self.run(measure_pairs, split_range(len(rows), 1 + 2**16 // self.n_features))
        return out


class SparseSpace(KernelSpace):
    """CSR rows under a metric whose record has `supports_sparse`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pair_work = 32 + self.rows.nnz / self.n_rows

    def choose_block_size(self, max_side: int) -> int:
        # Each block builds an inverted index, whose cost only large blocks amortize.
        return super().choose_block_size(4 * max_side)

    def _fill_block(self, rows: Indexer, columns: Indexer, out: Array) -> None:
        sparse_blocks.fill_distances(
            Rows(self.rows, self.dtype),
            as_index_array(rows, self.n_rows),
            Rows(self.others, self.dtype),
            as_index_array(columns, self.n_columns),
            self.metric != "cityblock",
            self.metric == "euclidean",
            out,
        )
        if self.metric == "cosine":
            out *= 0.5
        self._postprocess_block(rows, columns, out)
