"""The choice of instruction set, the pool of threads, NumPy arrays as C structs, and aligned memory."""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .blas cimport keep_blas_serial, scipy_openblas_get_config, scipy_openblas_get_corename
from .kernels cimport (
    BOOL, CACHE_LINE, F16, I8, U8, Arithmetic, Dtype, Index, InstructionSet, Matrix, round_up,
    usable_instruction_sets,
)

import os

import numpy as np

from rgdfast._system import processors

cdef extern from "Python.h":
    enum: PY_LITTLE_ENDIAN

cdef extern from "pool.h" nogil:
    void pool_run(PartFunction, void *, int, int)
    void pool_open(int processors)

cdef extern from "gate.h" nogil:
    void gate_enter()
    void gate_leave()
    void gate_open()

cdef InstructionSet usable[8]
cdef int usable_count = usable_instruction_sets(usable)


def instruction_sets():
    """The names of the kernels that this processor runs, slowest first."""
    return [usable[i].name.decode() for i in range(usable_count)]


def instruction_set():
    return active.name.decode()


def use_instruction_set(name):
    global active
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"This processor runs the kernels {names}, not {name!r}.")
    active = usable[names.index(name)]


cdef Arithmetic arithmetic_named(name) except *:
    return <Arithmetic><int>("floats", "shorts", "bytes", "integers").index(name)


def speedup(arithmetic):
    """How many times faster than in float32 a Gram matrix is formed, roughly."""
    return active.float32.speedup[<int>arithmetic_named(arithmetic)]


def coarseness(arithmetic):
    """How many times the error of "shorts" this rounding leaves in a Gram matrix, roughly."""
    return active.float32.coarseness[<int>arithmetic_named(arithmetic)]


# How many threads may be in our OpenBLAS at once. It has two buffers for each of its MAX_THREADS, and
# its own workers keep up to half of them if they have ever been started.
MOST_THREADS = int(scipy_openblas_get_config().decode().partition("MAX_THREADS=")[2].split()[0])


cdef void run_parts(PartFunction part, void *argument, int parts, int threads) noexcept nogil:
    """Calls part(argument, i, seat) for each i below `parts`, on up to `threads` threads with this one.

    Each thread has its own seat, below `threads`.
    """
    pool_run(part, argument, parts, threads)


cdef void enter_blas() noexcept nogil:
    """Goes before any call to BLAS or LAPACK on a matrix, and `leave_blas` straight after it."""
    gate_enter()
    keep_blas_serial()


cdef void leave_blas() noexcept nogil:
    gate_leave()


def blas_version():
    return " ".join(scipy_openblas_get_config().decode().split()[:2])


def blas_kernel():
    return scipy_openblas_get_corename().decode()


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
    cdef char foreign_order = c">" if PY_LITTLE_ENDIAN else c"<"
    cdef bint names_order
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        if not 1 <= buffer.ndim <= 2 or (writing and buffer.readonly):
            raise ValueError("expected a vector or a matrix, writable if it is an output")
        X.data = <char *>buffer.buf
        X.itemsize = buffer.itemsize
        X.rows, X.row_stride = buffer.shape[0], buffer.strides[0]
        X.cols = buffer.shape[1] if buffer.ndim == 2 else 1
        X.col_stride = buffer.strides[1] if X.cols > 1 else X.itemsize
        X.swapped = buffer.format[0] == foreign_order
        names_order = buffer.format[0] in b"<>=@^"
        X.dtype = dtype_of(buffer.format[1] if names_order else buffer.format[0], X.itemsize)
    finally:
        PyBuffer_Release(&buffer)
    return X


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


# A fresh page costs a fault, which takes as long as 200,000 multiply-adds. The system would take back
# most of what a short fit frees, so a few blocks are kept for the next. The GIL guards them.

cdef enum:
    LEAST_KEPT = 64 << 10  # bytes; malloc keeps smaller blocks itself
    MOST_KEPT = 8 << 20  # NumPy asks for huge pages, which make larger ones cheap
    KEPT_IN_ALL = 24 << 20

cdef list kept = []  # the oldest first
cdef Index kept_bytes = 0


cdef take_block(Index size):
    global kept_bytes
    cdef Index place
    for place in range(len(kept) - 1, -1, -1):
        if size <= len(kept[place]) <= size + size // 2:
            kept_bytes -= len(kept[place])
            return kept.pop(place)
    return np.empty(size, np.uint8)


cdef keep_block(block):
    global kept_bytes
    kept.append(block)
    kept_bytes += len(block)
    while kept_bytes > KEPT_IN_ALL:
        kept_bytes -= len(kept[0])
        del kept[0]


@cython.no_gc
cdef class Scratch:
    """Memory that starts on a cache line."""

    def __cinit__(self, Index size, bint zeroed=True):
        cdef char *start
        self.size = size
        if size < LEAST_KEPT:
            start = self.allocation = <char *>malloc(size + CACHE_LINE)
            if not start:
                raise MemoryError(f"could not allocate {size} bytes")
        elif size > MOST_KEPT:
            self.block, zeroed = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8), False
            start = view(self.block).data
        else:
            self.block = take_block(size + CACHE_LINE)
            start = view(self.block).data
        self.data = start + (-<size_t>start) % CACHE_LINE
        if zeroed:
            memset(self.data, 0, size)

    def __getbuffer__(self, Py_buffer *buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.size, False, flags)

    def __dealloc__(self):
        free(self.allocation)
        if self.block is not None and self.size <= MOST_KEPT:
            keep_block(self.block)


def aligned_zeros(Index rows, Index cols, dtype):
    return aligned_array(rows, cols, np.dtype(dtype), True)


def aligned_empty(Index rows, Index cols, dtype):
    return aligned_array(rows, cols, np.dtype(dtype), False)


cdef aligned_array(Index rows, Index cols, dtype, bint zeroed):
    return np.ndarray((rows, cols), dtype, Scratch(<object>rows * cols * dtype.itemsize, zeroed))


pool_open(min(processors(), MOST_THREADS))
gate_open()
use_instruction_set(os.environ.get("RGDFAST_KERNELS") or instruction_sets().pop())
