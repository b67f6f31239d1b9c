# L D L' of an indefinite matrix, with threshold pivoting (Duff and Reid, 1983).
# D has blocks of size 1 and 2. A column with no safe pivot in its front is put off to the parent's.

cdef extern from "cblas.h" nogil:
    void scipy_cblas_dgemv(int, int, int, int, double, const double *, int, const double *, int,
                           double, double *, int)

cdef enum:
    PENDING_COLUMNS = 48  # that are eliminated before one product updates the rest
    UPDATED_ROWS = 128  # in each such product, which then wastes little above the diagonal


cdef struct Elimination:
    # The lower half of a front. Its first columns become L's, and the rest what they leave.
    double *A
    int *nodes
    Index size
    Index summed  # columns that have all of their terms, and so may be pivots
    Index done  # columns that are eliminated,
    Index applied  # and how many of those the rest of A has been updated for
    double *W  # a row of -D L' for each of the others, and then two for candidates
    double *diagonal  # of D^-1, from this front's first column on
    double *below  # the entries just under that diagonal


cdef inline void exchange(double *x, double *y) noexcept nogil:
    x[0], y[0] = y[0], x[0]


cdef void swap_nodes(Elimination *E, Index a, Index b) noexcept nogil:
    """Rows and columns a <= b change places."""
    cdef Index n = E.size, i
    if a == b:
        return
    E.nodes[a], E.nodes[b] = E.nodes[b], E.nodes[a]
    exchange(E.A + a * n + a, E.A + b * n + b)
    for i in range(a):
        exchange(E.A + a * n + i, E.A + b * n + i)
    for i in range(a + 1, b):
        exchange(E.A + i * n + a, E.A + b * n + i)
    for i in range(b + 1, n):
        exchange(E.A + i * n + a, E.A + i * n + b)
    for i in range(E.done - E.applied + 2):
        exchange(E.W + i * n + a, E.W + i * n + b)


cdef void updated_column(const Elimination *E, Index j, double *column) noexcept nogil:
    cdef Index n = E.size, i
    for i in range(E.done, n):
        column[i] = E.A[max(i, j) * n + min(i, j)]
    if E.done > E.applied:
        enter_blas()
        scipy_cblas_dgemv(CblasRowMajor, CblasNoTrans, n - E.done, E.done - E.applied, 1,
                          E.A + E.done * n + E.applied, n, E.W + j, n, 1, column + E.done, 1)
        leave_blas()


cdef void update_rest(Elimination *E) noexcept nogil:
    cdef Index n = E.size, top = E.done, rows
    while top < n and E.done > E.applied:
        rows = min(UPDATED_ROWS, n - top)
        gemm(8, False, False, rows, top + rows - E.done, E.done - E.applied,
             E.A + top * n + E.applied, n, E.W + E.done, n, 1, E.A + top * n + E.done, n)
        top += rows
    E.applied = E.done


cdef double largest_other(const Elimination *E, const double *column, Index j, Index r) noexcept nogil:
    cdef double largest = 0
    cdef Index i
    for i in range(E.done, E.size):
        if i != j and i != r:
            largest = max(largest, fabs(column[i]))
    return largest


cdef bint pivot_alone(Elimination *E, Index j, double threshold) noexcept nogil:
    """Eliminates column j, unless an entry of L would be above 1 / threshold. Leaves it in W if not."""
    cdef Index n = E.size, k = E.done, i
    cdef double *x = E.W + (k - E.applied) * n
    updated_column(E, j, x)
    if not (fabs(x[j]) >= DBL_MIN and fabs(x[j]) >= threshold * largest_other(E, x, j, j)):
        return False
    swap_nodes(E, k, j)
    E.A[k * n + k], E.diagonal[k] = 1, 1 / x[k]
    for i in range(k + 1, n):
        E.A[i * n + k] = x[i] / x[k]
        x[i] = -x[i]
    E.done += 1
    return True


cdef bint pivot_in_pair(Elimination *E, Index j, double threshold) noexcept nogil:
    """The same for column j, which `pivot_alone` has left, with the summed one that it is most tied to."""
    cdef Index n = E.size, k = E.done, r = j, i
    cdef double *x = E.W + (k - E.applied) * n
    cdef double *y = x + n
    cdef double tie = 0
    for i in range(k, E.summed):
        if i != j and fabs(x[i]) > fabs(tie):
            r, tie = i, x[i]
    if fabs(tie) < DBL_MIN:
        return False
    updated_column(E, r, y)
    # The block is tie [[a, 1], [1, c]]. With a c below 1/2, its determinant is negative and loses no digits.
    cdef double a = x[j] / tie, c = y[r] / tie, scale = 1 / (tie * (a * c - 1))
    cdef double most_x = largest_other(E, x, j, r), most_y = largest_other(E, y, j, r)
    cdef double growth = fabs(scale) * max(fabs(c) * most_x + most_y, most_x + fabs(a) * most_y)
    if not (a * c < 0.5 and threshold * growth <= 1):
        return False
    swap_nodes(E, k, j)
    swap_nodes(E, k + 1, j if r == k else r)
    E.A[k * n + k], E.A[(k + 1) * n + k], E.A[(k + 1) * n + k + 1] = 1, 0, 1
    E.diagonal[k], E.below[k], E.diagonal[k + 1] = scale * c, -scale, scale * a
    for i in range(k + 2, n):
        E.A[i * n + k] = scale * (c * x[i] - y[i])
        E.A[i * n + k + 1] = scale * (a * y[i] - x[i])
        x[i], y[i] = -x[i], -y[i]
    E.done += 2
    return True


