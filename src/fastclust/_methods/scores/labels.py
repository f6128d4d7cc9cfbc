"""Encoding of labels of any type as the integers 0 to k - 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite


@dataclass(frozen=True)
class Clusters:
    codes: Array  # of each row; every code is used
    sizes: Array

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def can_be_scored(self) -> bool:
        return 1 < len(self) < len(self.codes)

    def argsort_rows(self) -> Array:
        """Return the row indices, sorted by cluster."""
        # NumPy sorts 16-bit numbers in linear time.
        return np.argsort(self.codes.astype(np.min_scalar_type(len(self))), kind="stable")

    def compute_bounds(self) -> Array:
        """Return each cluster's start in `argsort_rows`, followed by the row count."""
        return np.concatenate([[0], self.sizes.cumsum()]).astype(np.intp)


def encode_labels(labels: Array) -> Clusters:
    if labels.dtype.kind not in "biu" or not -1 <= labels.min() <= labels.max() < 2 * len(labels):
        _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        return Clusters(codes, sizes)
    codes = np.ascontiguousarray(labels, np.intp)
    if labels.min() < 0:
        codes = codes + 1
    sizes = np.bincount(codes)
    if not sizes.all():
        codes, sizes = ((sizes > 0).cumsum() - 1)[codes], sizes[sizes > 0]
    return Clusters(codes, sizes)


def check_labels(labels: Any, n_rows: int) -> Array:
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"labels should be a 1d array, got an array of shape {array.shape}.")
    if len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"labels has {len(array)}."
        )
    if array.dtype.kind == "O":
        codes = {label: code for code, label in enumerate(dict.fromkeys(array.tolist()))}
        if any(
            label is None or (label == label) is not True for label in map(_to_python_scalar, codes)
        ):
            raise ValueError("Input labels contains NaN or another missing value.")
        return np.fromiter(map(codes.__getitem__, array), np.intp, n_rows)
    check_finite(array, "labels")
    return array


def _to_python_scalar(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def check_clusters(labels: Any, n_rows: int) -> Clusters:
    """Validate and encode `labels`, which must have 2 to `n_rows` - 1 distinct values."""
    clusters = encode_labels(check_labels(labels, n_rows))
    if not clusters.can_be_scored:
        raise ValueError(
            f"Number of labels is {len(clusters)}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    return clusters
