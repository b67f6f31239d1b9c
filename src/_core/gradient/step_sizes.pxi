# How far a step goes.

cdef double DECAY = 0.67  # a: between 1/2 and 1, where averaging the iterates is efficient
cdef int SCHEDULE_BITS = 5  # t^a is worked out 2^5 times for each doubling of t


@cython.final
cdef class StepSizes:
    """A constant for each vector, or c / (rms(g) t^a): free of the data's units, and fit for averaging."""

    cdef object owner
    cdef const double *constants
    cdef double gain, schedule, valid_until

    def __init__(self, constants, double gain):
        self.owner, self.gain = constants, gain

    cdef int bind(self, Index vectors) except -1:
        """Has to be called first. It checks that there is a constant for each, if there are any."""
        self.constants = <double *>packed(self.owner, 8, vectors)
        return 0

    cdef inline double at(self, Index vector, double steps, double gradient_squares) noexcept nogil:
        if self.constants:
            return self.constants[vector]
        if steps > self.valid_until:  # steps is at least 1; pow is slower than a step
            self.valid_until = ldexp(1, ilogb(steps) - SCHEDULE_BITS)
            self.valid_until *= floor(steps / self.valid_until) + 1
            self.schedule = self.gain * pow(self.valid_until, 0.5 - DECAY)
            self.valid_until *= 1 - 1e-12
        return self.schedule / sqrt(gradient_squares) if gradient_squares > 0 else 0
