"""A tridiagonal matrix's eigenpairs by divide and conquer (Cuppen, 1981; Gu and Eisenstat, 1995).

At a cut, T = diag(T1, T2) + |b| z z', where z has 1 just before the cut and b's sign just after. In
the halves' eigenvectors, that is a diagonal matrix with an update of rank one.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport copysign, fabs, hypot, sqrt
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from .base cimport Scratch, active, packed, part_start, parts_for, run_parts, vectors_in_a_block, view
from .blas cimport gemm
from .kernels cimport Index, Secular, round_up

import numpy as np

from .base import aligned_empty

cdef enum:
    DEFLATION_ROUNDINGS = 4  # a coupling below this many eps of the norm is dropped, as in dlaed2
    FAR_POLE = 4  # pads the poles: all roots lie below 2
    WORK_OF_A_ROOT = 100  # for each pole: a few sweeps of divisions
    LARGEST_SUBTREE = 256  # that one thread solves by itself
    LEAST_SUBTREE = 24

cdef struct Rotation:
    Index first, second
    double cosine, sine

cdef struct Pairs:  # of some rows of T, in no order
    Index size, pitch
    double *values
    Index *order  # of the values, ascending
    double *vectors  # rows

cdef struct Merge:
    Pairs upper, lower
    Secular secular  # of the live poles: those that z couples. The others are eigenvalues already
    Index size, turns, parts
    Index *places  # of the live poles among all
    Index *ranks  # of each pole among the live, or -1
    Rotation *rotations
    const Index *chosen  # the vectors that are being written
    Pairs out
    Index first_block, block
    bint is_short_of_memory


cdef inline void sort_halves(const Pairs *upper, const Pairs *lower, Index *order) noexcept nogil:
    cdef Index a = 0, b = 0
    while a + b < upper.size + lower.size:
        if b == lower.size or (a < upper.size
                               and upper.values[upper.order[a]] <= lower.values[lower.order[b]]):
            order[a + b] = upper.order[a]
            a += 1
        else:
            order[a + b] = upper.size + lower.order[b]
            b += 1


cdef void deflate(Merge *M, double *d, double *z, const Index *order) noexcept nogil:
    """Leaves out poles with tiny weights, and rotates the weight of a close pair onto one of them."""
    cdef Index i, j, last, live = 0
    cdef double length, c, s, moved, tol = DEFLATION_ROUNDINGS * DBL_EPSILON
    for i in range(M.size):
        j = order[i]
        M.ranks[j] = -1
        if M.secular.rho * fabs(z[j]) <= tol:
            continue
        last = M.places[live - 1] if live else 0
        if live and fabs((d[j] - d[last]) * z[j] * z[last]) <= tol * (z[j] * z[j] + z[last] * z[last]):
            length = hypot(z[j], z[last])
            c, s = z[j] / length, -z[last] / length
            M.rotations[M.turns] = Rotation(last, j, c, s)
            moved = (d[j] - d[last]) * s * s
            d[last] += moved
            d[j] -= moved
            z[j], M.turns, live = length, M.turns + 1, live - 1
        M.places[live] = j
        live += 1
    for i in range(live):
        M.ranks[M.places[i]] = i
        M.secular.poles[i], M.secular.weights[i] = d[M.places[i]], z[M.places[i]]
    for i in range(live, round_up(live, 8) + 1):
        M.secular.poles[i] = FAR_POLE
    M.secular.count = live


cdef void find_roots(void *merge, int part, int seat) noexcept nogil:
    cdef const Merge *M = <Merge *>merge
    active.float64.secular_roots(&M.secular, part_start(part, M.parts, M.secular.count, 8),
                                 part_start(part + 1, M.parts, M.secular.count, 8))


cdef void refit_weights(void *merge, int part, int seat) noexcept nogil:
    cdef const Merge *M = <Merge *>merge
    active.float64.secular_weights(&M.secular, part_start(part, M.parts, M.secular.count, 8),
                                   part_start(part + 1, M.parts, M.secular.count, 8))


cdef bint merge_values(Merge *M, double coupling, double *values, Index *order, int threads) noexcept nogil:
    """`values` and `order` hold the halves' and become the whole's. The caller frees `secular.poles`."""
    cdef Index split = M.upper.size, n = split + M.lower.size, room = round_up(n, 8) + 8, i, j, place
    cdef double *memory = <double *>calloc(room, 7 * 8 + 3 * sizeof(Index) + sizeof(Rotation))
    M.size, M.turns, M.is_short_of_memory, M.secular.poles = n, 0, False, memory
    if not memory:
        return False
    cdef double *d = memory + 5 * room
    cdef double *z = d + room
    cdef Index *ascending = <Index *>(z + room)
    M.places, M.ranks = ascending + room, ascending + 2 * room
    M.rotations = <Rotation *>(ascending + 3 * room)
    sort_halves(&M.upper, &M.lower, ascending)
    cdef double unit = max(-values[ascending[0]], values[ascending[n - 1]], 2 * fabs(coupling), DBL_MIN)
    M.secular = Secular(0, 2 * fabs(coupling) / unit, memory, memory + room, memory + 2 * room,
                        memory + 3 * room, memory + 4 * room)
    for i in range(n):
        d[i] = values[i] / unit
        if i < split:
            z[i] = sqrt(0.5) * M.upper.vectors[i * M.upper.pitch + split - 1]
        else:
            z[i] = copysign(sqrt(0.5), coupling) * M.lower.vectors[(i - split) * M.lower.pitch]
    deflate(M, d, z, ascending)
    M.parts = parts_for(<double>WORK_OF_A_ROOT * M.secular.count * M.secular.count, 8 * threads)
    run_parts(find_roots, M, M.parts, threads)
    run_parts(refit_weights, M, M.parts, threads)
    for i in range(M.secular.count):
        d[M.places[i]] = M.secular.origins[i] + M.secular.offsets[i]
    for i in range(n):  # by insertion: a root has passed only the dead poles in its own gap
        place, j = ascending[i], i
        values[place] = d[place] * unit
        while j and values[order[j - 1]] > values[place]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = place
    return True


cdef void write_weights(const Merge *M, Index position, double *compact, double *row) noexcept nogil:
    """An eigenvector, in the halves' eigenvectors."""
    cdef Index i
    cdef double inverse, a, b
    cdef Rotation turn
    memset(row, 0, 8 * M.size)
    if M.ranks[position] < 0:
        row[position] = 1
    else:
        inverse = 1 / active.float64.secular_vector(&M.secular, M.ranks[position], compact)
        for i in range(M.secular.count):
            row[M.places[i]] = compact[i] * inverse
    for i in range(M.turns - 1, -1, -1):
        turn = M.rotations[i]
        a, b = row[turn.first], row[turn.second]
        row[turn.first] = turn.cosine * a - turn.sine * b
        row[turn.second] = turn.sine * a + turn.cosine * b


