# The covariance matrix of a small array, without the GIL. Data that needs more care than one pass
# about its first row gives is turned down, for the general route.

cdef struct Summed:
    double *gram     # pitch x pitch, on and below the diagonal
    double *moments  # follows it in memory

cdef struct Spread:  # variances
    double total
    double noise  # how far our rounding can have moved one
    double floor  # what rounding the input could have made


cdef class SmallCovariance:
    cdef const Kernels *kernels
    cdef Index d, pitch, summed_bytes
    cdef bint center, scale
    cdef double tol, eps
    cdef Scratch tile_memory, sums, pivot, factors

    cdef prepare(self, Index d, Index itemsize, bint center, bint scale, double tol):
        self.d, self.kernels = d, kernels_for(itemsize)
        self.center, self.scale, self.tol = center, scale, tol
        self.eps, self.pitch = ldexp(1, -23 if itemsize == 4 else -52), padded(d, itemsize)
        self.summed_bytes = 8 * self.pitch * (self.pitch + MOMENTS)
        self.tile_memory = Scratch(NARROW_PITCH * self.pitch * itemsize, False)
        self.sums, self.pivot = Scratch(self.summed_bytes), Scratch(ROW_GROUP * 8 * self.pitch)
        self.factors = Scratch(16 * d)

    cdef Summed summed_at(self, char *memory) noexcept nogil:
        return Summed(<double *>memory, <double *>memory + self.pitch * self.pitch)

    cdef void take_pivot(self, const Matrix *X, Index row) noexcept nogil:
        cdef Recipe plain = Recipe(NULL, NULL, NULL, NULL, 0, False, 0)
        cdef Tile tile = Tile(self.pivot.data, 1, self.d, self.pitch, self.kernels.lanes)
        self.kernels.load(X, &plain, row, 0, &tile)

    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil:
        cdef Recipe recipe = Recipe(self.pivot.data, NULL, NULL, NULL, 0, False, 0)
        cdef Index lanes = self.kernels.lanes, rows
        cdef Lookahead ahead = Lookahead(NULL, 0, 0, 0, 0, 0, 0, NULL)
        cdef Tile tile
        cdef Columns Y
        while start < stop:
            rows = min(GRAM_ROWS, stop - start)
            if self.d <= NARROW and rows >= 8 * self.d:
                Y = load_narrow(self.kernels, X, &recipe, start, rows, self.tile_memory.data, sums.moments)
                self.kernels.inner(&Y, &Y, True, sums.gram, self.pitch)
                start += rows
                continue
            tile = Tile(self.tile_memory.data, rows, self.d, lanes,
                        (round_up(rows, ROW_GROUP) + 1) * lanes)
            self.kernels.load(X, &recipe, start, 0, &tile)
            self.kernels.moments(&tile, NULL, sums.moments)
            if X.row_stride == self.d * X.itemsize and rows > 1:  # what follows is likely next
                ahead = Lookahead(X.data + (start + rows) * X.row_stride, 0, rows * X.row_stride, 0,
                                  1, 0, (X.itemsize * lanes << 11) // self.pitch + 1, NULL)
            self.kernels.gram(&tile, sums.gram, self.pitch, &ahead)
            start += rows

    cdef Summed sum_all(self, const Matrix *X) noexcept nogil:
        memset(self.sums.data, 0, self.summed_bytes)
        self.take_pivot(X, 0)
        self.add_rows(X, 0, X.rows, self.summed_at(self.sums.data))
        return self.summed_at(self.sums.data)

    cdef bint standardise(self, Summed sums, Index n, double spacing, double *mean, double *scales,
                          Spread *spread) noexcept nogil:
        """Turns sums about the pivot into the covariance. `spacing` is the input's rounding."""
        cdef Index d = self.d, i, j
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
                return False
            factor[j] = scales[j] = 1
            if self.scale:
                if summed and not variance > max(16 * self.eps * summed / self.tol,
                                                 spacing * spacing * size):
                    return False
                scales[j] = sqrt(variance) if summed else 1
                factor[j] = 1 / scales[j] if summed else 0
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
        spread[0] = Spread(total, 16 * self.eps * noise, 16 * spacing * spacing * floor)
        return total < 1e60


cdef inline double spacing_of(const Matrix *X) noexcept nogil:
    return ldexp(1, -10 if X.dtype == F16 else -23 if X.dtype == F32 else -52)


cdef inline bint is_clear(double smallest, double error, const Spread *spread, double tol) noexcept nogil:
    """Whether an eigenvalue stands clear of every rounding."""
    return smallest * tol > error + spread.noise and smallest > spread.floor


def small_pca(array, Index k, Index itemsize, bint scale, double tol):
    """Shares of the total variance, k components, their errors as shares, the total, the means, the
    scales, and the largest residual. None unless that meets `tol`."""
    cdef Matrix X = view(array)
    cdef Index d = X.cols, i
    if X.rows <= k:
        return None
    cdef SmallCovariance small = SmallCovariance()
    small.prepare(d, itemsize, True, scale, tol)
    cdef Eigensolver eigensolver = Eigensolver(d, k, k)
    results = np.empty((k + 4, d))
    cdef double *values = <double *>view(results).data
    cdef Summed sums
    cdef Spread spread
    cdef bint is_solved
    with nogil:
        sums = small.sum_all(&X)
        is_solved = (
            small.standardise(sums, X.rows, spacing_of(&X), values + 2 * d, values + 3 * d, &spread)
            and not eigensolver.solve(<char *>sums.gram, 8 * small.pitch, values, values + 4 * d)
            and is_clear(values[k - 1], ldexp(values[0], -50), &spread, tol))
    if not is_solved:
        return None
    cdef double error = (ldexp(values[0], -50) + spread.noise) / spread.total
    for i in range(k):
        values[i], values[d + i] = values[i] / spread.total, error
    return (results[0, :k], results[4:], results[1, :k], spread.total, results[2], results[3],
            error / values[k - 1])
