# What every module shares: the active kernels, threads, arrays as C structs, and aligned memory.

from .kernels cimport F32, F64, I32, I64, Arithmetic, Index, InstructionSet, Kernels, Matrix, round_up

cdef enum:
    FEW_COLUMNS = 8  # up to here, copying by columns beats a call for each row
    WORK_BETWEEN_SIGNALS = 2000000000  # for each thread, between two looks at Ctrl-C
    WORK_IN_A_PART = 500000  # at least: five microseconds, beside one to hand it to a thread

cdef InstructionSet active

ctypedef void (*PartFunction)(void *argument, int index, int seat) noexcept nogil

cdef void run_parts(PartFunction part, void *argument, int parts, int threads) noexcept nogil

cdef void enter_blas() noexcept nogil
cdef void leave_blas() noexcept nogil
cdef Arithmetic arithmetic_named(name) except *
cdef Matrix view(array, bint writing=*) except *
cdef char *packed(array, Index itemsize, Index rows, Index cols=*) except? NULL
cpdef Index padded(Index count, Index itemsize=*, bint narrow=*) noexcept


cdef class Scratch:
    cdef char *allocation
    cdef object block
    cdef Index size
    cdef char *data


cdef inline Index parts_for(double work, Index most) noexcept nogil:
    """A power of two, which two, four or eight threads share evenly. `work` is as in costs.py."""
    cdef Index parts = 1
    while 2 * parts <= most and 2 * parts * WORK_IN_A_PART <= work:
        parts *= 2
    return parts


cdef inline Index part_start(Index part, Index parts, Index count, Index multiple) noexcept nogil:
    return min(count, round_up(count * part // parts, multiple))


cdef inline Index vectors_in_a_block(Index count, Index size) noexcept nogil:
    """Enough for fast products, and few enough to share. A product's bits depend on its shape."""
    cdef Index blocks = parts_for(<double>count * size * size, max(4, count // 128))
    return max(round_up(round_up(count, blocks) // blocks, 8), 16)


cdef inline const Kernels *kernels_for(Index itemsize) noexcept nogil:
    return active.float32 if itemsize == 4 else active.float64


cdef inline bint is_float(const Matrix *X, Index itemsize) noexcept nogil:
    return X.dtype == (F32 if itemsize == 4 else F64) and not X.swapped


cdef inline bint has_real_rows(const Matrix *X, Index itemsize) noexcept nogil:
    return is_float(X, itemsize) and X.col_stride == itemsize


cdef inline bint is_aligned(const Matrix *X, Index itemsize) noexcept nogil:
    return is_float(X, itemsize) and X.row_stride % itemsize == X.col_stride % itemsize == 0


cdef inline bint is_index_array(const Matrix *A) noexcept:
    return A.dtype in (I32, I64) and not A.swapped and (A.rows <= 1 or A.row_stride == A.itemsize)


cdef inline void store_row(const Matrix *out, Index row, const double *values) noexcept nogil:
    cdef char *place = out.data + row * out.row_stride
    cdef Index j
    for j in range(out.cols):
        if out.itemsize == 4:
            (<float *>place)[j] = <float>values[j]
        else:
            (<double *>place)[j] = values[j]
