/* Kernels on lines first..last of a compressed matrix. `values` holds those lines' values, in the
 * working precision and through the recipe. Indices have been checked. */

/* Runs `body` with the indices' width as a constant. */
#define WITH_INDICES(X, body, ...) \
    ((X)->wide_indices ? body(1, X, __VA_ARGS__) : body(0, X, __VA_ARGS__))

/* Cuts each line back to length 1. */
static void clip_lines(const Compressed *X, const Recipe *recipe, Index first, Index last, real *values)
{
    for (Index line = first; line < last; line++) {
        const Index count = line_start(X, line + 1) - line_start(X, line);
        const real clip = clipping_root(sum_of_squares(values, count), recipe->radius);
        for (Index e = 0; e < count; e++)
            values[e] = clip ? values[e] * clip : 0;
        values += count;
    }
}

/* The pivot touches stored values alone, so it has to be zero for a feature with any left out. */
static void load_values(const Compressed *X, const Recipe *recipe, Index first, Index last, void *out)
{
    const Index start = line_start(X, first), stride = X->values.row_stride;
    const real *pivot = recipe->pivot, *factor = recipe->factor, *fill = recipe->fill;
    const real *root = recipe->root, missing = recipe->missing, slack = code_slack(missing);
    real *values = out;
    convert(&X->values, X->values.data + start * stride, stride, line_start(X, last) - start, values);
    if (recipe->radius)
        return clip_lines(X, recipe, first, last, values);
    if (!pivot && !factor && !fill && !root)
        return;
    for (Index line = first; line < last; line++)
        for (Index e = line_start(X, line), end = line_start(X, line + 1); e < end; e++) {
            const Index index = integer_at(X->indices, X->wide_indices, e);
            const Index feature = recipe->transposed ? line : index;
            real x = values[e - start], y = pivot ? x - pivot[feature] : x;
            if (factor)
                y *= factor[feature];
            if (fill && (isnan(missing) ? isnan(x) : is_code(x, missing, slack)))
                y = fill[feature];
            values[e - start] = root ? y * root[recipe->transposed ? index : line] : y;
        }
}

enum { LONG_LINE = 40, AHEAD = 32, SUM_RUN = 256 }; /* entries */

/* Some lines, with their entries counted from the first one's. */
typedef struct {
    Index first, count, starts[SPARSE_LINES + 1];
    const void *indices, *values;
    int is_sorted;
    uint16_t order[SPARSE_LINES];
} Lines;

/* Unless `in_order`, short lines go by length: the end of each would be a mispredicted branch. */
INLINE void arrange(Lines *lines, const Compressed *X, Index first, Index last, const void *values,
                    int in_order)
{
    const Index start = line_start(X, first), count = last - first;
    Index *starts = lines->starts;
    lines->first = first, lines->count = count, lines->values = values;
    lines->indices = (const char *)X->indices + start * (X->wide_indices ? 8 : 4);
    for (Index i = 0; i <= count; i++)
        starts[i] = line_start(X, first + i) - start;
    lines->is_sorted = !in_order && starts[count] < LONG_LINE / 2 * count;
    if (!lines->is_sorted) {
        for (Index i = 0; i < count; i++)
            lines->order[i] = i;
        return;
    }
    uint32_t places[LONG_LINE + 2] = {0};
    for (Index i = 0; i < count; i++)
        places[smaller(starts[i + 1] - starts[i], LONG_LINE) + 1]++;
    for (int length = 0; length < LONG_LINE; length++)
        places[length + 1] += places[length];
    for (Index i = 0; i < count; i++)
        lines->order[places[smaller(starts[i + 1] - starts[i], LONG_LINE)]++] = i;
}

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define PART 1
#include "lines.h"
#define PART 2
#include "lines.h"
#if LANES >= 4
#define PART 4
#include "lines.h"
#endif
#if LANES >= 8
#define PART 8
#include "lines.h"
#endif
#if LANES == 16
#define PART 16
#include "lines.h"
#endif

