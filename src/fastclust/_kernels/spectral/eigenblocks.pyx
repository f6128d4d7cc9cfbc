"""Linear algebra on blocks of vectors over the n nodes of a graph.

A block (`x`, `out`, `rhs`) has shape (n, block_size). Lanes run over its columns, so `block_size`
must be a multiple of `get_block_multiple`. `degrees` and `masses` have shape (n,), and `shifts`
(block_size,). The graph is as in `graphs`. Arguments are read-only if const.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.vec cimport BYTES, Vec, load, multiply_add, real, splat, store

ctypedef fused weight:
    float
    double

cdef enum:
    N_SUMS = 8  # independent sums, enough to hide the latency of a multiply-add
    DENSE_ROWS = 6
    CHUNK_ROWS = 128  # rows whose products are summed before the total moves to float64
    PANEL_VECS = N_SUMS * 8 // BYTES  # of float64

PANEL_SIZE = N_SUMS  # the columns that are filtered together


def get_block_multiple(Py_ssize_t itemsize):
    """Return the number that must divide `block_size` for elements of `itemsize` bytes."""
    return max(<Py_ssize_t>N_SUMS, BYTES // itemsize)


cdef inline void store_result(
    real* out, Vec[real] product, const real* x, const real* rhs, Vec[real] shift, real degree,
    real mass, real damping,
) noexcept nogil:
    """Given `product` = L x, store A x, the residual rhs - A x, or a damped Jacobi step."""
    cdef Vec[real] x_i = load(x), shifted_mass = shift * splat(mass)
    product = multiply_add(shifted_mass, x_i, product)
    if rhs != NULL:
        product = load(rhs) - product
        if damping:
            product = x_i + splat(damping) * product / (splat(degree) + shifted_mass)
    store(out, product)


def apply_sparse(
    real[:, ::1] out, const real[:, ::1] x, const real[:, ::1] rhs, const real[::1] shifts,
    double damping, const real[::1] degrees, const real[::1] masses, const real[::1] weights,
    const int[::1] indices, const int64_t[::1] indptr, Py_ssize_t start, Py_ssize_t stop,
):
    """Write A x to rows `start` to `stop` of `out`, for A = L + shifts·masses.

    With `rhs`, write rhs - A x instead; with `damping` too, a Jacobi step from x. L x is summed as
    Σ w (xᵢ - xⱼ), which ignores self-loops and does not cancel for smooth x.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), block_size = x.shape[1], i, c, e, end
    cdef const real* values
    cdef const real* rhs_data = <const real*>NULL if rhs is None else &rhs[0, 0]
    cdef Vec[real] x_i, even, odd
    with nogil:
        for i in range(start, stop):
            end = indptr[i + 1]
            c = 0
            while c < block_size:
                values = &x[0, c]
                x_i = load(values + i * block_size)
                even = splat(<real>0)
                odd = even
                e = indptr[i]
                while e + 1 < end:
                    even = multiply_add(
                        splat(<real>weights[e]), x_i - load(values + indices[e] * block_size), even
                    )
                    odd = multiply_add(
                        splat(<real>weights[e + 1]),
                        x_i - load(values + indices[e + 1] * block_size), odd,
                    )
                    e += 2
                if e < end:
                    even = multiply_add(
                        splat(<real>weights[e]), x_i - load(values + indices[e] * block_size), even
                    )
                store_result(
                    &out[i, c], even + odd, &x[i, c],
                    rhs_data + i * block_size + c if rhs_data else rhs_data,
                    load(&shifts[c]), degrees[i], masses[i], <real>damping,
                )
                c += lanes


