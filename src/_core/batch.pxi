# Many small PCA problems, one after another without the GIL. A problem that needs more care than
# one Gram matrix gives is left unsolved, for the caller to fit by itself.

from libc.math cimport copysign

cdef enum:
    NARROW = 12  # columns that would leave most of a tile empty

cdef struct Summed:
    double *gram     # pitch x pitch, on and below the diagonal
    double *moments  # follows it in memory

cdef struct Waiting:  # a covariance matrix whose eigenpairs are still to be found
    Index index
    double total, noise, floor


cdef class SmallProblems:
    """Solves into rows of the arrays that it is given. `solved` says which rows are done."""

    cdef object owners
    cdef const Kernels *kernels
    cdef Index d, k, pitch, count, summed_bytes
    cdef bint center, scale
    cdef double tol, eps
    cdef char *components
    cdef Index component_size
    cdef double *variances
    cdef double *totals
    cdef double *errors
    cdef double *means
    cdef double *scales
    cdef char *solved
    cdef Eigensolver eigensolver  # None where problems go across the vector lanes
    cdef Waiting waiting[8]
    cdef Index lanes, filled
    cdef Scratch triangles, work
    cdef Scratch tile_memory, sums, pivot, vectors, factors

    def __init__(self, outputs, Index itemsize, bint center, bint scale, double tol,
                 bint across):
        self.owners = components, variances, totals, errors, means, scales, solved = outputs
        self.count, self.k, self.d = components.shape
        cdef Index n = self.count, d = self.d
        self.component_size = components.itemsize
        self.components = packed(components.reshape(n * self.k, d), self.component_size,
                                 n * self.k, d)
        self.variances = <double *>packed(variances, 8, n, self.k)
        self.totals = <double *>packed(totals, 8, n)
        self.errors = <double *>packed(errors, 8, n)
        self.means = <double *>packed(means, 8, n, d)
        self.scales = <double *>packed(scales, 8, n, d)
        cdef Matrix flags = view(solved, writing=True)
        if flags.dtype != BOOL or flags.rows != n or (n > 1 and flags.row_stride != 1):
            raise ValueError("expected a flag for each problem")
        self.solved, self.kernels = flags.data, kernels_for(itemsize)
        self.center, self.scale, self.tol = center, scale, tol
        self.eps, self.pitch = ldexp(1, -23 if itemsize == 4 else -52), padded(d, itemsize)
        self.summed_bytes = 8 * self.pitch * (self.pitch + MOMENTS)
        self.lanes = active.twice.lanes if across else 1
        if across:
            self.triangles = Scratch(4 * self.lanes * (d + 1) * (d + 2))
            self.work = Scratch(8 * self.lanes * (6 * (d + 2) + self.k + 1))
        else:
            self.eigensolver = Eigensolver(d, self.k)
        self.tile_memory = Scratch((GRAM_ROWS + 1) * self.pitch * itemsize, False)
        self.sums, self.pivot = Scratch(self.summed_bytes), Scratch(ROW_GROUP * 8 * self.pitch)
        self.vectors, self.factors = Scratch(8 * self.lanes * self.k * d), Scratch(16 * d)

    cdef Summed summed_at(self, char *memory) noexcept nogil:
        return Summed(<double *>memory, <double *>memory + self.pitch * self.pitch)

    cdef void take_pivot(self, const Matrix *X, Index row) noexcept nogil:
        cdef Recipe plain = Recipe(NULL, NULL, NULL, NULL, 0, False, 0)
        cdef Tile tile = Tile(self.pivot.data, 1, self.d, self.pitch, self.kernels.lanes)
        self.kernels.load(X, &plain, row, 0, &tile)

    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil:
        cdef Recipe recipe = Recipe(self.pivot.data, NULL, NULL, NULL, 0, False, 0)
        cdef Index lanes = self.kernels.lanes, rows
        cdef Lookahead ahead = Lookahead(NULL, 0, 0, 0, 0, 0, 0)
        cdef Tile tile
        while start < stop:
            rows = min(GRAM_ROWS, stop - start)
            if self.d <= NARROW and rows >= 8 * self.d:
                self.kernels.narrow_gram(X, self.pivot.data, start, rows, sums.gram, self.pitch,
                                         sums.moments, self.tile_memory.data)
                start += rows
                continue
            tile = Tile(self.tile_memory.data, rows, self.d, lanes,
                        (round_up(rows, ROW_GROUP) + 1) * lanes)
            self.kernels.load(X, &recipe, start, 0, &tile)
            self.kernels.moments(&tile, NULL, sums.moments)
            if X.row_stride == self.d * X.itemsize and rows > 1:  # what follows is likely next
                ahead = Lookahead(X.data + (start + rows) * X.row_stride, 0, rows * X.row_stride, 0,
                                  1, 0, (X.itemsize * lanes << 11) // self.pitch + 1)
            self.kernels.gram(&tile, sums.gram, self.pitch, &ahead)
            start += rows

    cdef void finish(self, Summed sums, Index n, double spacing, Index index) noexcept nogil:
        """From sums about the pivot, which it overwrites. `spacing` is the input's rounding."""
        cdef Index d = self.d, k = self.k, i, j
        cdef double *mean = self.means + index * d
        cdef double *values = self.variances + index * k
        cdef double *factor = <double *>self.factors.data
        cdef double *shift = factor + d
        cdef double *row
        cdef double summed, variance, size, noise = 0, floor = 0, total = 0, over = 1.0 / (n - 1)
        for j in range(d):
            shift[j] = sums.moments[j * MOMENTS + SUM] / n
            mean[j] = shift[j] + ((<float *>self.pivot.data)[j] if self.kernels.itemsize == 4
                                  else (<double *>self.pivot.data)[j])
            summed = sums.gram[j * self.pitch + j] * over
            variance = summed - n * shift[j] * shift[j] * over
            size = variance + n * mean[j] * mean[j] * over
            if sums.moments[j * MOMENTS + MAGNITUDE] and not 1e-30 < summed < 1e30:
                return
            factor[j] = self.scales[index * d + j] = 1
            if self.scale:
                if summed and not variance > max(16 * self.eps * summed / self.tol,
                                                 spacing * spacing * size):
                    return
                self.scales[index * d + j] = sqrt(variance) if summed else 1
                factor[j] = 1 / self.scales[index * d + j] if summed else 0
            total += (variance if self.center else size) * factor[j] * factor[j]
            noise = max(noise, summed * factor[j] * factor[j])
            floor = max(floor, size * factor[j] * factor[j])
        for i in range(d):
            row = sums.gram + i * self.pitch
            for j in range(i + 1):
                row[j] = (row[j] - n * shift[i] * shift[j]) * over
            for j in range(0 if self.center else i + 1):
                row[j] += n * over * mean[i] * mean[j]
            for j in range(i + 1 if self.scale else 0):
                row[j] *= factor[i] * factor[j]
        if not total < 1e60:
            return
        self.waiting[self.filled] = Waiting(index, total, 16 * self.eps * noise,
                                            16 * spacing * spacing * floor)
        if self.eigensolver is not None:
            if not self.eigensolver.solve(<char *>sums.gram, 8 * self.pitch, values,
                                          <double *>self.vectors.data):
                self.keep(0, values, ldexp(values[0], -50))
            return
        row = <double *>self.triangles.data + self.filled
        for i in range(d):
            for j in range(i + 1):
                row[j * self.lanes] = sums.gram[i * self.pitch + j]
            row += (i + 1) * self.lanes
        self.filled += 1
        if self.filled == self.lanes:
            self.solve_waiting()

    cdef void solve_waiting(self) noexcept nogil:
        cdef double *errors = <double *>self.work.data
        cdef double *values = errors + self.lanes
        cdef Index lane
        if self.filled:
            active.twice.eigenpairs_across(
                <double *>self.triangles.data, self.d, self.k,
                HALF_ROUNDS if self.kernels.itemsize == 4 else ALL_ROUNDS, values,
                <double *>self.vectors.data, errors, values + self.k * self.lanes)
        for lane in range(self.filled):
            self.keep(lane, values + lane, errors[lane])
        self.filled = 0

    cdef void keep(self, Index lane, const double *values, double error) noexcept nogil:
        """Writes out a lane's answer, if its smallest value stands clear of every rounding."""
        cdef Index d = self.d, k = self.k, lanes = self.lanes, index = self.waiting[lane].index, i, j
        cdef const double *V = <const double *>self.vectors.data + lane
        cdef double smallest = values[(k - 1) * lanes], largest, sign
        cdef char *out
        error += self.waiting[lane].noise
        if not (smallest * self.tol > error and smallest > self.waiting[lane].floor):
            return
        for i in range(k):
            self.variances[index * k + i] = values[i * lanes]
            out, largest, sign = self.components + (index * k + i) * d * self.component_size, 0, 0
            for j in range(d):  # the sum of the extremes has the sign of the larger
                largest, sign = max(largest, V[j * lanes]), min(sign, V[j * lanes])
            sign = copysign(1, largest + sign)
            for j in range(d):
                if self.component_size == 4:
                    (<float *>out)[j] = <float>(sign * V[j * lanes])
                else:
                    (<double *>out)[j] = sign * V[j * lanes]
            V += d * lanes
        if not self.center:
            memset(self.means + index * d, 0, 8 * d)
        self.totals[index], self.errors[index] = self.waiting[lane].total, error
        self.solved[index] = True

    def solve(self, Problems problems, Index start, Index stop):
        cdef Index index
        cdef Matrix X
        cdef Summed sums = self.summed_at(self.sums.data)
        if not (0 <= start <= stop <= self.count == problems.count and problems.cols == self.d):
            raise ValueError("the problems do not match the outputs")
        with nogil:
            for index in range(start, stop):
                X = problems.matrix(index)
                if not self.solved[index] and X.rows > max(1, self.k - 1 + self.center):
                    memset(self.sums.data, 0, self.summed_bytes)
                    self.take_pivot(&X, 0)
                    self.add_rows(&X, 0, X.rows, sums)
                    self.finish(sums, X.rows, spacing_of(&X), index)
            self.solve_waiting()


cdef inline double spacing_of(const Matrix *X) noexcept nogil:
    return ldexp(1, -10 if X.dtype == F16 else -23 if X.dtype == F32 else -52)


@cython.final
cdef class Problems:
    """A stack, or a list, of matrices with the same columns. None in a list has no rows."""

    cdef object owner
    cdef Scratch table
    cdef Matrix first
    cdef Index count, cols, stride

    def __init__(self, matrices, Index cols):
        self.owner, self.count, self.cols = matrices, len(matrices), cols
        cdef Index index
        if isinstance(matrices, np.ndarray):
            self.first, self.stride = view(matrices[0]), matrices.strides[0]
            if self.first.cols != cols:
                raise ValueError("the stack has other columns")
            return
        self.owner = matrices = tuple(matrices)
        self.table = Scratch(self.count * sizeof(Matrix))
        for index in range(self.count):
            if matrices[index] is not None:
                (<Matrix *>self.table.data)[index] = view(matrices[index])
                if (<Matrix *>self.table.data)[index].cols != cols:
                    raise ValueError("a matrix has other columns")

    cdef Matrix matrix(self, Index index) noexcept nogil:
        if self.table is not None:
            return (<Matrix *>self.table.data)[index]
        cdef Matrix X = self.first
        X.data += index * self.stride
        return X

    def project(self, Index start, Index stop, means, weights, Problems scores):
        """Each problem's scores: (X - mean) weights', with k x d float64 weights stacked."""
        cdef Index d = self.cols, k = scores.cols, pitch = padded(d, 8), index, row, i, j
        cdef const double *mean = <const double *>packed(means, 8, self.count, d)
        cdef const double *W = <const double *>packed(weights, 8, (stop - start) * k, d)
        cdef Scratch memory = Scratch(8 * 64 * (pitch + k))
        cdef double *T = <double *>memory.data + 64 * pitch
        cdef Recipe recipe = Recipe(NULL, NULL, NULL, NULL, 0, False, 0)
        cdef Tile tile = Tile(memory.data, 0, d, pitch, active.twice.lanes)
        cdef Matrix X, out
        with nogil:
            for index in range(start, min(stop, self.count, scores.count)):
                X, out, recipe.pivot = self.matrix(index), scores.matrix(index), mean + index * d
                for row in range(0, min(X.rows, out.rows), 64):
                    tile.rows = min(64, min(X.rows, out.rows) - row)
                    active.twice.load(&X, &recipe, row, 0, &tile)
                    gemm(8, False, True, tile.rows, k, d, tile.data, pitch,
                         W + (index - start) * k * d, d, 0, T, k)
                    for i in range(tile.rows):
                        store_row(&out, row + i, T + i * k)
