"""Blocks of genotype calls, two bits each: their tile loader, and what rearranges them still packed.

A block has `codes`, a row of bytes for each line, and the `width` of a line in calls. The bits
after a line's last call may hold anything.
"""

from libc.math cimport fabs
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from .base cimport Scratch, view
from .kernels cimport (
    I8, MAGNITUDE, MISSING_CALL, MOMENTS, ROW_GROUP, SQUARES, SUM, U8, Index, Kernels, Lookahead, Matrix,
    Recipe, Tile, round_up,
)
from .tiles cimport DenseRows, Place, Product

import numpy as np

cdef enum:
    WORK_TO_LOOK_UP = 3  # a call, in multiply-adds
    TILE_ROWS = 96     # with SLAB_BYTES, a slab that stays in L1 beside its parts of W, T and G
    SLAB_BYTES = 256
    BLAS_SLAB = 256    # rows and columns, for BLAS, which packs a slab again
    RUN_CALLS = 28     # seven bytes, so that a word holds them after up to three other calls
    MOVES = 5          # by 1, 2, 4, 8 and 16 calls
    SQUARE = 32        # calls in a word
    STRIPE = 256       # lines transposed together, which fill a cache line of each new line

cdef int8_t[4] COUNTS = [2, MISSING_CALL, 1, 0]
COUNT_OF_CODE = (<char *>COUNTS)[:4]


cdef Matrix codes_of(block, bint writing=False) except *:
    cdef Matrix X = view(block.codes, writing)
    if X.dtype != U8 or X.col_stride != 1 or not 0 <= block.width <= 4 * X.cols:
        raise ValueError("expected rows of bytes that hold the block's width")
    return X


cdef void tabulate_calls(const Kernels *kernels, const Recipe *recipe, Index row, Index rows, char *out,
                         Index step) noexcept nogil:
    """What the recipe makes of each code, for lines that are variants. Each takes a whole vector."""
    cdef Matrix counts = Matrix(<char *>COUNTS, row + rows, 4, 0, 1, 1, I8, False)
    cdef Tile tile = Tile(out, rows, 4, step, kernels.lanes)
    kernels.load(&counts, recipe, row, 0, &tile)


cdef class PackedRows(DenseRows):
    """Where each row is a variant, the recipe becomes a table of its four possible values."""

    cdef Scratch table_memory
    cdef char *tables
    cdef Index table_step

    def __init__(self, block, recipe, Index first=0):
        self.X = codes_of(block)
        self.rows, self.cols, self.owners = self.X.rows, block.width, (block, recipe)
        self.read_recipe(recipe, first)
        if self.recipe.radius:
            raise ValueError("packed rows cannot be clipped")
        if self.recipe.transposed and not self.recipe.root:
            self.make_tables()

    cdef make_tables(self):
        self.table_step = round_up(4, self.kernels.lanes)
        self.table_memory = Scratch(round_up(self.rows, ROW_GROUP) * self.table_step * self.itemsize, False)
        self.tables = self.table_memory.data
        with nogil:
            tabulate_calls(self.kernels, &self.recipe, 0, self.rows, self.tables, self.table_step)

    cdef void fetch(self, Index row, Index col, const Tile *slab) noexcept nogil:
        self.kernels.load_calls(&self.X, self.tables, self.table_step, &self.recipe, row, col, slab)

    cdef Lookahead look_ahead(self, Index row, Index rows, Index multiplies) noexcept nogil:
        return Lookahead(NULL, 0, 0, 0, 0, 0, 0)  # the loader fetches its own few bytes

    cdef shape_product(self, const Product *job, bint panels):
        """Decoding a slab again costs less than fetching it from beyond L1."""
        self.slab, self.keeps_tile = SLAB_BYTES // self.itemsize if panels else BLAS_SLAB, False
        self.shape_tile(TILE_ROWS if panels else BLAS_SLAB, self.slab, panels)

    cdef double table_entry(self, Index row, Index code) noexcept nogil:
        cdef Index place = row * self.table_step + code
        return (<float *>self.tables)[place] if self.itemsize == 4 else (<double *>self.tables)[place]

    cdef double work_with(self, Index multiplies) noexcept:
        return <double>self.rows * self.cols * (multiplies + WORK_TO_LOOK_UP)

    cdef void add_moments(self, const Place *place, Index first, Index last, double *sums) noexcept nogil:
        if not self.tables:
            DenseRows.add_moments(self, place, first, last, sums)
            return
        cdef int64_t counts[4]
        cdef Index row, code
        cdef double y
        for row in range(place.row, place.row + place.rows):
            self.kernels.count_calls(self.X.data + row * self.X.row_stride, self.cols, counts)
            for code in range(4):
                y = self.table_entry(row, code) if counts[code] else 0
                sums[row * MOMENTS + <Index>SUM] += counts[code] * y
                sums[row * MOMENTS + <Index>SQUARES] += counts[code] * y * y
                sums[row * MOMENTS + <Index>MAGNITUDE] += counts[code] * fabs(y)


cdef inline uint64_t word_at(const char *line, Index byte, Index size) noexcept nogil:
    """Eight bytes of a line of `size`, with zeros for any beyond its end."""
    cdef uint64_t word = 0
    if byte + 8 <= size:
        memcpy(&word, line + byte, 8)
    else:
        memcpy(&word, line + byte, size - byte)
    return word


