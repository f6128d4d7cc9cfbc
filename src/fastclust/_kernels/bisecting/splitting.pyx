"""The trial split of a cluster: the best of several runs of 2-means."""

cimport cython
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport uint64_t

import numpy as np

from fastclust._kernels.core.random cimport draw_bits, draw_uniform
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport release

include "two_means.pxi"

cdef enum:
    N_EXTRA_RUNS = 2
    PILOT_LEVELS = 2  # a poor split in these top levels affects every cluster below
    N_PILOT_RUNS = 3  # runs on a subsample, the best of which initializes the first full run
    MIN_PILOT_ROWS = 64
    MAX_PILOT_STRIDE = 8  # between the members of the subsample

cdef double UNBALANCED_FRACTION = 0.9


@cython.final
cdef class SplitContext:
    """The state shared by a tree's trials. With `adds_starts`, poor trials get extra runs."""

    cdef Rows rows
    cdef const double[::1] weights
    cdef Py_ssize_t[::1] order  # of the rows with positive weight; a cluster is a range of it
    cdef bint sparse, spherical, by_distance, adds_starts
    cdef Py_ssize_t n_init, max_iter
    cdef double tol

    def __init__(self, rows, weights, sparse, spherical, by_distance, n_init, adds_starts, max_iter,
                 tol):
        self.rows, self.weights, self.sparse, self.spherical = rows, weights, sparse, spherical
        self.by_distance, self.adds_starts, self.tol = by_distance, adds_starts, tol
        self.n_init, self.max_iter = min(n_init, 2**30), min(max_iter, 2**30)
        self.order = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)

    def make_root(self, uint64_t seed):
        """Return the cluster of all rows. `seed` determines its draws and its descendants'."""
        weight = len(self.rows) if self.weights is None else self.weights.base.sum()
        return make_cluster(self, 0, len(self.order), weight, 0, 0, seed)

    def make_clusters(
        self, const int[::1] labels, const double[::1] cluster_weights, uint64_t seed
    ):
        """Return the cluster of each of `labels` (n_rows), given `cluster_weights` (k). These
        replace the root, and have no pilot runs."""
        cdef Py_ssize_t[::1] rows = self.order.base.copy()
        cdef Py_ssize_t[::1] ends = np.zeros(len(cluster_weights), np.intp)
        cdef Py_ssize_t first = 0, size, i
        for i in range(len(rows)):
            ends[labels[rows[i]]] += 1
        clusters_by_label = []
        for i in range(len(cluster_weights)):
            size, ends[i] = ends[i], first
            clusters_by_label.append(
                make_cluster(
                    self, first, size, cluster_weights[i], PILOT_LEVELS, 0, draw_bits(&seed)
                )
            )
            first += size
        for i in range(len(rows)):
            self.order[ends[labels[rows[i]]]] = rows[i]
            ends[labels[rows[i]]] += 1
        return clusters_by_label


cdef Cluster make_cluster(
    SplitContext context, Py_ssize_t first, Py_ssize_t size, double weight, Py_ssize_t depth,
    double expected_gain, uint64_t seed,
):
    cdef Cluster cluster = Cluster.__new__(Cluster)
    cluster.context, cluster.first, cluster.size, cluster.weight = context, first, size, weight
    cluster.depth, cluster.expected_gain, cluster.seed = depth, expected_gain, seed
    cluster.is_finished, cluster.children, cluster.initial_pairs = size < 2, (), None
    return cluster


