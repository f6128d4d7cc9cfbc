"""Find duplicate dense rows with an open-addressing hash table."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastclust._kernels.core.vec cimport prefetch, real

import numpy as np

cdef enum:
    EMPTY = -1
    PREFETCH_DISTANCE = 16


def hash_rows(const real[:, ::1] rows, uint64_t[::1] hashes):
    """Write the hash of each of `rows` (n, n_features) to `hashes` (n,)."""
    cdef Py_ssize_t a, f
    cdef uint64_t state, bits
    cdef double value
    with nogil:
        for a in range(rows.shape[0]):
            state = 0
            for f in range(rows.shape[1]):
                value = rows[a, f] + 0.0  # maps -0.0 to 0.0
                memcpy(&bits, &value, sizeof(bits))
                bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL + f
                bits = (bits ^ (bits >> 29)) * 0xBF58476D1CE4E5B9ULL
                state += bits ^ (bits >> 32)
            hashes[a] = state


cdef inline bint are_equal(const real* a, const real* b, Py_ssize_t n_features) noexcept nogil:
    cdef Py_ssize_t f
    for f in range(n_features):
        if a[f] != b[f]:
            return False
    return True


def find_first_occurrences(const real[:, ::1] rows, const uint64_t[::1] hashes):
    """Return the index of the first equal row for each of `rows`, given their `hashes` (n,)."""
    cdef Py_ssize_t n = rows.shape[0], n_features = rows.shape[1], a, slot
    cdef int bits = (2 * len(hashes)).bit_length(), b
    cdef int[::1] table = np.full(<Py_ssize_t>1 << bits, EMPTY, np.int32)
    out = np.empty(n, np.int32)
    cdef int[::1] first_indices = out
    with nogil:
        for a in range(n):
            prefetch(&table[hashes[min(a + PREFETCH_DISTANCE, n - 1)] >> (64 - bits)])
            slot = hashes[a] >> (64 - bits)
            while True:
                b = table[slot]
                if b == EMPTY:
                    table[slot] = first_indices[a] = a
                    break
                if hashes[b] == hashes[a] and are_equal(&rows[a, 0], &rows[b, 0], n_features):
                    first_indices[a] = b
                    break
                slot = (slot + 1) & (table.shape[0] - 1)
    return out
