"""Every score of a partition of weighted rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.constant_columns import find_constant_columns
from fastclust._methods.distances import Space, build_space
from fastclust._methods.distances.vector import KernelSpace
from fastclust._methods.kmeans.transform import compute_center_distances
from fastclust._methods.scores import spread
from fastclust._methods.scores.gap import compute_log_variance, measure_references
from fastclust._methods.scores.labels import encode_labels
from fastclust._methods.scores.silhouette import SilhouetteSample
from fastclust._methods.scores.sweeps import Partition, Sweep
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard

SPREAD_SCORES = ("calinski_harabasz", "davies_bouldin", "mixed_f", "bic", "elbow")
FUZZY_SCORES = ("partition_coefficient", "partition_entropy", "xie_beni")
GAP_ERROR = "gap_error"

# Under these metrics the prepared rows lie in a Euclidean space, so clusters have centers.
_EUCLIDEAN = ("euclidean", "sqeuclidean", "seuclidean", "mahalanobis", "cosine", "correlation")
# In steps of a grid: about the mean distance of two points in one cell, in 3 or 4 dimensions.
_DISTANCE_IN_CELL = 0.7


def has_centers(space: Space) -> bool:
    return isinstance(space, KernelSpace) and space.metric in _EUCLIDEAN


class Scorer:
    """Scores partitions of the rows of `sweep`. The gap is computed only `with_gap`.

    With a `resolution`, each row counts as spread over a grid cell of that size.
    """

    def __init__(
        self, sweep: Sweep, rng: np.random.Generator, with_gap: bool, resolution: float = 0
    ) -> None:
        space = self.space = sweep.space
        self.weights, self.resolution = sweep.weights, resolution
        self.map_centers = sweep.map_centers
        self.silhouettes = SilhouetteSample(
            space, sweep.partitions[-1].labels, rng, sweep.weights, sweep.weights_are_counts
        )
        self.n_rows = sweep.count_rows()
        self.is_constant = find_constant_columns(space.rows) if has_centers(space) else None
        self.references: dict[int, tuple[float, float]] = {}
        if with_gap:
            # Outliers may reduce a partition to any smaller number of clusters.
            ks = np.unique([*sweep.ks, *(each.n_clusters for each in sweep.partitions)])
            means, errors = measure_references(space, sweep.get_weights(), ks, rng)
            self.references = dict(zip(ks.tolist(), zip(means, errors, strict=True), strict=True))

    def score(self, partitions: Sequence[Partition]) -> dict[str, Array]:
        """Return one value for each partition under each score; NaN where it is undefined."""
        labelings = [partition.labels for partition in partitions]
        scores = {
            "silhouette": self.silhouettes.score(labelings, _DISTANCE_IN_CELL * self.resolution)
        }
        if self.is_constant is not None:
            rows = [self._score_spread(labels, self.is_constant) for labels in labelings]
            scores |= {name: np.array([row[name] for row in rows]) for name in rows[0]}
        if partitions[0].membership is not None:
            values = np.array([self._score_memberships(partition) for partition in partitions])
            scores |= dict(zip(FUZZY_SCORES, values.T, strict=True))
        return scores

    def _score_spread(self, labels: Array, is_constant: Array) -> dict[str, float]:
        clusters, rows = encode_labels(labels), Rows(self.space.rows, np.float64)
        measured = spread.measure_spread(
            rows, clusters, self.weights, with_radii=True, keep_sparse=True
        )
        total_weight = float(measured.sizes.sum())
        if self.resolution:
            measured = self._add_rounding_noise(measured, total_weight)
        scores = dict.fromkeys(SPREAD_SCORES, np.nan)
        if 1 < len(clusters) < self.n_rows:
            scores["calinski_harabasz"] = spread.compute_calinski_harabasz(measured)
            scores["davies_bouldin"] = spread.compute_davies_bouldin(measured)
            scores["mixed_f"] = spread.compute_mixed_f(measured, is_constant)
        scores["bic"] = spread.compute_spherical_bic(measured, is_constant)
        within = float(measured.within_by_cluster.sum())
        scores["elbow"] = within and within / (within + measured.between_by_feature.sum())
        if self.references:
            expected, scores[GAP_ERROR] = self.references.get(len(clusters), (np.nan, np.nan))
            scores["gap"] = expected - compute_log_variance(within, total_weight)
        return scores

    def _add_rounding_noise(self, measured: spread.Spread, total_weight: float) -> spread.Spread:
        """Add Sheppard's variance of a grid cell, but to no column more than its own variance."""
        is_squared = self.space.metric in ("sqeuclidean", "cosine", "correlation")
        factor = 2 if self.space.metric in ("cosine", "correlation") else 1
        squared_step = factor * self.resolution if is_squared else self.resolution**2
        variances = (measured.within_by_feature + measured.between_by_feature) / total_weight
        noise = np.minimum(squared_step / 12, variances)
        assert measured.radii is not None
        radii = np.sqrt(measured.radii**2 + noise.sum())
        return replace(measured, radii=radii, noise_variances=noise)

    def _score_memberships(self, partition: Partition) -> tuple[float, float, float]:
        """Return the weighted `FUZZY_SCORES`."""
        U = partition.membership.astype(np.float64, copy=False)
        if U.shape[1] < 2:
            return np.nan, np.nan, np.nan
        centers = np.ascontiguousarray(self.map_centers(partition.centers), np.float64)
        squares = compute_center_distances(Shard(Rows(self.space.rows, np.float64)), centers) ** 2
        terms = (U, U), (U, -np.log(U.clip(1e-300))), (U**partition.m, squares)
        coefficient, entropy, objective = (
            float(np.average(np.einsum("ij,ij->i", *pair), weights=self.weights)) for pair in terms
        )
        separation = float(build_space(centers, "sqeuclidean").compute_condensed().min())
        return coefficient, entropy, objective / separation if separation else np.inf
