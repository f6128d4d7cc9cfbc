# A batch of rows that are queued for int16 products, with one linked list per panel of centers.
from libc.string cimport memset

from fastclust._kernels.core.fetch cimport FETCHED
from fastclust._kernels.core.rows cimport RowView
from fastclust._kernels.core.tile cimport DOT, allocate, panel_product
from fastclust._kernels.core.vec cimport (
    TILE_POINTS, TILE_VECS, Vec, load, min_lanes, minimum, round_up, store,
)
from fastclust._kernels.kmeans.bounds cimport PANEL, Bounds
from fastclust._kernels.kmeans.scalar_quantizer cimport LANES, Quantizer

cdef enum:
    PANEL_VECS = PANEL // LANES
    ROW_BLOCK = 6 - PANEL_VECS // 4 * 3  # at most 12 accumulators
    NO_CENTER = 1600000000  # the score of a padding lane: above any center's, with headroom
    BATCH_BYTES = 196608

cdef struct Slot:  # a queued row
    Py_ssize_t row
    double min_dist  # squared distance to its current center
    int norm, first_entry

cdef struct Entry:  # the product of one slot and one panel
    int slot, panel, next_in_panel, min_score

cdef struct Pass:
    Quantizer quantizer
    Bounds bounds
    int n_panels
    const int* order  # the center in each lane, or -1
    const int* center_lanes
    int* norms
    const int* panels
    const RowView* rows
    int* labels
    # The queued rows:
    int n_slots, max_slots, n_entries, max_entries
    Slot* slots
    Entry* entries
    int* heads  # each panel's last entry
    int* scores  # PANEL per entry: the squared distance minus the row's squared norm
    int* codes
    float* offsets
    void* converted  # a buffer for FETCHED + 1 rows


cdef inline int make_batch(Pass* work, size_t real_size) except -1:
    """Allocate the batch as one block, which the caller releases through `work.scores`."""
    cdef Py_ssize_t n_pairs = work.quantizer.n_pairs
    cdef size_t converted = round_up((FETCHED + 1) * work.quantizer.n_features * real_size, 64)
    work.max_slots = min(max(BATCH_BYTES // (4 * n_pairs), 24), 256)
    work.max_entries = max(1024, 48 * min(work.n_panels, 256), work.n_panels)
    work.scores = <int*>allocate(
        (work.max_entries * PANEL + (work.max_slots + 2) * n_pairs + work.n_panels) * sizeof(int)
        + converted + (work.max_slots + 1) * sizeof(Slot) + work.max_entries * sizeof(Entry)
    )
    work.codes = work.scores + work.max_entries * PANEL
    work.offsets = <float*>(work.codes + work.max_slots * n_pairs)
    work.converted = work.offsets + 2 * n_pairs
    work.slots = <Slot*>(<char*>work.converted + converted)
    work.entries = <Entry*>(work.slots + work.max_slots + 1)
    work.heads = <int*>(work.entries + work.max_entries)
    memset(work.offsets, 0, 2 * n_pairs * sizeof(float))
    clear_batch(work)
    return 0


cdef inline void clear_batch(Pass* work) noexcept nogil:
    work.n_slots = work.n_entries = 0
    memset(work.heads, -1, work.n_panels * sizeof(int))


cdef inline void add_entry(Pass* work, int panel) noexcept nogil:
    work.entries[work.n_entries] = Entry(work.n_slots, panel, work.heads[panel], 0)
    work.heads[panel] = work.n_entries
    work.n_entries += 1


cdef inline void multiply_panel(Pass* work, int panel) noexcept nogil:
    """Write `scores` and `min_score` for every entry of `panel`."""
    cdef Vec[int] dots[TILE_POINTS * TILE_VECS]
    cdef const int* points[ROW_BLOCK]
    cdef int entry_indices[ROW_BLOCK]
    cdef Py_ssize_t n_pairs = work.quantizer.n_pairs
    cdef const int* columns = work.panels + panel * n_pairs * PANEL
    cdef Vec[int] scores, min_scores
    cdef int entry = work.heads[panel], p, v
    while entry >= 0:
        for p in range(ROW_BLOCK):
            entry_indices[p] = entry_indices[0] if p > 0 and entry < 0 else entry
            points[p] = work.codes + work.entries[entry_indices[p]].slot * n_pairs
            if entry >= 0:
                entry = work.entries[entry].next_in_panel
        panel_product(dots, columns, PANEL_VECS, points, ROW_BLOCK, n_pairs, DOT)
        for p in range(ROW_BLOCK):
            for v in range(PANEL_VECS):
                scores = dots[p * PANEL_VECS + v]
                scores = load(work.norms + panel * PANEL + v * LANES) - scores - scores
                store(work.scores + entry_indices[p] * PANEL + v * LANES, scores)
                min_scores = minimum(min_scores, scores) if v else scores
            work.entries[entry_indices[p]].min_score = min_lanes(min_scores)
