/* Kernels that run down columns, so that a matrix with few of them still fills every lane. */

enum {
    COLUMN_RUN = 512, /* rows at a time */
    DOTS = REGISTERS / 8,
};

/* How far ahead to fetch each of four columns running, in values. */
typedef struct {
    Index by[4];
} Ahead;

INLINE Ahead every(Index ahead) { return (Ahead){{ahead, ahead, ahead, ahead}}; }

INLINE const real *column_of(const Columns *A, Index col, Index row)
{
    return (const real *)A->data + smaller(col, A->cols - 1) * A->pitch + row;
}

/* Lane i of the result is the sum of x[i]. */
INLINE vec lane_sums(vec x[LANES])
{
    UNROLLED for (int half = LANES / 2; half; half /= 2)
        UNROLLED for (int i = 0; i < half; i++)
            x[i] = SHUFFLE(x[i], x[i + half], ZIP(0)) + SHUFFLE(x[i], x[i + half], ZIP(LANES / 2));
    return x[0];
}

/* Four columns of A from `top`, against n of B from `left`. Past the last, it repeats that one. */
INLINE void dot_block(const int n, const Columns *A, Index top, const Columns *B, Index left, Index row,
                      Index rows, double *out, Index pitch, Ahead ahead)
{
    const real *a[4], *b[DOTS];
    UNROLLED for (int i = 0; i < 4; i++) a[i] = column_of(A, top + i, row);
    UNROLLED for (int v = 0; v < n; v++) b[v] = column_of(B, left + v, row);
    vec sums[16] = {{0}};
    const Index whole = rows / LANES * LANES;
    for (Index r = 0; r < whole; r += LANES) {
        vec x[4];
        UNROLLED for (int i = 0; i < 4; i++) 
            x[i] = AT(a[i] + r), prefetch_line(a[i] + r + ahead.by[i]);
        UNROLLED for (int v = 0; v < n; v++) {
            const vec y = AT(b[v] + r);
            UNROLLED for (int i = 0; i < 4; i++) sums[i * n + v] += x[i] * y;
        }
    }
    real totals[16];
    UNROLLED for (int s = 0; s < 4 * n; s += LANES) AT(totals + s) = lane_sums(sums + s);
    for (Index r = whole; r < rows; r++)
        EACH_SUM(4, n) totals[i * n + v] += a[i][r] * b[v][r];
    EACH_SUM(4, n)
        if (top + i < A->cols && left + v < B->cols)
            out[(top + i) * pitch + left + v] += totals[i * n + v];
}

static void inner_ahead(const Columns *A, const Columns *B, int lower, double *out, Index pitch, Ahead ahead)
{
    const Index run = B->cols * sizeof(real) > 512 ? COLUMN_RUN / 4 : COLUMN_RUN; /* B stays in cache */
    for (Index row = 0; row < A->rows; row += run) {
        const Index rows = smaller(run, A->rows - row);
        for (Index top = 0; top < A->cols; top += 4) {
            const Index cols = lower ? smaller(top + 4, B->cols) : B->cols;
            for (Index left = 0; left < cols; left += DOTS) {
                Ahead now; /* the first two blocks share the fetching, to keep memory busy for longer */
                UNROLLED for (int i = 0; i < 4; i++) now.by[i] = left == (cols > DOTS) * i % 2 * DOTS ? ahead.by[i] : 0;
                if (cols - left > 2)
                    dot_block(DOTS, A, top, B, left, row, rows, out, pitch, now);
                else
                    dot_block(2, A, top, B, left, row, rows, out, pitch, now);
            }
        }
    }
}

/* out += A'B, or just the blocks on and below its diagonal. */
static void inner(const Columns *A, const Columns *B, int lower, double *out, Index pitch)
{
    inner_ahead(A, B, lower, out, pitch, every(4 * A->pitch));
}