# Choosing calls: the parallel compress of Warren's Hacker's Delight, section 7-4.

cdef struct Run:
    Index byte, bits        # where its word starts, and how much of that is chosen
    uint64_t chosen
    uint64_t moves[MOVES]   # the calls that move down in each step, where they are by then


cdef Index find_runs(const int64_t *positions, Index count, Run *runs) noexcept nogil:
    """Splits positions into runs that ascend within one word. Without `runs`, only counts them."""
    cdef Index found = 0, byte = 0, i, place, distance, step
    cdef Run *run
    for i in range(count):
        if not (i and positions[i - 1] < positions[i] < 4 * byte + RUN_CALLS):
            found, byte = found + 1, positions[i] // 4
        if not runs:
            continue
        run, place = runs + found - 1, positions[i] - 4 * byte
        distance = place - run.bits // 2
        run.byte, run.bits = byte, run.bits + 2
        run.chosen |= <uint64_t>3 << 2 * place
        for step in range(MOVES):
            if distance >> step & 1:
                run.moves[step] |= <uint64_t>3 << 2 * place
                place -= 1 << step
    return found


cdef inline uint64_t compressed(uint64_t word, const Run *run) noexcept nogil:
    cdef uint64_t moving
    cdef int step
    word &= run.chosen
    for step in range(MOVES):
        moving = word & run.moves[step]
        word = (word ^ moving) | moving >> (2 << step)
    return word


def copy_calls(block, positions, out, Index start):
    """Writes each line's calls at `positions` into `out`, from call `start` on. Earlier ones stay."""
    positions = np.ascontiguousarray(positions, np.int64)
    cdef Matrix X = codes_of(block), Y = codes_of(out, True)
    cdef Index count = len(positions)
    if not count:
        return
    if positions.min() < 0 or positions.max() >= block.width:
        raise IndexError("a position is outside the block")
    if X.rows != Y.rows or not 0 <= start <= out.width - count:
        raise ValueError("the calls do not fit")
    cdef const int64_t *chosen = <const int64_t *>view(positions).data
    cdef Index run_count = find_runs(chosen, count, NULL), size = (start % 4 + count + 3) // 4
    cdef Scratch run_memory = Scratch(run_count * sizeof(Run)), staged = Scratch(size + 8)
    cdef Run *runs = <Run *>run_memory.data
    cdef Index row, r, bits
    cdef uint64_t word, pending
    cdef char *target
    cdef char *cursor
    with nogil:
        find_runs(chosen, count, runs)
        for row in range(X.rows):
            target, cursor = Y.data + row * Y.row_stride + start // 4, staged.data
            bits = 2 * (start % 4)
            pending = <uint8_t>target[0] & ((1 << bits) - 1)
            for r in range(run_count):
                word = word_at(X.data + row * X.row_stride, runs[r].byte, X.cols)
                pending |= compressed(word, runs + r) << bits
                memcpy(cursor, &pending, 8)
                bits += runs[r].bits
                cursor, pending, bits = cursor + (bits >> 3), pending >> (bits & ~7), bits & 7
            memcpy(target, staged.data, size)


cdef inline void swap_corners(uint64_t *words, int half, uint64_t lower) noexcept nogil:
    """In each square of 2 `half` calls, swaps the quarters that are off the diagonal."""
    cdef uint64_t differing
    cdef int first, i
    for first from 0 <= first < SQUARE by 2 * half:
        for i in range(first, first + half):
            differing = (words[i] >> 2 * half ^ words[i + half]) & lower
            words[i] ^= differing << 2 * half
            words[i + half] ^= differing


cdef inline void transpose_square(uint64_t *words) noexcept nogil:
    swap_corners(words, 16, 0x00000000FFFFFFFFULL)
    swap_corners(words, 8, 0x0000FFFF0000FFFFULL)
    swap_corners(words, 4, 0x00FF00FF00FF00FFULL)
    swap_corners(words, 2, 0x0F0F0F0F0F0F0F0FULL)
    swap_corners(words, 1, 0x3333333333333333ULL)


def transposed_calls(block, Index start, Index stop):
    """The codes of a block whose lines are calls start..stop of every line."""
    cdef Matrix X = codes_of(block)
    if not 0 <= start <= stop <= block.width:
        raise IndexError("the calls are outside the block")
    cdef Index skip = start % 4, count = round_up(skip + stop - start, SQUARE)
    cdef Index pitch = round_up(X.rows, SQUARE) // 4, stripe, row, col, i
    codes = np.empty((count, pitch), np.uint8)
    cdef char *out = view(codes).data
    cdef uint64_t words[SQUARE]
    with nogil:
        for stripe from 0 <= stripe < X.rows by STRIPE:
            for col from 0 <= col < count by SQUARE:
                for row from stripe <= row < min(stripe + STRIPE, X.rows) by SQUARE:
                    memset(words, 0, sizeof(words))
                    for i in range(min(SQUARE, X.rows - row)):
                        words[i] = word_at(X.data + (row + i) * X.row_stride, (start + col) // 4, X.cols)
                    transpose_square(words)
                    for i in range(SQUARE):
                        memcpy(out + (col + i) * pitch + row // 4, words + i, 8)
    return codes[skip:skip + stop - start, :(X.rows + 3) // 4]
