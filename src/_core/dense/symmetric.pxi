# The product with a dense, symmetric matrix. Memory is the limit, so only its lower half is read.
# Each part has rows that hold an equal share of that half, and its own sums. Those are then added up,
# a run of rows to each part.

cdef enum:
    STRIP_RUN = 240  # columns at a time: whole steps of both kernels
    ROWS_IN_A_PART = 160  # on average, at least, so that its sums cost little beside its products


cdef struct SymmetricProduct:
    Matrix X
    Columns W, total
    Columns partials  # W's columns again for each part
    Index size, parts, work_bytes
    char *work


cdef inline Index triangle_start(const SymmetricProduct *job, Index part) noexcept nogil:
    return min(job.X.rows, round_up(<Index>(job.X.rows * sqrt(<double>part / job.parts)), 8))


cdef inline Columns partial_sums(const SymmetricProduct *job, Index part) noexcept nogil:
    if part == job.parts - 1:  # the only one that reaches every row
        return job.total
    return piece(&job.partials, job.size, 0, job.X.rows, part * job.W.cols, (part + 1) * job.W.cols)


cdef void multiply_triangle(void *argument, int part, int seat) noexcept nogil:
    cdef const SymmetricProduct *job = <SymmetricProduct *>argument
    cdef const Kernels *kernels = kernels_for(job.size)
    cdef const Matrix *X = &job.X
    cdef Index size = job.size, width = job.W.cols, p = round_up(width, 8), rows, col, run, i, c
    cdef Index row = triangle_start(job, part), stop = triangle_start(job, part + 1)
    cdef bint in_place = has_real_rows(X, size) and is_aligned(X, size)
    cdef char *weights = job.work + part * job.work_bytes
    cdef double *T = <double *>(weights + RUN * p * size)
    cdef char *work = <char *>(T + RUN * p)
    cdef Tile tile = Tile(work + 3 * CACHE_LINE * (p + RUN), 0, 0, STRIP_RUN, kernels.lanes)
    cdef Recipe plain = plain_recipe()
    cdef Matrix by_rows = Matrix(<char *>job.W.data, X.rows, width, size, job.W.pitch * size, size,
                                 F32 if size == 4 else F64, False)
    cdef Columns A, G = partial_sums(job, part), own_W = job.W, own_G = G
    memset(weights, 0, RUN * p * size)
    for c in range(width):
        memset(<char *>G.data + c * G.pitch * size, 0, stop * size)
    while row < stop:
        rows, col = min(RUN, stop - row), 0
        kernels.copy_columns(&by_rows, row, rows, weights, p, 1)
        memset(T, 0, 8 * rows * width)
        while col <= row:
            run = min(STRIP_RUN, row - col) if col < row else rows
            A = Columns(X.data + row * X.row_stride + col * size, run, rows, X.row_stride // size)
            if not in_place:
                tile.rows, tile.cols, A.data, A.pitch = rows, A.rows, tile.data, STRIP_RUN
                kernels.load(X, &plain, row, col, &tile)
            own_W.data, own_G.data = <char *>job.W.data + col * size, <char *>G.data + col * size
            if col < row:  # each entry counts twice
                kernels.both_products(&A, &own_W, T, weights, p, &own_G, work)
            else:
                kernels.inner(&A, &own_W, False, T, width)
            col += A.rows
        for c in range(width):
            for i in range(rows):
                if size == 4:
                    (<float *>own_G.data)[c * G.pitch + i] += <float>T[i * width + c]
                else:
                    (<double *>own_G.data)[c * G.pitch + i] += T[i * width + c]
        row += rows


cdef inline void add_values(const floating *values, floating *sums, Index count) noexcept nogil:
    cdef Index i
    for i in range(count):
        sums[i] += values[i]


cdef void add_partial_sums(void *argument, int run, int seat) noexcept nogil:
    cdef const SymmetricProduct *job = <SymmetricProduct *>argument
    cdef Index start = part_start(run, job.parts, job.X.rows, RUN)
    cdef Index stop = part_start(run + 1, job.parts, job.X.rows, RUN), part, c, count
    cdef Columns G
    for c in range(job.W.cols):
        for part in range(job.parts - 1):
            G, count = partial_sums(job, part), min(stop, triangle_start(job, part + 1)) - start
            if job.size == 4:
                add_values(<float *>G.data + c * G.pitch + start,
                           <float *>job.total.data + c * job.total.pitch + start, count)
            else:
                add_values(<double *>G.data + c * G.pitch + start,
                           <double *>job.total.data + c * job.total.pitch + start, count)


def symmetric_product(matrix, factor, int threads):
    """matrix @ factor, in the factor's precision. Both it and the result have contiguous columns."""
    cdef Index size = factor.itemsize, first
    cdef Columns W = columns_of(factor, size)
    cdef SymmetricProduct job
    job.X, job.size = view(matrix), size
    if not job.X.rows == job.X.cols == W.rows:
        raise ValueError("expected a square matrix, and columns of its size")
    cdef Index width = min(W.cols, GROUP), p = round_up(width, 8)
    job.parts = parts_for(W.rows * product_work(&W, width, size) / max(W.cols, 1),
                          min(MOST_PARTS, W.rows // ROWS_IN_A_PART))
    job.work_bytes = RUN * (p * (size + 8) + STRIP_RUN * size) + 3 * CACHE_LINE * (p + RUN)
    cdef Index pitch = padded(W.rows, size)
    cdef Scratch partials = Scratch((job.parts - 1) * width * pitch * size, False)
    cdef Scratch work = Scratch(job.parts * job.work_bytes, False)
    job.partials, job.work = Columns(partials.data, W.rows, (job.parts - 1) * width, pitch), work.data
    result = empty_columns(W.rows, W.cols, factor.dtype)
    cdef Columns total = columns_of(result, size, writing=True)
    for first in range(0, W.cols, GROUP):
        job.W = piece(&W, size, 0, W.rows, first, first + GROUP)
        job.total = piece(&total, size, 0, W.rows, first, first + GROUP)
        with nogil:
            run_parts(multiply_triangle, &job, job.parts, threads)
            run_parts(add_partial_sums, &job, job.parts, threads)
        PyErr_CheckSignals()
    return result
