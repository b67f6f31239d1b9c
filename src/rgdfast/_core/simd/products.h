/* Products with a tile held in panels. All of them run one micro-kernel: broadcast an entry of the
 * tile against up to WIDEST vectors of the other factor, with the sums kept in registers. */

enum {
    WIDEST = 3,
    FEW = REGISTERS / 4,  /* broadcasts per step against several vectors */
    MANY = REGISTERS / 2, /* and against one */
    FEW_COLUMNS = FEW < LANES ? FEW : LANES,
    MANY_COLUMNS = MANY < LANES ? MANY : LANES,
    STEPS = 16,           /* between two calls to look_ahead */
};

typedef vec Sums[MANY][WIDEST];

INLINE void look_ahead(Lookahead *next, Index multiplies)
{
    for (next->credit += multiplies * next->rate; next->credit > 0; next->credit -= 1 << 16) {
        if (next->offset >= next->run_bytes) {
            if (next->runs <= 1) {
                *next = next->then ? *next->then : (Lookahead){0};
                return;
            }
            next->runs--;
            next->run_start += next->run_stride;
            next->offset = 0;
        }
        prefetch_line(next->run_start + next->offset);
        next->offset += CACHE_LINE;
    }
}

#define EACH_SUM(m, n) \
    UNROLLED for (int i = 0; i < (m); i++) UNROLLED for (int v = 0; v < (n); v++)

/* sums[i][v] += sum over k < depth of a[i a_i + k a_k] b[v b_v + k b_k], for i < m and v < n. */
INLINE void multiply(const int m, const int n, const Arithmetic kind, Sums sums, Index depth,
                     const real *a, Index a_i, Index a_k, const real *b, Index b_v, Index b_k)
{
    _Pragma("GCC unroll 1") for (Index k = 0; k < depth; k++, a += a_k, b += b_k) {
        vec row[WIDEST];
        UNROLLED for (int v = 0; v < n; v++) {
            row[v] = AT(b + v * b_v);
            if (kind != FLOATS && DOT_BIAS(kind))
                row[v] = (vec)((mask)row[v] ^ (real_bits)0x80808080);
        }
        EACH_SUM(m, n) {
            if (kind != FLOATS)
                sums[i][v] = dot(kind, sums[i][v], (vec)((mask){0} + ((const real_bits *)a)[i * a_i]), row[v]);
            else
                sums[i][v] += a[i * a_i] * row[v];
        }
    }
}

/* sums = (m columns of a panel)' b, over the panel's rows. */
INLINE void multiply_down(const int m, const int n, const Arithmetic kind, Sums sums, Index rows,
                          const real *a, const real *b, Index b_v, Index b_k, Lookahead *next)
{
    EACH_SUM(m, n) sums[i][v] = (vec){0};
    for (Index k = 0; k < rows; k += STEPS) {
        look_ahead(next, STEPS * m * n);
        multiply(m, n, kind, sums, smaller(STEPS, rows - k), a + k * LANES, 1, LANES,
                 b + k * b_k, b_v, b_k);
    }
}

/* How many of the remaining vectors to take at once: four go as two and two. */
INLINE Index group_of(Index vectors) { return vectors == 4 ? 2 : smaller(vectors, WIDEST); }

/* Calls `body` with its register block's shape as constants. */
#define WITH_SHAPE(n, many, few, body, ...)                \
    ((n) == 1   ? body(many, 1, __VA_ARGS__)               \
     : (n) == 2 ? body(few, 2, __VA_ARGS__)                \
                : body(few, 3, __VA_ARGS__))

INLINE void forward_group(const int m, const int n, const Tile *tile, const real *W, real *T,
                          Index p, Lookahead *next)
{
    for (Index row = 0; row < tile->rows; row += m) {
        Sums sums;
        EACH_SUM(m, n) sums[i][v] = (vec){0};
        for (Index j = 0; j < tile->cols; j += LANES) {
            look_ahead(next, LANES * m * n);
            multiply(m, n, FLOATS, sums, smaller(LANES, tile->cols - j), panel_of(tile, j) + row * LANES,
                     LANES, 1, W + j * p, LANES, p);
        }
        EACH_SUM(m, n) AT(T + (row + i) * p + v * LANES) += sums[i][v];
    }
}

