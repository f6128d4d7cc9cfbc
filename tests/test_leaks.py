"""A thousand fits leave no memory and no threads behind."""

import ctypes
import gc
import sys
import threading

import numpy as np
import pytest

import fastclust

X = np.random.default_rng(0).normal(size=(120, 5))
FITS = {
    "KMeans": {"random_state": 0},
    "MiniBatchKMeans": {"random_state": 0, "max_iter": 2},
    "BisectingKMeans": {"random_state": 0},
    "FuzzyCMeans": {"random_state": 0, "max_iter": 3},
    "ISODATA": {"random_state": 0, "max_iter": 3},
    "KMedoids": {"random_state": 0},
    "AgglomerativeClustering": {"linkage": "average", "prediction_data": True},
    "SpectralClustering": {"random_state": 0, "n_init": 1, "prediction_data": True},
}
ROUNDS = 1000 // len(FITS)


class HeapReport(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("counters", ctypes.c_size_t * 10),)


def get_heap_bytes():
    """Bytes allocated by malloc, by NumPy and by the kernels, which tracemalloc cannot see."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
    if mallinfo is None:
        pytest.skip("needs glibc 2.33 or later")
    mallinfo.restype = HeapReport
    counters = mallinfo().counters
    return counters[4] + counters[7]  # hblkhd and uordblks: mapped blocks, and the heap's


def measure_memory_after(work, times):
    for _ in range(times):
        work()
    gc.collect()
    # CPython's cache of attribute look-ups holds on to some thousands of names.
    sys._clear_internal_caches()
    return np.array([get_heap_bytes(), sys.getallocatedblocks(), sys.getrefcount(X)])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", FITS)
def test_fits_keep_no_memory(name):
    def work():
        getattr(fastclust, name)(3, **FITS[name]).fit(X).predict(X)

    # Caches fill and tables are resized now and then, but a leak shows in every interval.
    usage = [measure_memory_after(work, ROUNDS // 5) for _ in range(6)]
    n_bytes, n_objects, n_references = np.diff(usage, axis=0).min(axis=0) / (ROUNDS // 5)
    assert n_bytes < 32
    assert n_objects < 1
    assert n_references <= 0


def test_fits_keep_no_threads():
    rows = np.random.default_rng(0).normal(size=(40_000, 16))
    before, counts = threading.active_count(), []
    for round_ in range(30):
        with fastclust.config_context(n_threads=2 + round_ % 3):
            fastclust.KMeans(16, init=rows[:16], max_iter=2).fit(rows)
        counts.append(threading.active_count())
    assert counts[0] > 1
    assert counts[-1] <= before + 3  # the most workers that any of the fits may have
