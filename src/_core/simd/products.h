/* Products with a tile held in panels. All of them run one micro-kernel: broadcast an entry of the
 * tile against up to WIDEST vectors of the other factor, with the sums kept in registers. */

enum {
    WIDEST = 3,
    FEW = REGISTERS / 4,  /* broadcasts per step against several vectors */
    MANY = REGISTERS / 2, /* and against one */
    FEW_COLUMNS = FEW < LANES ? FEW : LANES,
    MANY_COLUMNS = MANY < LANES ? MANY : LANES,
    STEPS = WORD_ROWS / WORD_RUNS, /* in a run: between two calls to look_ahead */
};

typedef vec Sums[MANY][WIDEST];

INLINE void look_ahead(Lookahead *next, Index multiplies)
{
    for (next->credit += multiplies * next->rate; next->credit > 0; next->credit -= 1 << 16) {
        if (next->offset >= next->run_bytes) {
            if (next->runs <= 1) {
                *next = (Lookahead){0};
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

INLINE vec splat_bits(real_bits word) { return (vec)((mask){0} + word); }

/* sums[i][v] += a[i a_i] b[v b_v], for i < m and v < n. */
INLINE void multiply_once(const int m, const int n, const Arithmetic kind, Sums sums, const real *a,
                          Index a_i, const real *b, Index b_v)
{
    vec row[WIDEST];
    UNROLLED for (int v = 0; v < n; v++) row[v] = AT(b + v * b_v);
    EACH_SUM(m, n) {
        if (kind != FLOATS)
            sums[i][v] = dot(kind, sums[i][v], splat_bits(((const real_bits *)a)[i * a_i]), row[v]);
        else
            sums[i][v] = multiply_add(sums[i][v], splat(a[i * a_i]), row[v]);
    }
}

/* The same, `depth` times, as a moves by a_k and b by b_k. That is most often `usual` times. */
INLINE void multiply(const int m, const int n, const Arithmetic kind, Sums sums, Index depth,
                     const int usual, const real *a, Index a_i, Index a_k, const real *b, Index b_v,
                     Index b_k)
{
    /* AVX2's steps are so short that counting them would take a sixth of the instructions. */
    if (VECTOR_BYTES == 32 && depth == usual)
        UNROLLED for (int k = 0; k < usual; k++, a += a_k, b += b_k)
            multiply_once(m, n, kind, sums, a, a_i, b, b_v);
    else
        _Pragma("GCC unroll 1") for (Index k = 0; k < depth; k++, a += a_k, b += b_k)
            multiply_once(m, n, kind, sums, a, a_i, b, b_v);
}

/* sums = (m columns of a panel)' b, over the panel's rows. Where b has a bias, each column's
 * `starts` take it off again. */
INLINE void multiply_down(const int m, const int n, const Arithmetic kind, Sums sums, Index rows,
                          const real *a, const int32_t *starts, const real *b, Index b_v, Index b_k,
                          Lookahead *next)
{
    const int starts_once = DOT_BIAS(kind) && !IN_HALVES(kind);
    EACH_SUM(m, n) sums[i][v] = splat_bits(starts_once ? starts[i * WORD_RUNS] : 0);
    Index k = 0; /* there is always a row, and knowing so spares GCC's registers */
    do {
        look_ahead(next, STEPS * m * n);
        Sums in_halves;
        if (IN_HALVES(kind))
            EACH_SUM(m, n) in_halves[i][v] = splat_bits(starts[i * WORD_RUNS + k / STEPS]);
        multiply(m, n, kind, IN_HALVES(kind) ? in_halves : sums, smaller(STEPS, rows - k), STEPS,
                 a + k * LANES, 1, LANES, b + k * b_k, b_v, b_k);
        if (IN_HALVES(kind))
            EACH_SUM(m, n) {
                sums[i][v] = (vec)((mask)sums[i][v] + (mask)widened(in_halves[i][v]));
                __asm__("" : "+m"(sums[i][v])); /* which leaves the registers to the halves */
            }
    } while ((k += STEPS) < rows);
}

/* How many of the remaining vectors to take at once: four go as two and two. */
INLINE Index group_of(Index vectors) { return vectors == 4 ? 2 : smaller(vectors, WIDEST); }

/* Calls `body` with its register block's shape as constants. */
#define WITH_SHAPE(n, many, few, body, ...)                \
    ((n) == 1   ? body(many, 1, __VA_ARGS__)               \
     : (n) == 2 ? body(few, 2, __VA_ARGS__)                \
                : body(few, 3, __VA_ARGS__))

INLINE void forward_group(const int m, const int n, const Tile *tile, const real *W, Index pitch,
                          real *T, Index p, Lookahead *next)
{
    for (Index row = 0; row < tile->rows; row += m) {
        Sums sums;
        EACH_SUM(m, n) sums[i][v] = (vec){0};
        for (Index j = 0; j < tile->cols; j += LANES) {
            look_ahead(next, LANES * m * n);
            multiply(m, n, FLOATS, sums, smaller(LANES, tile->cols - j), LANES,
                     panel_of(tile, j) + row * LANES, LANES, 1, W + j * pitch, LANES, pitch);
        }
        EACH_SUM(m, n) AT(T + (row + i) * p + v * LANES) += sums[i][v];
    }
}

/* T += tile W, in the first `live` columns or a few more. W is cols x p, and T has the tile's rows
 * rounded up to ROW_GROUP. */
static void forward(const Tile *tile, const void *W, void *T, Index p, Index live, Lookahead *lookahead)
{
    Lookahead next = *lookahead;
    /* The rows of a wide W would crowd into a few sets of the cache, so each group is copied. */
    const int packs = p > WIDE_PRODUCT && tile->cols <= PACKED_SLAB;
    _Alignas(CACHE_LINE) real copy[PACKED_SLAB * WIDEST * LANES];
    for (Index c = 0, n; c < live; c += n * LANES) {
        n = group_of((live - c + LANES - 1) / LANES);
        const real *group = (const real *)W + c;
        for (Index j = 0; packs && j < tile->cols; j++)
            UNROLLED for (int v = 0; v < WIDEST; v++)
                if (v < n)
                    AT(copy + (j * n + v) * LANES) = AT(group + j * p + v * LANES);
        WITH_SHAPE(n, MANY, FEW, forward_group, tile, packs ? copy : group, packs ? n * LANES : p,
                   (real *)T + c, p, &next);
    }
    *lookahead = next;
}

INLINE void backward_group(const int m, const int n, const real *panel, Index rows, const real *T,
                           real *G, Index p, Lookahead *next)
{
    for (Index col = 0; col < LANES; col += m) {
        Sums sums;
        multiply_down(m, n, FLOATS, sums, rows, panel + col, NULL, T, LANES, p, next);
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

/* out += sum, in float64; integers are multiplied by their row's step and their columns' steps.
 * It goes a register at a time, since GCC passes any longer vector through the stack. */
INLINE void add_to_gram(const Arithmetic kind, vec sum, const double *steps, Index row, Index col,
                        double *out)
{
    enum { DOUBLES = VECTOR_BYTES / sizeof(double) };
    typedef VECTOR(double, DOUBLES) doubles;
    union { vec whole; real floats[LANES]; real_bits integers[LANES]; } stored = {sum};
    __asm__("" : "+m"(stored)); /* or GCC picks the lanes out of the register one by one */
    UNROLLED for (int first = 0; first < LANES; first += DOUBLES) {
        doubles part = {0};
        UNROLLED for (int lane = 0; lane < DOUBLES; lane++)
            part[lane] = kind == FLOATS ? (double)stored.floats[first + lane] : stored.integers[first + lane];
        if (kind == FLOATS)
            *(doubles *)(out + first) += part;
        else
            *(doubles *)(out + first) += part * steps[row] * *(const doubles *)(steps + col + first);
    }
}

/* One panel, from column `top`, against the n `panels` from column `left`. */
INLINE void gram_group(const int m, const int n, const Arithmetic kind, const Rounded *Y, Index top,
                       Index left, const Tile *panels, Index run, double *G, Index pitch, Lookahead *next)
{
    const Tile *tile = &Y->words;
    const double *steps = Y->steps;
    for (Index row = top; row < smaller(top + LANES, tile->cols); row += m) {
        double *out = G + row * pitch + left;
        for (int i = 0; i < m; i++)
            for (int c = 0; c < n * LANES; c += CACHE_LINE / sizeof(double))
                prefetch_line(out + i * pitch + c);
        Index first = 0;
        do {
            Sums sums;
            multiply_down(m, n, kind, sums, kind == FLOATS ? smaller(run, tile->rows - first) : tile->rows,
                          panel_of(tile, top) + first * LANES + row - top,
                          DOT_BIAS(kind) ? Y->starts + row * WORD_RUNS : NULL,
                          (const real *)panels->data + first * LANES, panels->panel_step, LANES, next);
            EACH_SUM(m, n)
                add_to_gram(kind, sums[i][v], steps, row + i, left + v * LANES, out + i * pitch + v * LANES);
        } while (kind == FLOATS && (first += run) < tile->rows);
    }
}

/* G += Y'Y in a cell, on and below the diagonal. G is square, padded to whole panels. */
INLINE void lower_gram(const Arithmetic kind, const Rounded *Y, const Cell *cell, Index run, double *G,
                       Index pitch, Lookahead *lookahead)
{
    /* Twelve sums, three vectors and a broadcast leave none of 16 registers for the products. */
    const int widest = kind != FLOATS && DOT_TAKES_A_REGISTER && REGISTERS == 16 ? 2 : WIDEST;
    enum { BIASED_STEP = (WORD_ROWS + 1) * LANES }; /* with a spare row, as the tile has */
    _Alignas(CACHE_LINE) real biased[WIDEST * BIASED_STEP];
    const Tile *tile = &Y->words;
    Lookahead next = *lookahead;
    for (Index left = cell->left; left < smaller(cell->right, tile->cols); left += widest * LANES) {
        Tile panels = {panel_of(tile, left), tile->rows, smaller(widest * LANES, tile->cols - left),
                       LANES, tile->panel_step};
        if (DOT_BIAS(kind)) {
            for (Index v = 0; v * LANES < panels.cols; v++) {
                const bytes *words = (const bytes *)panel_of(&panels, v * LANES);
                for (Index k = 0; k < panels.rows; k++)
                    AT(biased + v * BIASED_STEP + k * LANES) = (vec)(words[k] + (uint8_t)DOT_BIAS(kind));
            }
            panels.data = biased, panels.panel_step = BIASED_STEP;
        }
        for (Index top = left > cell->top ? left : cell->top; top < smaller(cell->bottom, tile->cols); top += LANES) {
            const Index n = smaller((top - left) / LANES + 1, widest);
            WITH_SHAPE(n, MANY_COLUMNS, FEW_COLUMNS, gram_group, kind, Y, top, left, &panels, run, G,
                       pitch, &next);
        }
    }
    *lookahead = next;
}

/* Only `run` rows at a time are summed in the working precision. */
static void gram(const Tile *tile, const Cell *cell, Index run, double *G, Index pitch, Lookahead *next)
{
    lower_gram(FLOATS, &(Rounded){.words = *tile}, cell, run, G, pitch, next);
}
