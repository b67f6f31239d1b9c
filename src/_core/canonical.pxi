# Canonical pairs: of two small, well-conditioned views in one call, and the finish of any route's.
# Vectors have an entry for each column of X, and then each of Y.


cdef void whiten(double *W, Index size, Index pitch, const double *ridge, double *trace) noexcept nogil:
    """From B's lower triangle, W with W (B + ridge) W' = I. Adds the inverse's trace, or infinity."""
    cdef Index i
    for i in range(size):
        W[i * pitch + i] += ridge[i]
    if invert_cholesky(W, size, pitch, b"U"):
        trace[0] = INFINITY
    for i in range(size):
        memset(W + i * pitch + i + 1, 0, 8 * (size - i - 1))
        trace[0] += scipy_cblas_ddot(i + 1, W + i * pitch, 1, W + i * pitch, 1)


def small_canonical(joined, Index split, Index k, Index itemsize, bint scale, ridges, double tol):
    """Every correlation; k errors; mean and deviation; and k rows each of weights and covariances.

    None unless its bound on the errors meets `tol`.
    """
    cdef Matrix X = view(joined)
    cdef Index d = X.cols, i, j
    # `a` is the view with fewer columns, and `b` the other.
    cdef Index na = min(split, d - split), nb = d - na
    cdef Index a = 0 if na == split else split, b = split - a
    if not (1 <= k <= na and X.rows > d):
        raise ValueError("expected more rows than columns, and no more pairs than a view has")
    cdef SmallCovariance small = SmallCovariance()
    small.prepare(d, itemsize, True, True, tol)
    cdef Index pitch = small.pitch
    results = np.empty((2 * k + 4, d))
    cdef double *spectrum = <double *>view(results).data
    cdef double *errors = spectrum + d
    cdef double *deviation = spectrum + 3 * d
    cdef double *V = spectrum + 4 * d
    cdef double *BV = V + k * d
    cdef Scratch memory = Scratch(8 * (d * pitch + 2 * na * nb + (k + 1) * d))
    cdef double *W = <double *>memory.data
    cdef double *M = W + d * pitch
    cdef double *spare = M + na * nb
    cdef double *left = spare + na * nb
    cdef double *right = left + k * na
    cdef double *ridge = right + k * nb
    cdef double x_ridge = ridges[0], y_ridge = ridges[1], trace = 0, unit, squares, own, units
    cdef Eigensolver eigensolver = Eigensolver(na, k, na)
    cdef Summed sums
    cdef Spread spread
    with nogil:
        sums = small.sum_all(&X)
        if not small.standardise(sums, X.rows, spacing_of(&X), spectrum + 2 * d, deviation, &spread):
            trace = INFINITY
    if trace or spread.total < d - 0.5:  # the latter when a column is constant
        return None

    # With unit variances, M = Wa Cab Wb' has the correlations as its singular values.
    for j in range(d):
        ridge[j] = (x_ridge if j < split else y_ridge) / (1 if scale else deviation[j] * deviation[j])
    memcpy(W, sums.gram, 8 * d * pitch)
    cdef double *Wa = W + a * (pitch + 1)
    cdef double *Wb = W + b * (pitch + 1)
    whiten(Wa, na, pitch, ridge + a, &trace)
    whiten(Wb, nb, pitch, ridge + b, &trace)
    if not trace * max(10 * spread.noise, spread.floor) < 1:
        return None
    gemm(8, False, a == 0, na, nb, na, Wa, pitch, W + split * pitch, pitch, 0, spare, nb)
    gemm(8, False, True, na, nb, nb, spare, nb, Wb, pitch, 0, M, nb)
    gemm(8, False, True, na, na, nb, M, nb, M, nb, 0, spare, na)
    if eigensolver.solve(<char *>spare, 8 * na, spectrum, left) or not spectrum[k - 1] > 1e-8:
        return None
    for i in range(na):
        spectrum[i] = sqrt(min(max(spectrum[i], 0), 1))
    gemm(8, False, False, k, nb, na, left, na, M, nb, 0, right, nb)
    for i in range(k):
        scipy_cblas_dscal(nb, 1 / scipy_cblas_dnrm2(nb, right + i * nb, 1), right + i * nb, 1)
    gemm(8, False, False, k, na, na, left, na, Wa, pitch, 0, V + a, d)
    gemm(8, False, False, k, nb, nb, right, nb, Wb, pitch, 0, V + b, d)

    for i in range(k):
        scipy_cblas_dsymv(CblasRowMajor, CblasLower, na, 1, sums.gram + a * (pitch + 1), pitch, V + a, 1,
                          0, BV + a, 1)
        scipy_cblas_dsymv(CblasRowMajor, CblasLower, nb, 1, sums.gram + b * (pitch + 1), pitch, V + b, 1,
                          0, BV + b, 1)
        squares = own = units = 0
        for j in range(d):
            unit = 1 if scale else deviation[j]
            squares += V[j] * V[j]
            own += (unit * (BV[j] + ridge[j] * V[j])) ** 2
            units += unit * unit
            V[j], BV[j] = V[j] / unit, BV[j] * unit
        # Rounding moves the value by noise |v|^2, and each entry of the residual by noise |v| / 4.
        errors[i] = (spread.noise * (squares + sqrt(squares * units / own) / 4)
                     + ldexp(spectrum[0] * spectrum[0] / spectrum[i], -48))
        if not errors[i] <= tol * spectrum[i]:
            return None
        V, BV = V + d, BV + d
    return results[0, :na], results[1, :k], results[2], results[3], results[4:k + 4], results[k + 4:]


