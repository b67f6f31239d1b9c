# Loops over a compressed block: CSR rows, or CSC columns.

cdef enum:
    VALUES_AT_A_TIME = 4096
    SAMPLED_LINES = 256
    BUSY = 4  # times that an index appears in those lines


cdef class BusySums(Sums):
    """A float32 G too large to widen whole. Only the rows that many lines add to are widened."""

    cdef Scratch busy, totals
    cdef Index count, p

    cdef find(self, const Compressed *X, Index p):
        cdef Scratch seen = Scratch(X.width)
        cdef Index sample, line, e, index
        self.busy, self.p = Scratch(X.width * sizeof(Index)), p
        for sample in range(SAMPLED_LINES):
            line = sample * X.lines // SAMPLED_LINES
            for e in range(line_start(X, line), line_start(X, line + 1)):
                index = integer_at(X.indices, X.wide_indices, e)
                if seen.data[index] == BUSY - 1:
                    (<Index *>self.busy.data)[self.count] = index
                    self.count += 1
                seen.data[index] += seen.data[index] < BUSY
        self.totals = Scratch(8 * self.count * p)

    cdef void flush(self, bint is_last) noexcept nogil:
        cdef float *row
        cdef double *total
        cdef Index i, c
        for i in range(self.count):
            row = <float *>self.data + (<Index *>self.busy.data)[i] * self.p
            total = <double *>self.totals.data + i * self.p
            kernels_for(4).flush(row, total, self.p)
            for c in range(self.p if is_last else 0):
                row[c] = <float>total[c]


cdef class SparseRows(Rows):
    """A block that has passed `check_compressed` and repeats no index."""

    cdef Compressed X
    cdef Scratch loaded  # None when the stored values serve as they are

    def __init__(self, block, recipe, Index first=0):
        self.X = compressed(block)
        self.rows, self.cols, self.owners = self.X.lines, self.X.width, (block, recipe)
        self.read_recipe(recipe, first)
        self.takes_narrow = True
        cdef Matrix *values = &self.X.values
        cdef Index stored = line_start(&self.X, self.rows) - line_start(&self.X, 0)
        if (self.recipe.pivot or self.recipe.factor or self.recipe.fill or self.recipe.root
                or self.recipe.radius != 0
                or not has_real_rows(values, self.itemsize) or values.row_stride != self.itemsize):
            self.loaded = Scratch(min(stored, VALUES_AT_A_TIME + self.cols) * self.itemsize)

    cdef Index next_lines(self, Index first, Index stop, const void **values,
                          double *moments) noexcept nogil:
        """Points `values` at those of the next few lines, and returns the line after them."""
        cdef Index start = line_start(&self.X, first), last = first + 1
        if line_start(&self.X, stop) - start <= VALUES_AT_A_TIME:
            last = stop
        while last < stop and line_start(&self.X, last) - start < VALUES_AT_A_TIME:
            last += 1
        if self.loaded is None:
            values[0] = self.X.values.data + start * self.itemsize
        else:
            values[0] = self.loaded.data
            self.kernels.load_values(&self.X, &self.recipe, first, last, self.loaded.data)
        if moments:
            self.kernels.sparse_moments(&self.X, &self.recipe, first, last, values[0], moments)
        return last

    cdef Sums sums_into(self, G, Index rows, Index p):
        if G.itemsize == 8 or self.rows <= ROWS_BETWEEN_FLUSHES:
            return Rows.sums_into(self, G, rows, p)
        cdef BusySums sums = BusySums()
        sums.data = packed(G, 4, rows, p)
        sums.find(&self.X, p)
        return sums

    cdef Index start_product(self, const Product *job) except -1:
        return SPARSE_LINES

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        cdef const void *values
        cdef Index first = row, last
        while first < row + rows:
            last = self.next_lines(first, row + rows, &values, job.moments)
            self.kernels.sparse_product(&self.X, first, last, values, job.W,
                                        job.T + (first - row) * job.p * self.itemsize, job.G,
                                        job.p, &job.centring)
            first = last

    def moments(self, moments):
        """Adds each feature's sum, squares, magnitudes and number of stored values."""
        cdef double *sums = self.moments_of(moments)
        cdef const void *values
        cdef Index first = 0
        with nogil:
            while first < self.rows:
                first = self.next_lines(first, self.rows, &values, sums)

    def gram(self, gram, moments=None):
        """Adds Y'Y to the lower triangle of a padded float64 square."""
        cdef Index pitch = padded(self.cols), first = 0, last
        cdef double *G = <double *>packed(gram, 8, pitch, pitch)
        cdef double *sums = self.moments_of(moments)
        cdef const void *values
        with nogil:
            while first < self.rows:
                last = self.next_lines(first, self.rows, &values, sums)
                self.kernels.sparse_gram(&self.X, first, last, values, G, pitch)
                first = last
