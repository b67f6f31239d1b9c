from .base cimport Scratch
from .kernels cimport Compressed, Index
from .tiles cimport Product, Rows, Sums

cdef Compressed compressed(block) except *


cdef class SparseRows(Rows):
    cdef Compressed X
    cdef Scratch loaded  # None when the stored values serve as they are

    cdef Index next_lines(self, Index first, Index stop, const void **values,
                          double *moments) noexcept nogil
    cdef Sums sums_into(self, G, Index rows, Index p)
    cdef Index start_product(self, const Product *job) except -1
    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil
