# The gradient of a mini-batch of dense rows, in the rows' own precision and on several threads.
# A batch is cut into parts by its shape alone, and their sums are added in order, in float64.

cdef enum:
    MOST_BATCH_PARTS = 16
    FEWEST_PART_ROWS = 96       # adding up a part's sum costs as much as about ten rows
    LEAST_PART_WORK = 1 << 18   # multiply-adds: several times what handing a part over costs
    MOST_PART_ROWS = 1024       # so that a float32 sum stays short
    BATCH_TILE_ROWS = 32
    BATCH_TILE_BYTES = 256 * 1024  # stays in L2 beside V, the part's sum and the next tile

cdef struct BatchJob:
    const Kernels *kernels
    const Drawn *rows
    Columns V
    double weight
    BatchPart parts[MOST_BATCH_PARTS]


cdef void sum_batch_part(void *argument, int index, int seat) noexcept nogil:
    cdef BatchJob *job = <BatchJob *>argument
    job.kernels.sample_gradient(job.rows, &job.V, job.weight, job.parts + index)


@cython.final
cdef class BatchGradient:
    """Room for the gradients of k vectors, on batches of up to `batch` of these rows."""

    cdef Sampler rows
    cdef Scratch memory
    cdef BatchJob job
    cdef Index k

    def __init__(self, Sampler rows, Index k, Index batch, bint measures):
        cdef Index itemsize = rows.block.itemsize, p = round_up(k, 2), i
        cdef Index row_bytes = round_up(rows.size * itemsize, SAMPLE_RUN * CACHE_LINE)
        cdef Index height = min(batch, BATCH_TILE_ROWS, BATCH_TILE_BYTES // row_bytes + 1)
        height = round_up(height, SAMPLE_GROUP)
        self.rows, self.k = rows, k
        self.job.kernels, self.job.rows, self.job.weight = rows.block.kernels, &rows.drawn, 1.0 / batch
        self.job.V = Columns(NULL, rows.size, p, row_bytes // itemsize)

        cdef Index parts = self.count_parts(min(batch, rows.count))
        cdef Index part_bytes = (p + height) * row_bytes + round_up(height * p * itemsize, CACHE_LINE)
        self.memory = Scratch(p * row_bytes + parts * part_bytes)
        self.job.V.data = self.memory.data
        cdef char *own = self.memory.data + p * row_bytes
        for i in range(parts):
            self.job.parts[i] = BatchPart(
                first=0, stop=0, then=0, height=height, G=own, tile=own + p * row_bytes,
                T=own + (p + height) * row_bytes, measures=measures, squares=0)
            own += part_bytes

    cdef int count_parts(self, Index count) noexcept nogil:
        """A power of two, so that the usual numbers of threads share them evenly."""
        cdef Index work = count * self.job.V.rows * self.job.V.cols
        cdef Index most = min(count // FEWEST_PART_ROWS, work // LEAST_PART_WORK, MOST_BATCH_PARTS)
        cdef int parts = 1
        while 2 * parts <= most:
            parts *= 2
        return parts

    cdef double add(self, Index count, const double *V, double *G) noexcept nogil:
        """G += sum (V a) a' / batch over the next `count` rows. Returns their squares, if it measures."""
        cdef const Kernels *kernels = self.job.kernels
        cdef Index size = self.rows.size, pitch = self.rows.pitch, own_pitch = self.job.V.pitch, i, j
        cdef Matrix given = Matrix(<char *>V, self.k, size, 8 * pitch, 8, 8, F64, False)
        cdef Tile copy = Tile(self.job.V.data, self.k, size, own_pitch, kernels.lanes)
        cdef Recipe unchanged = plain_recipe()
        cdef Index stop = self.rows.position + count, first, taken
        cdef double squares = 0
        cdef BatchPart *part
        cdef int parts = self.count_parts(count)
        kernels.load(&given, &unchanged, 0, 0, &copy)
        while self.rows.position < stop:
            first = self.rows.position
            taken = min(stop - first, parts * MOST_PART_ROWS)
            for i in range(parts):
                part = self.job.parts + i
                part.first, part.stop = first + taken * i // parts, first + taken * (i + 1) // parts
                part.then, part.squares = part.first + taken, 0
            run_parts(sum_batch_part, &self.job, parts, self.rows.threads)
            for j in range(self.k):
                for i in range(parts):
                    kernels.flush(<char *>self.job.parts[i].G + j * own_pitch * kernels.itemsize,
                                  G + j * pitch, size)
            for i in range(parts):
                squares += self.job.parts[i].squares
            self.rows.position += taken
        return squares
