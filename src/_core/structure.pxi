# The index arrays of a compressed block.


cdef Compressed compressed(block) except *:
    values, indices, indptr, width = block
    cdef Compressed X
    cdef Matrix places = view(indices), starts = view(indptr)
    if not (is_index_array(&places) and is_index_array(&starts) and starts.rows):
        raise ValueError("its index arrays are not contiguous 32-bit or 64-bit integers")
    X.values, X.lines, X.width = view(values), starts.rows - 1, width
    X.indices, X.wide_indices = places.data, places.dtype == I64
    X.indptr, X.wide_indptr = starts.data, starts.dtype == I64
    if line_start(&X, 0) < 0 or line_start(&X, X.lines) > min(X.values.rows, places.rows):
        raise ValueError("indptr points outside the stored values")
    return X


cdef inline bint is_index_array(const Matrix *A) noexcept:
    return A.dtype in (I32, I64) and not A.swapped and (A.rows <= 1 or A.row_stride == A.itemsize)


def check_compressed(block, Index first, str line_name):
    """Whether all lines are sorted, and whether any repeats an index. Raises if it is damaged."""
    cdef Compressed X = compressed(block)
    cdef const Kernels *kernels = kernels_for(4)
    cdef Index line, e, index
    cdef bint all_sorted = True, repeats = False
    with nogil:
        for line in range(X.lines):
            if line_start(&X, line) > line_start(&X, line + 1):
                raise ValueError(f"indptr falls at {line_name} {first + line}")
        for line in range(0, X.lines, 256):
            all_sorted = all_sorted and kernels.ascending(&X, line, min(line + 256, X.lines))
    if all_sorted:
        return True, False

    cdef Scratch marks = Scratch(X.width * sizeof(Index))
    cdef Index *last_seen = <Index *>marks.data
    with nogil:
        for line in range(X.lines):
            for e in range(line_start(&X, line), line_start(&X, line + 1)):
                index = integer_at(X.indices, X.wide_indices, e)
                if not 0 <= index < X.width:
                    raise ValueError(f"{line_name} {first + line} holds the index {index}, "
                                     f"outside 0 to {X.width - 1}")
                repeats |= last_seen[index] == line + 1
                last_seen[index] = line + 1
    return False, repeats


cdef inline Index first_at_least(const Compressed *X, Index line, Index index) noexcept nogil:
    cdef Index low = line_start(X, line), high = line_start(X, line + 1), middle
    while low < high:
        middle = (low + high) // 2
        if integer_at(X.indices, X.wide_indices, middle) < index:
            low = middle + 1
        else:
            high = middle
    return low


def cross_section(block, Index start, Index stop, bint is_sorted):
    """Indices start..stop of every line, as the lines of a new block: a piece of the transpose."""
    cdef Compressed X = compressed(block)
    cdef Index line, e, index, slot
    indptr = np.zeros(stop - start + 2, np.int64)
    cdef int64_t *counts = <int64_t *>view(indptr).data
    cdef Scratch bounds = Scratch(2 * X.lines * sizeof(Index))
    cdef Index *low = <Index *>bounds.data
    cdef Index *high = low + X.lines
    with nogil:
        for line in range(X.lines):
            low[line] = first_at_least(&X, line, start) if is_sorted else line_start(&X, line)
            high[line] = first_at_least(&X, line, stop) if is_sorted else line_start(&X, line + 1)
            for e in range(low[line], high[line]):
                index = integer_at(X.indices, X.wide_indices, e)
                if start <= index < stop:
                    counts[index - start + 2] += 1
    np.cumsum(indptr, out=indptr)
    indices, entries = np.empty((2, counts[stop - start + 1]), np.int64)
    cdef int64_t *lines = <int64_t *>view(indices).data
    cdef int64_t *places = <int64_t *>view(entries).data
    with nogil:
        for line in range(X.lines):
            for e in range(low[line], high[line]):
                index = integer_at(X.indices, X.wide_indices, e)
                if start <= index < stop:
                    slot = counts[index - start + 1]
                    counts[index - start + 1] += 1
                    lines[slot], places[slot] = line, e
    return block[0][entries], indices, indptr[:stop - start + 1], X.lines
