from cpython.exc cimport PyErr_CheckSignals


cdef inline int report_progress(object advance, Py_ssize_t n_steps) except -1 with gil:
    """Call `advance(n_steps)` and run signal handlers, so that Ctrl-C stops a long kernel."""
    advance(n_steps)
    return PyErr_CheckSignals()
