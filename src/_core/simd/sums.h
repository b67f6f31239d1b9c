/* Sums down a tile's columns. Short runs are added in the working precision, and runs in float64. */

enum { SHORT_RUN = 256 };

INLINE void add_moments(vec sums[3], vec y, vec root)
{
    sums[SUM] += y * root, sums[SQUARES] += y * y, sums[MAGNITUDE] += magnitude(y * root);
}

static void moments(const Tile *tile, const void *roots, double *out)
{
    const real *root = roots;
    for (Index j = 0; j < tile->cols; j += LANES) {
        const real *panel = panel_of(tile, j);
        for (Index first = 0; first < tile->rows; first += SHORT_RUN) {
            const Index stop = smaller(first + SHORT_RUN, tile->rows);
            vec sums[4][3] = {{{0}}}; /* four of each: they hide latency, and err a quarter as much as a Gram matrix's sums */
            Index i = first;
            for (; !root && i + 4 <= stop; i += 4)
                UNROLLED for (int r = 0; r < 4; r++) add_moments(sums[r], AT(panel + (i + r) * tile->row_step), splat(1));
            for (; root && i + 4 <= stop; i += 4)
                UNROLLED for (int r = 0; r < 4; r++) add_moments(sums[r], AT(panel + (i + r) * tile->row_step), splat(root[i + r]));
            for (; i < stop; i++)
                add_moments(sums[0], AT(panel + i * tile->row_step), per_row(root, 1, i));
            vec totals[3];
            UNROLLED for (int m = 0; m < 3; m++) totals[m] = (sums[0][m] + sums[1][m]) + (sums[2][m] + sums[3][m]);
            for (Index lane = 0; lane < smaller(LANES, tile->cols - j); lane++)
                UNROLLED for (int m = 0; m < 3; m++) out[(j + lane) * MOMENTS + m] += totals[m][lane];
        }
    }
}

/* The same, where the features are the tile's rows. It is at most a slab wide. */
static void row_moments(const Tile *tile, const void *root, double *out)
{
    for (Index i = 0; i < tile->rows; i++, out += MOMENTS) {
        vec sums[3] = {{0}};
        for (Index j = 0; j < tile->cols; j += LANES)
            add_moments(sums, AT(panel_of(tile, j) + i * tile->row_step), per_column(root, 1, j, tile->cols - j));
        UNROLLED for (int m = 0; m < 3; m++) out[m] += lane_sum(sums[m]);
    }
}

INLINE void add_lanes(double *total, vec x)
{
    for (int lane = 0; lane < LANES; lane++)
        total[lane] += x[lane];
}

/* T is rows x p, and starts at row `first` of the block. */
static void centre(void *scores, Index rows, Index p, const Centring *centring, Index first)
{
    const real *offset = centring->offset;
    for (Index c = 0; c < p; c += LANES) {
        const vec shift = AT((const real *)centring->shift + c);
        vec total = {0};
        for (Index i = 0; i < rows; i++) {
            const real u = offset ? offset[first + i] : 1;
            total += u * (AT((real *)scores + i * p + c) -= u * shift);
        }
        add_lanes(centring->total + c, total);
    }
}

static void flush(void *partial, double *restrict total, Index count)
{
    real *restrict values = partial;
    for (Index i = 0; i < count; i++) {
        total[i] += values[i];
        values[i] = 0;
    }
}

#define DOT_ROW(type)                                                                     \
    do {                                                                                  \
        typedef VECTOR(type, LANES) stored;                                               \
        const type *v = (const type *)(V->data + i * V->row_stride);                      \
        Index j = 0;                                                                      \
        for (; j + 4 * LANES <= V->cols; j += 4 * LANES)                                  \
            UNROLLED for (int s = 0; s < 4; s++)                                          \
                sums[s] += AT(z + j + s * LANES) *                                        \
                           __builtin_convertvector(((const stored *)(v + j))[s], vec);    \
        for (; j < V->cols; j++)                                                          \
            rest += z[j] * v[j];                                                          \
    } while (0)

/* out = V z, for float32 or float64 rows of V. */
static void dots(const Matrix *V, const void *vector, double *out)
{
    const real *z = vector;
    for (Index i = 0; i < V->rows; i++) {
        vec sums[4] = {{0}};
        double rest = 0;
        if (V->dtype == F32)
            DOT_ROW(float);
        else
            DOT_ROW(double);
        const vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        UNROLLED for (int lane = 0; lane < LANES; lane++) rest += sum[lane];
        out[i] = rest;
    }
}

/* Makes positive the first entry with |x| >= (1 - slack) max|x|. Returns whether that took a flip. */
static int orient(void *vector, Index count, double slack)
{
    real *x = vector, high = 0, low = 0; /* the largest sizes of each sign */
    const Index whole = count / LANES * LANES;
    if (whole) {
        vec highs = {0}, lows = {0};
        for (Index j = 0; j < whole; j += LANES)
            highs = larger(AT(x + j), highs), lows = larger(-AT(x + j), lows);
        for (int lane = 0; lane < LANES; lane++)
            high = highs[lane] > high ? highs[lane] : high, low = lows[lane] > low ? lows[lane] : low;
    }
    for (Index j = whole; j < count; j++)
        high = x[j] > high ? x[j] : high, low = -x[j] > low ? -x[j] : low;

    int flips = low > high;
    const real largest = flips ? low : high, rival = flips ? high : low;
    const double threshold = (1 - slack) * largest;
    if (rival > 0 && rival >= threshold) { /* entries of both signs count, so their order decides */
        Index first = 0;
        while (!(x[first] != 0 && fabs(x[first]) >= threshold))
            first++;
        flips = x[first] < 0;
    }
    if (flips)
        for (Index j = 0; j < count; j++)
            x[j] = 0 - x[j]; /* unlike -x, this leaves no negative zeros */
    return flips;
}