cdef inline void times_vectors(const double *W, Index count, Index pitch, const Pairs *half, double *out,
                               Index out_pitch) noexcept nogil:
    cdef Index i
    if half.size > 1:
        gemm(8, False, False, count, half.size, half.size, W, pitch, half.vectors, half.pitch, 0,
             out, out_pitch)
    for i in range(count if half.size == 1 else 0):
        out[i * out_pitch] = W[i * pitch]


cdef void write_block(void *merge, int part, int seat) noexcept nogil:
    cdef Merge *M = <Merge *>merge
    cdef Index first = (M.first_block + part) * M.block, count = min(M.block, M.out.size - first), i
    cdef Index pitch = round_up(M.size, 8), split = M.upper.size
    cdef double *W = <double *>malloc(8 * pitch * (count + 1))
    cdef double *out = M.out.vectors + first * M.out.pitch
    if not W:
        M.is_short_of_memory = True
        return
    for i in range(count):
        write_weights(M, M.chosen[first + i] if M.chosen else first + i, W + count * pitch, W + i * pitch)
    times_vectors(W, count, pitch, &M.upper, out, M.out.pitch)
    times_vectors(W + split, count, pitch, &M.lower, out + split, M.out.pitch)
    free(W)


cdef int merge_vectors(Merge *M, const Index *chosen, Pairs out, int threads) except -1 nogil:
    M.chosen, M.out, M.block, M.first_block = chosen, out, vectors_in_a_block(out.size, M.size), 0
    cdef Index blocks = round_up(out.size, M.block) // M.block
    while M.first_block < blocks:
        run_parts(write_block, M, min(8 * threads, blocks - M.first_block), threads)
        M.first_block += 8 * threads
        if M.size > 4 * LARGEST_SUBTREE:
            with gil:
                PyErr_CheckSignals()
    return 0


