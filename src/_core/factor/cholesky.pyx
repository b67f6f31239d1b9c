"""Sparse Cholesky and L D L' factors, by the multifrontal method (Duff and Reid, 1983; Liu, 1992).

Columns of L with nearly the same rows form a supernode, stored as one dense row-major panel.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from .base cimport enter_blas, is_aligned, leave_blas, view
from .blas cimport CblasLower, CblasNoTrans, CblasRowMajor, CblasTrans, check_blas_size, gemm
from .kernels cimport Index, Matrix

import numpy as np

from .records import GraphShape

cdef extern from "cblas.h" nogil:
    enum: CblasRight, CblasNonUnit
    void scipy_cblas_dtrsm(int, int, int, int, int, int, int, double, const double *, int, double *, int)
    void scipy_cblas_dsyrk(int, int, int, int, int, double, const double *, int, double, double *, int)

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dpotrf_work(int, char, int, double *, int)

cdef enum:
    LARGE_FRONT = 256  # rows, after which it is worth looking for Ctrl-C
    SMALL_FRONT = 3000  # multiply-adds, below which plain loops beat calls to BLAS
    LANES = 4  # right-hand sides in one sweep

# A supernode may store this many times its entries. Narrow ones gain most from growing.
cdef int NARROW = 8
cdef double NARROW_PADDING = 1.5, WIDE_PADDING = 1.1

include "ordering.pxi"


cdef struct Front:
    Index first, width, height
    int *rows
    double *panel  # height x width


@cython.final
cdef class FactorPattern:
    """An order for a symmetric CSR matrix, and where its factor's entries then lie."""

    cdef readonly int64_t entries
    cdef readonly double multiply_adds
    cdef Arrays arrays
    cdef int size, supernodes
    cdef int *order  # the node in each place
    cdef int *place  # of each node
    cdef int *first  # column of each supernode
    cdef int *parent  # of each supernode
    cdef int *rows  # of each supernode in turn, rising: its own columns come first
    cdef int64_t *row_start
    cdef int64_t *panel_start

    def __init__(self, matrix, most_entries=None):
        """Raises MemoryError, without counting on, if the factor has more entries than the most."""
        cdef Arrays work = Arrays()
        cdef Graph G = graph_of(matrix, work)
        cdef int n = G.size
        self.arrays, self.size = Arrays(), n
        self.order, self.place = self.arrays.ints(n), self.arrays.ints(n)
        MinimumDegree().find(&G, self.order)
        cdef int *tree = work.ints(n, NONE)
        cdef int *counts = work.ints(n, 1)
        self.find_tree(&G, tree, work.ints(n, NONE))
        tree = self.postorder(tree, work)
        self.count_columns(&G, tree, counts, work.ints(n, NONE), most_entries or INFINITY)
        cdef int *owner = work.ints(n)
        self.find_supernodes(tree, counts, owner)
        self.find_rows(&G, owner, work)

    cdef inline Front front(self, int s) noexcept nogil:
        """With no panel yet."""
        return Front(self.first[s], self.first[s + 1] - self.first[s],
                     self.row_start[s + 1] - self.row_start[s], self.rows + self.row_start[s], NULL)

    cdef void find_tree(self, const Graph *G, int *tree, int *ancestor) noexcept:
        """The elimination tree: a column's parent is its first row below the diagonal."""
        cdef int i, j, above
        cdef int64_t e
        for i in range(self.size):
            self.place[self.order[i]] = i
        for i in range(self.size):
            for e in range(G.starts[self.order[i]], G.starts[self.order[i] + 1]):
                j = self.place[G.neighbours[e]]
                while j < i:
                    above, ancestor[j] = ancestor[j], i
                    if above == NONE:
                        tree[j] = i
                        break
                    j = above

    cdef int *postorder(self, const int *tree, Arrays work) except NULL:
        """Renumbers the columns so that each subtree is a run of them. Returns the tree, renumbered."""
        cdef int n = self.size, j, parent
        cdef int *sizes = work.ints(n, 1)
        cdef int *end = work.ints(n, n)  # of the room that is left for a column's children
        cdef int *number = work.ints(n)
        cdef int *renumbered = work.ints(n, NONE)
        for j in range(n):
            if tree[j] != NONE:
                sizes[tree[j]] += sizes[j]
        for j in range(n - 1, -1, -1):
            parent = n if tree[j] == NONE else tree[j]
            number[j] = end[j] = end[parent] - 1
            end[parent] -= sizes[j]
            if parent < n:
                renumbered[number[j]] = number[parent]
        for j in range(n):
            self.place[j] = number[self.place[j]]
            self.order[self.place[j]] = j
        return renumbered

    cdef count_columns(self, const Graph *G, const int *tree, int *counts, int *seen, double most):
        """Row i of L is the union of the tree's paths from row i of the matrix up to i."""
        cdef int i, j
        cdef int64_t e, total = 0
        for i in range(self.size):
            for e in range(G.starts[self.order[i]], G.starts[self.order[i] + 1]):
                j = self.place[G.neighbours[e]]
                while j < i and seen[j] != i:
                    seen[j] = i
                    counts[j] += 1
                    total += 1
                    j = tree[j]
            if total > most:
                raise MemoryError("the factor has too many entries")

    cdef find_supernodes(self, const int *tree, const int *counts, int *owner):
        """A column joins its last child's supernode, if that stores few zeros."""
        cdef int j, s, width = 0, height, last
        cdef double needed = 0, stored, room
        self.first = self.arrays.ints(self.size)
        for j in range(self.size):
            stored = (width + 1.0) * (counts[j] + width / 2.0)
            room = NARROW_PADDING if width < NARROW else WIDE_PADDING
            if width and tree[j - 1] != j:
                width = 0
            if width and counts[j - 1] <= counts[j] and stored > room * (needed + counts[j]):
                width = 0
            if not width:
                self.first[self.supernodes], needed = j, 0
                self.supernodes += 1
            owner[j], width, needed = self.supernodes - 1, width + 1, needed + counts[j]
            self.multiply_adds += counts[j] * (counts[j] / 2.0)
        self.first[self.supernodes] = self.size
        self.parent = self.arrays.ints(self.supernodes)
        self.row_start = self.arrays.longs(self.supernodes)
        self.panel_start = self.arrays.longs(self.supernodes)
        for s in range(self.supernodes):
            last, width = self.first[s + 1] - 1, self.first[s + 1] - self.first[s]
            height = width + counts[last] - 1
            self.parent[s] = NONE if tree[last] == NONE else owner[tree[last]]
            self.row_start[s + 1] = self.row_start[s] + height
            self.panel_start[s + 1] = self.panel_start[s] + <int64_t>height * width
        self.entries = self.panel_start[self.supernodes]

    cdef find_rows(self, const Graph *G, const int *owner, Arrays work):
        cdef int *filled = work.ints(self.supernodes)
        cdef int *seen = work.ints(self.supernodes, NONE)
        cdef int i, s
        cdef int64_t e
        self.rows = self.arrays.ints(self.row_start[self.supernodes])
        for i in range(self.size):
            s = owner[i]
            self.rows[self.row_start[s] + filled[s]] = i
            filled[s] += 1
            for e in range(G.starts[self.order[i]], G.starts[self.order[i] + 1]):
                s = owner[self.place[G.neighbours[e]]]
                while s < owner[i] and seen[s] != i:
                    seen[s], self.rows[self.row_start[s] + filled[s]] = i, i
                    filled[s] += 1
                    s = self.parent[s]


