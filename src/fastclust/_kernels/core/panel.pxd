# All-pairs kernels keep a panel of tiles in the L2 cache and stream points against it.
from fastclust._kernels.core.tile cimport tile_bytes, tile_rows
from fastclust._kernels.core.vec cimport real

cdef enum:
    PANEL_BYTES = 196608
    PANEL_ROWS = 512
    PANEL_POINTS = 5  # points per tile product; a sixth would spill an accumulator register


cdef inline Py_ssize_t count_panel_tiles(Py_ssize_t n_features, real like) noexcept nogil:
    """Return the number of tiles in a panel: at least 1, and at most PANEL_ROWS rows."""
    return min(max(PANEL_BYTES // tile_bytes(n_features), 1), PANEL_ROWS // tile_rows(like))
