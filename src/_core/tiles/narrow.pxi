# Dense blocks of so few columns that a row would leave most of a vector idle. Their tiles are held
# by columns instead.

def dense_rows(block, recipe, Index first=0):
    rows, cols = block.shape
    is_narrow = cols <= NARROW and rows >= 64 and not (recipe.transposed or recipe.radius)
    if is_narrow:
        return NarrowRows(block, recipe, first)
    return DenseRows(block, recipe, first)


@cython.internal
cdef class NarrowGram(GramSummation):
    cdef DenseRows Y

    cdef void add_tile(self, const Place *place) noexcept nogil:
        cdef Columns tile = load_narrow(self.Y.kernels, &self.Y.X, &self.Y.recipe, place.row, place.rows,
                                        place.room, self.moments_at(place))
        self.Y.kernels.inner(&tile, &tile, True, <double *>place.sums[<int>MAIN_SUM], self.pitch)


cdef class NarrowRows(DenseRows):
    """For scores, a room holds Y's columns, one of -1, those of T, and the kernel's work space."""

    cdef Scratch weights
    cdef bint by_columns  # whether this product goes that way

    def gram(self, gram, moments=None, threads=None):
        cdef NarrowGram summation = NarrowGram()
        summation.Y, summation.cells = self, 1
        summation.name_sums(self, gram, moments, 8)
        summation.cut(self.rows, GRAM_ROWS, self.work_with(2 * self.cols), threads, True)
        summation.room_bytes = self.cols * NARROW_PITCH * self.itemsize
        summation.run()

    cdef inline char *column(self, char *room, Index number) noexcept nogil:
        return room + number * NARROW_PITCH * self.itemsize

    cdef Index start_product(self, const Product *job, Summation summation) except -1:
        self.by_columns = not (job.G or job.centring.offset or job.p > 16)
        if not self.by_columns:
            return DenseRows.start_product(self, job, summation)
        # T = [Y, -1] [W; shift'].
        cdef Index size = self.itemsize
        self.weights, self.keeps_tile = Scratch((self.cols + 1) * job.p * size), False
        memcpy(self.weights.data, job.W, self.cols * job.p * size)
        memcpy(self.weights.data + self.cols * job.p * size, job.centring.shift, job.p * size)
        self.room_bytes = (self.cols + 1 + job.live) * NARROW_PITCH * size
        self.room_bytes += 3 * CACHE_LINE * (job.p + self.cols + 1)
        return 240  # whole steps of `combine`

    cdef void furnish(self, char *room) noexcept nogil:
        cdef Index i
        if not self.by_columns:
            return
        for i in range(NARROW_PITCH):
            if self.itemsize == 4:
                (<float *>self.column(room, self.cols))[i] = -1
            else:
                (<double *>self.column(room, self.cols))[i] = -1

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        if not self.by_columns:
            DenseRows.multiply(self, job, row, rows)
            return
        cdef char *room = job.place.room
        cdef Columns Y = load_narrow(self.kernels, &self.X, &self.recipe, row, rows, room, job.moments)
        cdef Columns minus_ones = Columns(self.column(room, self.cols), rows, 1, 0)
        cdef Columns scores = Columns(self.column(room, self.cols + 1), rows, job.live, NARROW_PITCH)
        cdef double totals[16]
        cdef Index j
        Y.cols += 1
        self.kernels.combine(&Y, self.weights.data, job.p, &scores, self.column(room, Y.cols + job.live))
        memset(totals, 0, sizeof(totals))
        self.kernels.inner(&scores, &minus_ones, False, totals, 1)
        for j in range(job.live):
            job.centring.total[j] -= totals[j]

    cdef Matrix products(self, const Product *job, Index rows) noexcept nogil:
        cdef Matrix T = DenseRows.products(self, job, rows)
        if self.by_columns:
            T.data, T.row_stride = self.column(job.place.room, self.cols + 1), self.itemsize
            T.col_stride = NARROW_PITCH * self.itemsize
        return T
