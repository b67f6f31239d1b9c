# Stochastic scaled gradient steps for the top vector of a pencil (A, B), in O(d).
#
#   SSGD:      v <- unit(v + step ((v'B~ v) A~ v - (v'A~ v) B~ v)), from independent samples
#   quotient:  v <- unit(v + step (A~ v - q B~ v)), with q from earlier rows, from one sample
#
# For two views v = (vx, vy), each part padded; A~ v = (b x, a y) and B~ v = (a x, b y), where
# a = x'vx and b = y'vy. For a sampled pencil, A~ v = a x and B~ v = b y, where a = x'v and b = y'v.

cdef enum:
    FOR_A, FOR_X, FOR_Y  # sums of v'A~ v, and of the two parts of v'B~ v
cdef enum:
    ROWS_IN_STEP, STEPS_TAKEN, STEPS_SUMMED, SQUARES_SO_FAR, MEAN_A, MEAN_B, SCALED_COUNTERS


@cython.final
cdef class ScaledSteps:
    cdef object owners
    cdef Noise noise
    cdef double *v
    cdef double *Av
    cdef double *Bv
    cdef double *moved
    cdef double *visited   # the sums of v and of B~ v
    cdef double *forms     # for this step, and summed
    cdef double *counters
    cdef Index pitch, batch
    cdef bint two_views, quotient
    cdef StepSizes sizes

    def __init__(self, state, bint two_views, bint quotient, Index batch, StepSizes sizes, noise):
        self.owners = state
        self.pitch = state.vectors.shape[1]
        check_blas_size(self.pitch, "The iterate")
        self.v = <double *>packed(state.vectors, 8, 4, self.pitch)
        self.Av, self.Bv = self.v + self.pitch, self.v + 2 * self.pitch
        self.moved = self.v + 3 * self.pitch
        self.visited = <double *>packed(state.visited, 8, 2, self.pitch)
        self.forms = <double *>packed(state.forms, 8, 2, 3)
        self.counters = <double *>packed(state.counters, 8, SCALED_COUNTERS)
        self.two_views, self.quotient, self.batch = two_views, quotient, batch
        self.sizes = sizes
        sizes.bind(1)
        self.noise = None if noise is None else Noise(noise, 1, self.pitch)

    def run(self, Sampler first, Sampler second):
        cdef Index split = first.pitch if self.two_views else 0, fetched, i, batch = self.batch
        cdef bint takes_two_samples = self.two_views and not self.quotient
        cdef Index rows_in_step = 2 * batch if takes_two_samples else batch
        cdef double *counters = self.counters
        cdef double *forms = self.forms
        cdef const Line *x
        cdef const Line *y
        cdef double a, b
        if (first.dense is None or second.dense is None or first.count != second.count
                or first.pitch > self.pitch or split + second.pitch != self.pitch):
            raise ValueError("expected as many dense rows of each kind, to match the iterate")
        first.require_float64()
        second.require_float64()
        with nogil:
            while first.position < first.count:
                fetched = second.fetch(first.fetch(second.height))
                for i in range(fetched):
                    x, y = first.lines + i, second.lines + i
                    a, b = line_dot(x, self.v), line_dot(y, self.v + split)
                    if not self.two_views:
                        line_axpy(a, x, self.Av)
                        line_axpy(b, y, self.Bv)
                        forms[FOR_A] += a * a
                        forms[FOR_Y] += b * b
                    if self.two_views and counters[ROWS_IN_STEP] < batch:
                        line_axpy(b, x, self.Av)
                        line_axpy(a, y, self.Av + split)
                        forms[FOR_A] += 2 * a * b
                    if self.two_views and counters[ROWS_IN_STEP] >= rows_in_step - batch:
                        line_axpy(a, x, self.Bv)
                        line_axpy(b, y, self.Bv + split)
                        forms[FOR_X] += a * a
                        forms[FOR_Y] += b * b
                    counters[ROWS_IN_STEP] += 1
                    if counters[ROWS_IN_STEP] == rows_in_step:
                        self.take_step()

    cdef int take_step(self) except -1 nogil:
        cdef double *counters = self.counters
        cdef double *forms = self.forms
        cdef double mean = 1.0 / self.batch, step, length, along_A, along_B, gain
        cdef double vAv = forms[FOR_A] * mean, vBv = (forms[FOR_X] + forms[FOR_Y]) * mean
        cdef double products[3]
        cdef Index pitch = self.pitch, i
        counters[STEPS_TAKEN] += 1
        counters[STEPS_SUMMED] += 1
        if self.quotient:
            along_A = 1
            along_B = counters[MEAN_A] / counters[MEAN_B] if counters[MEAN_B] else 0
            gain = min(1, 1 / sqrt(counters[STEPS_TAKEN] * 64 * mean))  # a mean over the recent past
            gain = 1 if counters[STEPS_TAKEN] == 1 else gain
            counters[MEAN_A] += gain * (vAv - counters[MEAN_A])
            counters[MEAN_B] += gain * (vBv - counters[MEAN_B])
        else:
            along_A, along_B = vBv, vAv
        axpy(mean, self.Bv, self.visited + pitch, pitch)
        active.float64.blend(along_A * mean, self.Av, -along_B * mean, self.Bv, self.moved, pitch)
        if self.noise is not None:
            self.noise.add_to(self.Av)

        active.float64.inner_products(self.v, self.Av, pitch, products)
        counters[SQUARES_SO_FAR] += products[2]
        step = self.sizes.at(0, counters[STEPS_TAKEN], counters[SQUARES_SO_FAR])
        length = 1 / sqrt(products[0] + step * (2 * products[1] + step * products[2]))
        active.float64.blend(length, self.v, step * length, self.Av, self.moved, pitch)
        axpy(1, self.v, self.visited, pitch)
        memset(self.Av, 0, 16 * pitch)
        for i in range(3):
            forms[3 + i] += forms[i] * mean
            forms[i] = 0
        counters[ROWS_IN_STEP] = 0
        return 0
