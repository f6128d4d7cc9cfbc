"""Fuzzy c-means passes over a range of rows, without an intermediate membership matrix."""

cimport cython
from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastclust._kernels.core.rows cimport RowView, Rows
from fastclust._kernels.core.tile cimport allocate, release, tile_rows
from fastclust._kernels.core.vec cimport BYTES, real, round_up
from fastclust._kernels.fuzzy.centers cimport shift_centers, whiten_centers
from fastclust._kernels.fuzzy.chunk cimport (
    ADAPTIVE, DIAGONAL, NARROW, ROWS, SHARED, SPARSE, TILES, Chunk, Model,
)
from fastclust._kernels.fuzzy.distances cimport compute_dense_distances, try_narrow_distances
from fastclust._kernels.fuzzy.layout cimport (
    OutputMatrix, RowRange, advance_chunk, allocate_chunk, get_view, load_tiles, load_weights,
    make_output, make_row_range, store_chunk, take_roots,
)
from fastclust._kernels.fuzzy.membership cimport (
    accumulate_change, compute_affinities, compute_log_weights, compute_squared_weights,
    compute_weights, normalize_affinities, sum_affinities, sum_weighted, write_labels,
)
from fastclust._kernels.fuzzy.sparse cimport (
    add_sparse_rows, compute_sparse_distances, transpose_centers,
)
from fastclust._kernels.fuzzy.sums cimport (
    LOG_SCALE, SUMS, Product, SumTable, add_product, add_total_weights, compute_cluster_objective,
    compute_weighted_offsets, exponentiate_weights,
)

import numpy as np

VECTOR_BYTES = BYTES
cdef dict IMPLEMENTATIONS = {"sparse": SPARSE, "rows": ROWS, "tiles": TILES, "narrow": NARROW}


