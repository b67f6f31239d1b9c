# The two sums that every kind of block has: a product with a thin matrix, and the columns' moments.


@cython.internal
cdef class ProductSummation(Summation):
    """A slot holds a tile's rows of T, and then their part of `total`."""

    cdef Rows Y
    cdef Product job
    cdef Matrix scores  # T, if it is the input or the output
    cdef Index score_bytes

    cdef start(self, Rows Y, G, threads):
        cdef Index size = Y.itemsize, p = self.job.p
        self.Y = Y
        if G is not None:
            self.job.G = packed(G, G.itemsize, len(G), p)
            self.sum_into(MAIN_SUM, self.job.G, len(G), p, size, G.itemsize, ADDED)
        self.sum_doubles_into(SIDE_SUM, self.job.centring.total, 1, p, ADDED)
        if not Y.recipe.transposed:  # or each row has moments of its own
            self.sum_doubles_into(MOMENT_SUMS, self.job.moments, Y.cols, MOMENTS, ADDED)
        cdef Index height = Y.start_product(&self.job, self)
        cdef int products = (self.job.W != NULL) + (self.job.G != NULL)
        self.cells = Y.slab_count() if self.job.G else 1
        self.cut(Y.rows, height, products * Y.work_with(max(p * size // 4, 8)), threads, True)
        self.room_bytes = Y.room_for_product(&self.job, self.by_cells)
        self.score_bytes = round_up(round_up(height, ROW_GROUP) * p * size, CACHE_LINE)
        self.slot_bytes = self.score_bytes + 8 * p
        self.tile_bytes = self.slot_bytes + (height * Y.line_bytes() if self.job.W else 0)

    cdef Index group_start(self, Index group) noexcept nogil:
        if self.sums[<int>MAIN_SUM].itemsize < self.sums[<int>MAIN_SUM].total_itemsize:
            return Summation.group_start(self, group)  # float32 sums have to stay short
        return self.Y.line_at_share(group, self.groups, self.height)

    cdef Product job_at(self, const Place *place) noexcept nogil:
        cdef Product job = self.job
        job.T, job.G, job.place = place.slot, place.sums[<int>MAIN_SUM], place
        job.centring.total = <double *>place.sums[<int>SIDE_SUM]
        if not self.Y.recipe.transposed:
            job.moments = <double *>place.sums[<int>MOMENT_SUMS]
        return job

    cdef void load_scores(self, const Product *job, Index row, Index rows) noexcept nogil:
        cdef Tile given = Tile(job.T, rows, self.scores.cols, job.p, self.Y.kernels.lanes)
        cdef Recipe unchanged = plain_recipe()
        if job.p * self.Y.itemsize % CACHE_LINE:
            self.Y.kernels.copy_columns(&self.scores, row, rows, job.T, job.p, 1)
        else:
            self.Y.kernels.load(&self.scores, &unchanged, row, 0, &given)

    cdef void add_tile(self, const Place *place) noexcept nogil:
        cdef Product job = self.job_at(place)
        if not job.W:
            self.load_scores(&job, place.row, place.rows)
        self.Y.multiply(&job, place.row, place.rows)
        if not job.G:
            self.Y.store(&job, &self.scores, place.row, place.rows)

    cdef void prepare(self, const Place *place) noexcept nogil:
        cdef Product job = self.job_at(place)
        job.G, job.centring.total = NULL, <double *>(place.slot + self.score_bytes)
        if not (job.W and self.Y.recipe.transposed):
            job.moments = NULL  # those of the columns go with their cells
        memset(job.centring.total, 0, 8 * job.p)
        if not job.W:
            self.load_scores(&job, place.row, place.rows)
        self.Y.multiply(&job, place.row, place.rows)

    cdef void add_cell(self, const Place *place, Index cell) noexcept nogil:
        cdef Product job = self.job_at(place)
        cdef Index j
        if self.Y.recipe.transposed:
            job.moments = NULL
        self.Y.multiply_slab(&job, place.row, place.rows, cell)
        if cell == 0:
            for j in range(job.p):
                job.centring.total[j] += (<double *>(place.slot + self.score_bytes))[j]


@cython.internal
cdef class MomentSummation(Summation):
    cdef Rows Y
    cdef double *of_rows  # the totals, where each row is a feature and so needs no merging

    cdef start(self, Rows Y, double *moments, threads):
        cdef Index height = Y.start_moments()
        self.Y, self.cells = Y, 1
        if Y.recipe.transposed:
            self.of_rows = moments
        else:
            self.sum_doubles_into(MOMENT_SUMS, moments, Y.cols, MOMENTS, ADDED)
            self.cells = Y.slab_count()
        self.cut(Y.rows, height, Y.work_with(0), threads, True)
        self.room_bytes = Y.room_bytes

    cdef void add_cell(self, const Place *place, Index cell) noexcept nogil:
        self.Y.add_moments(place, cell, cell + 1, <double *>place.sums[<int>MOMENT_SUMS])

    cdef void add_tile(self, const Place *place) noexcept nogil:
        cdef double *moments = self.of_rows if self.of_rows else <double *>place.sums[<int>MOMENT_SUMS]
        self.Y.add_moments(place, 0, self.Y.cols, moments)
