# The noise of noisy Riemannian gradient descent: g <- g + xi, before the step.


@cython.final
cdef class Noise:
    """Perturbations of the gradient. `draw()` returns those of the next few steps, stacked."""

    cdef object draw, drawn
    cdef const double *upcoming
    cdef Index rows, pitch, left

    def __init__(self, draw, Index rows, Index pitch):
        self.draw, self.rows, self.pitch = draw, rows, pitch

    cdef int add_to(self, double *gradient) except -1 nogil:
        if not self.left:
            with gil:
                self.drawn = self.draw()
                self.left = len(self.drawn) // self.rows
                self.upcoming = <double *>packed(self.drawn, 8, self.rows, self.pitch)
        axpy(1, self.upcoming, gradient, self.rows * self.pitch)
        self.upcoming += self.rows * self.pitch
        self.left -= 1
        return 0
