# Y'Y of a dense block, on and below the diagonal. Its cells are rectangles of that triangle.

cdef enum:
    ROUNDED_SLAB = 64
    CELL_WIDTH = 48  # whole steps of every micro-kernel
    TALLEST_CELL = 4 * CELL_WIDTH  # its columns of two tiles stay in L2
    BLAS_CELL = 384  # BLAS packs its factors again for each
    LARGE_GRAM = 1500  # columns, from which a sum for each group costs more than sharing tiles
    LEAST_SHARED_GRAM = 256  # columns, from which a short pass cannot pay for the memory of such sums
    SHORT_GRAM = 1000000000  # work


cdef class GramSummation(Summation):
    """Names the sums of any kind of block."""

    cdef name_sums(self, Rows Y, gram, moments, Index itemsize):
        self.pitch = padded(Y.cols)
        self.sum_into(MAIN_SUM, packed(gram, 8, self.pitch, self.pitch), self.pitch, self.pitch, itemsize, 8,
                      LOWER_ADDED)
        if Y.recipe.transposed:
            self.row_moments = Y.moments_of(moments)
        else:
            self.sum_doubles_into(MOMENT_SUMS, Y.moments_of(moments), Y.cols, MOMENTS, ADDED)

    cdef double *moments_at(self, const Place *place) noexcept nogil:
        return self.row_moments if self.row_moments else <double *>place.sums[<int>MOMENT_SUMS]


