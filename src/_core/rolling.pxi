# Overlapping windows. Sums are only ever added to, so a row that has left leaves nothing behind.
#
# A group of windows shares a core of rows. Going backwards from the core gives each window's rows
# before it, and one running sum gives those after it. The pivot is a row of the core.


cdef class Windows(SmallProblems):
    def slide(self, series, Index window, Index step, Index group, Index start, Index stop):
        cdef Matrix X = view(series)
        if not (0 <= start < stop <= self.count and (stop - 1) * step + window <= X.rows
                and X.cols == self.d and 0 <= (group - 1) * step < window and step > 0):
            raise ValueError("the windows do not match the series")
        cdef Index size = self.summed_bytes, count, first, i, j
        cdef Scratch stack = Scratch(group * size)
        cdef char *own
        cdef const double *after = <const double *>self.sums.data
        with nogil:
            while start < stop:
                count, first = min(group, stop - start), start * step
                own = stack.data + (count - 1) * size
                memset(own, 0, size)
                self.take_pivot(&X, first + window - 1)
                self.add_rows(&X, first + (count - 1) * step, first + window, self.summed_at(own))
                for i in range(count - 2, -1, -1):
                    own -= size
                    memcpy(own, own + size, size)
                    self.add_rows(&X, first + i * step, first + (i + 1) * step, self.summed_at(own))
                memset(self.sums.data, 0, size)
                for i in range(count):
                    if i:
                        self.add_rows(&X, first + window + (i - 1) * step, first + window + i * step,
                                      self.summed_at(self.sums.data))
                        for j in range(self.d):
                            active.twice.short_axpy(1, after + j * self.pitch,
                                                    <double *>own + j * self.pitch, j + 1)
                        j = self.pitch * self.pitch
                        active.twice.short_axpy(1, after + j, <double *>own + j, self.d * MOMENTS)
                    self.finish(self.summed_at(own), window, spacing_of(&X), start + i)
                    own += size
                start += count
            self.solve_waiting()