def filter_panels(
    double[:, ::1] x, const double[:, ::1] steps, const double[::1] masses,
    const double[::1] weights, const int[::1] indices, const int64_t[::1] indptr, Py_ssize_t start,
    Py_ssize_t stop,
):
    """For each row (a, b) of `steps`, set x ← x - a·(L x) / masses + b·(x - previous x).

    Each panel from `start` to `stop` takes all its steps on a contiguous copy that stays in cache.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(double), n = x.shape[0], panel, step, i, e
    cdef Vec[double]* buffers = <Vec[double]*>allocate(2 * n * N_SUMS * sizeof(double))
    cdef Vec[double]* current = buffers
    cdef Vec[double]* previous = buffers + n * PANEL_VECS
    cdef const Vec[double]* x_i
    cdef Vec[double] products[PANEL_VECS]
    cdef Vec[double] factor, momentum
    cdef int v
    with nogil:
        for panel in range(start, stop):
            for i in range(n):
                for v in range(PANEL_VECS):
                    current[i * PANEL_VECS + v] = load(&x[i, panel * N_SUMS + v * lanes])
            memcpy(previous, current, n * N_SUMS * sizeof(double))
            for step in range(steps.shape[0]):
                momentum = splat(<double>steps[step, 1])
                for i in range(n):
                    x_i = current + i * PANEL_VECS
                    for v in range(PANEL_VECS):
                        products[v] = splat(0.0)
                    for e in range(indptr[i], indptr[i + 1]):
                        factor = splat(<double>weights[e])
                        for v in range(PANEL_VECS):
                            products[v] = multiply_add(
                                factor, x_i[v] - current[<Py_ssize_t>indices[e] * PANEL_VECS + v],
                                products[v],
                            )
                    factor = splat(<double>(steps[step, 0] / masses[i]))
                    for v in range(PANEL_VECS):
                        previous[i * PANEL_VECS + v] = (
                            x_i[v] - factor * products[v]
                            + momentum * (x_i[v] - previous[i * PANEL_VECS + v])
                        )
                current, previous = previous, current
            for i in range(n):
                for v in range(PANEL_VECS):
                    store(&x[i, panel * N_SUMS + v * lanes], current[i * PANEL_VECS + v])
    release(buffers)


cdef inline void substitute_row(
    double* x, Py_ssize_t x_stride, const double* factor, Py_ssize_t factor_stride, Py_ssize_t count
) noexcept nogil:
    """Solve for the panel row `x`, given the `count` rows at multiples of `x_stride` from it."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), j
    cdef Vec[double] remainder[PANEL_VECS]
    cdef int v
    for v in range(PANEL_VECS):
        remainder[v] = load(x + v * lanes)
    for j in range(count, 0, -1):  # the most recently solved row comes last
        for v in range(PANEL_VECS):
            remainder[v] = remainder[v] - splat(<double>factor[j * factor_stride]) * load(
                x + j * x_stride + v * lanes
            )
    for v in range(PANEL_VECS):
        store(x + v * lanes, remainder[v] * splat(<double>(1 / factor[0])))


def solve_banded(double[:, ::1] x, const double[:, ::1] factor, Py_ssize_t panel):
    """Overwrite `panel` of `x` with (F Fᵀ)⁻¹ x.

    `factor` (n, bandwidth + 1) holds F[i + j, i] at [i, j].
    """
    cdef Py_ssize_t n = x.shape[0], block_size = x.shape[1], bandwidth = factor.shape[1] - 1
    cdef Py_ssize_t count, i
    with nogil:
        for i in range(n):
            count = min(bandwidth, i)
            substitute_row(&x[i, panel * N_SUMS], -block_size, &factor[i, 0], -bandwidth, count)
        for i in range(n - 1, -1, -1):
            count = min(bandwidth, n - 1 - i)
            substitute_row(&x[i, panel * N_SUMS], block_size, &factor[i, 0], 1, count)