/* WIDEST vectors of rows of A, which are `pitch` apart, times m columns of W. */
INLINE void combine_block(const int m, const real *a, Index pitch, Index depth, const real *W, Index p,
                          Ahead ahead, vec *out)
{
    Sums sums;
    EACH_SUM(m, WIDEST) sums[i][v] = (vec){0};
    for (Index j = 0; j < depth; j++, a += pitch, W += p) {
        for (int line = 0; line < WIDEST * VECTOR_BYTES; line += CACHE_LINE)
            prefetch_line((const char *)(a + ahead.by[j % 4]) + line);
        multiply_once(m, WIDEST, FLOATS, sums, W, 1, a, LANES);
    }
    EACH_SUM(m, WIDEST) out[i * WIDEST + v] = sums[i][v];
}

static void combine_ahead(const Columns *A, const void *weights, Index p, const Columns *out, void *work,
                          int adds, Ahead first_ahead)
{
    enum { ROWS = WIDEST * LANES };
    const real *W = weights;
    vec *results = work;
    int is_triangular = 1;
    for (Index j = 1; j < A->cols && is_triangular; j++)
        for (Index c = 0; c < smaller(j, p); c++)
            is_triangular &= W[j * p + c] == 0;
    for (Index row = 0; row < A->rows; row += ROWS) {
        const Index rows = smaller(ROWS, A->rows - row);
        const real *a = column_of(A, 0, row);
        Index pitch = A->pitch;
        if (rows < ROWS) {
            real *padded = (real *)(results + p * WIDEST);
            memset(padded, 0, A->cols * ROWS * sizeof(real));
            for (Index j = 0; j < A->cols; j++)
                memcpy(padded + j * ROWS, a + j * pitch, rows * sizeof(real));
            a = padded, pitch = ROWS;
        }
        for (Index c = 0; c < out->cols; c += FEW) {
            const Ahead ahead = c ? every(0) : first_ahead;
            const Index left = out->cols - c;
            const Index depth = is_triangular ? smaller(c + FEW, A->cols) : A->cols;
            if (left > 4)
                combine_block(FEW, a, pitch, depth, W + c, p, ahead, results + c * WIDEST);
            else if (left > 2)
                combine_block(4, a, pitch, depth, W + c, p, ahead, results + c * WIDEST);
            else
                combine_block(2, a, pitch, depth, W + c, p, ahead, results + c * WIDEST);
        }
        for (Index c = 0; c < out->cols; c++) {
            real *column = (real *)column_of(out, c, row);
            const vec *result = results + c * WIDEST;
            if (rows < ROWS)
                for (Index i = 0; i < rows; i++)
                    column[i] = ((const real *)result)[i] + (adds ? column[i] : 0);
            else if (adds)
                UNROLLED for (int v = 0; v < WIDEST; v++) AT(column + v * LANES) += result[v];
            else
                UNROLLED for (int v = 0; v < WIDEST; v++) AT(column + v * LANES) = result[v];
        }
    }
}

/* out = A W, where `out` may be some of A's own columns. W is row-major, with p columns: a multiple
 * of 8. `work` has room for p + A->cols runs of WIDEST cache lines. */
static void combine(const Columns *A, const void *W, Index p, const Columns *out, void *work)
{
    combine_ahead(A, W, p, out, work, 0, every(2 * WIDEST * LANES));
}

/* T += A'B and G += A W. Between them, they fetch the rows that follow A's. */
static void both_products(const Columns *A, const Columns *B, double *T, const void *W, Index p,
                          const Columns *G, void *work)
{
    inner_ahead(A, B, 0, T, B->cols, (Ahead){{A->rows, A->rows, A->rows, 0}});
    combine_ahead(A, W, p, G, work, 1, (Ahead){{0, 0, 0, A->rows}});
}

/* Turns squares of contiguous rows into columns, and returns how many rows it could take. A square may
 * be wider than X, and then reads on into the next rows. */
