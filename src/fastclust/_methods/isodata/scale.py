"""The scale of the data, which sets the default thresholds, and the outliers that must not."""

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.distances import build_space
from fastclust._methods.kmeans import KMeansOptions, fit_kmeans
from fastclust._methods.kmeans.sampling import draw_sample, gather_rows
from fastclust._methods.kmeans.statistics import IncrementalStatistics, compute_assigned_distances
from fastclust._methods.kmeans.step import get_labels
from fastclust._methods.kmeans.transform import compute_center_distances
from fastclust._methods.scores.labels import Clusters
from fastclust._methods.scores.spread import Spread, measure_spread
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard

_BULK_FRACTION = 0.9
_DISTANT_RADII = 4  # of the ball that holds the bulk
_NEIGHBORHOOD = 0.25  # of a distant row's distance from the bulk's mean
_N_REFERENCES = 512
_BLOCK_ROWS = 4096
_SAMPLE_SIZE, _MIN_NOISE_CLUSTERS, _MAX_NOISE_CLUSTERS = 2048, 8, 32
# A row is on a border if it projects onto the middle quarter between its two nearest centers. Cuts
# through one group leave over a quarter of the rows there.
_BORDER_WIDTH, _MAX_BORDER_FRACTION = 0.25, 0.2


def exclude_rows(shard: Shard, mask: Array) -> Shard:
    """Return `shard` with zero weight where `mask` is True."""
    if not mask.any():
        return shard
    return Shard(shard.rows, ~mask * (1.0 if shard.weights is None else shard.weights))


def find_distant_rows(
    shard: Shard, min_size: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return masks of the rows far beyond the bulk, and of those with under `min_size` of weight
    around them, which are outliers."""
    is_distant = is_outlier = np.zeros(shard.n_rows, bool)
    labels, mean = np.zeros(shard.n_rows, np.intc), np.zeros((1, shard.n_features), shard.dtype)
    # The second mean omits the farthest rows, which may have displaced the first.
    for _ in range(2):
        statistics = IncrementalStatistics(
            exclude_rows(shard, is_distant), labels, mean
        ).compute_statistics(mean)
        mean = statistics.means.astype(shard.dtype)
        distances = np.sqrt(compute_assigned_distances(shard, mean, labels))
        radius = np.quantile(
            distances, _BULK_FRACTION, method="inverted_cdf", weights=shard.weights
        )
        is_distant = distances > radius
    # A radius of 0 means that the bulk is one repeated row, which has no scale.
    is_distant = distances > (_DISTANT_RADII * radius or np.inf)
    if shard.weights is not None:
        is_distant &= shard.weights > 0
    if not len(indices := np.flatnonzero(is_distant)):
        return is_distant, is_outlier

    weights = np.ones(len(indices)) if shard.weights is None else shard.weights[indices]
    if weights.sum() < min_size:
        return is_distant, is_distant
    references = draw_sample(gather_rows(shard, indices, weights), _N_REFERENCES, rng)
    assert references.weights is not None
    points = references.rows.read(0, references.n_rows)
    for block in np.array_split(indices, -(-len(indices) // _BLOCK_ROWS)):
        pair_distances = compute_center_distances(gather_rows(shard, block, None), points)
        is_near = pair_distances <= _NEIGHBORHOOD * distances[block, None]
        is_outlier[block] = np.einsum("ij,j->i", is_near, references.weights) < min_size
    return is_distant, is_outlier


def measure_clusters(shard: Shard, labels: Array, k: int) -> Spread:
    codes = labels.astype(np.intp, copy=False)
    rows = Rows(shard.rows.data, np.float64, shard.scale)
    return measure_spread(rows, Clusters(codes, np.bincount(codes, minlength=k)), shard.weights)


def measure_max_std(shard: Shard) -> float:
    """Return the standard deviation of the widest feature."""
    spread = measure_clusters(shard, np.zeros(shard.n_rows, np.intp), 1)
    return float(np.sqrt(spread.squares.max() / spread.sizes[0]))


def measure_noise_std(shard: Shard, rng: np.random.Generator) -> float:
    """Return the largest standard deviation that a feature keeps within many small clusters.

    In many dimensions no number of splits lowers it, so it is the noise within the groups.
    """
    sample = draw_sample(shard, _SAMPLE_SIZE, rng)
    k = min(_MAX_NOISE_CLUSTERS, sample.n_rows // 3)
    if k < _MIN_NOISE_CLUSTERS:
        return 0.0
    centers = fit_kmeans(sample, KMeansOptions(k, max_iter=5, refine=False), rng).centers
    used, labels = np.unique(get_labels(sample, centers), return_inverse=True)
    spread = measure_clusters(sample, labels, len(used))
    degrees_of_freedom = spread.sizes.sum() * (1 - len(used) / sample.n_rows)
    return float(np.sqrt(spread.squares.sum(axis=0).max() / degrees_of_freedom))


def has_separate_groups(shard: Shard, centers: Array, rng: np.random.Generator) -> bool:
    """Return True if `centers` divide the rows along gaps, rather than through a single group."""
    sample = draw_sample(shard, _SAMPLE_SIZE, rng)
    if len(np.unique(get_labels(sample, centers))) < 2:
        return False
    squares = compute_center_distances(sample, centers).astype(np.float64) ** 2
    first, second = np.argsort(squares, axis=1)[:, :2].T
    margins = np.ptp(np.take_along_axis(squares, np.c_[first, second], axis=1), axis=1)
    separations = build_space(centers).compute_square()[first, second].astype(np.float64)
    on_border = margins < _BORDER_WIDTH * separations**2
    return bool(np.average(on_border, weights=sample.weights) < _MAX_BORDER_FRACTION)
