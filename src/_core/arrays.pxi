# NumPy arrays as C structs, and aligned memory.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

import numpy as np


cdef Dtype dtype_of(char code, Index size) except? BOOL:
    cdef int doublings = (size >= 2) + (size >= 4) + (size >= 8) + (size > 8)
    if code == b"?":
        return BOOL
    if code in b"bhilq":
        return <Dtype>(I8 + 2 * doublings)
    if code in b"BHILQ":
        return <Dtype>(U8 + 2 * doublings)
    if code in b"efdg":
        return <Dtype>(F16 + doublings - 1)
    raise TypeError("expected an array of real numbers")


cdef Matrix view(array, bint writing=False) except *:
    """A vector is one column. The caller keeps the array alive."""
    cdef Py_buffer buffer
    cdef Matrix X
    cdef int one = 1
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        if not 1 <= buffer.ndim <= 2 or (writing and buffer.readonly):
            raise ValueError("expected a vector or a matrix, writable if it is an output")
        X.data = <char *>buffer.buf
        X.itemsize = buffer.itemsize
        X.rows, X.row_stride = buffer.shape[0], buffer.strides[0]
        X.cols = buffer.shape[1] if buffer.ndim == 2 else 1
        X.col_stride = buffer.strides[1] if X.cols > 1 else X.itemsize
        X.swapped = buffer.format[0] == (c">" if (<char *>&one)[0] else c"<")
        X.dtype = dtype_of(buffer.format[buffer.format[0] in b"<>=@^"], X.itemsize)
    finally:
        PyBuffer_Release(&buffer)
    return X


cdef inline bint is_float(const Matrix *X, Index itemsize) noexcept nogil:
    return X.dtype == (F32 if itemsize == 4 else F64) and not X.swapped


cdef inline bint has_real_rows(const Matrix *X, Index itemsize) noexcept nogil:
    return is_float(X, itemsize) and X.col_stride == itemsize


cdef inline bint is_aligned(const Matrix *X, Index itemsize) noexcept nogil:
    return is_float(X, itemsize) and X.row_stride % itemsize == X.col_stride % itemsize == 0


cdef char *packed(array, Index itemsize, Index rows, Index cols=1) except? NULL:
    """The data of a C-contiguous float array of at least `rows` rows. None gives NULL."""
    if array is None:
        return NULL
    cdef Matrix X = view(array)
    if not (has_real_rows(&X, itemsize) and X.rows >= rows and X.cols == cols
            and (X.rows <= 1 or X.row_stride == cols * itemsize)):
        raise ValueError(f"expected a contiguous float{8 * itemsize} array of {rows} x {cols}")
    return X.data


cpdef Index padded(Index count, Index itemsize=4, bint narrow=False) noexcept:
    """`count` rounded up to whole cache lines, which every vector width divides.

    With `narrow`, a power of two within one line will do, as it does for the sparse kernels.
    """
    cdef Index power = 1
    while narrow and power * itemsize < CACHE_LINE:
        if count <= power:
            return power
        power *= 2
    return round_up(count, CACHE_LINE // itemsize)


def aligned_zeros(Index rows, Index cols, dtype):
    return on_cache_line(np.zeros(rows * cols + CACHE_LINE, dtype), rows, cols)


def aligned_empty(Index rows, Index cols, dtype):
    return on_cache_line(np.empty(rows * cols + CACHE_LINE, dtype), rows, cols)


cdef on_cache_line(flat, Index rows, Index cols):
    cdef Matrix X = view(flat)
    cdef Index skip = (-<size_t>X.data) % CACHE_LINE // X.itemsize
    return flat[skip:skip + rows * cols].reshape(rows, cols)


cdef class Scratch:
    """Memory that starts on a cache line."""

    cdef void *allocation
    cdef char *data

    def __cinit__(self, Index size, bint zeroed=True):
        self.allocation = calloc(size + CACHE_LINE, 1) if zeroed else malloc(size + CACHE_LINE)
        if not self.allocation:
            raise MemoryError(f"could not allocate {size} bytes")
        self.data = <char *>self.allocation + (-<size_t>self.allocation) % CACHE_LINE

    def __dealloc__(self):
        free(self.allocation)
