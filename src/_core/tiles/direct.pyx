"""Blocks that are multiplied straight from compact values, four columns at a time.

Genotype calls give exact products in that way. They and dense rows also have a noisy form in 16-bit
integers, which is made once and then multiplied many times.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport lrint, sqrt
from libc.stdint cimport int16_t, int64_t
from libc.string cimport memcpy, memset

from .base cimport WORK_BETWEEN_SIGNALS, Scratch, kernels_for, packed, part_start, parts_for, run_parts, view
from .calls cimport MISSING_CODE, codes_of, tabulate_calls
from .kernels cimport (
    CALLS, CALLS_AS_SHORTS, DIRECT_LINES, PLANES, QUAD, ROW_GROUP, SLAB_CHUNKS, STORED_SHORTS, U8,
    Arranged, Compact, Index, LineTable, Lookahead, Matrix, Tile, round_up,
)
from .tiles cimport DenseRows, Product, Rows, Summation, rows_ahead

from .base import aligned_zeros

cdef enum:
    TILE_BYTES = 384 * 1024  # of 16-bit rows, which stay in L2 from one product to the other
    WORK_TO_ARRANGE = 100  # a value of W or G, in multiply-adds
    WORK_TO_ROUND = 40  # a value of a dense row
    WORK_TO_TABULATE = 2000  # a line of calls
    PARTS_FOR_A_THREAD = 8


def multiplies_directly(Index calls):
    """Whether that is the faster way for lines of this many. With narrow vectors, BLAS is."""
    return kernels_for(4).beats_blas and calls >= chunk_length()


cdef inline Index chunk_length() noexcept:
    return PLANES * kernels_for(4).lanes


cdef class DirectRows(Rows):
    """Its products are in float32, and take no moments."""

    cdef Compact X
    cdef Scratch tables
    cdef Index slabs, height
    cdef bint is_tabulated
    cdef Index parts, first_part  # of the lines, while they are tabulated
    # Of the product in hand.
    cdef const float *W
    cdef const double *arranged_sums
    cdef Matrix G
    cdef Index p, live
    cdef Scratch arranged

    cdef describe(self, const char *data, Index stride, Index line_bytes):
        cdef Index chunk = chunk_length()
        if self.itemsize != 4 or self.recipe.radius:
            raise ValueError("expected a recipe in float32, without clipping")
        self.tables = Scratch(self.rows * sizeof(LineTable), False)
        self.X.data, self.X.stride, self.X.bytes, self.X.width = data, stride, line_bytes, self.cols
        self.X.chunks, self.X.tables = round_up(self.cols, chunk) // chunk, <LineTable *>self.tables.data
        self.slabs = round_up(self.X.chunks, SLAB_CHUNKS) // SLAB_CHUNKS
        self.height = max(ROW_GROUP, min(TILE_BYTES // line_bytes // ROW_GROUP * ROW_GROUP, DIRECT_LINES))
        self.takes_narrow = True

    cdef tabulate(self, double work_per_line, int threads):
        """Has each line's table filled in, and its values made if they have to be."""
        self.parts = parts_for(self.rows * work_per_line, PARTS_FOR_A_THREAD * threads)
        while self.rows * work_per_line > <double>self.parts * WORK_BETWEEN_SIGNALS / PARTS_FOR_A_THREAD:
            self.parts *= 2
        cdef Index at_once = min(PARTS_FOR_A_THREAD * threads, self.parts)
        for self.first_part in range(0, self.parts, at_once):
            with nogil:
                run_parts(tabulate_part, <void *>self, min(at_once, self.parts - self.first_part), threads)
            PyErr_CheckSignals()
        self.is_tabulated = True

    cdef void tabulate_lines(self, Index start, Index stop, int seat) noexcept nogil:
        pass

    cdef double work_with(self, Index multiplies) noexcept:
        return <double>self.rows * self.cols * multiplies / 2

    cdef Index line_bytes(self) noexcept:
        return self.X.bytes

    cdef Index slab_count(self) noexcept:
        return self.slabs

    cdef Index start_product(self, const Product *job, Summation summation) except -1:
        return self.height

    cdef inline Index sums_in_a_quad(self) noexcept nogil:
        return self.X.chunks * PLANES * self.kernels.lanes * QUAD

    def product(self, W, T, G, offset, shift, total, moments=None, threads=None):
        """Columns of zeros at the end of W cost nothing."""
        cdef Matrix scores
        cdef Product job = self.checked_product(W, T, G, offset, shift, total, None, &scores)
        cdef Index j
        if moments is not None:
            raise ValueError("a direct product takes no moments")
        if not self.is_tabulated:
            self.tabulate(WORK_TO_TABULATE, threads or 1)
        self.W, self.p = <const float *>job.W, job.p
        self.live = scores.cols if T is not None else columns_in_use(self.W, self.cols, job.p, shift)

        # The kernels' own W, G, shift and total have whole quads of columns.
        job.p, job.live = round_up(self.live, QUAD), self.live
        cdef Index pieces = job.p // QUAD * self.slabs
        cdef int team = <int>parts_for(<double>self.cols * job.p * WORK_TO_ARRANGE, threads or 1)
        cdef Scratch own_shift = Scratch(4 * job.p), own_total = Scratch(8 * job.p)
        memcpy(own_shift.data, job.centring.shift, 4 * self.live)
        cdef double *totals = job.centring.total
        job.centring.shift, job.centring.total = own_shift.data, <double *>own_total.data
        if W is not None:
            self.arranged = Scratch(pieces * sizeof(Arranged), False)
            job.W = self.arranged.data
            with nogil:
                run_parts(arrange_piece, <void *>self, pieces, team)
        sums = None if G is None else aligned_zeros(self.sums_in_a_quad() // QUAD, job.p, "f8")

        self.sum_product(&job, &scores, sums, threads)
        self.arranged = None
        for j in range(self.live):
            totals[j] += job.centring.total[j]
        if G is not None:
            self.G, self.arranged_sums = view(G, writing=True), <double *>packed(sums, 8, 0, job.p)
            with nogil:
                run_parts(add_piece, <void *>self, pieces, team)

    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil:
        cdef Index quads = job.p // QUAD, quad, slab
        cdef float *T = <float *>job.T
        cdef Matrix lines = Matrix(<char *>self.X.data, self.rows, self.X.bytes, self.X.stride, 1, 1, U8, 0)
        cdef Index steps = ((job.W != NULL) + (job.G != NULL)) * quads * rows * self.X.chunks * PLANES
        cdef Lookahead ahead = rows_ahead(&lines, row + job.place.ahead, self.height, lines.cols, steps)
        if job.W:
            memset(T, 0, 4 * rows * job.p)
            for slab in range(self.slabs):
                for quad in range(quads):
                    self.kernels.direct_forward(&self.X, row, rows, slab,
                                                <const Arranged *>job.W + quad * self.slabs + slab,
                                                T + quad * QUAD, job.p, &ahead)
        centre_quads(job, row, rows)
        if job.G:
            self.backward(job, row, rows, 0, self.slabs, &ahead)

    cdef void multiply_slab(self, const Product *job, Index row, Index rows, Index number) noexcept nogil:
        cdef Lookahead nothing = Lookahead(NULL, 0, 0, 0, 0, 0, 0)
        self.backward(job, row, rows, number, number + 1, &nothing)

    cdef void backward(self, const Product *job, Index row, Index rows, Index first, Index last,
                       Lookahead *ahead) noexcept nogil:
        cdef Index quad
        for quad in range(job.p // QUAD):
            self.kernels.direct_backward(&self.X, row, rows, first, last, <float *>job.T + quad * QUAD, job.p,
                                         <float *>job.G + quad * self.sums_in_a_quad(), ahead)


cdef Index columns_in_use(const float *W, Index rows, Index p, shift) except -1:
    """At least one."""
    cdef const float *shifts = <const float *>packed(shift, 4, p)
    cdef Index live = 1, i, j
    for i in range(rows):
        for j in range(live, p):
            if W[i * p + j] != 0 or shifts[j] != 0:
                live = j + 1
        if live == p:
            break
    return live


cdef void centre_quads(const Product *job, Index row, Index rows) noexcept nogil:
    cdef const float *offset = <const float *>job.centring.offset
    cdef const float *shift = <const float *>job.centring.shift
    cdef float *t
    cdef float totals[QUAD]
    cdef float u
    cdef Index first, i, c
    for first from 0 <= first < job.p by QUAD:
        memset(totals, 0, sizeof(totals))
        for i in range(rows):
            t, u = <float *>job.T + i * job.p + first, offset[row + i] if offset else 1
            for c in range(QUAD):
                t[c] -= u * shift[first + c]
                totals[c] += u * t[c]
        for c in range(QUAD):
            job.centring.total[first + c] += totals[c]


cdef void tabulate_part(void *rows, int part, int seat) noexcept nogil:
    cdef Index number = (<DirectRows>rows).first_part + part, parts = (<DirectRows>rows).parts
    cdef Index count = (<DirectRows>rows).rows
    (<DirectRows>rows).tabulate_lines(part_start(number, parts, count, ROW_GROUP),
                                      part_start(number + 1, parts, count, ROW_GROUP), seat)


cdef void arrange_piece(void *rows, int piece, int seat) noexcept nogil:
    arrange_piece_of(<DirectRows>rows, piece)


cdef void add_piece(void *rows, int piece, int seat) noexcept nogil:
    add_piece_of(<DirectRows>rows, piece)


cdef inline void arrange_piece_of(DirectRows self, Index piece) noexcept nogil:
    """A piece is one slab of one quad."""
    cdef Index first = piece // self.slabs * QUAD
    self.kernels.arrange_slab(&self.X, self.W + first, self.p, min(QUAD, self.live - first),
                              piece % self.slabs, <Arranged *>self.arranged.data + piece)


cdef inline void add_piece_of(DirectRows self, Index piece) noexcept nogil:
    cdef Index quad = piece // self.slabs
    cdef Matrix G = self.G
    G.data += quad * QUAD * G.itemsize
    self.kernels.add_arranged(&self.X, self.arranged_sums + quad * self.sums_in_a_quad(), piece % self.slabs,
                              min(QUAD, self.live - quad * QUAD), &G)


cdef class DirectCalls(DirectRows):
    """Lines of calls that are variants. The recipe becomes a table of each one's four possible values."""

    def __init__(self, block, recipe, Index first=0):
        cdef Matrix codes = codes_of(block)
        self.rows, self.cols, self.owners = codes.rows, block.width, (block, recipe)
        self.read_recipe(recipe, first)
        if self.recipe.root != NULL or not self.recipe.transposed or self.cols < chunk_length():
            raise ValueError("expected long, unweighted lines that are variants")
        self.X.storage = CALLS
        self.describe(codes.data, codes.row_stride, (self.cols + 3) // 4)

    cdef void tabulate_lines(self, Index start, Index stop, int seat) noexcept nogil:
        cdef float values[ROW_GROUP][16]  # a whole vector for each line
        cdef LineTable *table = <LineTable *>self.tables.data + start
        cdef Index row, rows, i
        for row from start <= row < stop by ROW_GROUP:
            rows = min(ROW_GROUP, stop - row)
            tabulate_calls(self.kernels, &self.recipe, row, rows, <char *>values, 16)
            for i in range(rows):
                memcpy(table.values, values[i], sizeof(table.values))
                table.gain, table.base = 1, 0
                table += 1


cdef class NoisyCalls(DirectCalls):
    """A call's value is gain * (c * count - m) + base, for whole numbers c and m. A missing one's is base.

    Only that last is not exact. Each variant has the c for which m / c is nearest to its fill.
    """

    cdef Scratch squared_errors  # for each line

    def __init__(self, block, recipe, int threads):
        DirectCalls.__init__(self, block, recipe)
        self.X.storage, self.squared_errors = CALLS_AS_SHORTS, Scratch(8 * self.rows, False)
        self.tabulate(WORK_TO_TABULATE + 2 * self.cols, threads)

    cdef void tabulate_lines(self, Index start, Index stop, int seat) noexcept nogil:
        cdef LineTable *table
        cdef int64_t counts[4]
        cdef double slope, none, fill, share
        cdef int c, m
        cdef Index row
        DirectCalls.tabulate_lines(self, start, stop, seat)
        for row in range(start, stop):
            table = <LineTable *>self.tables.data + row
            none, fill = table.values[3], table.values[<int>MISSING_CODE]
            slope = (table.values[0] - none) / 2
            share = min(max((fill - none) / slope, 0), 2) if slope else 0  # the fill, in copies of the allele
            c = self.kernels.best_gain(share)
            m = lrint(c * share)
            table.integers[:] = [2 * c - m, 0, c - m, -m]
            table.gain, table.base = slope / c, none + m * slope / c
            self.kernels.count_calls(self.X.data + row * self.X.stride, self.cols, counts)
            (<double *>self.squared_errors.data)[row] = counts[<int>MISSING_CODE] * (fill - table.base) ** 2

    def error(self):
        """A bound on the 2-norm of what rounding has added to Y: its Frobenius norm."""
        cdef double squares = 0
        cdef Index row
        for row in range(self.rows):
            squares += (<double *>self.squared_errors.data)[row]
        return sqrt(squares)


@cython.final
cdef class NoisyRows(DirectRows):
    """A copy of dense rows in 16 bits, rounded at random, with a step for each row."""

    cdef DenseRows source
    cdef Scratch values, rooms
    cdef Index pitch

    def __init__(self, DenseRows source, int threads):
        self.source, self.rows, self.cols, self.first = source, source.rows, source.cols, source.first
        self.kernels, self.itemsize = source.kernels, source.itemsize
        self.recipe.radius = source.recipe.radius
        self.pitch = round_up(self.cols, chunk_length())
        self.values = Scratch(2 * self.rows * self.pitch, False)
        self.X.storage = STORED_SHORTS
        self.describe(self.values.data, 2 * self.pitch, 2 * self.pitch)
        self.rooms = Scratch(threads * 4 * ROW_GROUP * self.pitch)
        self.tabulate(WORK_TO_ROUND * self.cols, threads)
        self.rooms = self.source = None

    cdef void tabulate_lines(self, Index start, Index stop, int seat) noexcept nogil:
        cdef float *room = <float *>self.rooms.data + seat * ROW_GROUP * self.pitch
        cdef Tile tile = Tile(room, 0, self.cols, self.pitch, self.kernels.lanes)
        cdef LineTable *table
        cdef Index row, i
        for row from start <= row < stop by ROW_GROUP:
            tile.rows = min(ROW_GROUP, stop - row)
            self.source.fetch(row, 0, &tile)
            for i in range(tile.rows):
                table = <LineTable *>self.tables.data + row + i
                table.base = 0
                table.gain = self.kernels.round_line(room + i * self.pitch, self.pitch, self.first + row + i,
                                                     <int16_t *>self.values.data + (row + i) * self.pitch)

    def error(self):
        """A bound on the 2-norm of what rounding has added to Y.

        Its entries are independent, with deviations of at most half a step. Such a matrix's norm is near
        the sum of the largest expected lengths of a row and of a column (Bandeira and van Handel, 2016).
        """
        cdef double squares = 0, largest = 0, step
        cdef Index row
        for row in range(self.rows):
            step = self.X.tables[row].gain
            squares, largest = squares + step * step, max(largest, step)
        return (sqrt(squares) + largest * (sqrt(self.cols) + 12)) / 2  # with six steps for its tail