def apply_dense(
    double[:, ::1] out, const double[:, ::1] x, const double[:, ::1] rhs,
    const double[::1] shifts, double damping, const double[::1] degrees, const double[::1] masses,
    const weight[::1] weights, Py_ssize_t start, Py_ssize_t stop,
):
    """Do as `apply_sparse` for a dense matrix of `weights` (n·n,)."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), n = x.shape[0], block_size = x.shape[1]
    cdef Py_ssize_t i, c, j, first
    cdef const double* rhs_data = <const double*>NULL if rhs is None else &rhs[0, 0]
    cdef const weight* rows[DENSE_ROWS]
    cdef Vec[double] x_i[DENSE_ROWS]
    cdef Vec[double] products[DENSE_ROWS]
    cdef Vec[double] x_j
    cdef Vec[double]* totals = <Vec[double]*>allocate(DENSE_ROWS * block_size * sizeof(double))
    cdef int r
    with nogil:
        while start < stop:
            for r in range(DENSE_ROWS):
                rows[r] = &weights[min(start + r, stop - 1) * n]
            for c in range(DENSE_ROWS * block_size // lanes):
                totals[c] = splat(0.0)
            # A chunk of x stays in the L1 cache while all its columns are used.
            first = 0
            while first < n:
                for c in range(block_size // lanes):
                    for r in range(DENSE_ROWS):
                        x_i[r] = load(&x[min(start + r, stop - 1), c * lanes])
                        products[r] = totals[c * DENSE_ROWS + r]
                    for j in range(first, min(first + CHUNK_ROWS, n)):
                        x_j = load(&x[j, c * lanes])
                        for r in range(DENSE_ROWS):
                            products[r] = multiply_add(
                                splat(<double>rows[r][j]), x_i[r] - x_j, products[r]
                            )
                    for r in range(DENSE_ROWS):
                        totals[c * DENSE_ROWS + r] = products[r]
                first += CHUNK_ROWS
            for i in range(start, min(start + DENSE_ROWS, stop)):
                for c in range(block_size // lanes):
                    store_result[double](
                        &out[i, c * lanes], totals[c * DENSE_ROWS + i - start], &x[i, c * lanes],
                        rhs_data + i * block_size + c * lanes if rhs_data else rhs_data,
                        load(&shifts[c * lanes]), degrees[i], masses[i], damping,
                    )
            start += DENSE_ROWS
    release(totals)


def relax_from_zero(
    real[:, ::1] out, const real[:, ::1] rhs, const real[::1] shifts, double damping,
    const real[::1] degrees, const real[::1] masses, const real[:, ::1] coarse,
    const int[::1] aggregates, Py_ssize_t start, Py_ssize_t stop,
):
    """Write a Jacobi step from x = 0 to `out`.

    Unless None, `coarse` (n_aggregates, block_size) is prolonged by `aggregates` (n,) and added.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i, c
    cdef bint has_coarse = coarse is not None
    cdef Vec[real] step
    with nogil:
        for i in range(start, stop):
            for c in range(out.shape[1] // lanes):
                step = splat(<real>damping) * load(&rhs[i, c * lanes]) / multiply_add(
                    load(&shifts[c * lanes]), splat(<real>masses[i]), splat(<real>degrees[i])
                )
                if has_coarse:
                    step = step + load(&coarse[aggregates[i], c * lanes])
                store(&out[i, c * lanes], step)


def restrict_block(real[:, ::1] sums, const real[:, ::1] x, const int[::1] aggregates):
    """Add row i of `x` to row aggregates[i] of `sums` (n_aggregates, block_size)."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i, c
    cdef real* total
    with nogil:
        for i in range(x.shape[0]):
            for c in range(x.shape[1] // lanes):
                total = &sums[aggregates[i], c * lanes]
                store(total, load(total) + load(&x[i, c * lanes]))


def add_inner_products(
    double[:, ::1] out, const real[:, :, ::1] left, const real[:, ::1] right,
    const real[::1] masses, Py_ssize_t start, Py_ssize_t stop,
):
    """Add Sᵀ diag(masses) right, over rows `start` to `stop`, to `out`.

    S is `left` (n_blocks, n, block_size) stacked horizontally, and `out` has shape
    (n_blocks·block_size, block_size). `masses` may be None.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), block_size = right.shape[1], count, b, i, c, f, k
    cdef bint has_masses = masses is not None
    cdef real* scaled = <real*>allocate(CHUNK_ROWS * block_size * sizeof(real))
    cdef const real* right_data
    cdef const real* left_data
    cdef Vec[real] sums[N_SUMS]
    cdef Vec[real] value
    cdef real spilled[N_SUMS * BYTES]
    cdef int r
    with nogil:
        while start < stop:
            count = min(<Py_ssize_t>CHUNK_ROWS, stop - start)
            right_data = &right[start, 0]
            if has_masses:
                for i in range(count):
                    value = splat(<real>masses[start + i])
                    for c in range(block_size // lanes):
                        k = i * block_size + c * lanes
                        store(scaled + k, value * load(right_data + k))
                right_data = scaled
            for f in range(left.shape[0] * block_size // N_SUMS):
                b = f * N_SUMS // block_size
                left_data = &left[b, start, f * N_SUMS - b * block_size]
                for c in range(block_size // lanes):
                    for r in range(N_SUMS):
                        sums[r] = splat(<real>0)
                    for i in range(count):
                        value = load(right_data + i * block_size + c * lanes)
                        for r in range(N_SUMS):
                            sums[r] = sums[r] + splat(<real>left_data[i * block_size + r]) * value
                    for r in range(N_SUMS):
                        store(&spilled[r * lanes], sums[r])
                    for r in range(N_SUMS):
                        for k in range(lanes):
                            out[f * N_SUMS + r, c * lanes + k] += spilled[r * lanes + k]
            start += count
    release(scaled)


def combine_blocks(
    real[:, :, ::1] blocks, const real[:, ::1] coefficients, Py_ssize_t first, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Overwrite `blocks` (n_in, n, block_size) from index `first` on with S @ coefficients.

    S is `blocks` stacked horizontally; `coefficients` is (n_in·block_size, n_out·block_size).
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), block_size = blocks.shape[2]
    cdef Py_ssize_t n_in = coefficients.shape[0] // block_size
    cdef Py_ssize_t n_out = coefficients.shape[1] // block_size
    cdef Py_ssize_t size = N_SUMS * block_size, count, b, c, f, out_block
    cdef real* rows = <real*>allocate(n_in * size * sizeof(real))
    cdef Vec[real] sums[N_SUMS]
    cdef Vec[real] value
    cdef const real* factors
    cdef int r
    with nogil:
        while start < stop:
            count = min(<Py_ssize_t>N_SUMS, stop - start)
            for b in range(n_in):
                memcpy(rows + b * size, &blocks[b, start, 0], count * block_size * sizeof(real))
                for f in range(count * block_size, size):
                    rows[b * size + f] = 0
            for out_block in range(n_out):
                for c in range(block_size // lanes):
                    for r in range(N_SUMS):
                        sums[r] = splat(<real>0)
                    factors = &coefficients[0, out_block * block_size + c * lanes]
                    for b in range(n_in):
                        for f in range(block_size):
                            value = load(factors)
                            factors += n_out * block_size
                            for r in range(N_SUMS):
                                sums[r] = multiply_add(
                                    splat(<real>rows[b * size + r * block_size + f]), value, sums[r]
                                )
                    for r in range(N_SUMS):
                        if r < count:
                            store(&blocks[first + out_block, start + r, c * lanes], sums[r])
            start += count
    release(rows)