INLINE void product_groups(const int wide, const Compressed *X, const Lines *lines, const real *W,
                           real *T, real *G, Index p, const Centring *centring)
{
#define PRODUCT(lanes, n, p, c) JOIN(product_, lanes)(wide, n, X, lines, W, T, G, p, c, centring)
    if (p == 1)
        return PRODUCT(1, 1, 1, 0);
    if (p == 2)
        return PRODUCT(2, 1, 2, 0);
#if LANES >= 4
    if (p == 4)
        return PRODUCT(4, 1, 4, 0);
#endif
#if LANES >= 8
    if (p == 8)
        return PRODUCT(8, 1, 8, 0);
#endif
    Index c = 0;
    for (; c + 4 * LANES <= p; c += 4 * LANES)
        PRODUCT(LANES, 4, p, c);
    for (; c + 2 * LANES <= p; c += 2 * LANES)
        PRODUCT(LANES, 2, p, c);
    if (c < p)
        PRODUCT(LANES, 1, p, c);
}

/* T = X W, or G += X'T, or G += X'(X W): whichever of G, W and T is NULL is left out. */
static void sparse_product(const Compressed *X, Index first, Index last, const void *values,
                           const void *W, void *T, void *G, Index p, const Centring *centring, int in_order)
{
    Lines lines;
    arrange(&lines, X, first, last, values, in_order);
    WITH_INDICES(X, product_groups, &lines, W, T, G, p, centring);
}

static void sparse_moments(const Compressed *X, const Recipe *recipe, Index first, Index last,
                           const void *loaded, double *out)
{
    typedef VECTOR(double, MOMENTS) sums;
    const real *values = loaded, *root = recipe->root;
    const int transposed = recipe->transposed, wide = X->wide_indices;
    const void *indices = X->indices;
    for (Index line = first; line < last; line++)
        for (Index e = line_start(X, line), end = line_start(X, line + 1); e < end;) {
            sums run = {0}; /* of a line that is a feature */
            for (const Index stop = smaller(e + SUM_RUN, end); e < stop; e++) {
                const Index index = integer_at(indices, wide, e);
                const double y = *values++, weighted = root ? y * root[transposed ? index : line] : y;
                const sums terms = {weighted, y * y, fabs(weighted), 1};
                if (transposed)
                    run += terms;
                else
                    ((sums *)out)[index] += terms;
            }
            if (transposed)
                ((sums *)out)[line] += run;
        }
}

/* G += X'X, on and below the diagonal. */
static void sparse_gram(const Compressed *X, Index first, Index last, const void *loaded, double *G,
                        Index pitch)
{
    const real *values = loaded;
    for (Index line = first; line < last; line++) {
        const Index start = line_start(X, line), count = line_start(X, line + 1) - start;
        for (Index a = 0; a < count; a++) {
            const Index i = integer_at(X->indices, X->wide_indices, start + a);
            const double x = values[a];
            for (Index b = 0; b <= a; b++) {
                const Index j = integer_at(X->indices, X->wide_indices, start + b);
                G[i > j ? i * pitch + j : j * pitch + i] += x * values[b];
            }
        }
        values += count;
    }
}

INLINE int ascending_indices(const int wide, const Compressed *X, Index first, Index last)
{
    const Index start = line_start(X, first), end = line_start(X, last);
    if (start == end)
        return 1;
    /* Without a branch for each line: every fall has to be at the start of one. */
    uint64_t largest = integer_at(X->indices, wide, start);
    Index falls = 0;
    for (Index e = start + 1; e < end; e++) {
        const Index index = integer_at(X->indices, wide, e);
        falls += index <= integer_at(X->indices, wide, e - 1);
        largest = (uint64_t)index > largest ? (uint64_t)index : largest;
    }
    for (Index line = first + 1, before = start; line < last; line++) {
        const Index e = line_start(X, line);
        if (e > start && e < end)
            falls -= (e != before) & (integer_at(X->indices, wide, e) <= integer_at(X->indices, wide, e - 1));
        before = e;
    }
    return !falls && largest < (uint64_t)X->width;
}

/* Whether each of these lines' indices rise strictly and stay in range. */
static int ascending(const Compressed *X, Index first, Index last)
{
    return WITH_INDICES(X, ascending_indices, first, last);
}
