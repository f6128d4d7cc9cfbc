"""Find duplicate rows of a dense array."""

import numpy as np

from fastclust._kernels.core import duplicates
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_blocks

_MAX_UNSAMPLED_ROWS = 2**16


def find_duplicates(rows: Array, min_fraction: float = 0) -> Array | None:
    """Return the index of the first equal row for each of the C-contiguous float `rows`.

    Return None if the fraction of duplicates is at most `min_fraction`, estimated from a sample.
    """
    n, n_features = rows.shape
    hashes = np.empty(n, np.uint64)
    run_blocks(lambda a, b: duplicates.hash_rows(rows[a:b], hashes[a:b]), n, 32 * n_features)
    # Sampling by hash keeps either all or none of a row's duplicates.
    sample = np.sort(hashes[hashes < 2**60] if min_fraction and n > _MAX_UNSAMPLED_ROWS else hashes)
    if len(sample) and np.count_nonzero(sample[1:] == sample[:-1]) <= min_fraction * len(sample):
        return None
    return duplicates.find_first_occurrences(rows, hashes)
