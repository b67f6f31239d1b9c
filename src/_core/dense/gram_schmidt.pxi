# Block Gram-Schmidt: with the product, the whole of a Lanczos step.


@cython.final
cdef class GramSchmidt:
    """Rounds on the last `width` of `count` columns. The block as it first was stays equal to basis @ R."""

    cdef object R
    cdef Index count, width
    cdef double noise
    cdef double *history  # R's values
    # The squared singular values, descending, of what the block's unit columns had outside the others.
    cdef double *squares
    cdef Scratch memory
    cdef Eigensolver eigensolver

    def __init__(self, Index count, Index width, double noise):
        if not 0 < width <= count:
            raise ValueError("expected a block within the basis")
        check_blas_size(count, "A row of the basis")
        self.eigensolver = Eigensolver(width, width, width)
        self.count, self.width, self.noise = count, width, noise
        self.R = np.zeros((count, width))
        self.history = <double *>view(self.R).data
        cdef Index j
        for j in range(width):
            self.history[(count - width + j) * width + j] = 1
        self.memory = Scratch(8 * width * (3 * width + 2))
        self.squares = <double *>self.memory.data + width * (3 * width + 1)

    def extend(self, basis, Index recent, rng, int threads):
        """Makes the block orthonormal, to itself and to the columns before it, and returns R.

        It is expected to be nearly orthogonal to the columns before `recent`. Dependent columns become
        random directions.
        """
        cdef Index size = basis.itemsize, start = self.count - self.width, attempt, first, j
        cdef Columns Q = columns_of(basis, size, writing=True), against
        if Q.cols != self.count or not 0 <= recent <= start:
            raise ValueError("expected the whole basis")
        for attempt in range(MOST_ROUNDS):
            first = 0 if attempt else recent
            against = piece(&Q, size, 0, Q.rows, first, Q.cols)
            self.round(&against, size, threads)
            if first == 0 and self.squares[self.width - 1] > 0.25:
                return self.R
            for j in range(self.width if attempt >= 2 else 0):
                if self.squares[j] <= self.noise:
                    basis[:, start + j] = rng.random(Q.rows, np.float32) - 0.5
                    self.R[start + j] = 0
        raise np.linalg.LinAlgError("Could not find an orthonormal basis.")

    cdef round(self, const Columns *A, Index size, int threads):
        cdef Index width = self.width
        cdef Columns block = piece(A, size, 0, A.rows, A.cols - width, A.cols)
        cdef Scratch products = Scratch(8 * A.cols * width)
        cdef Matrix W = Matrix(products.data, A.cols, width, 8 * width, 8, 8, F64, False)
        add_inner(A, &block, size, <double *>W.data, threads)
        self.solve(<double *>W.data, A.cols - width)
        combine_into(A, &W, &block, size, threads)

    cdef solve(self, double *H, Index known):
        """Overwrites [H; G] with [-H M; M], where M'(G - H'H) M = I."""
        cdef Index width = self.width, i, j
        cdef double *rest = <double *>self.memory.data
        cdef double *axes = rest + width * width
        cdef double *before = axes + width * width
        cdef double *lengths = before + width * width
        cdef double *G = H + known * width
        cdef double *own = self.history + (self.count - width) * width
        cdef double size, longest = 0
        # By Pythagoras, the block less its projection has the Gram matrix G - H'H.
        gemm(8, True, False, width, width, known, H, width, H, width, 0, rest, width)
        for i in range(width):
            longest = max(longest, G[i * width + i])
        for i in range(width):
            # R errs by eps of each length, so a column of zeros takes the block's scale.
            lengths[i] = sqrt(G[i * width + i] or longest or 1)
            for j in range(i + 1):
                rest[i * width + j] = (G[i * width + j] - rest[i * width + j]) / (lengths[i] * lengths[j])
        check_lapack(self.eigensolver.solve(<char *>rest, 8 * width, self.squares, axes), "dsyevd")
        for j in range(width):
            size = sqrt(max(self.squares[j], self.noise))
            for i in range(width):
                G[i * width + j] = axes[j * width + i] / (size * lengths[i])
                rest[i * width + j] = -G[i * width + j]
                axes[j * width + i] *= size * lengths[i]
        memcpy(before, own, 8 * width * width)
        gemm(8, False, False, known, width, width, H, width, before, width, 1, own - known * width, width)
        gemm(8, False, False, width, width, width, axes, width, before, width, 0, own, width)
        cdef Scratch copy = Scratch(8 * known * width, False)
        memcpy(copy.data, H, 8 * known * width)
        gemm(8, False, False, known, width, width, copy.data, width, rest, width, 0, H, width)
