"""Loops over a compressed block: CSR rows, or CSC columns."""

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from .base cimport (
    Scratch, has_real_rows, is_index_array, kernels_for, packed, padded, parts_for, run_parts, view,
)
from .kernels cimport (
    I64, SPARSE_LINES, Centring, Compressed, Index, Kernels, Matrix, integer_at, line_start, round_up,
)
from .tiles cimport (
    ADDED, LANE_MEMORY, MAIN_SUM, ROWS_BETWEEN_FLUSHES, GramSummation, Place, Product, Rows, Summation,
)

import numpy as np

from .base import aligned_empty
from .records import CrossSection, LineOrder
from .thin import pad_columns

cdef enum:
    VALUES_AT_A_TIME = 4096
    CLIPPED_LINES = 16  # at a time: a count of values would let one row move the others' sums
    SAMPLED_LINES = 256
    BUSY = 4  # times that an index appears in those lines
    SLOWDOWN = 6  # of a multiply-add, against a dense one
    WORK_OF_A_PAIR = 60  # of values, in a Gram matrix
    CLIPPED_LENGTH = 64  # values that a private line is taken to have, whatever it has
    WORK_OF_A_VALUE = 40  # in a product, beside its row of the factor


@cython.internal
cdef class SparseGram(GramSummation):
    cdef SparseRows Y

    cdef Index group_start(self, Index group) noexcept nogil:
        return self.Y.line_at_share(group, self.groups, 1)

    cdef void add_tile(self, const Place *place) noexcept nogil:
        cdef Index first = place.row, stop = place.row + place.rows, last
        cdef const void *values
        while first < stop:
            last = self.Y.next_lines(place.room, first, stop, &values, self.moments_at(place))
            self.Y.kernels.sparse_gram(&self.Y.X, first, last, values, <double *>place.sums[<int>MAIN_SUM],
                                       self.pitch)
            first = last


cdef class SparseRows(Rows):
    """A block that has passed `check_compressed` and repeats no index."""

    def __init__(self, block, recipe, Index first=0):
        self.X = compressed(block)
        self.rows, self.cols, self.owners = self.X.lines, self.X.width, (block, recipe)
        self.read_recipe(recipe, first)
        self.takes_narrow = True
        cdef Matrix *values = &self.X.values
        cdef Index stored = line_start(&self.X, self.rows) - line_start(&self.X, 0)
        if self.recipe.radius:
            self.room_bytes = max(1, min(stored, CLIPPED_LINES * self.cols)) * self.itemsize
        elif (self.recipe.pivot or self.recipe.factor or self.recipe.fill or self.recipe.root
                or not has_real_rows(values, self.itemsize) or values.row_stride != self.itemsize):
            self.room_bytes = min(stored, VALUES_AT_A_TIME + self.cols) * self.itemsize

    cdef double work_with(self, Index multiplies) noexcept:
        cdef double stored = line_start(&self.X, self.rows) - line_start(&self.X, 0)
        if self.recipe.radius:
            stored = CLIPPED_LENGTH * self.rows
        return (stored + self.rows) * (SLOWDOWN * multiplies + WORK_OF_A_VALUE)

    cdef Index line_at_share(self, Index part, Index parts, Index multiple) noexcept nogil:
        if self.recipe.radius:
            return Rows.line_at_share(self, part, parts, multiple)
        return line_holding(&self.X, part, parts)

    cdef Index next_lines(self, char *room, Index first, Index stop, const void **values,
                          double *moments) noexcept nogil:
        """Points `values` at those of the next few lines, and returns the line after them."""
        cdef Index start = line_start(&self.X, first), last = first + 1
        if self.recipe.radius:
            last = min(first + CLIPPED_LINES, stop)
        elif line_start(&self.X, stop) - start <= VALUES_AT_A_TIME:
            last = stop
        else:
            while last < stop and line_start(&self.X, last) - start < VALUES_AT_A_TIME:
                last += 1
        if not self.room_bytes:
            values[0] = self.X.values.data + start * self.itemsize
        else:
            values[0] = room
            self.kernels.load_values(&self.X, &self.recipe, first, last, room)
        if moments:
            self.kernels.sparse_moments(&self.X, &self.recipe, first, last, values[0], moments)
        return last

    cdef Index start_moments(self) except -1:
        return SPARSE_LINES

    cdef void add_moments(self, const Place *place, Index first, Index last, double *moments) noexcept nogil:
        cdef const void *values
        cdef Index line = place.row, stop = place.row + place.rows
        while line < stop:
            line = self.next_lines(place.room, line, stop, &values, moments)

    cdef Index start_product(self, const Product *job, Summation summation) except -1:
        """A float32 G is too large to widen whole. Only the rows that many lines add to are widened."""
        self.busy_count = 0
        if summation.sums[<int>MAIN_SUM].total_itemsize == 4 and self.rows > ROWS_BETWEEN_FLUSHES:
            self.find_busy_rows()
            summation.sum_into(LANE_MEMORY, NULL, self.busy_count, job.p, 8, 8, ADDED)
        return SPARSE_LINES

    cdef find_busy_rows(self):
        cdef Scratch seen = Scratch(self.cols)
        cdef Index sample, line, e, index
        self.busy = Scratch(self.cols * sizeof(Index), False)
        cdef Index *busy = <Index *>self.busy.data
        if self.recipe.radius:  # private rows must not choose the precision of each other's sums
            for index in range(self.cols):
                busy[index] = index
            self.busy_count = self.cols
            return
        for sample in range(SAMPLED_LINES):
            line = sample * self.rows // SAMPLED_LINES
            for e in range(line_start(&self.X, line), line_start(&self.X, line + 1)):
                index = integer_at(self.X.indices, self.X.wide_indices, e)
                if seen.data[index] == BUSY - 1:
                    busy[self.busy_count] = index
                    self.busy_count += 1
                if seen.data[index] < BUSY:
                    seen.data[index] += 1

    cdef void flush_busy_rows(self, const Product *job, bint is_last) noexcept nogil:
        cdef float *row
        cdef double *total
        cdef Index i, c
        for i in range(self.busy_count):
            row = <float *>job.G + (<Index *>self.busy.data)[i] * job.p
            total = <double *>job.place.sums[<int>LANE_MEMORY] + i * job.p
            self.kernels.flush(row, total, job.p)
            if is_last:
                for c in range(job.p):
                    row[c], total[c] = <float>total[c], 0

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        cdef const void *values
        cdef Index first = row, stop = row + rows, last
        while first < stop:
            last = self.next_lines(job.place.room, first, stop, &values, job.moments)
            self.kernels.sparse_product(&self.X, first, last, values, job.W,
                                        job.T + (first - row) * job.p * self.itemsize, job.G,
                                        job.p, &job.centring, self.recipe.radius != 0)
            first = last
        if stop == job.place.group_stop or (stop - job.place.group_start) % ROWS_BETWEEN_FLUSHES == 0:
            self.flush_busy_rows(job, stop == job.place.group_stop)

    def gram(self, gram, moments=None, threads=None):
        """Adds Y'Y to the lower triangle of a padded float64 square."""
        cdef SparseGram summation = SparseGram()
        cdef double values = self.work_with(0) / WORK_OF_A_VALUE
        summation.Y, summation.cells, summation.room_bytes = self, 1, self.room_bytes
        summation.name_sums(self, gram, moments, 8)
        summation.cut(self.rows, SPARSE_LINES, WORK_OF_A_PAIR * values * (values / (self.rows + 1) / 2 + 8),
                      threads, True)
        summation.run()