@cython.final
cdef class Cluster:
    """A cluster, whose trial sets `inertia`, `gain`, `pair` and, if its rows differ, `children`."""

    cdef readonly Py_ssize_t size
    cdef readonly double weight, inertia, gain
    cdef readonly bint is_finished, converged
    cdef readonly object pair
    cdef readonly tuple children
    cdef const signed char[::1] initial_pairs  # unless None, a pair for each start
    cdef SplitContext context
    cdef Py_ssize_t first, depth
    cdef double expected_gain  # a lower gain indicates a poor initialization
    cdef uint64_t seed
    # The trial's state between calls. Pilot runs have negative indices.
    cdef Py_ssize_t run_index
    cdef bint running, has_best
    cdef Run run, best
    cdef void* run_memory
    cdef void* pairs  # the current run's, then the best run's; the next two share this block
    cdef Py_ssize_t* index_buffer  # the pilot runs' members; finally, the right child's
    cdef char* best_sides

    def __dealloc__(self):
        if self.run_memory != NULL:
            release(self.run_memory)
        if self.pairs != NULL:
            release(self.pairs)

    @property
    def members(self):
        return self.context.order.base[self.first:self.first + self.size]

    def set_initial_pairs(self, pairs):
        """Set the initial centers of the `n_init` runs to `pairs`, each (2, n_features)."""
        self.initial_pairs = np.array(pairs, self.context.rows.dtype).ravel().view(np.int8)

    cdef finish_trial(self):
        if self.has_best:
            self.make_children()
        release(self.pairs)
        self.pairs, self.initial_pairs = NULL, None

    cdef make_children(self):
        cdef Py_ssize_t n_features = self.context.rows.view.n_features, first = self.first, side
        cdef Py_ssize_t size = 2 * n_features * self.context.rows.dtype.itemsize
        self.inertia = self.best.inertia
        self.gain = self.best.gain
        self.converged = self.best.converged
        self.pair = np.frombuffer((<char*>self.pairs + size)[:size], self.context.rows.dtype)
        for side in range(2):
            weight = self.best.side_weights[side]
            # After a very unbalanced split, the larger child should have a comparable gain.
            expected_gain = self.gain / 2 if weight > UNBALANCED_FRACTION * self.weight else 0
            self.children += (make_cluster(
                self.context, first, self.best.counts[side], weight, self.depth + 1, expected_gain,
                draw_bits(&self.seed),
            ),)
            first += self.best.counts[side]


def advance_trials(list trials, Py_ssize_t visits):
    """Advance `trials` by about `visits` row visits; return those that are unfinished."""
    cdef Cluster cluster
    trials = [cluster for cluster in trials if not cluster.is_finished]
    cdef PyObject** clusters = PySequence_Fast_ITEMS(trials)
    cdef Py_ssize_t count = len(trials), i
    cdef bint is_float32 = count and (<Cluster>trials[0]).context.rows.dtype.itemsize == 4
    with nogil:
        for i in range(count):
            if is_float32:
                advance_trial(<Cluster>clusters[i], &visits, <float>0)
            else:
                advance_trial(<Cluster>clusters[i], &visits, <double>0)
            if visits <= 0:
                break
    for cluster in trials:
        if cluster.is_finished:
            cluster.finish_trial()
    return [cluster for cluster in trials if not cluster.is_finished]


cdef int advance_trial(Cluster cluster, Py_ssize_t* visits, real like) except -1 nogil:
    cdef Run* run = &cluster.run
    if cluster.pairs == NULL:
        prepare_trial(cluster, like)
    cdef real* pair = <real*>cluster.pairs
    while visits[0] > 0 and not cluster.is_finished:
        visits[0] -= run.n_members + run.rows.n_features
        if not cluster.running:
            cluster.running = start_next_run(cluster, pair)
            if not cluster.running:  # all members are equal
                cluster.is_finished, cluster.run_index = cluster.run_index >= 0, 0
        else:
            iterate_run(run, pair, cluster.context.tol)
            if run.converged or run.n_iter >= cluster.context.max_iter:
                finish_run(cluster, pair)
    if cluster.is_finished:
        release(cluster.run_memory)
        cluster.run_memory = NULL
        if cluster.has_best:
            partition_members(cluster)
    return 0