cdef void *zeroed(Index count, Index itemsize) except NULL nogil:
    cdef void *memory = calloc(count + 1, itemsize)
    if not memory:
        with gil:
            raise MemoryError
    return memory


cdef inline double dot(const double *x, const double *y, Index count) noexcept nogil:
    cdef double total = 0
    cdef Index i
    for i in range(count):
        total += x[i] * y[i]
    return total


cdef bint eliminate(const Front *F, double *update) noexcept nogil:
    """Factors the panel, and takes L21 L21' from the lower half of the update. False unless definite."""
    cdef Index w = F.width, rest = F.height - F.width, i, j
    cdef double *L = F.panel
    cdef double *below = L + w * w
    cdef double pivot
    cdef bint is_definite
    if w * F.height * F.height > 2 * SMALL_FRONT:
        enter_blas()
        is_definite = not scipy_LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, b"U", w, L, w)
        if is_definite and rest:
            scipy_cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit,
                              rest, w, 1, L, w, below, w)
            scipy_cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, rest, w, -1, below, w, 1, update, rest)
        leave_blas()
        return is_definite
    for j in range(w):
        pivot = L[j * w + j] - dot(L + j * w, L + j * w, j)
        if not pivot > 0:
            return False
        L[j * w + j] = pivot = sqrt(pivot)
        for i in range(j + 1, F.height):
            L[i * w + j] = (L[i * w + j] - dot(L + i * w, L + j * w, j)) / pivot
    for i in range(rest):
        for j in range(i + 1):
            update[i * rest + j] -= dot(below + i * w, below + j * w, w)
    return True


