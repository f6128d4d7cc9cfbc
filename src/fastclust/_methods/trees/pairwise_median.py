"""Linkage by the median of all distances between two clusters' members.

The median of a union lies between the medians of its parts, so heights are monotone. The
algorithm sweeps all distances in ascending order and counts them per pair of clusters: the first
pair to reach half of its distances is the closest.
Sorting takes O(n² log n) time, and the sweep O(n²).
"""

import numpy as np

from fastclust._kernels.trees import median_sweep
from fastclust._methods.linkage import get_condensed_slice, merges_to_linkage
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.progress import track_progress
from fastclust._runtime.threads import partition_rows, run_tasks

MAX_ROWS = 2**16  # two row indices are packed into 32 bits
_BUCKET_SIZE = 2**16
_MAX_SPLITTERS = 2**12
_SAMPLES_PER_BUCKET = 32
_BUCKETS_PER_BATCH = 16  # each batch skips the pairs that earlier ones put in one cluster


def require_median_memory(n_rows: int, weighted: bool) -> None:
    advice = "Cluster a sample, or use single, ward, centroid or median, which store no distances."
    description = f"Pairwise-median linkage of {n_rows:,} rows"
    if n_rows > MAX_ROWS:
        raise ValueError(f"{description} exceeds the method's limit of {MAX_ROWS:,} rows. {advice}")
    require_memory((10 if weighted else 8) * n_rows**2, description, advice)


def link_pairwise_median(distances: Array, n: int, weights: Array | None) -> Array:
    """Return the linkage matrix of the validated condensed `distances`, which are only read."""
    if n == 1:
        return np.empty((0, 4))
    if weights is not None:
        # No product of two weights may overflow or underflow.
        weights = np.maximum(np.ldexp(weights, -np.frexp(weights.max())[1]), 1e-150)
    pairs, heights = np.empty((n - 1, 2), np.intp), np.empty(n - 1)
    with track_progress("pairwise median", n - 1) as advance:
        buckets = _bucket_pairs(distances, n)
        sweep = median_sweep.MedianSweep(distances, n, weights, pairs, heights)
        for start in range(0, len(buckets), _BUCKETS_PER_BATCH):
            n_before = sweep.n_merged
            for edges in run_tasks(sweep.sort_edges, buckets[start : start + _BUCKETS_PER_BATCH]):
                while len(edges):
                    edges = edges[sweep.advance(edges) :]
            advance(sweep.n_merged - n_before)
            if sweep.n_merged == n - 1:
                break
    return merges_to_linkage(pairs, np.maximum.accumulate(heights))


def _bucket_pairs(distances: Array, n: int) -> list[Array]:
    """Return the codes of all pairs in buckets of ascending distance, each bucket unsorted."""
    n_splitters = min(1 << (len(distances) // _BUCKET_SIZE).bit_length(), _MAX_SPLITTERS)
    sample_indices = np.random.default_rng(0).integers(
        len(distances), size=n_splitters * _SAMPLES_PER_BUCKET
    )
    splitters = np.append(np.sort(distances[sample_indices])[::_SAMPLES_PER_BUCKET][1:], np.inf)

    blocks = partition_rows(n - 1, 32 * n)
    spans = [get_condensed_slice(rows, n) for rows in blocks]
    buckets = np.empty(len(distances), np.uint16)
    counts = np.zeros((len(blocks), 2 * n_splitters), np.intp)
    run_tasks(
        lambda i: median_sweep.find_buckets(
            distances[spans[i]], splitters, buckets[spans[i]], counts[i]
        ),
        range(len(blocks)),
    )

    totals = counts.sum(axis=0)
    starts = totals.cumsum() - totals
    cursors = starts + counts.cumsum(axis=0) - counts
    codes = np.empty(len(distances), np.uint32)
    run_tasks(
        lambda i: median_sweep.scatter_codes(
            buckets, n, blocks[i].start, blocks[i].stop, cursors[i], codes
        ),
        range(len(blocks)),
    )

    # Equal distances are already in order, so their buckets can be split anywhere.
    tied = zip(starts[1::2], totals[1::2], strict=True)
    tie_splits = [np.arange(start, start + total, _BUCKET_SIZE) for start, total in tied if total]
    return np.split(codes, np.unique(np.concatenate([starts, *tie_splits]))[1:])