# A whole square matrix in memory, for the hundreds of short products that its eigenvalues take.


cdef struct SquareProduct:
    const Compressed *X
    Index size, p, parts
    const char *W
    char *out
    const char *zeros
    double *totals  # of the columns of each part's product


cdef Index line_holding(const Compressed *X, Index part, Index parts) noexcept nogil:
    """The first line of a part. Parts start a run of lines, and have about as many values."""
    cdef Index first = line_start(X, 0), low = 0, high = X.lines, middle
    cdef Index value = first + (line_start(X, X.lines) - first) * part // parts
    while low < high and part < parts:
        middle = (low + high) // 2
        if line_start(X, middle) < value:
            low = middle + 1
        else:
            high = middle
    return min(round_up(high, 16), X.lines)


cdef void multiply_lines(void *argument, int part, int seat) noexcept nogil:
    cdef const SquareProduct *job = <SquareProduct *>argument
    cdef const Compressed *X = job.X
    cdef Index first = line_holding(X, part, job.parts), stop = line_holding(X, part + 1, job.parts)
    cdef Index size = job.size, last
    cdef Centring centring = Centring(NULL, job.zeros, job.totals + part * round_up(job.p, 8))
    while first < stop:
        last = min(first + SPARSE_LINES, stop)
        kernels_for(size).sparse_product(X, first, last, X.values.data + line_start(X, first) * size,
                                         job.W, job.out + first * job.p * size, NULL, job.p, &centring, False)
        first = last


