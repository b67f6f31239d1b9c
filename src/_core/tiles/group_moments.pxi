# Each feature's sum and sum of squares within groups of samples, from which variable genes are chosen.

from cython cimport floating


cdef struct Grouping:
    const double *factors  # for each sample, as are the next two
    const double *weights
    const int32_t *groups
    Index features
    double *moments  # groups x features x 2
    double *gaps  # groups x features


cdef inline void add_value(double x, double weight, Index cell, double *moments,
                           double *gaps) noexcept nogil:
    if x != x:
        gaps[cell] += weight
    else:
        moments[2 * cell] += weight * x
        moments[2 * cell + 1] += weight * x * x


cdef void add_line(Line line, const floating *values, bint transposed, Grouping by) noexcept nogil:
    cdef Index e, i, first
    cdef double factor, weight
    cdef double x[TOGETHER]
    cdef Index cells[TOGETHER]
    if transposed:
        for e in range(line.count):
            i = integer_at(line.indices, line.wide_indices, e) if line.indices else e
            first = by.groups[i] * by.features
            add_value(values[e] * by.factors[i], by.weights[i], first + line.number, by.moments, by.gaps)
        return
    factor, weight = by.factors[line.number], by.weights[line.number]
    first, e = by.groups[line.number] * by.features, 0
    while line.indices and e + TOGETHER <= line.count:
        for i in range(TOGETHER):
            x[i] = values[e + i] * factor
            cells[i] = first + integer_at(line.indices, line.wide_indices, e + i)
        for i in range(TOGETHER):
            add_value(x[i], weight, cells[i], by.moments, by.gaps)
        e += TOGETHER
    for e in range(e, line.count):
        i = integer_at(line.indices, line.wide_indices, e) if line.indices else e
        add_value(values[e] * factor, weight, first + i, by.moments, by.gaps)


def add_group_moments(LineReader reader, factors, weights, groups, Index first, moments, gaps):
    """Adds w x and w x^2 to `moments`, where x is a value times its sample's factor.

    A missing value adds w to `gaps` instead. The block's features start at `first`. Returns 0, or a
    fault's code.
    """
    cdef Index count = gaps.shape[0], features = gaps.shape[1], number
    if groups.shape != (reader.samples,) or groups.dtype != np.int32 or not groups.flags.c_contiguous:
        raise ValueError(f"expected {reader.samples} contiguous int32 groups")
    if not (reader.samples and reader.features):
        return NO_FAULT
    if not (0 <= groups.min() and groups.max() < count and 0 <= first <= features - reader.features):
        raise ValueError("the block lies outside the sums")
    cdef Grouping by = Grouping(
        <const double *>packed(np.asarray(factors), 8, reader.samples),
        <const double *>packed(np.asarray(weights), 8, reader.samples),
        <const int32_t *>view(groups).data,
        features,
        <double *>packed(moments, 8, count, 2 * features) + 2 * first,
        <double *>packed(gaps, 8, count, features) + first,
    )
    cdef Scratch work = Scratch(reader.X.width * reader.kernels.itemsize, False)
    cdef Fault fault = NO_FAULT
    cdef Line line
    with nogil:
        for number in range(reader.X.lines):
            line = reader.line(number)
            fault = reader.kernels.transform_line(&line, &reader.steps, work.data)  # no steps: it loads
            if fault:
                break
            if reader.kernels.itemsize == 4:
                add_line(line, <const float *>work.data, reader.steps.transposed, by)
            else:
                add_line(line, <const double *>work.data, reader.steps.transposed, by)
    return fault
