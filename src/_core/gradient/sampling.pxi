# Rows in any order: what the stochastic rules read. One at a time, they come in float64.

cdef enum:
    SHORT_VECTOR = 128  # up to here a call to BLAS costs more than its arithmetic
    SAMPLE_ROWS = 16  # loaded at a time: few, so that memory is fetched during the steps between
    SAMPLE_BYTES = 16 * 1024
    BYTES_AHEAD = 6 * 1024  # about what memory can deliver in the time that it takes to answer
    MOST_ROWS_AHEAD = 48

cdef struct Line:
    # The row is values - root centre. Dense rows have no indices, and are centred already.
    const double *values
    const void *indices
    Index count
    bint wide
    double root


cdef inline double dot(const double *x, const double *y, Index count) noexcept nogil:
    if count <= SHORT_VECTOR:
        return active.float64.short_dot(x, y, count)
    return scipy_cblas_ddot(count, x, 1, y, 1)


cdef inline void axpy(double a, const double *x, double *y, Index count) noexcept nogil:
    if count <= SHORT_VECTOR:
        active.float64.short_axpy(a, x, y, count)
    else:
        scipy_cblas_daxpy(count, a, x, 1, y, 1)


cdef inline double line_dot(const Line *a, const double *y) noexcept nogil:
    if not a.indices:
        return dot(a.values, y, a.count)
    cdef double total = 0
    cdef Index e
    for e in range(a.count):
        total += a.values[e] * y[integer_at(a.indices, a.wide, e)]
    return total


cdef inline void line_axpy(double times, const Line *a, double *y) noexcept nogil:
    cdef Index e
    if not a.indices:
        axpy(times, a.values, y, a.count)
        return
    for e in range(a.count):
        y[integer_at(a.indices, a.wide, e)] += times * a.values[e]


cdef inline double line_squares(const Line *a) noexcept nogil:
    if not a.indices:
        return dot(a.values, a.values, a.count)
    return scipy_cblas_ddot(a.count, a.values, 1, a.values, 1)


@cython.final
cdef class Sampler:
    """The rows of a block in a given order. Sparse rows have `centre` taken off implicitly."""

    cdef Rows block
    cdef DenseRows dense
    cdef SparseRows sparse
    cdef object owners
    cdef Drawn drawn
    cdef int threads
    cdef const int64_t *order
    cdef const double *centre  # padded; NULL if there is nothing to take off
    cdef double centre_squares
    cdef Index count, position, size, pitch, height, stored
    cdef Scratch memory
    cdef Line lines[SAMPLE_ROWS]

    def __init__(self, Rows block, order, centre, int threads):
        cdef Matrix rows = view(order)
        if rows.dtype != I64 or not is_index_array(&rows):
            raise ValueError("expected an int64 order")
        self.threads = threads
        self.block, self.owners, self.count = block, (order, centre), rows.rows
        self.order, self.size, self.pitch = <int64_t *>rows.data, block.cols, padded(block.cols, 8)
        check_blas_size(self.pitch, "A row")
        cdef Index i, ahead
        for i in range(self.count):
            if not 0 <= self.order[i] < block.rows:
                raise IndexError(f"there is no row {self.order[i]}")
        keep_blas_serial()
        if isinstance(block, SparseRows):
            self.sparse, self.height, self.memory = block, 1, Scratch(block.room_bytes)
            self.require_float64()
            self.stored = (line_start(&self.sparse.X, block.rows)
                           - line_start(&self.sparse.X, 0)) // max(block.rows, 1) + 1
            self.centre = <double *>packed(centre, 8, self.pitch)
            if self.centre:
                self.centre_squares = dot(self.centre, self.centre, self.size)
        else:
            self.dense, self.stored = block, self.size
            self.height = min(max(1, SAMPLE_BYTES // (8 * self.pitch)), SAMPLE_ROWS)
            self.memory = Scratch(8 * self.height * self.pitch)
            ahead = min(2 + BYTES_AHEAD // max(1, self.size * self.dense.X.itemsize), MOST_ROWS_AHEAD)
            self.drawn = Drawn(&self.dense.X, &block.recipe, self.order, self.count, ahead)

    cdef int require_float64(self) except -1:
        if self.block.itemsize != 8:
            raise ValueError("only mini-batches of dense rows can be taken in float32")
        return 0

    cdef Index fetch(self, Index most) noexcept nogil:
        """Fills `lines` with up to `most` of the next rows, and returns how many."""
        cdef Index count = min(most, self.height, self.count - self.position), i, start, index_bytes
        cdef const int64_t *order = self.order + self.position
        cdef const double *root = <const double *>self.block.recipe.root
        cdef const void *values
        cdef Tile tile
        self.position += count
        if self.sparse is not None:
            start = line_start(&self.sparse.X, order[0])
            self.sparse.next_lines(self.memory.data, order[0], order[0] + 1, &values, NULL)
            index_bytes = 8 if self.sparse.X.wide_indices else 4
            self.lines[0] = Line(
                <const double *>values,
                <const char *>self.sparse.X.indices + start * index_bytes,
                line_start(&self.sparse.X, order[0] + 1) - start, self.sparse.X.wide_indices,
                root[order[0]] if root else 1)
            return 1
        tile = Tile(self.memory.data, count, self.size, self.pitch, self.block.kernels.lanes)
        self.block.kernels.load_sample(&self.drawn, self.position - count, &tile)
        for i in range(count):
            self.lines[i] = Line(<double *>tile.data + i * self.pitch, NULL, self.size, False, 0)
        return count


def shuffle(order, uint64_t seed):
    """Fisher and Yates's shuffle on SplitMix64. NumPy's takes as long as a whole step in few dimensions."""
    cdef Matrix rows = view(order, writing=True)
    if rows.dtype != I64 or not is_index_array(&rows):
        raise ValueError("expected a contiguous int64 array")
    cdef int64_t *entries = <int64_t *>rows.data
    cdef uint64_t bits
    cdef Index i, j
    with nogil:
        for i in range(rows.rows - 1, 0, -1):
            seed += 0x9e3779b97f4a7c15ULL
            bits = (seed ^ (seed >> 30)) * 0xbf58476d1ce4e5b9ULL
            bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL
            j = min(i, <Index>(<int64_t>((bits ^ (bits >> 31)) >> 11) * (1.0 / (1LL << 53)) * (i + 1)))
            entries[i], entries[j] = entries[j], entries[i]