/* T += tile W, in the first `live` columns or a few more. W is cols x p, and T has the tile's rows
 * rounded up to ROW_GROUP. */
static void forward(const Tile *tile, const void *W, void *T, Index p, Index live, Lookahead *lookahead)
{
    Lookahead next = *lookahead;
    for (Index c = 0, n; c < live; c += n * LANES) {
        n = group_of((live - c + LANES - 1) / LANES);
        WITH_SHAPE(n, MANY, FEW, forward_group, tile, (const real *)W + c, (real *)T + c, p, &next);
    }
    *lookahead = next;
}

INLINE void backward_group(const int m, const int n, const real *panel, Index rows, const real *T,
                           real *G, Index p, Lookahead *next)
{
    for (Index col = 0; col < LANES; col += m) {
        Sums sums;
        multiply_down(m, n, FLOATS, sums, rows, panel + col, T, LANES, p, next);
        EACH_SUM(m, n) AT(G + (col + i) * p + v * LANES) += sums[i][v];
    }
}

/* G += tile'T. G has the tile's columns rounded up to whole panels. */
static void backward(const Tile *tile, const void *T, void *G, Index p, Lookahead *lookahead)
{
    Lookahead next = *lookahead;
    for (Index j = 0; j < tile->cols; j += LANES)
        for (Index c = 0, n; c < p; c += n * LANES) {
            n = group_of((p - c) / LANES);
            WITH_SHAPE(n, MANY_COLUMNS, FEW_COLUMNS, backward_group, panel_of(tile, j), tile->rows,
                       (const real *)T + c, (real *)G + j * p + c, p, &next);
        }
    *lookahead = next;
}

/* One panel, from column `top`, against n panels from column `left`. */
INLINE void gram_group(const int m, const int n, const Arithmetic kind, const Tile *tile, Index top,
                       Index left, const double *steps, const int32_t *totals, double *G,
                       Index pitch, Lookahead *next)
{
    typedef VECTOR(double, LANES) wide;
    for (Index row = top; row < smaller(top + LANES, tile->cols); row += m) {
        double *out = G + row * pitch + left;
        for (int i = 0; i < m; i++)
            for (int c = 0; c < n * LANES; c += CACHE_LINE / sizeof(double))
                prefetch_line(out + i * pitch + c);
        Sums sums;
        multiply_down(m, n, kind, sums, tile->rows, panel_of(tile, top) + row - top,
                      panel_of(tile, left), tile->panel_step, LANES, next);
        EACH_SUM(m, n) {
            wide *entries = (wide *)(out + i * pitch + v * LANES);
            if (kind != FLOATS)
                *entries += __builtin_convertvector(difference(sums[i][v], DOT_BIAS(kind) * (uint32_t)totals[row + i]), wide) *
                            steps[row + i] * *(const wide *)(steps + left + v * LANES);
            else
                *entries += __builtin_convertvector(sums[i][v], wide);
        }
    }
}

/* G += tile'tile on and below the diagonal. G is square, padded to whole panels. */
INLINE void lower_gram(const Arithmetic kind, const Tile *tile, const double *steps,
                       const int32_t *totals, double *G, Index pitch, Lookahead *lookahead)
{
    Lookahead next = *lookahead;
    for (Index left = 0; left < tile->cols; left += WIDEST * LANES)
        for (Index top = left; top < tile->cols; top += LANES) {
            const Index n = smaller((top - left) / LANES + 1, WIDEST);
            WITH_SHAPE(n, MANY_COLUMNS, FEW_COLUMNS, gram_group, kind, tile, top, left, steps,
                       totals, G, pitch, &next);
        }
    *lookahead = next;
}

static void gram(const Tile *tile, double *G, Index pitch, Lookahead *next)
{
    lower_gram(FLOATS, tile, NULL, NULL, G, pitch, next);
}
