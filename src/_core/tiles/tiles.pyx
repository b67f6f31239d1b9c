"""Blocks of rows, read through a recipe a tile at a time: what all kinds share, and dense ones."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from .base cimport (
    FEW_COLUMNS, WORK_BETWEEN_SIGNALS, Scratch, arithmetic_named, is_aligned, kernels_for,
    packed, padded, part_start, parts_for, run_parts, view,
)
from .blas cimport check_blas_size, gemm, syrk
from .kernels cimport (
    CACHE_LINE, F32, F64, FLOATS, MOMENTS, PACKED_SLAB, ROW_GROUP, WIDE_PRODUCT, WORD_ROWS, WORD_RUNS,
    Arithmetic, Cell, Centring, Columns, Index, Kernels, Lookahead, Matrix, Recipe, Rounded, Tile,
    is_column_major, plain_recipe, round_up,
)


cdef enum:
    WORK_TO_LOAD = 10  # a value into a tile, in multiply-adds


cdef class Rows:
    """A block of rows Y, read through a recipe. `first` is its first row's place in the whole."""

    def __len__(self):
        return self.rows

    cdef read_recipe(self, recipe, Index first):
        pivot, factor, root = recipe.pivot, recipe.factor, recipe.root
        cdef bint transposed = recipe.transposed
        self.recipe.radius = recipe.radius
        cdef bint is_plain = pivot is None and factor is None and root is None and recipe.fill is None
        if self.recipe.radius and (transposed or not is_plain):
            raise ValueError("only plain rows can be clipped")
        self.itemsize, self.first = recipe.precision.itemsize, first
        self.kernels = kernels_for(self.itemsize)
        self.recipe.missing, self.recipe.transposed = recipe.missing, transposed
        self.recipe.pivot = self.along(pivot, transposed)
        self.recipe.factor = self.along(factor, transposed)
        self.recipe.fill = self.along(recipe.fill, transposed)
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

    # What each kind of block defines, where these do not suit it.

    cdef double work_with(self, Index multiplies) noexcept:
        """Of a sweep with this many multiply-adds for each value. It decides the groups."""
        return <double>self.rows * self.cols * (multiplies + WORK_TO_LOAD)

    cdef Index line_bytes(self) noexcept:
        return self.cols * self.itemsize

    cdef Index slab_count(self) noexcept:
        """The runs of columns that threads can take apart, once a product or the moments are started."""
        return 1

    cdef Index line_at_share(self, Index part, Index parts, Index multiple) noexcept nogil:
        """Where a part starts, if all are to cost the same."""
        return part_start(part, parts, self.rows, multiple)

    cdef Index start_moments(self) except -1:
        """Sets `room_bytes`, and returns the rows in a tile."""
        raise NotImplementedError

    cdef void add_moments(self, const Place *place, Index first, Index last, double *moments) noexcept nogil:
        """Of a tile's slabs from `first` up to `last`, or as many as there are."""

    cdef Index start_product(self, const Product *job, Summation summation) except -1:
        """Returns the rows in a tile."""
        raise NotImplementedError

    cdef Index room_for_product(self, const Product *job, bint by_cells) except -1:
        return self.room_bytes

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        """A tile's part of the product, or of as much of it as has W and G."""

    cdef void multiply_slab(self, const Product *job, Index row, Index rows, Index number) noexcept nogil:
        """G += Y'T for one slab, where T is ready."""

    cdef void store(self, const Product *job, const Matrix *out, Index row, Index rows) noexcept nogil:
        cdef Index size = self.itemsize, i
        cdef char *place = out.data + row * out.row_stride
        cdef Matrix T = Matrix(job.T, rows, job.live, job.p * size, size, size,
                               F32 if size == 4 else F64, False)
        cdef bint by_rows = out.col_stride == size
        if by_rows and out.row_stride == T.row_stride == T.cols * size:
            memcpy(place, T.data, rows * T.row_stride)
        elif T.cols <= FEW_COLUMNS or not by_rows:
            self.kernels.copy_columns(&T, 0, rows, place, out.row_stride // size, out.col_stride // size)
        else:
            for i in range(rows):
                memcpy(place + i * out.row_stride, T.data + i * T.row_stride, out.cols * size)

    # `threads` is None where the caller has cut up the work, and shares it out itself.

    def moments(self, moments, threads=None):
        """Adds each feature's sum, squares and magnitudes; if sparse, its number of stored values too."""
        cdef MomentSummation summation = MomentSummation()
        summation.start(self, self.moments_of(moments), threads)
        summation.run()

    def product(self, W, T, G, offset, shift, total, moments=None, threads=None):
        """T = Y W - offset shift', G += Y'T, and total += offset'T.

        Without W, T is the input. Without G, T is the output, and may be narrower than W. With
        both, T is None. W, shift and G have padded columns, and G padded rows too. `offset` has an
        entry for each row of the whole; None stands for ones.
        """
        cdef Matrix scores
        cdef Product job = self.checked_product(W, T, G, offset, shift, total, moments, &scores)
        self.sum_product(&job, &scores, G, threads)

    cdef Product checked_product(self, W, T, G, offset, shift, total, moments, Matrix *scores) except *:
        """`scores` becomes T."""
        cdef Product job
        cdef Index p = len(total), size = self.itemsize
        if p != padded(p, size, self.takes_narrow) or (W is None) + (T is None) + (G is None) != 1:
            raise ValueError("a product takes two of W, T and G, with padded columns")
        if G is not None:
            packed(G, max(G.itemsize, size), padded(self.cols), p)
        memset(scores, 0, sizeof(Matrix))
        job.T, job.G, job.place = NULL, NULL, NULL
        job.p, job.W, job.moments = p, packed(W, size, self.cols, p), self.moments_of(moments)
        job.centring = Centring(self.along(offset, True), packed(shift, size, p),
                                <double *>packed(total, 8, p))
        if T is not None:
            scores[0] = view(T, writing=G is None)
            if scores.rows != self.rows or scores.cols > p or not (W is None or is_aligned(scores, size)):
                raise ValueError("T does not match the block")
        if job.moments and not job.W and self.recipe.transposed:
            raise ValueError("the moments of rows come with Y W")
        job.live = scores.cols if G is None else p
        return job

    cdef sum_product(self, const Product *job, const Matrix *scores, G, threads):
        cdef ProductSummation summation = ProductSummation()
        summation.job, summation.scores = job[0], scores[0]
        summation.start(self, G, threads)
        summation.run()


# Tile loops over a dense block.


cdef enum:
    TILE_BYTES = 192 * 1024  # stays in L2 beside W, G and the next tile
    SLAB = 256               # columns loaded at a time, and multiplied while still in cache
    WIDEST_SCORES = 512      # beyond this many columns, T leaves L2 and BLAS's own blocking pays
    PACKED_ROWS = 192        # that share the copying of a wide W


cdef Lookahead rows_ahead(const Matrix *X, Index row, Index rows, Index cols,
                          Index multiplies) noexcept nogil:
    cdef Lookahead ahead = Lookahead(X.data + row * X.row_stride, 0, 0, 0, 0, 0, 0)
    rows = min(rows, X.rows - row)
    if rows <= 0:
        return ahead
    if is_column_major(X):
        ahead.runs, ahead.run_stride, ahead.run_bytes = cols, X.col_stride, rows * X.row_stride
    else:
        ahead.runs, ahead.run_stride, ahead.run_bytes = rows, X.row_stride, cols * X.col_stride
    if ahead.run_bytes == ahead.run_stride:
        ahead.runs, ahead.run_bytes = 1, ahead.runs * ahead.run_bytes
    if 0 < ahead.run_bytes <= 2 * X.itemsize * rows * cols // ahead.runs:
        ahead.run_bytes += CACHE_LINE - 1  # a run need not start on a line
        ahead.rate = (ahead.runs * (ahead.run_bytes // CACHE_LINE + 1) << 16) // (multiplies + 1) + 1
    return ahead


cdef class DenseRows(Rows):
    def __init__(self, block, recipe, Index first=0):
        self.X = view(block)
        self.rows, self.cols, self.owners = self.X.rows, self.X.cols, (block, recipe)
        self.read_recipe(recipe, first)
        if self.recipe.radius:
            self.clips = Scratch(self.rows * self.itemsize)
            self.recipe.root = self.clips.data

    cdef Index line_bytes(self) noexcept:
        return self.X.cols * self.X.itemsize

    cdef Index slab_count(self) noexcept:
        if self.recipe.radius:  # the first slab works out what clips the others
            return 1
        return round_up(self.cols, self.slab) // self.slab

    cdef shape_tile(self, Index height, Index cols, bint panels):
        cdef Index lanes = self.kernels.lanes, rows
        self.height, self.panels = max(1, min(height, self.rows)), panels
        rows, cols = round_up(self.height, ROW_GROUP), round_up(min(cols, self.cols), lanes)
        if not panels:
            check_blas_size(cols, "A row")
        # The spare row keeps the panels from all falling into the same cache sets.
        self.room_bytes = round_up((rows + 1) * cols * self.itemsize, CACHE_LINE)
        self.row_step = lanes if panels else cols
        self.panel_step = (rows + 1) * lanes if panels else lanes

    cdef Tile slab_at(self, char *memory, Index rows, Index col, Index cols) noexcept nogil:
        return Tile(memory, rows, min(cols, self.cols - col), self.row_step, self.panel_step)

    cdef Tile load(self, char *memory, Index row, Index rows, Index col, Index cols,
                   double *moments) noexcept nogil:
        cdef Tile slab = self.slab_at(memory, rows, col, cols)
        cdef const char *root = <const char *>self.recipe.root
        if self.recipe.radius and col == 0:
            self.kernels.clip_rows(&self.X, &self.recipe, row, slab.rows, self.clips.data)
        self.fetch(row, col, &slab)
        if self.recipe.radius:
            root = NULL  # clipping is no weight
        if moments and self.recipe.transposed:
            self.kernels.row_moments(&slab, root + col * self.itemsize if root else NULL,
                                     moments + row * MOMENTS)
        elif moments:
            self.kernels.moments(&slab, root + row * self.itemsize if root else NULL,
                                 moments + col * MOMENTS)
        return slab

    cdef void fetch(self, Index row, Index col, const Tile *slab) noexcept nogil:
        self.kernels.load(&self.X, &self.recipe, row, col, slab)

    cdef Lookahead look_ahead(self, Index row, Index rows, Index multiplies) noexcept nogil:
        """Plans to fetch these rows over the next `multiplies` vector operations."""
        return rows_ahead(&self.X, row, rows, self.cols, multiplies)

    cdef Index start_moments(self) except -1:
        self.slab = SLAB
        self.shape_tile(1024 if is_column_major(&self.X) else 128, SLAB, True)
        return self.height

    cdef void add_moments(self, const Place *place, Index first, Index last, double *moments) noexcept nogil:
        cdef Index col
        for col from first * SLAB <= col < min(last * SLAB, self.cols) by SLAB:
            self.load(place.room, place.row, place.rows, col, SLAB, moments)

    cdef shape_product(self, const Product *job, bint panels):
        self.slab, self.keeps_tile = SLAB, job.W != NULL and job.G != NULL
        cdef Index height = TILE_BYTES // (self.cols * self.itemsize) // ROW_GROUP * ROW_GROUP
        if is_column_major(&self.X) or job.p > WIDE_PRODUCT:
            height = max(height, 128)
        if panels and job.p > WIDE_PRODUCT:
            self.slab, height = PACKED_SLAB, PACKED_ROWS
        self.shape_tile(max(48, min(height, 256)), self.slab, panels)

    cdef Index start_product(self, const Product *job, Summation summation) except -1:
        cdef bint panels = self.kernels.beats_blas and job.p <= (WIDE_PRODUCT if job.G else WIDEST_SCORES)
        self.shape_product(job, panels)
        cdef Index lanes = self.kernels.lanes, size = self.itemsize, few = job.live % lanes
        cdef Matrix W = Matrix(<char *>job.W + (job.live - few) * size, self.cols, few, job.p * size, size,
                               size, F32 if size == 4 else F64, False)
        self.rest.cols = 0
        if panels and 0 < few <= min(4, lanes // 2) and min(self.rows, self.cols) >= 4 * lanes:
            self.rest_memory = Scratch(few * padded(self.cols) * size)
            self.rest = Columns(self.rest_memory.data, self.cols, few, padded(self.cols))
            self.kernels.copy_columns(&W, 0, self.cols, self.rest.data, 1, self.rest.pitch)
        return self.height

    cdef Index room_for_product(self, const Product *job, bint by_cells) except -1:
        self.keeps_tile &= not by_cells
        if self.keeps_tile:
            self.shape_tile(self.height, self.cols, self.panels)
        return self.room_bytes

    cdef char *memory_for(self, const Product *job, Index col) noexcept nogil:
        """A slab has its own place in a tile that is kept. Otherwise it goes over the last one."""
        if not self.keeps_tile:
            return job.place.room
        return job.place.room + col // self.kernels.lanes * self.panel_step * self.itemsize

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        cdef bint fused = job.W != NULL and job.G != NULL
        cdef Index p = job.p, size = self.itemsize, lanes = self.kernels.lanes, col
        cdef Columns rest = self.rest
        cdef Index live = job.live - rest.cols
        cdef Index multiplies = (1 + fused) * rows * self.cols * (round_up(live, lanes) + rest.cols) // lanes
        cdef Lookahead ahead = self.look_ahead(row + rows, self.height, multiplies)
        cdef Tile slab
        if job.W:
            memset(job.T, 0, round_up(rows, ROW_GROUP) * p * size)
            for col from 0 <= col < self.cols by self.slab:
                slab = self.load(self.memory_for(job, col), row, rows, col, self.slab, job.moments)
                self.forward(&slab, job.W + col * p * size, job.T, p, live, &ahead)
                if rest.cols:
                    rest.data = <char *>self.rest.data + col * size
                    self.kernels.forward_dots(&slab, &rest, job.T + live * size, p, &ahead)
        self.kernels.centre(job.T, rows, p, &job.centring, row)
        if not job.G:
            return
        for col from 0 <= col < self.cols by self.slab:
            if self.keeps_tile:
                slab = self.slab_at(self.memory_for(job, col), rows, col, self.slab)
            else:
                slab = self.load(job.place.room, row, rows, col, self.slab, NULL if fused else job.moments)
            self.backward(&slab, job.T, job.G + col * p * size, p, &ahead)

    cdef void multiply_slab(self, const Product *job, Index row, Index rows, Index number) noexcept nogil:
        cdef Index col = number * self.slab
        cdef Tile slab = self.load(job.place.room, row, rows, col, self.slab, job.moments)
        cdef Lookahead nothing = Lookahead(NULL, 0, 0, 0, 0, 0, 0)
        self.backward(&slab, job.T, job.G + col * job.p * self.itemsize, job.p, &nothing)

    cdef void forward(self, const Tile *Y, const void *W, void *T, Index p, Index live,
                      Lookahead *ahead) noexcept nogil:
        if self.panels:
            self.kernels.forward(Y, W, T, p, live, ahead)
        else:
            gemm(self.itemsize, False, False, Y.rows, live, Y.cols, Y.data, Y.row_step, W, p, 1, T, p)

    cdef void backward(self, const Tile *Y, const void *T, void *G, Index p,
                       Lookahead *ahead) noexcept nogil:
        if self.panels:
            self.kernels.backward(Y, T, G, p, ahead)
        else:
            gemm(self.itemsize, True, False, Y.cols, p, Y.rows, Y.data, Y.row_step, T, p, 1, G, p)

    def gram(self, gram, moments=None, threads=None):
        """Adds Y'Y to the lower triangle of a padded float64 square."""
        cdef DenseGram summation = DenseGram()
        summation.start(self, FLOATS, gram, moments, None, threads)
        summation.run()

    def rounded_gram(self, arithmetic, gram, step_squares, peak_squares, moments=None, threads=None):
        """As `gram`, with Y rounded to integers, in a step for each column of each tile.

        For each column, it adds up its values' squared steps, and keeps the largest of them.
        """
        if self.recipe.radius:
            raise ValueError("clipped rows cannot be rounded, since one row would set the others' steps")
        cdef DenseGram summation = DenseGram()
        steps = step_squares, peak_squares
        summation.start(self, arithmetic_named(arithmetic), gram, moments, steps, threads)
        summation.run()

    def load_into(self, out):
        """Writes Y itself, into a matrix with padded rows and columns."""
        cdef Index pitch = padded(self.cols, self.itemsize)
        cdef Tile Y = Tile(packed(out, self.itemsize, padded(self.rows), pitch), self.rows,
                           self.cols, pitch, self.kernels.lanes)
        with nogil:
            self.fetch(0, 0, &Y)


include "summation.pxi"
include "product.pxi"
include "gram.pxi"