cdef int prepare_trial(Cluster cluster, real like) except -1 nogil:
    cdef Run* run = &cluster.run
    cdef Py_ssize_t size = cluster.size, stride, i
    run.rows, run.members = &cluster.context.rows.view, &cluster.context.order[cluster.first]
    run.weights = (
        <const double*>NULL if cluster.context.weights is None else &cluster.context.weights[0]
    )
    run.n_members = size
    run.sparse = cluster.context.sparse
    run.spherical = cluster.context.spherical
    cluster.run_memory = allocate_run(run, like)
    cluster.pairs = allocate(
        4 * run.rows.n_features * sizeof(real) + size * (sizeof(Py_ssize_t) + 1)
    )
    cluster.index_buffer = <Py_ssize_t*>(<real*>cluster.pairs + 4 * run.rows.n_features)
    cluster.best_sides = <char*>(cluster.index_buffer + size)
    if cluster.context.adds_starts and cluster.depth < PILOT_LEVELS:
        stride = min(max(size // MIN_PILOT_ROWS, 1), <Py_ssize_t>MAX_PILOT_STRIDE)
        for i in range(size // stride):
            cluster.index_buffer[i] = run.members[i * stride + draw_bits(&cluster.seed) % stride]
        cluster.run_index = -N_PILOT_RUNS
        run.members = cluster.index_buffer
        run.n_members = size // stride
    return 0


cdef bint start_next_run(Cluster cluster, real* pair) noexcept nogil:
    cdef Run* run = &cluster.run
    cdef Py_ssize_t pair_size = 2 * run.rows.n_features, run_index = cluster.run_index
    cdef const real* initial_pair = NULL
    if cluster.initial_pairs is not None:
        initial_pair = <const real*>&cluster.initial_pairs[0] + run_index * pair_size
    if run_index == 0:
        run.members, run.n_members = &cluster.context.order[cluster.first], cluster.size
        if cluster.has_best:
            initial_pair, cluster.has_best = pair + pair_size, False
    if initial_pair != NULL:
        memcpy(pair, initial_pair, pair_size * sizeof(real))
    cdef bint is_extra = run_index >= cluster.context.n_init or run_index == -1  # or last pilot
    cdef double first = draw_uniform(&cluster.seed), second = draw_uniform(&cluster.seed)
    # A split through the mean never separates a small distant group.
    cdef bint missed_distant = (
        run_index >= cluster.context.n_init and cluster.best.gain < cluster.best.distant_inertia
    )
    cdef double min_square = (
        DISTANT_RATIO * cluster.best.inertia / cluster.weight if missed_distant else 0
    )
    return initialize_run(
        run, pair, initial_pair != NULL, cluster.context.by_distance or is_extra, min_square, first,
        second,
    )


cdef void finish_run(Cluster cluster, real* pair) noexcept nogil:
    cdef Py_ssize_t pair_size = 2 * cluster.run.rows.n_features, max_runs = cluster.context.n_init
    if not cluster.has_best or cluster.run.gain > cluster.best.gain * (1 + 1e-6):
        cluster.best, cluster.has_best = cluster.run, True
        memcpy(pair + pair_size, pair, pair_size * sizeof(real))
        memcpy(cluster.best_sides, cluster.run.sides, cluster.run.n_members)
    cdef bint is_poor = cluster.best.gain < max(cluster.expected_gain, cluster.best.distant_inertia)
    if cluster.context.adds_starts and is_poor:
        max_runs += N_EXTRA_RUNS
    cluster.run_index += 1
    cluster.running, cluster.is_finished = False, cluster.run_index >= max_runs


cdef void partition_members(Cluster cluster) noexcept nogil:
    """Partition the members stably, with the left child's first."""
    cdef Py_ssize_t* members = &cluster.context.order[cluster.first]
    cdef Py_ssize_t i, n_left = 0
    for i in range(cluster.size):
        cluster.index_buffer[i - n_left] = members[n_left] = members[i]
        n_left += cluster.best_sides[i] == 0
    memcpy(members + n_left, cluster.index_buffer, (cluster.size - n_left) * sizeof(Py_ssize_t))
