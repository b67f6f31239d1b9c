# Gradient steps on the sphere and, for k vectors, the Stiefel manifold.
# W, G and the other k x d matrices hold one vector in each padded row.

cdef enum:
    PENDING, STEPS, VISITS, ROW_SQUARES, COUNTERS  # what `counters` holds
cdef enum:
    GRADIENT_SQUARES, TURN_SQUARES, STRIDE, STATISTICS  # and `statistics`, for each vector
cdef enum:
    FEWEST_BATCH_PRODUCTS = 16  # of a row with a vector; with fewer, setting a batch up costs more


@cython.final
cdef class Ascent:
    """W <- qr(W + step G), with G first projected onto the tangent space if `projects`.

    Every array is the caller's, so that the state can be copied and saved.
    """

    cdef object owners
    cdef Noise noise
    cdef double *W
    cdef double *G
    cdef double *moved    # the last change in W
    cdef double *visited  # the sum of the iterates
    cdef double *H        # the sum of W G', k x k
    cdef double *statistics
    cdef double *counters
    cdef Index k, size, pitch
    cdef bint projects, averages
    cdef StepSizes sizes
    cdef Scratch small, spare

    def __init__(self, state, Index size, bint projects, bint averages, StepSizes sizes, noise=None):
        self.owners = state
        self.k, self.size, self.pitch = len(state.H), size, padded(size, 8)
        check_blas_size(self.k * self.pitch, "The block of components")
        self.W, self.G = self.vectors(state.W), self.vectors(state.G)
        self.moved, self.visited = self.vectors(state.moved), self.vectors(state.visited)
        self.H = <double *>packed(state.H, 8, self.k, self.k)
        self.statistics = <double *>packed(state.statistics, 8, self.k, STATISTICS)
        self.counters = <double *>packed(state.counters, 8, COUNTERS)
        self.projects, self.averages, self.sizes = projects, averages, sizes
        sizes.bind(self.k)
        self.noise = None if noise is None else Noise(noise, self.k, self.pitch)
        self.small = Scratch(8 * self.k * (self.k + 2))
        self.spare = Scratch(8 * self.k * self.pitch)

    cdef double *vectors(self, array) except NULL:
        return <double *>packed(array, 8, self.k, self.pitch)

    cdef inline double step_size(self, Index j, double squares, double tangent) noexcept nogil:
        """For vector j, whose gradient has these squared norms, in all and in the tangent space."""
        cdef double *own = self.statistics + j * STATISTICS
        own[GRADIENT_SQUARES] += squares
        cdef double step = self.sizes.at(j, self.counters[STEPS], own[GRADIENT_SQUARES])
        own[TURN_SQUARES] += step * step * tangent
        own[STRIDE] += step
        return step

    cdef inline void retract(self) noexcept nogil:
        retraction(self.W, self.k, self.size, self.pitch)

    cdef int take_step(self) except -1 nogil:
        cdef Index k = self.k, pitch = self.pitch, i, j
        cdef double *H = <double *>self.small.data
        cdef double *tangent = <double *>self.spare.data
        cdef double step, keep, length, squares, normal
        if self.noise is not None:
            self.noise.add_to(self.G)
        self.counters[STEPS] += 1
        if k == 1:  # the new length follows from w'w, w'g and g'g
            active.float64.inner_products(self.W, self.G, self.size, H)
            step = self.step_size(0, H[2], H[2] - H[1] * H[1])
            keep = 1 - step * H[1] if self.projects else 1
            length = 1 / sqrt(keep * keep * H[0] + step * (2 * keep * H[1] + step * H[2]))
            active.float64.blend(keep * length, self.W, step * length, self.G, self.moved, self.size)
            self.H[0] += H[1]
        else:
            gemm(8, False, True, k, k, self.size, self.G, pitch, self.W, pitch, 0, H, k)
            memcpy(self.moved, self.W, 8 * k * pitch)
            if self.projects:
                gemm(8, False, False, k, self.size, k, H, k, self.W, pitch, 0, tangent, pitch)
            for j in range(k):
                squares, normal = dot(self.G + j * pitch, self.G + j * pitch, self.size), 0
                for i in range(k):
                    normal += H[j * k + i] * H[j * k + i]
                    self.H[j * k + i] += H[j * k + i]
                step = self.step_size(j, squares, squares - normal)
                axpy(step, self.G + j * pitch, self.W + j * pitch, self.size)
                if self.projects:
                    axpy(-step, tangent + j * pitch, self.W + j * pitch, self.size)
            self.retract()
            for i in range(k * pitch):
                self.moved[i] = self.W[i] - self.moved[i]
        self.visit(1)
        return 0

    cdef inline void visit(self, double steps) noexcept nogil:
        self.counters[VISITS] += steps
        if self.averages:
            axpy(steps, self.W, self.visited, self.k * self.pitch)

    cdef void add_row(self, Sampler rows, const Line *a, const double *V, double weight,
                      double *pulled) noexcept nogil:
        """G += weight (V a) a'. `pulled` owes G its multiples of the centre."""
        cdef Index k = self.k, pitch = self.pitch, j
        cdef double t
        for j in range(k):
            t = line_dot(a, V + j * pitch)
            if rows.centre:
                t -= a.root * pulled[k + j]
                pulled[j] -= weight * t * a.root
            line_axpy(weight * t, a, self.G + j * pitch)

    def step(self):
        """One step along G as it stands."""
        with nogil:
            self.take_step()

    def accumulate(self, Sampler rows, Index batch, bint recursive, bint steps):
        """Adds each row's gradient, over `batch`, to G. With `steps`, moves after each full batch.

        `recursive` follows the SARAH recursion.
        """
        if rows.size != self.size:
            raise ValueError("expected rows as long as the vectors")
        cdef bint is_few = batch == 1 or batch * self.k < FEWEST_BATCH_PRODUCTS
        if rows.dense is not None and (rows.block.itemsize == 4 or not is_few):
            self.accumulate_batches(rows, batch, recursive, steps)
        else:
            self.accumulate_rows(rows, batch, recursive, steps)

    cdef int accumulate_batches(self, Sampler rows, Index batch, bint recursive, bint steps) except -1:
        cdef const double *V = sarah_factor(self.W, self.moved, recursive)
        cdef BatchGradient gradient = BatchGradient(rows, self.k, batch, not steps)
        cdef Index count
        with nogil:
            while rows.position < rows.count:
                count = min(rows.count - rows.position, batch - <Index>self.counters[PENDING])
                self.counters[ROW_SQUARES] += gradient.add(count, V, self.G)
                self.counters[PENDING] += count
                if self.counters[PENDING] == batch:
                    self.end_batch(recursive, steps)
        return 0

    cdef int accumulate_rows(self, Sampler rows, Index batch, bint recursive, bint steps) except -1:
        cdef const double *V = sarah_factor(self.W, self.moved, recursive)
        cdef Scratch memory = Scratch(16 * self.k)
        cdef double *pulled = <double *>memory.data
        cdef Index k = self.k, i, j
        cdef bint is_stale = True, is_full
        with nogil:
            while rows.position < rows.count:
                for i in range(rows.fetch(SAMPLE_ROWS)):
                    if rows.centre and is_stale:
                        for j in range(k):
                            pulled[j] = 0
                            pulled[k + j] = dot(rows.centre, V + j * self.pitch, self.size)
                    if not steps:
                        self.counters[ROW_SQUARES] += centred_squares(rows, rows.lines + i)
                    self.add_row(rows, rows.lines + i, V, 1.0 / batch, pulled)
                    self.counters[PENDING] += 1
                    is_full = self.counters[PENDING] == batch
                    is_stale = is_full  # V is about to move
                    if rows.centre and (is_full or rows.position == rows.count):
                        for j in range(k):
                            axpy(pulled[j], rows.centre, self.G + j * self.pitch, self.size)
                    if is_full:
                        self.end_batch(recursive, steps)
        return 0

    cdef inline int end_batch(self, bint recursive, bint steps) except -1 nogil:
        self.counters[PENDING] = 0
        if steps:
            self.take_step()
            sarah_carry(self.G, self.k * self.pitch, recursive)
        return 0


cdef inline double centred_squares(Sampler rows, const Line *a) noexcept nogil:
    if not rows.centre:
        return line_squares(a)
    return line_squares(a) + a.root * (a.root * rows.centre_squares - 2 * line_dot(a, rows.centre))
