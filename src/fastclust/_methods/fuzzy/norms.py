"""The norm matrix A in d² = (x - v)ᵀ A (x - v), stored as a lower triangular F with A = FᵀF.

The adaptive norm is from Gustafson and Kessel, "Fuzzy clustering with a fuzzy covariance matrix"
(1979).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastclust._kernels.fuzzy import factors
from fastclust._methods.constant_columns import is_constant_range
from fastclust._methods.fuzzy.model import Model, split_by_cache_size
from fastclust._methods.fuzzy.step import PassResult, run_pass
from fastclust._methods.kmeans.sampling import compute_total_weight
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.options import check_choice
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import run_blocks

NORMS = ("euclidean", "diagonal", "mahalanobis", "adaptive")

_MIN_RESIDUAL_VARIANCE = 1e-12  # minimum fraction of a column's variance that earlier columns leave


class Moments:
    """The weighted mean and second moments of all rows, each computed on first use."""

    def __init__(self, shards: Shards) -> None:
        self.shards = shards

    @cached_property
    def mean(self) -> Array:
        """The mean, of shape (1, d). A second pass about the first result restores precision."""
        mean = np.zeros((1, self.shards.n_features))
        for _ in range(2):
            mean = run_pass(self.shards, Model(mean, 2)).compute_means()
        return mean

    def compute_variance(self, factor: Array | None) -> float:
        """Return the mean squared distance from the mean, in the norm of `factor`."""
        step = run_pass(self.shards, Model(self.mean, 2, factor), with_sums=False)
        return step.objective / float(step.weight_in_clusters[0])

    @cached_property
    def covariance(self) -> Array:
        identity = np.eye(self.shards.n_features)[None]
        covariance: Array = run_pass(
            self.shards, Model(self.mean, 2, identity)
        ).compute_covariances()[0]
        return covariance

    @cached_property
    def standardizer(self) -> Array:
        """The inverse standard deviation of each column, or zero for a constant column."""
        total_weight, offsets, squares = map(
            sum, zip(*self.shards.map(_sum_deviations, self.mean[0]), strict=True)
        )
        deviations = np.sqrt(np.maximum(squares / total_weight - (offsets / total_weight) ** 2, 0))
        # One deviation on each side approximates the range, which the pass does not record.
        low, high = self.mean[0] - deviations, self.mean[0] + deviations
        varies = ~is_constant_range(low, high, self.shards.dtype)
        return np.divide(1, deviations, out=np.zeros(self.shards.n_features), where=varies)


def _sum_deviations(shard: Shard, mean: Array) -> tuple[float, Array, Array]:
    """Return the total weight, and each column's weighted sums of x - `mean` and of its square."""
    rows = shard.rows

    def sum_range(start: int, stop: int) -> Array:
        weights = np.ones(stop - start) if shard.weights is None else shard.weights[start:stop]
        if not rows.is_sparse:
            offsets = rows.read(start, stop) - mean
            return np.stack(
                [np.einsum("i,ij->j", weights, terms) for terms in (offsets, offsets**2)]
            )
        part = rows.data[start:stop]
        weights = np.repeat(weights, np.diff(part.indptr))
        offsets = part.data.astype(np.float64) * rows.scale - mean[part.indices]
        terms = weights * offsets, weights * offsets**2, weights
        return np.stack([np.bincount(part.indices, term, rows.n_features) for term in terms])

    def sum_block(start: int, stop: int) -> Any:
        return sum(
            sum_range(*bounds)
            for bounds in split_by_cache_size(start, stop, math.ceil(values_per_row))
        )

    total_weight = compute_total_weight(shard)
    if not len(rows):
        return total_weight, np.zeros(rows.n_features), np.zeros(rows.n_features)
    values_per_row = max(rows.data.nnz / len(rows), 1) if rows.is_sparse else rows.n_features
    sums: Any = sum(run_blocks(sum_block, len(rows), 64 * values_per_row))
    zero_weight = total_weight - sums[2] if rows.is_sparse else 0
    return total_weight, sums[0] - zero_weight * mean, sums[1] + zero_weight * mean**2