@cython.internal
cdef class DenseGram(GramSummation):
    """A slot holds a `Rounded`, the tile's own moments, and then the tile or what `Rounded` points to."""

    cdef DenseRows Y
    cdef Arithmetic kind
    cdef bint by_blas
    cdef Scratch rectangles
    cdef Index moments_start, values_start, depth

    cdef start(self, DenseRows Y, Arithmetic kind, gram, moments, steps, threads):
        cdef Index per_word = kernels_for(4).rows_per_word[<int>kind]
        self.Y, self.kind, self.by_blas = Y, kind, kind == FLOATS and not Y.kernels.beats_blas
        self.name_sums(Y, gram, None, Y.itemsize if self.by_blas else 8)
        self.sum_doubles_into(MOMENT_SUMS, packed(moments, 8, Y.cols, MOMENTS), Y.cols, MOMENTS, ADDED)
        if kind == FLOATS:
            Y.shape_tile(GRAM_ROWS, Y.cols, not self.by_blas)
        else:
            Y.shape_tile(WORD_ROWS * per_word, ROUNDED_SLAB, True)
            self.sum_doubles_into(SIDE_SUM, packed(steps[0], 8, Y.cols), 1, Y.cols, ADDED)
            self.sum_doubles_into(PEAKS, packed(steps[1], 8, Y.cols), 1, Y.cols, LARGEST)
        cdef double work = Y.work_with((Y.cols // 2 + 8) * Y.itemsize // 4 // per_word)
        cdef bint is_short = Y.cols >= LEAST_SHARED_GRAM and work < SHORT_GRAM
        self.cut_cells(threads or 1)
        self.cut(Y.rows, Y.height, work, threads, self.by_blas or not (is_short or Y.cols >= LARGE_GRAM))
        if not self.by_cells:
            self.cut_cells(1)
        self.moments_start = round_up(sizeof(Rounded), CACHE_LINE)
        self.values_start = self.moments_start + 8 * MOMENTS * self.pitch
        if kind == FLOATS:
            self.slot_bytes = self.values_start + Y.room_bytes
        else:
            self.depth, self.room_bytes = round_up(Y.height, 4) // per_word + 1, Y.room_bytes
            self.slot_bytes = self.values_start + self.pitch * (4 * self.depth + 8 + 4 * WORD_RUNS)
        self.tile_bytes = self.slot_bytes

    cdef bint has_few_cells(self) noexcept:
        return False  # more are cut for more threads

    cdef cut_cells(self, Index threads):
        """Our kernels give the same bits for any cells. BLAS does not, so its cells follow from the size."""
        cdef Index size = self.Y.cols, height = TALLEST_CELL, width = CELL_WIDTH, top, left
        while height > CELL_WIDTH and size * size < 2 * CELL_WIDTH * height * CELLS_FOR_A_THREAD * threads:
            height //= 2
        if self.by_blas:
            height = width = BLAS_CELL if size >= LARGE_GRAM else size
        elif threads == 1 and size <= 4 * TALLEST_CELL:
            height = width = size
        self.rectangles = Scratch((size // height + 1) * (size // width + 1) * sizeof(Cell), False)
        self.cells = 0
        for top from 0 <= top < size by height:
            for left from 0 <= left < min(top + height, size) by width:
                (<Cell *>self.rectangles.data)[self.cells] = Cell(top, top + height, left, left + width)
                self.cells += 1

    cdef Tile load(self, const Place *place, char *memory, Index col, Index cols,
                   double *moments) noexcept nogil:
        """The moments are those of Y's columns, even where they are samples. They check the diagonal."""
        if not (moments and self.Y.recipe.transposed):
            return self.Y.load(memory, place.row, place.rows, col, cols, moments)
        cdef Tile slab = self.Y.load(memory, place.row, place.rows, col, cols, NULL)
        self.Y.kernels.moments(&slab, NULL, moments + col * MOMENTS)
        return slab

    cdef void prepare(self, const Place *place) noexcept nogil:
        cdef Rounded *tile = <Rounded *>place.slot
        cdef double *moments = NULL
        cdef char *values = place.slot + self.values_start
        cdef Index lanes = kernels_for(4).lanes, col
        cdef Tile slab
        if place.sums[<int>MOMENT_SUMS]:
            moments = <double *>(place.slot + self.moments_start)
        if self.kind == FLOATS:
            tile.words = self.load(place, values, 0, self.Y.cols, moments)
            return
        tile.words = Tile(values, round_up(place.rows, 4) // kernels_for(4).rows_per_word[<int>self.kind],
                          self.Y.cols, lanes, self.depth * lanes)
        tile.steps = <double *>(values + 4 * self.depth * self.pitch)
        tile.starts, tile.seed = <int32_t *>(tile.steps + self.pitch), self.Y.first + place.row
        for col from 0 <= col < self.Y.cols by ROUNDED_SLAB:
            slab = self.load(place, place.room, col, ROUNDED_SLAB, moments)
            self.Y.kernels.round(self.kind, &slab, tile, col)
            kernels_for(4).find_starts(self.kind, tile, col, col + slab.cols)

    cdef void add_cell(self, const Place *place, Index index) noexcept nogil:
        """Meanwhile, it fetches its share of the rows that the slot takes next."""
        cdef const Cell *cell = <Cell *>self.rectangles.data + index
        cdef const Rounded *tile = <Rounded *>place.slot
        cdef const Kernels *kernels = self.Y.kernels if self.kind == FLOATS else kernels_for(4)
        cdef double *G = <double *>place.sums[<int>MAIN_SUM]
        cdef Index start = self.height * index // self.cells, stop = self.height * (index + 1) // self.cells
        cdef Index multiplies = tile.words.rows * cell_area(cell, self.pitch) // kernels.lanes
        cdef Lookahead ahead = self.Y.look_ahead(place.row + place.ahead + start, stop - start, multiplies)
        if self.by_blas:
            add_cell_by_blas(self.Y.itemsize, &tile.words, cell, <char *>G, self.pitch)
        elif self.kind == FLOATS:
            kernels.gram(&tile.words, cell, tile.words.rows, G, self.pitch, &ahead)
        else:
            kernels.rounded_gram(self.kind, tile, cell, G, self.pitch, &ahead)
        if index == 0:
            self.add_to_columns(place)

    cdef void add_to_columns(self, const Place *place) noexcept nogil:
        """The tile's moments and its steps."""
        cdef const double *steps = (<Rounded *>place.slot).steps
        cdef double *squares = <double *>place.sums[<int>SIDE_SUM]
        cdef double *peaks = <double *>place.sums[<int>PEAKS]
        cdef Index i
        if place.sums[<int>MOMENT_SUMS]:
            kernels_for(8).flush(place.slot + self.moments_start, <double *>place.sums[<int>MOMENT_SUMS],
                                 MOMENTS * self.Y.cols)
        if squares:
            for i in range(self.Y.cols):
                squares[i] += place.rows * steps[i] * steps[i]
                peaks[i] = max(peaks[i], steps[i] * steps[i])


cdef inline Index cell_area(const Cell *cell, Index size) noexcept nogil:
    """Of its part below the diagonal."""
    cdef Index bottom = min(cell.bottom, size), width = min(cell.right, size) - cell.left
    if cell.left < cell.top:
        return (bottom - cell.top) * width
    return (bottom - cell.left) * width - width * width // 2


cdef void add_cell_by_blas(Index size, const Tile *Y, const Cell *cell, char *G, Index pitch) noexcept nogil:
    """The cell is a square, on the diagonal or wholly below it."""
    cdef Index height = min(cell.bottom, Y.cols) - cell.top
    cdef const char *values = <char *>Y.data
    G += (cell.top * pitch + cell.left) * size
    if cell.left == cell.top:
        syrk(size, Y.rows, height, values + cell.top * size, Y.row_step, G, pitch)
    else:
        gemm(size, True, False, height, cell.right - cell.left, Y.rows, values + cell.top * size, Y.row_step,
             values + cell.left * size, Y.row_step, 1, G, pitch)
