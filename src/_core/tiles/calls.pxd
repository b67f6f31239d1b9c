from .kernels cimport Index, Kernels, Matrix, Recipe

cdef enum:
    MISSING_CODE = 1

cdef Matrix codes_of(block, bint writing=*) except *
cdef void tabulate_calls(const Kernels *kernels, const Recipe *recipe, Index row, Index rows, char *out,
                         Index step) noexcept nogil