cdef class SquareLines:
    """A checked, square block whose values are contiguous floats."""

    cdef Compressed X
    cdef object block

    def __init__(self, block):
        self.X, self.block = compressed(block), block
        packed(block.values, self.X.values.itemsize, 0)
        if self.X.lines != self.X.width:
            raise ValueError("expected a square block")

    def times(self, block, int threads):
        """A block, or None if that is not finite."""
        cdef Index n = self.X.lines, size = self.X.values.itemsize, width = block.shape[1], i
        cdef Index p = padded(width, size, True)
        precision = self.block.values.dtype
        W = pad_columns(block, precision, True)
        out = aligned_empty(n, p, precision)
        cdef double work = (line_start(&self.X, n) + 4.0 * n) * (WORK_OF_A_VALUE + p * size)
        cdef Index parts = parts_for(work, 8 * threads), pitch = round_up(p, 8)
        cdef Scratch sums = Scratch(8 * pitch * (parts + 1))
        cdef SquareProduct job = SquareProduct(&self.X, size, p, parts, packed(W, size, n, p),
                                               packed(out, size, n, p), sums.data,
                                               <double *>sums.data + pitch)
        with nogil:
            run_parts(multiply_lines, &job, parts, threads)
        for i in range(parts * pitch):
            if not isfinite(job.totals[i]):
                return None
        return out if p == width else out[:, :width]


# The index arrays of a compressed block.


cdef Compressed compressed(block) except *:
    cdef Compressed X
    cdef Matrix places = view(block.indices), starts = view(block.indptr)
    if not (is_index_array(&places) and is_index_array(&starts) and starts.rows):
        raise ValueError("its index arrays are not contiguous 32-bit or 64-bit integers")
    X.values, X.lines, X.width = view(block.values), starts.rows - 1, block.width
    X.indices, X.wide_indices = places.data, places.dtype == I64
    X.indptr, X.wide_indptr = starts.data, starts.dtype == I64
    if line_start(&X, 0) < 0 or line_start(&X, X.lines) > min(X.values.rows, places.rows):
        raise ValueError("indptr points outside the stored values")
    return X


def check_compressed(block, Index first, str line_name):
    """Whether all lines are sorted, and whether any repeats an index. Raises if it is damaged."""
    cdef Compressed X = compressed(block)
    cdef const Kernels *kernels = kernels_for(4)
    cdef Index line, e, index
    cdef bint all_sorted = True, repeats = False
    with nogil:
        for line in range(X.lines):
            if line_start(&X, line) > line_start(&X, line + 1):
                raise ValueError(f"indptr falls at {line_name} {first + line}")
        for line in range(0, X.lines, 256):
            all_sorted = all_sorted and kernels.ascending(&X, line, min(line + 256, X.lines))
    if all_sorted:
        return LineOrder(is_sorted=True, repeats=False)

    cdef Scratch marks = Scratch(X.width * sizeof(Index))
    cdef Index *last_seen = <Index *>marks.data
    with nogil:
        for line in range(X.lines):
            for e in range(line_start(&X, line), line_start(&X, line + 1)):
                index = integer_at(X.indices, X.wide_indices, e)
                if not 0 <= index < X.width:
                    raise ValueError(f"{line_name} {first + line} holds the index {index}, "
                                     f"outside 0 to {X.width - 1}")
                repeats |= last_seen[index] == line + 1
                last_seen[index] = line + 1
    return LineOrder(is_sorted=False, repeats=repeats)


cdef inline Index first_at_least(const Compressed *X, Index line, Index index) noexcept nogil:
    cdef Index low = line_start(X, line), high = line_start(X, line + 1), middle
    while low < high:
        middle = (low + high) // 2
        if integer_at(X.indices, X.wide_indices, middle) < index:
            low = middle + 1
        else:
            high = middle
    return low


def cross_section(block, Index start, Index stop, bint is_sorted):
    """Indices start..stop of every line, as the lines of a new block: a piece of the transpose."""
    cdef Compressed X = compressed(block)
    cdef Index line, e, index, slot
    indptr = np.zeros(stop - start + 2, np.int64)
    cdef int64_t *counts = <int64_t *>view(indptr).data
    cdef Scratch bounds = Scratch(2 * X.lines * sizeof(Index))
    cdef Index *low = <Index *>bounds.data
    cdef Index *high = low + X.lines
    with nogil:
        for line in range(X.lines):
            low[line] = first_at_least(&X, line, start) if is_sorted else line_start(&X, line)
            high[line] = first_at_least(&X, line, stop) if is_sorted else line_start(&X, line + 1)
            for e in range(low[line], high[line]):
                index = integer_at(X.indices, X.wide_indices, e)
                if start <= index < stop:
                    counts[index - start + 2] += 1
    np.cumsum(indptr, out=indptr)
    indices, entries = np.empty((2, counts[stop - start + 1]), np.int64)
    cdef int64_t *lines = <int64_t *>view(indices).data
    cdef int64_t *places = <int64_t *>view(entries).data
    with nogil:
        for line in range(X.lines):
            for e in range(low[line], high[line]):
                index = integer_at(X.indices, X.wide_indices, e)
                if start <= index < stop:
                    slot = counts[index - start + 1]
                    counts[index - start + 1] += 1
                    lines[slot], places[slot] = line, e
    return CrossSection(block.values[entries], indices, indptr[:stop - start + 1], X.lines)
