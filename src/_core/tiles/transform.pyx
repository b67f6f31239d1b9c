"""Normalising, logarithms, clipping and the choice of entries, for dense and compressed blocks.

A block's lines are samples, or features if it is `transposed`.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from .base cimport Scratch, kernels_for, packed, view
from .kernels cimport (
    NO_FAULT, NO_LOGARITHM, NOT_FINITE, Compressed, Fault, Index, Kernels, Limits, Line, Matrix,
    Transform, integer_at, line_start,
)
from .sparse cimport compressed

import numpy as np

from .records import ChosenEntries

VALUE_NOT_FINITE, VALUE_WITHOUT_LOGARITHM = NOT_FINITE, NO_LOGARITHM

# A load may wait for an earlier store's address, so this many entries are loaded before any is stored.
cdef enum:
    TOGETHER = 4

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef class LineReader:
    """A dense array, or a compressed block that has passed `check_compressed` and repeats no index."""

    cdef Compressed X
    cdef Transform steps
    cdef const Kernels *kernels
    cdef Index samples, features
    cdef object block

    def __init__(self, block, bint transposed, missing, Index itemsize):
        if isinstance(block, np.ndarray):
            self.X.values = view(block)
            self.X.lines, self.X.width = block.shape
        else:
            self.X = compressed(block)
        self.block, self.kernels = block, kernels_for(itemsize)
        self.samples = self.X.width if transposed else self.X.lines
        self.features = self.X.lines if transposed else self.X.width
        self.steps.transposed, self.steps.has_missing = transposed, missing is not None
        self.steps.missing = NAN if missing is None else missing

    cdef Line line(self, Index number) noexcept nogil:
        cdef const Matrix *values = &self.X.values
        if not self.X.indptr:
            return Line(values, values.data + number * values.row_stride, values.col_stride,
                        self.X.width, number, NULL, False)
        cdef Index start = line_start(&self.X, number), stop = line_start(&self.X, number + 1)
        cdef const char *indices = <const char *>self.X.indices + start * (8 if self.X.wide_indices else 4)
        return Line(values, values.data + start * values.row_stride, values.row_stride,
                    stop - start, number, indices, self.X.wide_indices)

    def add_row_sums(self, double unit, sums, squares):
        """Adds, for each sample, `unit` times the values that are present; and the squares of that."""
        cdef double *totals = <double *>packed(sums, 8, self.samples)
        cdef double *square_totals = <double *>packed(squares, 8, self.samples)
        if not (totals and square_totals):
            raise ValueError("expected two vectors to add to")
        cdef Scratch work = Scratch(self.X.width * self.kernels.itemsize, False)
        cdef Line line
        cdef Index number
        with nogil:
            for number in range(self.X.lines):
                line = self.line(number)
                self.kernels.add_row_sums(&line, &self.steps, unit, work.data, totals, square_totals)

    def transform(self, row_factors, bint log1p, limits, out):
        """Writes the lines' new values to the vector `out`, end to end. Returns 0, or a fault's code.

        `limits` is features x 5: lower, upper, fill, pivot and factor.
        """
        cdef Transform steps = self.steps
        cdef Index number, count = self.X.lines * self.X.width
        if self.X.indptr:
            count = line_start(&self.X, self.X.lines) - line_start(&self.X, 0)
        cdef char *values = packed(out, self.kernels.itemsize, count)
        cdef Fault fault = NO_FAULT
        cdef Line line
        steps.row_factors = <const double *>packed(row_factors, 8, self.samples)
        steps.limits = <const Limits *>packed(limits, 8, self.features, sizeof(Limits) // 8)
        steps.log1p = log1p
        with nogil:
            for number in range(self.X.lines):
                line = self.line(number)
                fault = self.kernels.transform_line(&line, &steps, values)
                if fault:
                    break
                values += line.count * self.kernels.itemsize
        return fault


cdef void keep_entries(const Compressed *X, const int32_t *places, word *values, int32_t *indices,
                       int64_t *indptr) noexcept nogil:
    """Every entry is written, and then kept or overwritten: a branch could not be predicted."""
    cdef const word *source = <const word *>X.values.data
    cdef const void *given = X.indices
    cdef bint wide = X.wide_indices
    cdef Index line, e, end, j, kept = 0
    cdef int32_t place
    cdef int32_t next_places[TOGETHER]
    cdef word next_values[TOGETHER]
    for line in range(X.lines):
        e, end = line_start(X, line), line_start(X, line + 1)
        while e + TOGETHER <= end:
            for j in range(TOGETHER):
                next_values[j], next_places[j] = source[e + j], places[integer_at(given, wide, e + j)]
            for j in range(TOGETHER):
                values[kept], indices[kept] = next_values[j], next_places[j]
                kept += next_places[j] >= 0
            e += TOGETHER
        for e in range(e, end):
            place = places[integer_at(given, wide, e)]
            values[kept], indices[kept] = source[e], place
            kept += place >= 0
        indptr[line + 1] = kept


def chosen_entries(block, places):
    """A checked block's entries, with index i changed to places[i], or left out if that is negative."""
    source = block.values
    if source.itemsize > 8 or not (source.flags.c_contiguous and source.flags.aligned):
        source = source.astype(np.float64 if source.itemsize > 8 else source.dtype)
        block = block._replace(values=source)
    cdef Compressed X = compressed(block)
    if places.shape != (X.width,) or places.dtype != np.int32 or not places.flags.c_contiguous:
        raise ValueError(f"expected {X.width} contiguous int32 places")
    cdef const int32_t *new_places = <const int32_t *>view(places).data
    cdef Index room = line_start(&X, X.lines) - line_start(&X, 0) + 1
    values, indices = np.empty(room, source.dtype), np.empty(room, np.int32)
    indptr = np.zeros(X.lines + 1, np.int64)
    cdef char *out = view(values).data
    cdef int32_t *new_indices = <int32_t *>view(indices).data
    cdef int64_t *ends = <int64_t *>view(indptr).data
    with nogil:
        if X.values.itemsize == 1:
            keep_entries(&X, new_places, <uint8_t *>out, new_indices, ends)
        elif X.values.itemsize == 2:
            keep_entries(&X, new_places, <uint16_t *>out, new_indices, ends)
        elif X.values.itemsize == 4:
            keep_entries(&X, new_places, <uint32_t *>out, new_indices, ends)
        else:
            keep_entries(&X, new_places, <uint64_t *>out, new_indices, ends)
    return ChosenEntries(values[:ends[X.lines]].copy(), indices[:ends[X.lines]].copy(), indptr)


include "group_moments.pxi"