cdef int eliminate_summed(Elimination *E, double threshold) except -1 nogil:
    """Tries the summed columns in turn, until all that are left have failed.

    Where all are summed, a threshold up to 1/2 leaves some only if the front is singular.
    """
    cdef Index j = 0, failures = 0
    while failures < E.summed - E.done:
        if pivot_alone(E, j, threshold) or pivot_in_pair(E, j, threshold):
            failures = 0
        else:
            failures += 1
        j = max(j + 1, E.done) if j + 1 < E.summed else E.done
        if E.done - E.applied >= PENDING_COLUMNS or failures == E.summed - E.done:
            update_rest(E)
            if E.size > LARGE_FRONT:
                with gil:
                    PyErr_CheckSignals()
    return 0


@cython.final
cdef class IndefiniteFactor(Supernodes):
    """Of a CSR matrix with entries only where the pattern's had; or of an array, with no pattern.

    No entry of L is above 1 / threshold. Raises LinAlgError if the matrix is singular, and MemoryError
    if the columns that are put off give L more entries than the most.
    """

    cdef readonly int64_t entries
    cdef readonly Index negatives  # eigenvalues
    cdef double threshold, most_entries
    cdef double *diagonal  # of D^-1
    cdef double *below
    cdef double **updates  # what each front has left, until its parent takes it
    cdef Index eliminated

    def __init__(self, FactorPattern pattern, matrix, double threshold, double most_entries):
        size = matrix.shape[0] if pattern is None else pattern.size
        if matrix.shape != (size, size):
            raise ValueError("the matrix does not fit the pattern")
        self.make_room(size, 1 if pattern is None else pattern.supernodes)
        self.threshold, self.most_entries = threshold, most_entries
        diagonal, below = np.zeros((2, size))
        self.diagonal, self.below = <double *>self.arrays.keep(diagonal), <double *>self.arrays.keep(below)
        self.updates = <double **>zeroed(self.count, sizeof(double *))
        self.place = self.arrays.ints(size)
        if pattern is None:
            self.factor_dense(np.ascontiguousarray(matrix, np.float64))
        else:
            self.factor_sparse(pattern, matrix)
        if self.eliminated < size:
            raise np.linalg.LinAlgError("The matrix is singular.")
        self.number_rows()
        # Each block of size 2 has one eigenvalue of each sign.
        is_alone = (below == 0) & (np.roll(below, 1) == 0)
        self.negatives = np.count_nonzero(diagonal[is_alone] < 0) + np.count_nonzero(below)

    def __dealloc__(self):
        cdef int s
        if self.updates:
            for s in range(self.count):
                free(self.updates[s])
                free(self.fronts[s].panel)
                free(self.fronts[s].rows)
            free(self.updates)

    cdef Front *new_front(self, int s, Index height) except NULL nogil:
        """Until it is eliminated, its panel is the whole square."""
        if self.entries + height * (height / 2.0) > self.most_entries:
            with gil:
                raise MemoryError("the factor has too many entries")
        cdef Front *F = self.fronts + s
        F.first, F.height = self.eliminated, height
        F.rows = <int *>zeroed(height, sizeof(int))
        F.panel = <double *>zeroed(height * height, sizeof(double))
        return F

    cdef int eliminate(self, int s, Index summed) except -1 nogil:
        cdef Front *F = self.fronts + s
        cdef Index n = F.height, i
        cdef double *W = <double *>zeroed((min(summed, PENDING_COLUMNS) + 2) * n, sizeof(double))
        cdef Elimination E = Elimination(
            F.panel, F.rows, n, summed, 0, 0, W, self.diagonal + F.first, self.below + F.first)
        try:
            eliminate_summed(&E, self.threshold)
        finally:
            free(W)
        cdef Index width = E.done, rest = n - width
        F.width = width
        self.eliminated += width
        self.entries += n * width
        if not rest:
            return 0
        self.updates[s] = <double *>zeroed(rest * rest, sizeof(double))
        for i in range(rest):
            memcpy(self.updates[s] + i * rest, E.A + (width + i) * n + width, 8 * (i + 1))
        F.panel = <double *>zeroed(n * width, sizeof(double))
        for i in range(n):
            memcpy(F.panel + i * width, E.A + i * n, 8 * width)
        free(E.A)
        return 0

    cdef factor_dense(self, matrix):
        cdef const char *entries = view(matrix).data
        cdef Front *F = self.new_front(0, self.size)
        cdef int i
        with nogil:
            memcpy(F.panel, entries, 8 * F.height * F.height)
            for i in range(self.size):
                F.rows[i] = i
            self.eliminate(0, F.height)

    cdef factor_sparse(self, FactorPattern pattern, matrix):
        cdef Arrays work = Arrays()
        cdef Graph G = graph_of(matrix, work)
        cdef const double *values = <double *>work.keep(np.ascontiguousarray(matrix.data, np.float64))
        cdef int *position = work.ints(G.size)  # of a node, in the front that is being formed
        cdef int *waiting = work.ints(G.size)  # a stack of the fronts whose updates are not yet added
        cdef int s, child, top = 0, bottom
        cdef Index i, j, height, summed
        cdef int *nodes
        cdef const Front *below
        cdef Front planned
        cdef Front *F
        with nogil:
            for s in range(self.count):
                planned, bottom = pattern.front(s), top
                while bottom and pattern.parent[waiting[bottom - 1]] == s:
                    bottom -= 1
                # The front has its own columns, those that its children put off, and then the other rows.
                summed = planned.width
                for child in waiting[bottom:top]:
                    summed += self.put_off(pattern, child)
                F = self.new_front(s, summed + planned.height - planned.width)
                nodes, height = F.rows, planned.width
                for i in range(planned.height):
                    j = i if i < planned.width else i + summed - planned.width
                    nodes[j] = pattern.order[planned.rows[i]]
                for child in waiting[bottom:top]:
                    below = self.fronts + child
                    for i in range(self.put_off(pattern, child)):
                        nodes[height] = below.rows[below.width + i]
                        height += 1
                for i in range(F.height):
                    position[nodes[i]] = i
                assemble_own(F, planned.width, &G, values, pattern.place, position)
                for child in waiting[bottom:top]:
                    add_update(self.fronts + child, self.updates[child], F, position)
                    free(self.updates[child])
                    self.updates[child] = NULL
                waiting[bottom], top = s, bottom + 1
                self.eliminate(s, summed)

    cdef Index put_off(self, FactorPattern pattern, int s) noexcept nogil:
        """The summed columns that a front has left. They come first in its update."""
        cdef Front planned = pattern.front(s)
        return self.fronts[s].height - self.fronts[s].width - (planned.height - planned.width)

    cdef void number_rows(self) noexcept:
        """From nodes to their places in the order of elimination, which is known only now."""
        cdef Front F
        cdef Index i
        for F in self.fronts[:self.count]:
            for i in range(F.width):
                self.place[F.rows[i]] = F.first + i
        for F in self.fronts[:self.count]:
            for i in range(F.height):
                F.rows[i] = self.place[F.rows[i]]

    cdef void divide(self, double *X) noexcept nogil:
        """X = D^-1 X."""
        cdef Index i = 0, c
        cdef double *x
        while i < self.size:
            for c in range(LANES):
                x = X + i * LANES + c
                if self.below[i]:
                    x[0], x[LANES] = (self.diagonal[i] * x[0] + self.below[i] * x[LANES],
                                      self.below[i] * x[0] + self.diagonal[i + 1] * x[LANES])
                else:
                    x[0] *= self.diagonal[i]
            i += 2 if self.below[i] else 1


cdef int assemble_own(const Front *F, Index width, const Graph *G, const double *values,
                      const int *place, const int *position) except -1 nogil:
    """Puts the matrix's entries in the first columns of a square front."""
    cdef Index i, j
    cdef int64_t e
    cdef int node, other
    for j in range(width):
        node = F.rows[j]
        for e in range(G.starts[node], G.starts[node + 1]):
            other = G.neighbours[e]
            if place[other] >= place[node]:
                i = position[other]
                if i >= F.height or F.rows[i] != other:
                    raise ValueError("the matrix does not fit the pattern")
                F.panel[i * F.height + j] += values[e]
    return 0


cdef void add_update(const Front *child, const double *update, const Front *F,
                     const int *position) noexcept nogil:
    """To a square front, in which pivoting may have left the child's rows in any order."""
    cdef const int *nodes = child.rows + child.width
    cdef Index count = child.height - child.width, i, j, a, b
    for i in range(count):
        a = position[nodes[i]]
        for j in range(i + 1):
            b = position[nodes[j]]
            F.panel[max(a, b) * F.height + min(a, b)] += update[i * count + j]