INLINE Index transpose_rows(const Matrix *X, Index first, Index count, real *out, Index pitch)
{
    real staged[(RUN + 1) * 2 * LANES];
    const int in_place = is_real(X, X->col_stride);
    const int is_packed = X->cols <= 2 * LANES && X->row_stride == X->cols * X->col_stride;
    if (X->cols < 3 || X->row_stride < 2 * X->itemsize || !(in_place || is_packed))
        return 0;
    Index row = 0;
    for (; row + LANES <= smaller(count, X->rows - first - LANES / 2); row += LANES) {
        const char *source = X->data + (first + row) * X->row_stride;
        Index stride = X->row_stride;
        if (!in_place) {
            if (row % RUN == 0)
                convert(X, source, X->col_stride, smaller(RUN, count - row) * X->cols, staged);
            source = (const char *)(staged + row % RUN * X->cols), stride = X->cols * sizeof(real);
        }
        for (Index j = 0; j < X->cols; j += LANES) {
            vec square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] = AT(source + i * stride + j * sizeof(real));
            transpose(square);
            UNROLLED for (int c = 0; c < LANES; c++)
                if (j + c < X->cols)
                    AT(out + (j + c) * pitch + row) = square[c];
        }
    }
    return row;
}

/* Some rows of X, into out[i * row_step + j * col_step]. */
static void copy_columns(const Matrix *X, Index first, Index count, void *out, Index row_step, Index col_step)
{
    real staged[RUN];
    for (Index row = row_step == 1 ? transpose_rows(X, first, count, out, col_step) : 0; row < count; row += RUN)
        for (Index j = 0; j < X->cols; j++) {
            const Index rows = smaller(RUN, count - row);
            const char *source = X->data + (first + row) * X->row_stride + j * X->col_stride;
            real *column = (real *)out + row * row_step + j * col_step;
            convert(X, source, X->row_stride, rows, row_step == 1 ? column : staged);
            if (row_step != 1)
                _Pragma("GCC unroll 4") for (Index i = 0; i < rows; i++) column[i * row_step] = staged[i];
        }
}

/* As `load`, into a tile that holds each of X's few columns as a row. It has room for whole vectors. */
static void load_narrow(const Matrix *X, const Recipe *recipe, Index row, const Tile *tile)
{
    Recipe across = *recipe;
    across.transposed = 1;
    real *out = tile->data;
    copy_columns(X, row, tile->cols, out, 1, tile->row_step);
    for (Index i = 0; i < tile->cols; i += LANES)
        place(&across, 0, row + i, X->cols, tile->cols - i, (const char *)(out + i),
              tile->row_step * sizeof(real), out + i, tile->row_step);
}

INLINE void forward_dots_group(const int m, const int n, const Tile *tile, const Columns *W, real *T, Index p,
                               Lookahead *next)
{
    const real *w[4];
    UNROLLED for (int v = 0; v < n; v++) w[v] = column_of(W, v, 0);
    for (Index row = 0; row < tile->rows; row += m) {
        vec sums[16] = {{0}};
        for (Index j = 0; j < tile->cols; j += LANES) {
            look_ahead(next, m * n);
            EACH_SUM(m, n) sums[i * n + v] += AT(panel_of(tile, j) + (row + i) * LANES) * AT(w[v] + j);
        }
        real totals[16];
        UNROLLED for (int s = 0; s < m * n; s += LANES) AT(totals + s) = lane_sums(sums + s);
        EACH_SUM(m, n) if (v < W->cols) T[(row + i) * p + v] += totals[i * n + v];
    }
}

/* As `forward`, for up to four columns, which are padded with zeros to whole panels. */
static void forward_dots(const Tile *tile, const Columns *W, void *T, Index p, Lookahead *lookahead)
{
    Lookahead next = *lookahead;
    if (W->cols > 2)
        forward_dots_group(MANY / 4, 4, tile, W, T, p, &next);
    else
        forward_dots_group(MANY / 2, 2, tile, W, T, p, &next);
    *lookahead = next;
}