@dataclass(frozen=True)
class Norm:
    """The norm of a fit.

    `factor` is None, a diagonal or a matrix. The caller's F is `factor` × 2 ** `log_gain`, which
    can overflow for tiny data. An adaptive norm has one matrix per cluster in its models, and
    `factor` then only standardizes the columns, for seeding and for the stopping rule.
    """

    moments: Moments
    factor: Array | None
    log_gain: int = 0
    adaptive: bool = False

    @property
    def unit(self) -> float:
        return compute_distance_unit(self.log_gain, self.moments.shards.scale)

    @cached_property
    def mean_variance(self) -> float:
        """The mean variance of the whitened columns."""
        return self.moments.compute_variance(self.factor) / self.moments.shards.n_features

    def whiten(self, points: Array) -> Array:
        """Transform `points` so that Euclidean distances between them equal the norm's."""
        if self.factor is None:
            return points
        return points * self.factor if self.factor.ndim == 1 else points @ self.factor.T

    def unwhiten(self, points: Array) -> Array:
        if self.factor is None:
            return np.ascontiguousarray(points, np.float64)
        if self.factor.ndim == 2:
            return np.ascontiguousarray(np.linalg.solve(self.factor, points.T).T)
        means = np.repeat(self.moments.mean, len(points), axis=0)
        return np.divide(points, self.factor, out=means, where=self.factor > 0)

    def make_initial_model(self, centers: Array, m: float) -> Model:
        if self.factor is None or not self.adaptive:
            return Model(centers, m, self.factor)
        diagonals = np.tile(np.diag(self.factor), (len(centers), 1, 1))
        return Model(centers, m, factors.normalize_volumes(diagonals))

    def compute_next_model(self, step: PassResult) -> Model:
        model = step.model
        if self.factor is None or not self.adaptive:
            return Model(step.compute_means(), model.m, model.factor)
        adapted = factors.compute_adaptive_factors(step.compute_covariances(), self.factor)
        return Model(step.compute_means(), model.m, adapted)

    def compute_shift(self, old: Model, new: Model) -> Array:
        """Return the shift from `old` to `new`, as a vector whose squared norm `tol` bounds."""
        center_shifts = self.whiten(new.centers - old.centers).ravel()
        if not self.adaptive or self.factor is None or old.factor is None or new.factor is None:
            return center_shifts
        # The norm matrices can still be rotating after the centers have converged.
        old_shapes = factors.compute_shapes(old.factor, self.factor)
        new_shapes = factors.compute_shapes(new.factor, self.factor)
        return np.concatenate([center_shifts, (new_shapes - old_shapes).ravel()])


def _compute_mahalanobis_factor(moments: Moments) -> Array:
    advice = "Drop such columns, or use norm='diagonal' or 'adaptive'."
    standardizer = moments.standardizer
    if not standardizer.all():
        raise ValueError(
            f"norm='mahalanobis' needs the covariance of X, which is singular: column "
            f"{np.argmin(standardizer)} is constant (n_samples={moments.shards.n_rows}). {advice}"
        )
    root = _try_cholesky(moments.covariance * standardizer * standardizer[:, None])
    if root is None or np.diagonal(root).min() ** 2 < _MIN_RESIDUAL_VARIANCE:
        raise ValueError(
            "norm='mahalanobis' needs the covariance of X, which is singular: some column is a "
            f"linear combination of the others. {advice}"
        )
    factor: Array = np.tril(np.linalg.inv(root)) * standardizer
    return factor


def _try_cholesky(matrix: Array) -> Array | None:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def _factor_norm_matrix(norm: Any, n_features: int) -> Array:
    if np.shape(norm) != (n_features, n_features):
        raise ValueError(
            f"The 'norm' parameter must be one of {', '.join(map(repr, NORMS))}, or a matrix of "
            f"shape {(n_features, n_features)}. Got shape {np.shape(norm)} instead."
        )
    matrix = check_array(norm, "norm", dtype=np.float64)
    roots = np.sqrt(np.abs(np.diagonal(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-6 * roots * roots[:, None]).any():
        raise ValueError("The 'norm' matrix is not symmetric.")
    # Cholesky's factor of the reversed matrix, reversed again, is the lower triangular F.
    root = _try_cholesky((matrix / 2 + matrix.T / 2)[::-1, ::-1])
    if root is None or (np.diagonal(root)[::-1] < _MIN_RESIDUAL_VARIANCE**0.5 * roots).any():
        raise ValueError("The 'norm' matrix is not positive-definite.")
    return roots if np.count_nonzero(matrix) == n_features else root[::-1, ::-1].T


def compute_distance_unit(log_gain: int, scale: float) -> float:
    """Return the factor from distances between rows multiplied by `scale` to the caller's units."""
    exponent = log_gain - _floor_log2(scale)
    return math.ldexp(1, exponent) if exponent < 1024 else math.inf


def _floor_log2(value: float) -> int:
    return math.frexp(value)[1] - 1


def make_norm(norm: Any, shards: Shards, n_clusters: int) -> Norm:
    moments = Moments(shards)
    name = check_choice(norm, "norm", NORMS) if isinstance(norm, str) else None
    if name in ("mahalanobis", "adaptive"):
        require_memory(
            64 * shards.n_features**2 * (n_clusters if name == "adaptive" else 1),
            f"norm={name!r} on {shards.n_features:,} features",
            "Use norm='diagonal'.",
        )
    if name == "euclidean":
        return Norm(moments, None)
    if name == "adaptive":
        return Norm(moments, moments.standardizer, adaptive=True)
    if name is None:
        factor, log_gain = _factor_norm_matrix(norm, shards.n_features), 0
    else:
        factor = (
            moments.standardizer if name == "diagonal" else _compute_mahalanobis_factor(moments)
        )
        log_gain = _floor_log2(shards.scale)
    max_exponent = _floor_log2(np.abs(factor).max())
    return Norm(
        moments, np.ascontiguousarray(np.ldexp(factor, -max_exponent)), log_gain + max_exponent
    )
