"""Tables of numbers as text. A call to Python's formatter for each would take longer than a fit."""

from libc.math cimport fabs, floor, ilogb, isfinite

from .base cimport Scratch, packed
from .kernels cimport Index

cdef enum:
    CELL_BYTES = 13  # "\t-1.23456e-07"
    POWERS = 52      # of ten, each way, that take any float32 to six digits

cdef double[2 * POWERS] TENS = [10.0 ** power for power in range(-POWERS, POWERS)]


cdef inline char *write_cell(char *out, float value) noexcept nogil:
    """A tab, and what "%.5e" gives, but for ties."""
    cdef double size = fabs(value)
    cdef int exponent = <int>floor(ilogb(size) * 0.30103) if size else 0  # too low by 1, at most
    exponent += size * TENS[POWERS + 5 - exponent] >= 999999.5
    cdef unsigned digits = <unsigned>(size * TENS[POWERS + 5 - exponent] + 0.5)
    cdef int place
    out[0], out[1] = c"\t", c"-"
    out += 1 + (value < 0)
    for place in range(6, 1, -1):
        out[place] = c"0" + digits % 10
        digits //= 10
    out[0], out[1], out[7], out[8] = c"0" + digits, c".", c"e", c"-" if exponent < 0 else c"+"
    out[9], out[10] = c"0" + abs(exponent) // 10, c"0" + abs(exponent) % 10
    return out + 11


def tabulate(bytes labels, values):
    """Each line of `labels`, followed by its row of a float32 matrix, with six digits each."""
    cdef Index rows = values.shape[0], cols = values.shape[1], row, col
    cdef const float *value = <const float *>packed(values, 4, rows, cols)
    if labels.count(b"\n") != rows:
        raise ValueError("expected a line of labels for each row")
    cdef Scratch text = Scratch(len(labels) + rows * cols * CELL_BYTES, False)
    cdef const char *label = labels
    cdef char *out = text.data
    with nogil:
        for row in range(rows):
            while label[0] != c"\n":
                out[0] = label[0]
                out, label = out + 1, label + 1
            for col in range(cols):
                if not isfinite(value[row * cols + col]):
                    raise ValueError("expected finite values")
                out = write_cell(out, value[row * cols + col])
            out[0] = c"\n"
            out, label = out + 1, label + 1
    return text.data[:out - text.data]
