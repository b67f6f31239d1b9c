from .base cimport Scratch
from .kernels cimport Compressed, Index
from .tiles cimport Product, Rows

cdef Compressed compressed(block) except *


cdef class SparseRows(Rows):
    """Its `room_bytes` are 0 when the stored values serve as they are."""

    cdef Compressed X
    cdef Scratch busy  # the rows of G that many lines add to
    cdef Index busy_count

    cdef Index next_lines(self, char *room, Index first, Index stop, const void **values,
                          double *moments) noexcept nogil
    cdef find_busy_rows(self)
    cdef void flush_busy_rows(self, const Product *job, bint is_last) noexcept nogil
