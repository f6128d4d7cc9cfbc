# A pass processes the rows in chunks that stay in the cache between stages. A buffer with a value
# per row and cluster is a sequence of tiles, with clusters as the tiles' features.
from fastclust._kernels.core.rows cimport RowView

cdef enum NormKind:
    EUCLIDEAN
    DIAGONAL  # one factor per feature
    SHARED  # one lower triangular matrix F, for the squared distance |F (x - v)|²
    ADAPTIVE  # one such matrix per cluster

# _methods/fuzzy/planning.py describes and chooses these.
cdef enum Implementation:
    SPARSE
    ROWS
    TILES
    NARROW

# The read-only input of a pass. Only EUCLIDEAN supports float32, so factors are always double.
cdef struct Model:
    Py_ssize_t n_clusters, n_features
    double m
    NormKind norm
    Implementation implementation
    const double* factor
    bint shifted  # whether a non-zero origin is subtracted from the rows
    void* origin
    void* centers  # minus the origin, and multiplied by a DIAGONAL or SHARED factor
    # SPARSE only: the transposed centers, multiplied by the norm matrix, and their squared norms.
    Py_ssize_t padded_clusters
    double* by_feature
    double* squared_norms

# One thread's scratch memory. The void pointers have the pass's float type.
cdef struct Chunk:
    Py_ssize_t capacity, first, count, n_tiles
    RowView rows  # the chunk's rows minus the origin, indexed from 0; unused if keeps_tiles
    bint keeps_tiles
    void* tiles  # all of the chunk's row tiles if keeps_tiles, else the current one
    void* copied_rows
    void* scratch_tiles[2]
    # One value per row and cluster; membership.pxd defines the terms.
    void* distances  # squared
    void* ratios
    void* affinities
    void* previous  # memberships to compare with
    void* membership_weights  # aliases ratios
    # One value per row.
    void* nearest
    void* affinity_sums
    void* row_factors
    void* weights
    double* sparse_scratch  # padded_clusters + n_features values