cdef void extend_add(const Front *child, const double *added, const Front *F, double *update,
                     const int *position, int *places) noexcept nogil:
    """Adds a child's update to its parent's front, whose rows include the child's."""
    cdef Index count = child.height - child.width, rest = F.height - F.width, inside = 0, i, j
    cdef double *row
    for i in range(count):
        places[i] = position[child.rows[child.width + i]]
        inside += places[i] < F.width
    for i in range(count):
        row = F.panel + places[i] * F.width
        for j in range(min(inside, i + 1)):
            row[places[j]] += added[i * count + j]
        if i >= inside:
            row = update + (places[i] - F.width) * rest
            for j in range(inside, i + 1):
                row[places[j] - F.width] += added[i * count + j]


cdef void sweep_forward(const Front *F, double *X) noexcept nogil:
    """This supernode's part of X = L^-1 X."""
    cdef double even[LANES]
    cdef double odd[LANES]  # two sums, so that each addition need not wait for the last
    cdef const double *own = X + F.first * LANES
    cdef const double *row
    cdef double *x
    cdef double inverse
    cdef Index i, j, c, count
    for i in range(F.height):
        row, x, count = F.panel + i * F.width, X + <Index>F.rows[i] * LANES, min(i, F.width)
        for c in range(LANES):
            even[c], odd[c] = x[c], 0
        for j in range(0, count - 1, 2):
            for c in range(LANES):
                even[c] -= row[j] * own[j * LANES + c]
                odd[c] -= row[j + 1] * own[(j + 1) * LANES + c]
        if count % 2:
            for c in range(LANES):
                even[c] -= row[count - 1] * own[(count - 1) * LANES + c]
        inverse = 1 / row[i] if i < F.width else 1
        for c in range(LANES):
            x[c] = (even[c] + odd[c]) * inverse


cdef void sweep_backward(const Front *F, double *X) noexcept nogil:
    """This supernode's part of X = L'^-1 X."""
    cdef double known[LANES]
    cdef double *own = X + F.first * LANES
    cdef const double *row
    cdef double *x
    cdef double entry
    cdef Index i, j, c
    for i in range(F.height - 1, -1, -1):
        row, x = F.panel + i * F.width, X + <Index>F.rows[i] * LANES
        if i < F.width:
            entry = 1 / row[i]
            for c in range(LANES):
                x[c] *= entry
        for c in range(LANES):
            known[c] = x[c]
        for j in range(min(i, F.width)):
            entry = row[j]
            for c in range(LANES):
                own[j * LANES + c] -= entry * known[c]


