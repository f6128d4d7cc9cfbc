"""Rows of any numeric type and layout, read as floats a few at a time instead of copied whole."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from fastclust._kernels.core.vec cimport prefetch

cdef enum:
    AHEAD = 8  # picked rows are requested from memory this long before they are read
    STRIP = 32

cdef struct Half:
    uint16_t bits

ctypedef fused stored:
    float
    double
    Half
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

TYPE_CODES = {
    np.dtype(name): ord(code)
    for name, code in zip("f4 f8 f2 b1 i1 i2 i4 i8 u1 u2 u4 u8".split(), "fdeBbhiqBHIQ")
}


cdef const char* get_address(array) except? NULL:
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef const char* start = <const char*>buffer.buf
    PyBuffer_Release(&buffer)
    return start


cdef class Rows:
    """A checked 2-D array or canonical CSR matrix, read as `dtype` times the given scales."""

    def __init__(self, data, dtype, double scale=1, row_scales=None):
        self.data, self.dtype, self.row_scales = data, np.dtype(dtype), row_scales
        cdef RowView* view = &self.view
        view.n_rows, view.n_features = data.shape
        view.code = TYPE_CODES[data.dtype]
        view.scale = scale
        if row_scales is not None:
            view.row_scales = <const double*>get_address(row_scales)
        if not isinstance(data, np.ndarray):
            view.data = get_address(data.data)
            view.indptr, view.indices = get_address(data.indptr), get_address(data.indices)
            view.long_indices = data.indices.itemsize == 8
            return
        view.data = get_address(data)
        view.row_stride, view.column_stride = data.strides
        cdef Py_ssize_t size = data.itemsize, missing = 64 - view.n_features * size
        if view.code in b"fd" and scale == 1 and row_scales is None:
            if view.column_stride == size or view.n_features == 1:
                view.direct_size = size
        if missing <= 0:
            view.n_padded = view.n_rows
        elif view.row_stride > 0:
            view.n_padded = view.n_rows - (missing + view.row_stride - 1) // view.row_stride

    def __reduce__(self):
        return Rows, (self.data, self.dtype, self.scale, self.row_scales)

    def __len__(self):
        return self.view.n_rows

    @property
    def n_features(self):
        return self.view.n_features

    @property
    def scale(self):
        return self.view.scale

    @property
    def is_sparse(self):
        return self.view.indptr != NULL

    def read(self, Py_ssize_t start, Py_ssize_t stop):
        """A range of rows as a dense C-contiguous array, which may be a view of the data."""
        stop = min(stop, self.view.n_rows)
        if self.view.direct_size == self.dtype.itemsize:
            return np.ascontiguousarray(self.data[start:stop])
        return self.take(np.arange(start, stop))

    def take(self, row_indices, out=None):
        """A dense copy of the given rows, in `out` if given."""
        row_indices = np.ascontiguousarray(row_indices, dtype=np.intp)
        shape = len(row_indices), self.view.n_features
        if out is None:
            out = np.empty(shape, self.dtype)
        elif (out.shape, out.dtype, out.flags.carray) != (shape, self.dtype, True):
            raise ValueError("out does not suit these rows")
        cdef Py_ssize_t count = len(row_indices), n_features = self.view.n_features, i
        cdef const Py_ssize_t* selected = <const Py_ssize_t*>get_address(row_indices)
        cdef void* target = <void*>get_address(out)
        cdef bint single = self.dtype.itemsize == 4
        for i in range(count):
            if not 0 <= selected[i] < self.view.n_rows:
                raise IndexError(f"row {selected[i]} is out of range")
        with nogil:
            if single:
                convert_rows(<float*>target, n_features, 1, &self.view, selected, 0, count)
            else:
                convert_rows(<double*>target, n_features, 1, &self.view, selected, 0, count)
        return out


cdef inline float convert_half(Half value) noexcept nogil:
    # Placed in a float's fields, a finite half is too small by the difference of the two exponent
    # biases, 2 ** 112.
    cdef uint32_t bits = <uint32_t>(value.bits & 0x8000) << 16 | (value.bits & 0x7fff) << 13
    cdef float small = 0
    memcpy(&small, &bits, 4)
    return small * <float>5192296858534827628530496329220096.0


cdef inline real convert_value(const stored* element, double scale, real like) noexcept nogil:
    if stored is Half:
        return <real>(convert_half(element[0]) * scale)
    else:
        return <real>(element[0] * scale)


cdef inline void convert_columns(
    real* out, Py_ssize_t row_step, Py_ssize_t column_step, const stored* elements,
    Py_ssize_t across, Py_ssize_t n_features, const Py_ssize_t* row_indices, Py_ssize_t first,
    Py_ssize_t count,
) noexcept nogil:
    """Unscaled rows whose columns are contiguous, in strips that use each cache line once."""
    cdef Py_ssize_t stop = first + count, size, r, f
    cdef const stored* source
    cdef real* target
    while first < stop:
        size = min(stop - first, <Py_ssize_t>STRIP)
        for f in range(n_features):
            source, target = elements + f * across, out + f * column_step
            if row_indices != NULL:
                prefetch(source + AHEAD * across + row_indices[first])
                prefetch(source + AHEAD * across + row_indices[first + size - 1])
                for r in range(size):
                    target[r * row_step] = convert_value(
                        source + row_indices[first + r], 1, <real>0
                    )
                continue
            prefetch(source + first + 2 * size)
            prefetch(source + first + 2 * size + size // 2)
            if row_step == 1:
                for r in range(size):
                    target[r] = convert_value(source + first + r, 1, <real>0)
            else:
                for r in range(size):
                    target[r * row_step] = convert_value(source + first + r, 1, <real>0)
        first += size
        out += size * row_step


cdef void convert_dense(
    real* out, Py_ssize_t row_step, Py_ssize_t column_step, const stored* elements,
    const RowView* rows, const Py_ssize_t* row_indices, Py_ssize_t first, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t down = rows.row_stride // <Py_ssize_t>sizeof(stored)
    cdef Py_ssize_t n_features = rows.n_features
    cdef Py_ssize_t across = rows.column_stride // <Py_ssize_t>sizeof(stored), r, f, row
    cdef const stored* source
    cdef real* target
    cdef double scale = rows.scale
    if down == 1 and count > 1 and scale == 1 and rows.row_scales == NULL:
        convert_columns(
            out, row_step, column_step, elements, across, n_features, row_indices, first, count
        )
        return
    for r in range(count):
        row = first + r if row_indices == NULL else row_indices[first + r]
        source, target, scale = elements + row * down, out + r * row_step, row_scale(rows, row)
        if row_indices != NULL and r + AHEAD < count:
            prefetch(elements + row_indices[first + r + AHEAD] * down)
        if across != 1 or column_step != 1:
            for f in range(n_features):
                target[f * column_step] = convert_value(source + f * across, scale, <real>0)
        elif scale == 1:
            for f in range(n_features):
                target[f] = convert_value(source + f, 1, <real>0)
        else:
            for f in range(n_features):
                target[f] = convert_value(source + f, scale, <real>0)


cdef void convert_sparse(
    real* out, Py_ssize_t row_step, Py_ssize_t column_step,
    const RowView* rows, const Py_ssize_t* row_indices, Py_ssize_t first, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t r, f, row, entry
    for r in range(count):
        row = first + r if row_indices == NULL else row_indices[first + r]
        for f in range(rows.n_features):
            out[r * row_step + f * column_step] = 0
        for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
            f = entry_column(rows, entry)
            out[r * row_step + f * column_step] = entry_value(rows, entry) * row_scale(rows, row)


cdef void convert_rows(
    real* out, Py_ssize_t row_step, Py_ssize_t column_step,
    const RowView* rows, const Py_ssize_t* row_indices, Py_ssize_t first, Py_ssize_t count,
) noexcept nogil:
    cdef const char* data = rows.data
    if rows.indptr != NULL:
        convert_sparse(out, row_step, column_step, rows, row_indices, first, count)
    elif rows.code == b"f":
        convert_dense(out, row_step, column_step, <float*>data, rows, row_indices, first, count)
    elif rows.code == b"d":
        convert_dense(out, row_step, column_step, <double*>data, rows, row_indices, first, count)
    elif rows.code == b"e":
        convert_dense(out, row_step, column_step, <Half*>data, rows, row_indices, first, count)
    elif rows.code == b"b":
        convert_dense(out, row_step, column_step, <int8_t*>data, rows, row_indices, first, count)
    elif rows.code == b"h":
        convert_dense(out, row_step, column_step, <int16_t*>data, rows, row_indices, first, count)
    elif rows.code == b"i":
        convert_dense(out, row_step, column_step, <int32_t*>data, rows, row_indices, first, count)
    elif rows.code == b"q":
        convert_dense(out, row_step, column_step, <int64_t*>data, rows, row_indices, first, count)
    elif rows.code == b"B":
        convert_dense(out, row_step, column_step, <uint8_t*>data, rows, row_indices, first, count)
    elif rows.code == b"H":
        convert_dense(out, row_step, column_step, <uint16_t*>data, rows, row_indices, first, count)
    elif rows.code == b"I":
        convert_dense(out, row_step, column_step, <uint32_t*>data, rows, row_indices, first, count)
    elif rows.code == b"Q":
        convert_dense(out, row_step, column_step, <uint64_t*>data, rows, row_indices, first, count)
