# What dense and sparse blocks share: a recipe, and the tile loop of the two products.

cdef enum:
    ROWS_BETWEEN_FLUSHES = 2048
    FEW_COLUMNS = 8  # up to here, copying by columns beats a call for each row

cdef struct Product:
    const char *W  # cols x p
    char *T        # the tile's rows x p
    char *G        # cols x p
    Index p, live  # columns, with and without their padding
    Centring centring
    double *moments


cdef class Sums:
    """Where a product adds G. The longer a float32 sum, the more it errs, so it may be emptied."""

    cdef char *data

    cdef void flush(self, bint is_last) noexcept nogil:
        pass


cdef class WideSums(Sums):
    """Short float32 sums, added into a float64 G."""

    cdef Scratch recent
    cdef double *total
    cdef Index count

    def __init__(self, G, Index rows, Index p):
        self.total, self.count = <double *>packed(G, 8, rows, p), rows * p
        self.recent = Scratch(4 * self.count)
        self.data = self.recent.data

    cdef void flush(self, bint is_last) noexcept nogil:
        kernels_for(4).flush(self.data, self.total, self.count)


cdef class Rows:
    """A block of rows Y, read through a recipe. `first` is its first row's place in the whole."""

    cdef const Kernels *kernels
    cdef Recipe recipe
    cdef Index rows, cols, itemsize, first
    cdef object owners
    cdef bint takes_narrow  # whether products take fewer columns than a cache line

    def __len__(self):
        return self.rows

    cdef read_recipe(self, recipe, Index first):
        precision, pivot, factor, fill, root, missing, transposed, radius = recipe
        if radius and (transposed or pivot is not None or factor is not None or root is not None):
            raise ValueError("only plain rows can be clipped")
        self.recipe.radius = radius
        self.itemsize, self.first = precision.itemsize, first
        self.kernels = kernels_for(self.itemsize)
        self.recipe.missing, self.recipe.transposed = missing, transposed
        self.recipe.pivot = self.along(pivot, transposed)
        self.recipe.factor = self.along(factor, transposed)
        self.recipe.fill = self.along(fill, transposed)
        self.recipe.root = self.along(root, not transposed)

    cdef const char *along(self, values, bint per_row) except? NULL:
        if per_row and values is not None:
            return (packed(values, self.itemsize, self.first + self.rows)
                    + self.first * self.itemsize)
        return packed(values, self.itemsize, self.cols)

    cdef double *moments_of(self, moments) except? NULL:
        if self.recipe.transposed and moments is not None:
            return (<double *>packed(moments, 8, self.first + self.rows, MOMENTS)
                    + self.first * MOMENTS)
        return <double *>packed(moments, 8, self.cols, MOMENTS)

    cdef Sums sums_into(self, G, Index rows, Index p):
        if G.itemsize > self.itemsize:
            return WideSums(G, rows, p)
        cdef Sums sums = Sums()
        sums.data = packed(G, self.itemsize, rows, p)
        return sums

    cdef Index start_product(self, const Product *product) except -1:
        """Allocates what `multiply` needs, and returns the rows in a tile."""
        raise NotImplementedError

    cdef void multiply(self, const Product *product, Index row, Index rows) noexcept nogil:
        pass

    cdef Matrix products(self, const Product *job, Index rows) noexcept nogil:
        """Where `multiply` has left T."""
        cdef Index size = self.itemsize
        return Matrix(job.T, rows, job.live, job.p * size, size, size, F32 if size == 4 else F64, False)

    cdef void store(self, const Product *job, const Matrix *out, Index row, Index rows) noexcept nogil:
        cdef Index size = self.itemsize, i
        cdef char *place = out.data + row * out.row_stride
        cdef Matrix T = self.products(job, rows)
        cdef bint by_rows = out.col_stride == T.col_stride == size
        if by_rows and out.row_stride == T.row_stride == T.cols * size:
            memcpy(place, T.data, rows * T.row_stride)
        elif T.cols <= FEW_COLUMNS or not by_rows:
            self.kernels.copy_columns(&T, 0, rows, place, out.row_stride // size, out.col_stride // size)
        else:
            for i in range(rows):
                memcpy(place + i * out.row_stride, T.data + i * T.row_stride, out.cols * size)

    def product(self, W, T, G, offset, shift, total, moments=None):
        """T = Y W - offset shift', G += Y'T, and total += offset'T.

        Without W, T is the input. Without G, T is the output, and may be narrower than W. With
        both, T is None. W, shift and G have padded columns, and G padded rows too. `offset` has an
        entry for each row of the whole; None stands for ones.
        """
        cdef Product job
        cdef Index p = len(total), size = self.itemsize, row, rows, unflushed = 0
        if p != padded(p, size, self.takes_narrow) or (W is None) + (T is None) + (G is None) != 1:
            raise ValueError("a product takes two of W, T and G, with padded columns")
        job.p, job.W, job.moments = p, packed(W, size, self.cols, p), self.moments_of(moments)
        job.centring = Centring(self.along(offset, True), packed(shift, size, p),
                                <double *>packed(total, 8, p))

        cdef Matrix scores
        memset(&scores, 0, sizeof(Matrix))
        if T is not None:
            scores = view(T, writing=G is None)
            if scores.rows != self.rows or scores.cols > p or not (W is None or is_aligned(&scores, size)):
                raise ValueError("T does not match the block")

        job.live = scores.cols if G is None else p
        cdef Index sum_rows = padded(self.cols)
        cdef Sums sums = None
        job.G = NULL
        if G is not None:
            sums = self.sums_into(G, sum_rows, p)
            job.G = sums.data

        cdef Index height = self.start_product(&job)
        cdef Scratch tile_scores = Scratch(round_up(height, ROW_GROUP) * p * size)
        cdef Tile given = Tile(tile_scores.data, 0, scores.cols, p, self.kernels.lanes)
        cdef Recipe unchanged = Recipe(NULL, NULL, NULL, NULL, 0, False, 0)
        job.T = tile_scores.data
        with nogil:
            row = 0
            while row < self.rows:
                rows = min(height, self.rows - row)
                if not job.W and p * size < CACHE_LINE:
                    self.kernels.copy_columns(&scores, row, rows, job.T, p, 1)
                elif not job.W:
                    given.rows = rows
                    self.kernels.load(&scores, &unchanged, row, 0, &given)
                self.multiply(&job, row, rows)
                if not job.G:
                    self.store(&job, &scores, row, rows)
                row += rows
                unflushed += rows
                if job.G and (unflushed >= ROWS_BETWEEN_FLUSHES or row == self.rows):
                    sums.flush(row == self.rows)
                    unflushed = 0
