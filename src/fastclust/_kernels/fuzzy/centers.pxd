# Preprocessing of the centers for a pass.
from libc.math cimport fabs

from fastclust._kernels.core.tile cimport allocate, release, tile_rows
from fastclust._kernels.core.vec cimport real
from fastclust._kernels.fuzzy.chunk cimport EUCLIDEAN, Model
from fastclust._kernels.fuzzy.distances cimport whiten_tile


cdef inline bint is_far_from_zero(const Model* model, const double* centers) noexcept nogil:
    """Return True if some coordinate is over 16 times every difference between the `centers`."""
    cdef Py_ssize_t n_features = model.n_features, j, f
    cdef double magnitude = 0
    for f in range(n_features):
        magnitude = max(magnitude, fabs(centers[f]))
    for j in range(1, model.n_clusters):
        for f in range(n_features):
            if 16 * fabs(centers[j * n_features + f] - centers[f]) >= magnitude:
                return False
    return True


cdef inline void shift_centers(Model* model, const double* centers, real like) noexcept nogil:
    """Choose `model.origin`, and write `centers` minus the origin to `model.centers`.

    Sums lose precision in a column whose values are close together and far from zero. If the
    centers are within a factor of two, subtracting one of them is exact for rows near any. Shifting
    copies the rows, so the Euclidean norm skips it if such columns are negligible.
    """
    cdef Py_ssize_t c = model.n_clusters, n_features = model.n_features, j, f
    cdef real* origin = <real*>model.origin
    cdef real* shifted = <real*>model.centers
    cdef bint may_shift = model.norm != EUCLIDEAN or is_far_from_zero(model, centers)
    for f in range(n_features):
        origin[f] = <real>centers[f] if may_shift and not model.padded_clusters else 0
        for j in range(1, c):
            if not 16 * fabs(centers[j * n_features + f] - centers[f]) < fabs(origin[f]):
                origin[f] = 0
                break
        model.shifted |= origin[f] != 0
    for j in range(c):
        for f in range(n_features):
            shifted[j * n_features + f] = <real>(centers[j * n_features + f] - origin[f])


cdef inline int whiten_centers(Model* model) except -1 nogil:
    """Multiply `model.centers` by the DIAGONAL or SHARED factor, in place."""
    cdef Py_ssize_t size = tile_rows(<double>0), n_features = model.n_features, first = 0, count, r
    cdef Py_ssize_t f
    cdef double* centers = <double*>model.centers
    cdef double* tile = <double*>allocate(2 * size * n_features * 8)
    while first < model.n_clusters:
        count = min(size, model.n_clusters - first)
        for r in range(size):
            for f in range(n_features):
                tile[f * size + r] = centers[(first + min(r, count - 1)) * n_features + f]
        whiten_tile(tile + size * n_features, tile, model)
        for r in range(count):
            for f in range(n_features):
                centers[(first + r) * n_features + f] = tile[(n_features + f) * size + r]
        first += size
    release(tile)
    return 0
