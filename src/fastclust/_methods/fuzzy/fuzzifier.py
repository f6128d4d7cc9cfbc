"""Choosing m: low enough to keep the centers apart, but not so low that noise seems clustered.

The lower limit follows Schwämmle and Jensen, "A simple and fast method to determine the parameters
for fuzzy c-means cluster analysis" (2010): on shuffled columns, the centers must still collapse.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.indices import partition_coefficient
from fastclust._methods.fuzzy.model import Model, compute_memberships
from fastclust._methods.fuzzy.norms import make_norm
from fastclust._methods.fuzzy.pilot import FUZZIFIERS, Pilot
from fastclust._methods.kmeans.sampling import compute_total_weight
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard

_MIN_RELATIVE_GAIN = 0.1  # of k-means on the rows, over k-means on the shuffled columns
_MAX_COLLAPSED_COEFFICIENT = 0.02  # the partition coefficient, rescaled to [0, 1]
_MIN_VARIANCE_RATIO, _MIN_BIMODALITY = 2, 0.45  # a Gaussian's bimodality coefficient is 1 / 3


class Fuzzifier(NamedTuple):
    m: float
    is_at_limit: bool = False
    """True if m was not lowered further because the rows show no groups."""


def find_fuzzifier(pilot: Pilot) -> Fuzzifier:
    """Return the largest m that separates the centers or, if the rows are unclustered, the
    smallest m at which the centers of shuffled columns still collapse."""
    m = pilot.find_separating_fuzzifier()
    if m == FUZZIFIERS[0]:
        return Fuzzifier(m)
    sample, c = pilot.sample, pilot.n_clusters
    inverse_stds = pilot.euclidean_norm.moments.standardizer
    variances = (
        np.divide(1, inverse_stds, out=np.zeros(sample.n_features), where=inverse_stds > 0) ** 2
    )
    total, inertia = variances.sum(), pilot.kmeans_inertia / compute_total_weight(sample)
    # c centers span c - 1 directions, which bounds what they explain of independent columns.
    sampling_factor = (1 + np.sqrt(sample.n_features / sample.n_rows)) ** 2
    if total - inertia > sampling_factor * np.sort(variances)[1 - c :].sum():
        return Fuzzifier(m)
    if _has_bimodal_column(sample, variances):
        return Fuzzifier(m)

    shuffled = _shuffle_columns(sample, pilot.rng)
    reference = Pilot(shuffled, make_norm("euclidean", shuffled, c), c, pilot.rng)
    reference.sample = shuffled
    # Both are fractions of their own total variance.
    unexplained = inertia / total
    reference_total = reference.euclidean_norm.mean_variance * shuffled.n_features * shuffled.n_rows
    reference_unexplained = reference.kmeans_inertia / reference_total if reference_total else 0
    if reference_unexplained - unexplained > _MIN_RELATIVE_GAIN * min(
        reference_unexplained, 1 - reference_unexplained
    ):
        return Fuzzifier(m)

    def is_confident(value: float) -> bool:
        memberships = compute_memberships(
            shuffled, reference.run_trial(Model(reference.kmeans, value))
        )
        return c * partition_coefficient(memberships) - 1 > _MAX_COLLAPSED_COEFFICIENT * (c - 1)

    index = bisect_left(FUZZIFIERS, True, 1, FUZZIFIERS.index(m) + 1, key=is_confident)
    return Fuzzifier(FUZZIFIERS[index - 1], is_at_limit=True)


def _has_bimodal_column(sample: Shard, variances: Array) -> bool:
    """Return True if one column alone separates groups, which shuffling would not destroy."""
    index = int(variances.argmax())
    if variances[index] < _MIN_VARIANCE_RATIO * np.median(variances):
        return False
    column = Rows(sample.rows.data[:, [index]], np.float64).read(0, sample.n_rows)[:, 0]
    scores = (column - np.average(column, weights=sample.weights)) / np.sqrt(variances[index])
    skewness, kurtosis = (np.average(scores**power, weights=sample.weights) for power in (3, 4))
    return bool(skewness**2 + 1 > _MIN_BIMODALITY * kurtosis)


def _shuffle_columns(sample: Shard, rng: np.random.Generator) -> Shard:
    """Resample the rows by weight, and permute each column independently."""
    assert sample.weights is not None
    n_rows, cumulative = sample.n_rows, sample.weights.cumsum()
    indices = cumulative.searchsorted((np.arange(n_rows) + 0.5) / n_rows * cumulative[-1])
    data = sample.rows.data[indices]
    if isinstance(data, np.ndarray):
        return Shard(Rows(rng.permuted(data, axis=0), sample.dtype), np.ones(n_rows))
    from scipy.sparse import csr_array

    # Within a column, a random rotation of randomly renumbered rows keeps its entries distinct.
    entries = data.tocoo()
    shifts = rng.integers(n_rows, size=sample.n_features)
    rows = (rng.permutation(n_rows)[entries.row] + shifts[entries.col]) % n_rows
    data = csr_array((entries.data, (rows, entries.col)), shape=data.shape)
    return Shard(Rows(data, sample.dtype), np.ones(n_rows))
