/* Kernels on lines first..last of a compressed matrix. `values` holds those lines' values, in the
 * working precision and through the recipe. Indices have been checked. */

/* Runs `body` with the indices' width as a constant. */
#define WITH_INDICES(X, body, ...) \
    ((X)->wide_indices ? body(1, X, __VA_ARGS__) : body(0, X, __VA_ARGS__))

/* The pivot touches stored values alone, so it has to be zero for a feature with any left out. */
static void load_values(const Compressed *X, const Recipe *recipe, Index first, Index last, void *out)
{
    const Index start = line_start(X, first), stride = X->values.row_stride;
    const real *pivot = recipe->pivot, *factor = recipe->factor, *fill = recipe->fill;
    const real *root = recipe->root, missing = recipe->missing;
    real *values = out;
    convert(&X->values, X->values.data + start * stride, stride, line_start(X, last) - start, values);
    for (Index line = first; recipe->radius && line < last; line++) {
        real *own = values + line_start(X, line) - start;
        const Index count = line_start(X, line + 1) - line_start(X, line);
        const real clip = clipping_root(sum_of_squares(own, count, recipe), recipe->radius);
        for (Index e = 0; e < count; e++)
            own[e] = clip ? own[e] * clip : 0;
    }
    if (!pivot && !factor && !fill && !root)
        return;
    for (Index line = first; line < last; line++)
        for (Index e = line_start(X, line), end = line_start(X, line + 1); e < end; e++) {
            const Index index = integer_at(X->indices, X->wide_indices, e);
            const Index feature = recipe->transposed ? line : index;
            real x = values[e - start], y = pivot ? x - pivot[feature] : x;
            if (factor)
                y *= factor[feature];
            if (fill && (isnan(missing) ? isnan(x) : x == missing))
                y = fill[feature];
            values[e - start] = root ? y * root[recipe->transposed ? index : line] : y;
        }
}

enum { AHEAD = 32 }; /* entries: short lines end before the processor would look ahead by itself */

/* t = x W, for n vectors of W's columns. Four sums hide the multiply-add's latency. The last few
 * entries are padded with zeros, since a loop over them would be one more branch to mispredict. */
INLINE void gather(const int wide, const int n, const void *indices, const real *values, Index count,
                   const real *W, Index p, int looks_ahead, vec t[4])
{
    const int ways = 4 / n;
    vec sums[4] = {{0}};
    Index e = 0;
    if (!looks_ahead)
        for (; e + ways <= count; e += ways)
            EACH_SUM(ways, n)
                sums[i * n + v] += values[e + i] * AT(W + integer_at(indices, wide, e + i) * p + v * LANES);
    for (; e < count; e += ways)
        EACH_SUM(ways, n) {
            const Index entry = smaller(e + i, count - 1);
            static const real counts[2] = {0, 1};
            if (looks_ahead && v * VECTOR_BYTES % CACHE_LINE == 0)
                prefetch_line(W + integer_at(indices, wide, e + i + AHEAD) * p + v * LANES);
            sums[i * n + v] += values[entry] * counts[e + i < count] *
                               AT(W + integer_at(indices, wide, entry) * p + v * LANES);
        }
    EACH_SUM(1, n) t[v] = sums[v];
    EACH_SUM(ways - 1, n) t[v] += sums[(i + 1) * n + v];
}

INLINE void product_group(const int wide, const int n, const Compressed *X, Index first, Index last,
                          const real *values, const real *W, real *T, real *G, Index p, Index c,
                          const Centring *centring)
{
    const real *offset = centring->offset, *shift = centring->shift;
    vec total[4] = {{0}};
    const Index end = line_start(X, X->lines);
    const int is_far = X->width * p * sizeof(real) > 2 << 20;
    for (Index line = first; line < last; line++) {
        const Index start = line_start(X, line), count = line_start(X, line + 1) - start;
        const void *indices = (const char *)X->indices + start * (wide ? 8 : 4);
        const real u = offset ? offset[line] : 1;
        vec t[4];
        const int looks_ahead = is_far && start + count + AHEAD + 4 <= end;
        if (W) {
            gather(wide, n, indices, values, count, W + c, p, looks_ahead, t);
            EACH_SUM(1, n) t[v] -= u * AT(shift + c + v * LANES);
        } else {
            EACH_SUM(1, n) t[v] = AT(T + (line - first) * p + c + v * LANES);
        }
        EACH_SUM(1, n) total[v] += u * t[v];
        if (G) {
            _Pragma("GCC unroll 4") for (Index e = 0; e < count; e++) {
                real *row = G + integer_at(indices, wide, e) * p + c;
                const real x = values[e];
                if (looks_ahead)
                    prefetch_line(G + integer_at(indices, wide, e + AHEAD) * p + c);
                EACH_SUM(1, n) AT(row + v * LANES) += x * t[v];
            }
        } else {
            EACH_SUM(1, n) AT(T + (line - first) * p + c + v * LANES) = t[v];
        }
        values += count;
    }
    EACH_SUM(1, n) add_lanes(centring->total + c + v * LANES, total[v]);
}

INLINE void product_groups(const int wide, const Compressed *X, Index first, Index last,
                           const real *values, const real *W, real *T, real *G, Index p,
                           const Centring *centring)
{
    Index c = 0;
    for (; c + 4 * LANES <= p; c += 4 * LANES)
        product_group(wide, 4, X, first, last, values, W, T, G, p, c, centring);
    for (; c + 2 * LANES <= p; c += 2 * LANES)
        product_group(wide, 2, X, first, last, values, W, T, G, p, c, centring);
    if (c < p)
        product_group(wide, 1, X, first, last, values, W, T, G, p, c, centring);
}

/* T = X W, or G += X'T, or G += X'(X W): whichever of G, W and T is NULL is left out. */
static void sparse_product(const Compressed *X, Index first, Index last, const void *values,
                           const void *W, void *T, void *G, Index p, const Centring *centring)
{
    WITH_INDICES(X, product_groups, first, last, values, W, T, G, p, centring);
}

static void sparse_moments(const Compressed *X, const Recipe *recipe, Index first, Index last,
                           const void *loaded, double *out)
{
    typedef VECTOR(double, MOMENTS) sums;
    const real *values = loaded, *root = recipe->root;
    const int transposed = recipe->transposed, wide = X->wide_indices;
    const void *indices = X->indices;
    for (Index line = first; line < last; line++)
        for (Index e = line_start(X, line), end = line_start(X, line + 1); e < end; e++) {
            const Index index = integer_at(indices, wide, e);
            const double y = *values++, weighted = root ? y * root[transposed ? index : line] : y;
            ((sums *)out)[transposed ? line : index] += (sums){weighted, y * y, fabs(weighted), 1};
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

INLINE int ascending_indices(const int wide, const Compressed *X, Index start, Index end)
{
    int falls = 0;
    for (Index e = start + 1; e < end; e++)
        falls |= integer_at(X->indices, wide, e) <= integer_at(X->indices, wide, e - 1);
    return !falls && integer_at(X->indices, wide, start) >= 0 &&
           integer_at(X->indices, wide, end - 1) < X->width;
}

/* Whether a line's indices rise strictly and stay in range. */
static int ascending(const Compressed *X, Index line)
{
    const Index start = line_start(X, line), end = line_start(X, line + 1);
    return start == end || WITH_INDICES(X, ascending_indices, start, end);
}
