# Dense blocks of so few columns that a row would leave most of a vector idle. Their tiles are held
# by columns instead.

def dense_rows(block, recipe, Index first=0):
    rows, cols = block.shape
    is_narrow = cols <= NARROW and rows >= 64 and not (recipe.transposed or recipe.radius)
    if is_narrow:
        return NarrowRows(block, recipe, first)
    return DenseRows(block, recipe, first)


cdef class NarrowRows(DenseRows):
    cdef Scratch columns, weights, work
    cdef Columns scores

    cdef allocate_columns(self, Index count):
        self.columns = Scratch(count * NARROW_PITCH * self.itemsize)

    def gram(self, gram, moments=None, int threads=1):
        cdef Index pitch = padded(self.cols), row
        cdef double *G = <double *>packed(gram, 8, pitch, pitch)
        cdef double *sums = self.moments_of(moments)
        cdef Columns Y
        self.allocate_columns(self.cols)
        with nogil:
            for row from 0 <= row < self.rows by 256:
                Y = load_narrow(self.kernels, &self.X, &self.recipe, row, min(256, self.rows - row),
                                self.columns.data, sums)
                self.kernels.inner(&Y, &Y, True, G, pitch)

    cdef Index start_product(self, const Product *job) except -1:
        self.scores.cols = 0
        if job.G or job.centring.offset or job.p > 16:
            return DenseRows.start_product(self, job)
        # T = [Y, -1] [W; shift'].
        cdef Index size = self.itemsize, i
        self.allocate_columns(self.cols + 1 + job.live)
        self.weights = Scratch((self.cols + 1) * job.p * size)
        self.work = Scratch(3 * CACHE_LINE * (job.p + self.cols + 1), False)
        memcpy(self.weights.data, job.W, self.cols * job.p * size)
        memcpy(self.weights.data + self.cols * job.p * size, job.centring.shift, job.p * size)
        for i in range(self.cols * NARROW_PITCH, (self.cols + 1) * NARROW_PITCH):
            if size == 4:
                (<float *>self.columns.data)[i] = -1
            else:
                (<double *>self.columns.data)[i] = -1
        self.scores = Columns(self.columns.data + (self.cols + 1) * NARROW_PITCH * size, 0, job.live,
                              NARROW_PITCH)
        return 240  # whole steps of `combine`

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        if not self.scores.cols:
            DenseRows.multiply(self, job, row, rows)
            return
        cdef Columns Y = load_narrow(self.kernels, &self.X, &self.recipe, row, rows, self.columns.data,
                                     job.moments)
        cdef Columns minus_ones = Columns(self.columns.data + Y.cols * Y.pitch * self.itemsize, rows, 1, 0)
        cdef double totals[16]
        cdef Index j
        Y.cols, self.scores.rows = Y.cols + 1, rows
        self.kernels.combine(&Y, self.weights.data, job.p, &self.scores, self.work.data)
        memset(totals, 0, sizeof(totals))
        self.kernels.inner(&self.scores, &minus_ones, False, totals, 1)
        for j in range(job.live):
            job.centring.total[j] -= totals[j]

    cdef Matrix products(self, const Product *job, Index rows) noexcept nogil:
        cdef Matrix T = DenseRows.products(self, job, rows)
        if self.scores.cols:
            T.data, T.row_stride = <char *>self.scores.data, self.itemsize
            T.col_stride = NARROW_PITCH * self.itemsize
        return T