cdef class Supernodes:
    """matrix = R D R', where R is a lower triangle L with its rows put back in the matrix's order."""

    cdef Arrays arrays
    cdef int size, count
    cdef Front *fronts
    cdef int *place  # of each node in L

    cdef make_room(self, int size, int count):
        self.arrays, self.size, self.count = Arrays(), size, count
        self.fronts = <Front *>zeroed(count, sizeof(Front))

    def __dealloc__(self):
        free(self.fronts)

    cdef void divide(self, double *X) noexcept nogil:
        """X = D^-1 X. For a Cholesky factor, D is the identity."""

    def solve(self, block, bint forward=True, bint backward=True):
        """matrix^-1 block; or one half of that: D^-1 R^-1 block going forward, R'^-1 block going backward."""
        cdef Matrix B = view(block)
        cdef Index n = self.size, sweep, first, count, i, c, row
        if B.rows != n or not is_aligned(&B, 8):
            raise ValueError("expected float64 columns of the matrix's size")
        result, lanes = np.empty((B.cols, n)), np.zeros((n, LANES))
        cdef double *out = <double *>view(result).data
        cdef double *X = <double *>view(lanes).data
        cdef const double *given = <double *>B.data
        cdef Index row_step = B.row_stride // 8, column_step = B.col_stride // 8
        cdef const int *place = self.place
        cdef int s
        for sweep in range((B.cols + LANES - 1) // LANES):
            first = sweep * LANES
            count = min(LANES, B.cols - first)
            with nogil:
                for i in range(n):
                    row = place[i] if forward else i
                    for c in range(count):
                        X[row * LANES + c] = given[i * row_step + (first + c) * column_step]
                if forward:
                    for s in range(self.count):
                        sweep_forward(self.fronts + s, X)
                    self.divide(X)
                if backward:
                    for s in range(self.count - 1, -1, -1):
                        sweep_backward(self.fronts + s, X)
                for i in range(n):
                    row = place[i] if backward else i
                    for c in range(count):
                        out[(first + c) * n + i] = X[row * LANES + c]
            PyErr_CheckSignals()
        return result.T


@cython.final
cdef class SparseCholesky(Supernodes):
    """matrix = R R', for a CSR matrix with entries only where the pattern's had.

    `least_pivot` is the least of the pivots over their diagonal entries, and 0 if the matrix is not
    positive definite.
    """

    cdef readonly double least_pivot
    cdef FactorPattern pattern

    def __init__(self, FactorPattern pattern not None, matrix):
        if matrix.shape != (pattern.size, pattern.size):
            raise ValueError("the matrix does not fit the pattern")
        self.make_room(pattern.size, pattern.supernodes)
        self.pattern, self.place = pattern, pattern.place
        cdef double *panels = <double *>self.arrays.keep(np.zeros(pattern.entries))
        cdef int s
        for s in range(pattern.supernodes):
            self.fronts[s] = pattern.front(s)
            self.fronts[s].panel = panels + pattern.panel_start[s]
        cdef double **updates = <double **>zeroed(pattern.supernodes, sizeof(double *))
        try:
            self.least_pivot = self.factor(matrix, updates)
        finally:
            for s in range(pattern.supernodes):
                free(updates[s])
            free(updates)

    cdef double factor(self, matrix, double **updates) except -1:
        cdef Arrays work = Arrays()
        cdef Graph G = graph_of(matrix, work)
        cdef const double *values = <double *>work.keep(np.ascontiguousarray(matrix.data, np.float64))
        cdef double *diagonal = <double *>work.keep(np.empty(G.size))
        cdef int *position = work.ints(G.size)  # of a row, in the front that is being formed
        cdef int *places = work.ints(G.size)
        cdef int *waiting = work.ints(G.size)  # a stack of the supernodes whose updates are not yet added
        cdef int s, top = 0
        cdef Index j, rest
        cdef double least = 1, pivot
        cdef Front F, child
        with nogil:
            for s in range(self.pattern.supernodes):
                F = self.fronts[s]
                rest = F.height - F.width
                updates[s] = <double *>zeroed(rest * rest, sizeof(double))
                self.assemble(&F, &G, values, position)
                for j in range(F.width):
                    diagonal[j] = F.panel[j * F.width + j]
                while top and self.pattern.parent[waiting[top - 1]] == s:
                    top -= 1
                    child = self.fronts[waiting[top]]
                    extend_add(&child, updates[waiting[top]], &F, updates[s], position, places)
                    free(updates[waiting[top]])
                    updates[waiting[top]] = NULL
                waiting[top] = s
                top += 1
                if not eliminate(&F, updates[s]):
                    return 0
                for j in range(F.width):
                    pivot = F.panel[j * F.width + j]
                    least = min(least, pivot * pivot / diagonal[j])
                if F.height > LARGE_FRONT:
                    with gil:
                        PyErr_CheckSignals()
        return least

    cdef int assemble(self, const Front *F, const Graph *G, const double *values,
                      int *position) except -1 nogil:
        """Puts the matrix's own entries in the panel."""
        cdef Index i, j, row
        cdef int64_t e
        cdef int node
        for i in range(F.height):
            position[F.rows[i]] = i
        for j in range(F.width):
            node = self.pattern.order[F.first + j]
            for e in range(G.starts[node], G.starts[node + 1]):
                row = self.pattern.place[G.neighbours[e]]
                if row >= F.first + j:
                    i = position[row]
                    if i >= F.height or F.rows[i] != row:
                        raise ValueError("the matrix does not fit the pattern")
                    F.panel[i * F.width + j] += values[e]
        return 0

    def root(self):
        """The values, row indices and column starts of R."""
        values, rows = np.empty(self.pattern.entries), np.empty(self.pattern.entries, np.int64)
        starts = np.zeros(self.pattern.size + 1, np.int64)
        cdef double *value = <double *>view(values).data
        cdef int64_t *row = <int64_t *>view(rows).data
        cdef int64_t *start = <int64_t *>view(starts).data
        cdef Index i, j, used = 0
        cdef int s
        cdef Front F
        for s in range(self.pattern.supernodes):
            F = self.fronts[s]
            for j in range(F.width):
                for i in range(j, F.height):
                    value[used], row[used] = F.panel[i * F.width + j], self.pattern.order[F.rows[i]]
                    used += 1
                start[F.first + j + 1] = used
        return values[:used], rows[:used], starts


include "indefinite.pxi"