def finish_pairs(weights, covariances, variances, correlations, Index split):
    """From d x k arrays: weights with X's largest positive, their loadings, and the top pair's direction.

    Last, the most that a relative error of 1 in every weight could add to a residual.
    """
    cdef Matrix given = view(weights), with_scores = view(covariances)
    cdef Index d = given.rows, k = given.cols, i, j, start, stop
    cdef const double *variance = <const double *>packed(variances, 8, d)
    cdef const double *values = <const double *>packed(correlations, 8, k)
    if (with_scores.rows, with_scores.cols) != (d, k) or not 0 < split < d:
        raise ValueError("the weights and covariances do not match")
    results, direction = np.empty((2 * d, k)), np.empty(d)
    cdef double *V = <double *>view(results).data
    cdef double *L = V + d * k
    cdef double *top = <double *>view(direction).data
    cdef double largest, sign, scores, spread, sizes, own, total, worst = 0
    kernels_for(8).copy_columns(&given, 0, d, V, k, 1)
    kernels_for(8).copy_columns(&with_scores, 0, d, L, k, 1)
    for i in range(k):
        largest = sizes = own = total = 0
        for j in range(split):
            largest = V[j * k + i] if fabs(V[j * k + i]) > fabs(largest) else largest
        sign = -1 if largest < 0 else 1
        for start, stop in (0, split), (split, d):
            scores = 0
            for j in range(start, stop):
                scores += V[j * k + i] * L[j * k + i]
            for j in range(start, stop):
                sizes += variance[j] * V[j * k + i] * V[j * k + i]
                own, total = own + L[j * k + i] * L[j * k + i], total + variance[j]
                spread = sqrt(variance[j]) * sqrt(max(scores, 0))
                V[j * k + i] = sign * V[j * k + i] + 0.0
                L[j * k + i] = sign * L[j * k + i] / spread if spread > 0 else 0
        if values[i] > 0 and own > 0:
            worst = max(worst, sqrt(sizes * total / own) / values[i])
    scores = scipy_cblas_dnrm2(d, V, k) or 1
    for j in range(d):
        top[j] = V[j * k] / scores
    return results[:d], results[d:], direction, worst
