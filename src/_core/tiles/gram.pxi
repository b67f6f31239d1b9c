# Y'Y, on threads that share one sum. In each round they load a tile each, and then take the cells of
# the lower triangle, adding every tile to a cell in order. So the bits do not depend on the threads,
# and nothing of size d x d is merged.

cdef enum:
    ROUNDED_SLAB = 64
    CELL_WIDTH = 48  # whole steps of every micro-kernel
    TALLEST_CELL = 4 * CELL_WIDTH  # its columns of two tiles stay in L2
    CELLS_FOR_A_THREAD = 16  # at least, if they can be had, so that the threads finish together
    WORK_FOR_A_THREAD = 4000000  # multiply-adds in all, below which it is not worth waking


@cython.final
cdef class GramRounds:
    cdef DenseRows Y
    cdef Arithmetic kind
    cdef int threads
    cdef Index pitch, cell_count
    cdef Index row, tile_count  # of this round
    cdef double *G
    cdef double *moments
    cdef double *step_squares
    cdef Scratch cells, tiles, words, steps, starts, tile_moments

    cdef start(self, DenseRows Y, Arithmetic kind, gram, moments, step_squares, int threads):
        cdef const Kernels *integer = kernels_for(4)
        cdef Index pitch = padded(Y.cols), per_word = integer.rows_per_word[<int>kind], number
        self.Y, self.kind, self.pitch = Y, kind, pitch
        self.G, self.moments = <double *>packed(gram, 8, pitch, pitch), Y.moments_of(moments)
        self.step_squares = <double *>packed(step_squares, 8, Y.cols, 2)
        self.threads = <int>max(1, min(threads, <double>Y.rows * pitch * pitch / 2 / WORK_FOR_A_THREAD))
        cdef Index height = GRAM_ROWS if kind == FLOATS else WORD_ROWS * per_word
        cdef Index count = max(1, min(self.threads, round_up(Y.rows, height) // height))
        Y.allocate(height, Y.cols if kind == FLOATS else ROUNDED_SLAB, True, count)
        self.tile_count, self.tiles = count, Scratch(count * sizeof(Rounded))
        self.tile_moments = Scratch(count * 8 * MOMENTS * pitch)
        self.cut_cells()
        if kind == FLOATS:
            return
        cdef Index depth = round_up(Y.height, 4) // per_word + 1
        self.words, self.steps = Scratch(count * depth * pitch * 4), Scratch(count * pitch * 8)
        self.starts = Scratch(count * pitch * WORD_RUNS * 4)
        for number in range(count):
            self.tile(number)[0] = Rounded(
                Tile(self.words.data + number * depth * pitch * 4, 0, Y.cols, integer.lanes,
                     depth * integer.lanes),
                <double *>self.steps.data + number * pitch,
                <int32_t *>self.starts.data + number * pitch * WORD_RUNS, 0)

    cdef cut_cells(self):
        cdef Index size = self.Y.cols, height = TALLEST_CELL, top, left
        cdef Index wanted = CELLS_FOR_A_THREAD * self.threads
        while height > CELL_WIDTH and size * size < 2 * CELL_WIDTH * height * wanted:
            height //= 2
        cdef Index width = CELL_WIDTH
        if self.threads == 1 and size <= 4 * TALLEST_CELL:
            height = width = size
        self.cells = Scratch((size // height + 1) * (size // width + 1) * sizeof(Cell), False)
        for top from 0 <= top < size by height:
            for left from 0 <= left < min(top + height, size) by width:
                (<Cell *>self.cells.data)[self.cell_count] = Cell(top, top + height, left, left + width)
                self.cell_count += 1

    cdef inline Rounded *tile(self, Index number) noexcept nogil:
        return <Rounded *>self.tiles.data + number

    cdef inline double *moments_of(self, Index number) noexcept nogil:
        if not self.moments or self.Y.recipe.transposed:  # a tile then has features of its own
            return self.moments
        return <double *>self.tile_moments.data + number * MOMENTS * self.pitch

    cdef inline Index rows_of(self, Index number) noexcept nogil:
        return min(self.Y.height, self.Y.rows - self.row - number * self.Y.height)

    cdef run(self):
        cdef Index height = self.Y.height, number
        cdef double work = 0
        while self.row < self.Y.rows:
            with nogil:
                while self.row < self.Y.rows and work < WORK_BETWEEN_SIGNALS:
                    self.tile_count = min(self.tile_count, round_up(self.Y.rows - self.row, height) // height)
                    run_parts(load_tile, <void *>self, self.tile_count, self.threads)
                    run_parts(multiply_cell, <void *>self, self.cell_count, self.threads)
                    for number in range(self.tile_count):
                        self.add_totals(number)
                    self.row += self.tile_count * height
                    work += <double>height * self.pitch * self.pitch / 2
            work = 0
            PyErr_CheckSignals()

    cdef void load_tile(self, Index number) noexcept nogil:
        cdef Index row = self.row + number * self.Y.height, rows = self.rows_of(number), col
        cdef Rounded *tile = self.tile(number)
        cdef Tile slab = self.Y.tile
        slab.data, slab.rows = <char *>slab.data + number * self.Y.tile_bytes, rows
        if self.kind == FLOATS:
            slab.cols = self.Y.cols
            self.Y.fill(&slab, row, 0, self.moments_of(number))
            tile.words = slab
            return
        tile.seed = self.Y.first + row
        tile.words.rows = round_up(rows, 4) // kernels_for(4).rows_per_word[<int>self.kind]
        for col from 0 <= col < self.Y.cols by ROUNDED_SLAB:
            slab.cols = min(ROUNDED_SLAB, self.Y.cols - col)
            self.Y.fill(&slab, row, col, self.moments_of(number))
            self.Y.kernels.round(self.kind, &slab, tile, col)
            kernels_for(4).find_starts(self.kind, tile, col, col + slab.cols)

    cdef void multiply_cell(self, Index index) noexcept nogil:
        """Meanwhile, it fetches its share of the next round's rows."""
        cdef const Cell *cell = <Cell *>self.cells.data + index
        cdef const Kernels *kernels = self.Y.kernels if self.kind == FLOATS else kernels_for(4)
        cdef Index rows = self.tile_count * self.Y.height, number
        cdef Index start = rows * index // self.cell_count, stop = rows * (index + 1) // self.cell_count
        cdef Index multiplies = self.tile_count * self.tile(0).words.rows * cell_area(cell, self.pitch)
        cdef Lookahead ahead[2]
        self.Y.look_ahead(ahead, self.row + rows + start, stop - start, multiplies // kernels.lanes)
        for number in range(self.tile_count):
            if self.kind == FLOATS:
                kernels.gram(&self.tile(number).words, cell, self.G, self.pitch, ahead)
            else:
                kernels.rounded_gram(self.kind, self.tile(number), cell, self.G, self.pitch, ahead)

    cdef void add_totals(self, Index number) noexcept nogil:
        cdef double *own = self.moments_of(number)
        cdef double square
        cdef Index i
        for i in range(MOMENTS * self.Y.cols if own != self.moments else 0):
            self.moments[i] += own[i]
            own[i] = 0
        for i in range(self.Y.cols if self.step_squares else 0):
            square = self.tile(number).steps[i] * self.tile(number).steps[i]
            self.step_squares[2 * i] += self.rows_of(number) * square
            self.step_squares[2 * i + 1] = max(self.step_squares[2 * i + 1], square)


cdef inline Index cell_area(const Cell *cell, Index size) noexcept nogil:
    """Of its part below the diagonal."""
    cdef Index bottom = min(cell.bottom, size), width = min(cell.right, size) - cell.left
    if cell.left < cell.top:
        return (bottom - cell.top) * width
    return (bottom - cell.left) * width - width * width // 2


cdef void load_tile(void *rounds, int number, int seat) noexcept nogil:
    (<GramRounds>rounds).load_tile(number)


cdef void multiply_cell(void *rounds, int index, int seat) noexcept nogil:
    (<GramRounds>rounds).multiply_cell(index)


cdef add_gram(DenseRows Y, Arithmetic kind, gram, moments, step_squares, int threads):
    cdef GramRounds rounds = GramRounds()
    rounds.start(Y, kind, gram, moments, step_squares, threads)
    rounds.run()


cdef add_gram_by_blas(DenseRows Y, gram, moments):
    """On one thread. float32 sums are kept short."""
    cdef Index pitch = padded(Y.cols), size = Y.itemsize, row, rows, unflushed = 0
    cdef double *G = <double *>packed(gram, 8, pitch, pitch)
    cdef double *sums = Y.moments_of(moments)
    cdef Tile tile
    Y.allocate(GRAM_ROWS, Y.cols, False, 1)
    cdef Scratch short_sums = Scratch(pitch * pitch * size if size == 4 else 0)
    with nogil:
        for row from 0 <= row < Y.rows by GRAM_ROWS:
            rows = min(GRAM_ROWS, Y.rows - row)
            tile = Y.load(row, rows, 0, Y.cols, True, sums)
            syrk(size, rows, Y.cols, tile.data, tile.row_step,
                 <void *>short_sums.data if size == 4 else G, pitch)
            unflushed += rows
            if size == 4 and (unflushed >= ROWS_BETWEEN_FLUSHES or row + rows == Y.rows):
                Y.kernels.flush(short_sums.data, G, pitch * pitch)
                unflushed = 0


def shares_gram():
    """Whether threads can share a Gram matrix, which they cannot where BLAS forms it."""
    return bool(kernels_for(4).beats_blas)