@cython.final
cdef class Tridiagonal:
    """`values` are all of its eigenvalues, descending. beside[i] is the entry between i - 1 and i."""

    cdef readonly object values
    cdef object descending
    cdef Index size, pitch, subtrees
    cdef int threads
    cdef const double *beside
    cdef Scratch torn, order, even, odd  # the vectors of each level lie in one of the last two
    cdef Merge last
    cdef bint is_short_of_memory

    def __init__(self, diagonal, beside, int threads):
        cdef Index n = len(diagonal), i
        cdef const double *a = <double *>packed(diagonal, 8, n)
        if not n:
            raise ValueError("expected a matrix with a row")
        self.size, self.threads, self.beside = n, threads, <double *>packed(beside, 8, n)
        self.pitch = round_up(n // 2 + 1, 8) | 8
        self.torn, self.order = Scratch(8 * n), Scratch(n * sizeof(Index))
        self.odd, self.even = Scratch(8 * n * self.pitch, False), Scratch(4 * n * (self.pitch + 16), False)
        cdef double *torn = <double *>self.torn.data
        torn[0] = a[0]
        for i in range(1, n):  # every coupling is cut
            torn[i - 1] -= fabs(self.beside[i])
            torn[i] = a[i] - fabs(self.beside[i])
        self.subtrees = 2
        while n > self.subtrees * (2 * LEAST_SUBTREE if self.subtrees < 8 else LARGEST_SUBTREE):
            self.subtrees *= 2
        with nogil:
            run_parts(solve_subtree, <void *>self, self.subtrees, threads if n > 4 * LEAST_SUBTREE else 1)
            self.solve_halves(&self.last, 1, 0, self.subtrees, threads)
        if self.is_short_of_memory:
            raise MemoryError(f"could not allocate the work of an eigenproblem of size {n}")
        self.descending = np.array([(<Index *>self.order.data)[n - 1 - i] for i in range(n)], np.intp)
        self.values = np.array([torn[i] for i in self.descending])

    def __dealloc__(self):
        free(self.last.secular.poles)

    def vectors(self, Index count):
        """The first `count`, as rows."""
        rows = aligned_empty(min(count, self.size), self.size, np.float64)
        cdef Pairs out = Pairs(len(rows), self.size, NULL, NULL, <double *>view(rows).data)
        cdef const Index *chosen = <Index *>view(self.descending).data
        cdef Merge last = self.last
        with nogil:
            merge_vectors(&last, chosen, out, self.threads)
        if last.is_short_of_memory:
            raise MemoryError(f"could not allocate the work for {count} eigenvectors")
        return rows

    cdef Pairs node(self, Index nodes, Index number) noexcept nogil:
        """Each level of the tree cuts T into twice as many `nodes`."""
        cdef Index start = self.size * number // nodes, stop = self.size * (number + 1) // nodes
        cdef bint is_odd = nodes % 3 == 2  # an odd power of two
        cdef Index pitch = self.pitch if is_odd else round_up(self.pitch // 2 + 1, 8)
        cdef double *vectors = <double *>(self.odd.data if is_odd else self.even.data)
        return Pairs(stop - start, pitch, <double *>self.torn.data + start, <Index *>self.order.data + start,
                     vectors + start * pitch)

    cdef int solve_halves(self, Merge *M, Index nodes, Index number, Index solved,
                          int threads) except -1 nogil:
        """And then the node's values. The level that has `solved` nodes is done already."""
        cdef Pairs whole = self.node(nodes, number)
        if 2 * nodes != solved:
            self.solve(2 * nodes, 2 * number, solved, threads)
            self.solve(2 * nodes, 2 * number + 1, solved, threads)
        M.upper, M.lower = self.node(2 * nodes, 2 * number), self.node(2 * nodes, 2 * number + 1)
        cdef double coupling = self.beside[self.size * (2 * number + 1) // (2 * nodes)] if M.upper.size else 0
        if self.is_short_of_memory or not merge_values(M, coupling, whole.values, whole.order, threads):
            self.is_short_of_memory = True
        return 0

    cdef int solve(self, Index nodes, Index number, Index solved, int threads) except -1 nogil:
        cdef Pairs whole = self.node(nodes, number)
        cdef Merge M
        if whole.size == 1:
            whole.vectors[0], whole.order[0] = 1, 0
        if whole.size <= 1:
            return 0
        memset(&M, 0, sizeof(Merge))
        try:
            self.solve_halves(&M, nodes, number, solved, threads)
            if not self.is_short_of_memory:
                merge_vectors(&M, NULL, whole, threads)
            if M.is_short_of_memory:
                self.is_short_of_memory = True
        finally:
            free(M.secular.poles)
        return 0


cdef void solve_subtree(void *tridiagonal, int number, int seat) noexcept nogil:
    (<Tridiagonal>tridiagonal).solve((<Tridiagonal>tridiagonal).subtrees, number, 0, 1)
