# Pointers into contiguous arrays, for kernels that keep many or are called on few rows.
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer


cdef inline void* get_buffer(object array, const char* codes, Py_ssize_t size) except NULL:
    """Return the address of `array`. A typed memoryview takes several times as long to acquire."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef char found = view.format[view.format[0] in b"<="]
    cdef bint fits = view.itemsize == size and found in (codes[0], codes[1])
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    if not fits:
        raise TypeError(f"The kernel cannot read an array of {array.dtype}.")
    return start


cdef inline double* as_doubles(object array) except? NULL:
    if array is None:
        return NULL
    return <double*>get_buffer(array, b"d", sizeof(double))


cdef inline int* as_ints(object array) except NULL:
    return <int*>get_buffer(array, b"il", sizeof(int))  # Windows spells it as a long


cdef inline Py_ssize_t* as_indices(object array) except NULL:
    return <Py_ssize_t*>get_buffer(array, b"lq", sizeof(Py_ssize_t))