@cython.final
cdef class FuzzyKernel:
    """A fuzzy c-means model, prepared for passes that any number of threads may run at once.

    `centers` has shape (c, d). `factor` is None, or F in the squared distance |F (x - v)|²: a
    diagonal (d,), or lower triangular (d, d) or (c, d, d). `is_float32` and `implementation` must
    come from `plan_pass`. Each method reads rows `start` to `stop` of `rows` (n, d) and of
    `weights` (n,), which may be None.
    """

    cdef Model model
    cdef bint is_float32
    cdef readonly object origin
    cdef object factor
    cdef void* memory

    def __cinit__(
        self, const double[:, ::1] centers, factor, double m, bint is_float32, str implementation
    ):
        cdef Model* model = &self.model
        cdef Py_ssize_t c = centers.shape[0], n_features = centers.shape[1], f
        cdef const double[::1] flat
        model.n_clusters, model.n_features, model.m = c, n_features, min(m, 1e30)
        if factor is not None:
            self.factor = flat = factor.ravel()
            model.factor, model.norm = &flat[0], (DIAGONAL, SHARED, ADAPTIVE)[factor.ndim - 1]
        self.is_float32, model.implementation = is_float32, IMPLEMENTATIONS[implementation]
        if model.implementation == SPARSE:
            model.padded_clusters = round_up(c, BYTES // 8)
        self.memory = allocate(
            8 * ((c + 1) * n_features + (n_features + 1) * model.padded_clusters) + 64
        )
        model.by_feature = <double*>self.memory
        model.squared_norms = model.by_feature + n_features * model.padded_clusters
        model.origin = model.squared_norms + model.padded_clusters
        model.centers = <double*>model.origin + n_features
        if self.is_float32:
            shift_centers(model, &centers[0, 0], <float>0)
        else:
            shift_centers(model, &centers[0, 0], <double>0)
        if model.norm in (DIAGONAL, SHARED):
            whiten_centers(model)
        if model.implementation == SPARSE:
            transpose_centers(model)
        cdef double[::1] origin
        if model.shifted:
            self.origin = origin = np.empty(n_features)
            for f in range(n_features):
                origin[f] = (<float*>model.origin)[f] if is_float32 else (<double*>model.origin)[f]

    def __dealloc__(self):
        if self.memory != NULL:
            release(self.memory)

    cdef allocate_table(self, SumTable* table, bint with_sums, bint log_domain):
        cdef Py_ssize_t n_features = self.model.n_features, j
        table.stride, table.log_domain, table.by_feature = SUMS, log_domain, <double*>NULL
        if with_sums:
            table.stride += n_features * (n_features + 1 if self.model.norm == ADAPTIVE else 1)
        result = np.empty((self.model.n_clusters, table.stride))
        cdef double[:, ::1] data = result
        table.data = &data[0, 0]
        memset(table.data, 0, self.model.n_clusters * table.stride * 8)
        for j in range(self.model.n_clusters if log_domain else 0):
            data[j, <int>LOG_SCALE] = -FLT_MAX
        return result

    def compute_sums(
        self, Rows rows, Py_ssize_t start, Py_ssize_t stop, const double[::1] weights,
        double weight_scale, Rows memberships, bint log_domain, bint with_sums,
    ):
        """Return the table of sums (see sums.pxd) about `origin`, the objective and the inertia.

        `memberships` (stop - start, c), if given, replace those computed from the centers.
        `log_domain` is slower, but prevents underflow of a cluster's sums.
        """
        cdef RowRange extent = make_row_range(rows, start, stop, weights)
        cdef const RowView* given = get_view(memberships)
        cdef SumTable table
        cdef double[:, ::1] by_feature
        cdef double scores[2]
        log_domain |= memberships is not None and self.model.m != 2
        result = self.allocate_table(&table, with_sums, log_domain)
        if self.model.implementation == SPARSE and with_sums:
            by_feature = np.zeros((self.model.n_features, self.model.padded_clusters))
            table.by_feature = &by_feature[0, 0]
        cdef const Model* model = &self.model
        with nogil:
            if self.is_float32:
                sum_rows(&table, scores, &extent, model, weight_scale, given, <float>0)
            else:
                sum_rows(&table, scores, &extent, model, weight_scale, given, <double>0)
        if table.by_feature != NULL:
            result[:, <int>SUMS:] = by_feature.base[:, :self.model.n_clusters].T
        return result, scores[0], scores[1]

    def write_outputs(
        self, Rows rows, Py_ssize_t start, Py_ssize_t stop, int32_t[::1] labels, memberships,
        distances, double distance_scale,
    ):
        """Write `labels` (n,), `memberships` (n, c) and `distances` (n, c), unless None."""
        cdef RowRange extent = make_row_range(rows, start, stop, None)
        cdef int32_t* labels_out = <int32_t*>NULL if labels is None else &labels[0]
        cdef OutputMatrix u_out = make_output(memberships), d_out = make_output(distances)
        with nogil:
            if self.is_float32:
                write_rows(
                    labels_out, &u_out, &d_out, distance_scale, &extent, &self.model, <float>0
                )
            else:
                write_rows(
                    labels_out, &u_out, &d_out, distance_scale, &extent, &self.model, <double>0
                )

    def measure_change(
        self, FuzzyKernel other, Rows rows, Py_ssize_t start, Py_ssize_t stop,
        const double[::1] weights, double threshold, bint squared,
    ):
        """Return the largest membership difference from `other`, or the sum of squares if
        `squared`, over the rows of positive weight. Stop early once it exceeds `threshold`."""
        cdef RowRange extent = make_row_range(rows, start, stop, weights)
        cdef double change
        with nogil:
            if self.is_float32:
                change = compare_rows(
                    &extent, &self.model, &other.model, threshold, squared, <float>0
                )
            else:
                change = compare_rows(
                    &extent, &self.model, &other.model, threshold, squared, <double>0
                )
        return change

    def update_memberships(
        self, Rows rows, Py_ssize_t start, Py_ssize_t stop, Rows old, new, Rows given_distances,
        distances, double distance_scale, bint with_sums,
    ):
        """Write the memberships of dense float64 rows to `new` (n, c), and compare with any `old`.

        Without `given_distances` (n, c), write the Euclidean ones to `distances` (n, c), if given.
        Return the table of sums, the old and new objectives, Σ (new - old)² and Σ new².
        """
        cdef RowRange extent = make_row_range(rows, start, stop, None)
        cdef const RowView* old_view = get_view(old)
        cdef const RowView* given_view = get_view(given_distances)
        cdef OutputMatrix u_out = make_output(new), d_out = make_output(distances)
        cdef SumTable tables[2]
        cdef double scores[4]
        arrays = (
            self.allocate_table(&tables[0], False, self.model.m != 2),
            self.allocate_table(&tables[1], with_sums, self.model.m != 2 or with_sums),
        )
        with nogil:
            update_rows(
                tables, scores, &u_out, &d_out, distance_scale, &extent, &self.model, old_view,
                given_view,
            )
        return arrays[1], scores[0], scores[1], scores[2], scores[3]


# Stages that several passes use are not inlined, so that their unrolled loops are compiled once.

cdef void run_distance_stage(
    Chunk* chunk, const RowView* rows, const Model* model, real like
) noexcept nogil:
    if model.implementation == SPARSE:
        compute_sparse_distances(chunk, rows, model)
    elif not (model.implementation == NARROW and try_narrow_distances(chunk, rows, model, like)):
        compute_dense_distances(chunk, rows, model, like)


cdef real* run_affinity_stage(Chunk* chunk, const Model* model, real like) noexcept nogil:
    return compute_affinities(chunk, model, like)


cdef double run_weight_stage(
    SumTable* table, Chunk* chunk, const Model* model, const real* affinities, bint is_given
) noexcept nogil:
    """Compute the membership weights, using the ratios unless `is_given`. Return the objective."""
    cdef Py_ssize_t c = model.n_clusters, j
    cdef double objective = 0
    if not (is_given or table.log_domain):
        return compute_weights(chunk, model, affinities)
    if is_given:
        sum_affinities(chunk, affinities, c)
    if not table.log_domain:
        compute_squared_weights(chunk, affinities, c)
        for j in range(c):
            objective += compute_cluster_objective(chunk, j, c, <real>0)
        return objective
    if not is_given:
        affinities = <const real*>chunk.ratios
    compute_log_weights(chunk, model, affinities, <real>(1 if is_given else 1 / (model.m - 1)))
    return exponentiate_weights(table, chunk, model, <real>0)


cdef void add_tile_product(const Product* product, const Chunk* chunk, real like) noexcept nogil:
    add_product(product, chunk, True, like)


cdef void accumulate_sums(
    SumTable* table, Chunk* chunk, const RowView* rows, const Model* model, real like
) noexcept nogil:
    cdef Py_ssize_t c = model.n_clusters, n_features = model.n_features, j
    cdef double* sums = table.data + <Py_ssize_t>SUMS
    cdef Product product = Product(
        sums, table.stride, chunk.membership_weights, c, chunk.tiles, n_features, False
    )
    add_total_weights(table, chunk, c, like)
    if table.stride == SUMS:
        return
    if model.implementation == SPARSE:
        add_sparse_rows(table, chunk, rows, model)
    elif chunk.keeps_tiles:
        add_tile_product(&product, chunk, like)
    else:
        product.right = chunk.rows.data
        add_product(&product, chunk, False, like)
    product = Product(
        sums + n_features, n_features, chunk.scratch_tiles[1], n_features, chunk.scratch_tiles[0],
        n_features, lower=True,
    )
    for j in range(c if model.norm == ADAPTIVE else 0):
        compute_weighted_offsets(chunk, model, j)
        add_tile_product(&product, chunk, <double>0)
        product.out += table.stride


cdef int sum_rows(
    SumTable* table, double* scores, const RowRange* extent, const Model* model,
    double weight_scale, const RowView* given, real like,
) except -1 nogil:
    cdef Chunk chunk
    cdef void* scratch = allocate_chunk(&chunk, model, extent.start, extent.stop, like)
    cdef real* weights = <real*>chunk.weights
    cdef real* affinities
    scores[0] = scores[1] = 0
    while advance_chunk(&chunk, extent.stop, like):
        run_distance_stage(&chunk, extent.rows, model, like)
        load_weights(weights, &chunk, extent.weights, weight_scale)
        if given != NULL:
            affinities = <real*>chunk.affinities
            load_tiles(affinities, &chunk, given, chunk.first - extent.start)
        else:
            affinities = run_affinity_stage(&chunk, model, like)
            scores[1] += sum_weighted(
                <const real*>chunk.nearest, weights, chunk.n_tiles * tile_rows(like)
            )
        scores[0] += run_weight_stage(table, &chunk, model, affinities, given != NULL)
        accumulate_sums(table, &chunk, extent.rows, model, like)
    release(scratch)
    return 0


cdef int write_rows(
    int32_t* labels, const OutputMatrix* memberships, const OutputMatrix* distances,
    double distance_scale, const RowRange* extent, const Model* model, real like,
) except -1 nogil:
    cdef Chunk chunk
    cdef void* scratch = allocate_chunk(&chunk, model, extent.start, extent.stop, like)
    cdef Py_ssize_t c = model.n_clusters
    cdef real* values
    while advance_chunk(&chunk, extent.stop, like):
        run_distance_stage(&chunk, extent.rows, model, like)
        if labels != NULL:
            write_labels(labels + chunk.first, &chunk, c, like)
        if memberships.values != NULL:
            values = run_affinity_stage(&chunk, model, like)
            values = normalize_affinities(&chunk, values, c)
            store_chunk(memberships, &chunk, values, c)
        if distances.values != NULL:
            take_roots(<real*>chunk.distances, chunk.n_tiles * tile_rows(like) * c, distance_scale)
            store_chunk(distances, &chunk, <real*>chunk.distances, c)
    release(scratch)
    return 0


cdef double compare_rows(
    const RowRange* extent, const Model* first, const Model* second, double threshold, bint squared,
    real like,
) except -1 nogil:
    cdef Chunk chunk
    cdef Py_ssize_t c = first.n_clusters, i
    # The first chunk usually exceeds the threshold, so chunks are small.
    cdef Py_ssize_t first_stop = min(extent.stop, extent.start + min(128, 2048 // first.n_features))
    cdef void* scratch = allocate_chunk(&chunk, first, extent.start, first_stop, like)
    cdef real* is_included = <real*>chunk.weights
    cdef real* affinities
    cdef double change = 0
    while change <= threshold and advance_chunk(&chunk, extent.stop, like):
        for i in range(2):
            chunk.affinities, chunk.previous = chunk.previous, chunk.affinities
            run_distance_stage(&chunk, extent.rows, second if i else first, like)
            affinities = run_affinity_stage(&chunk, first, like)
            affinities = normalize_affinities(&chunk, affinities, c)
        for i in range(chunk.n_tiles * tile_rows(like)):
            is_included[i] = i < chunk.count and (
                extent.weights == NULL or extent.weights[chunk.first + i] > 0
            )
        change = accumulate_change(change, &chunk, <real*>chunk.previous, affinities, c, squared)
    release(scratch)
    return change


cdef int update_rows(
    SumTable* tables, double* scores, const OutputMatrix* memberships,
    const OutputMatrix* distances, double distance_scale, const RowRange* extent,
    const Model* model, const RowView* old, const RowView* given_distances,
) except -1 nogil:
    cdef Chunk chunk
    cdef double like = 0
    cdef void* scratch = allocate_chunk(&chunk, model, extent.start, extent.stop, like)
    cdef Py_ssize_t c = model.n_clusters, i
    cdef double* squares = <double*>chunk.distances
    cdef double* previous = <double*>NULL if old == NULL else <double*>chunk.previous
    cdef double* new
    scores[0] = scores[1] = scores[2] = scores[3] = 0
    while advance_chunk(&chunk, extent.stop, like):
        if given_distances == NULL or tables[1].stride > SUMS:
            run_distance_stage(&chunk, extent.rows, model, like)  # also loads the rows for the sums
        if given_distances != NULL:
            load_tiles(squares, &chunk, given_distances, chunk.first)
            for i in range(chunk.n_tiles * tile_rows(like) * c):
                squares[i] *= squares[i]
        load_weights(<double*>chunk.weights, &chunk, NULL, 1)
        if old != NULL:
            load_tiles(previous, &chunk, old, chunk.first)
            scores[0] += run_weight_stage(&tables[0], &chunk, model, previous, True)
        new = run_affinity_stage(&chunk, model, like)
        new = normalize_affinities(&chunk, new, c)
        store_chunk(memberships, &chunk, new, c)
        scores[2] = accumulate_change(scores[2], &chunk, previous, new, c, True)
        scores[3] = accumulate_change(scores[3], &chunk, <double*>NULL, new, c, True)
        scores[1] += run_weight_stage(&tables[1], &chunk, model, new, not tables[1].log_domain)
        accumulate_sums(&tables[1], &chunk, extent.rows, model, like)
        if distances.values != NULL:
            take_roots(squares, chunk.n_tiles * tile_rows(like) * c, distance_scale)
            store_chunk(distances, &chunk, squares, c)
    release(scratch)
    return 0
