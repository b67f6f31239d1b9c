/* Rows drawn in any order: loading them, and a mini-batch's gradient. The processor cannot guess
 * which row comes next, so each loop here asks for the memory of later rows as it goes. */

INLINE const char *drawn_row(const Drawn *rows, Index i)
{
    return rows->X->data + rows->order[smaller(i, rows->count - 1)] * rows->X->row_stride;
}

INLINE vec centred(const char *row, const Index itemsize, const real *pivot, const real *factor, Index j)
{
    typedef VECTOR(float, LANES) floats;
    const char *values = row + j * itemsize;
    vec x;
    if (itemsize == sizeof(real))
        x = AT(values);
    else
        x = __builtin_convertvector(*(const floats *)values, vec);
    if (pivot)
        x -= AT(pivot + j);
    if (factor)
        x *= AT(factor + j);
    return x;
}

/* out = (row - pivot) factor, for a row of at least LANES values. It may be `out` itself. */
INLINE void centre_row(const char *row, const Index itemsize, const char *later, const Recipe *recipe,
                       Index cols, real *out)
{
    const real *pivot = recipe->pivot, *factor = recipe->factor;
    const vec last = centred(row, itemsize, pivot, factor, cols - LANES);
    for (Index j = 0; j < cols - LANES; j += LANES) {
        prefetch_line(later + j * itemsize);
        AT(out + j) = centred(row, itemsize, pivot, factor, j);
    }
    prefetch_line(later + (cols - LANES) * itemsize);
    prefetch_line(later + cols * itemsize - 1);
    AT(out + cols - LANES) = last;
}

/* The drawn rows from `first` on, through the recipe, into a row-major tile whose padding is zero. */
static void load_sample(const Drawn *rows, Index first, const Tile *tile)
{
    const Matrix *X = rows->X;
    const Index cols = tile->cols, step = tile->row_step;
    Recipe recipe = *rows->recipe;
    const real *root = recipe.root;
    recipe.root = NULL;
    const int by_rows = !recipe.fill && cols >= LANES, changes = recipe.pivot || recipe.factor || recipe.fill;
    const int is_contiguous = X->col_stride == X->itemsize;
    real *const data = tile->data;

    for (Index i = 0; i < tile->rows; i++) {
        const char *row = drawn_row(rows, first + i), *later = drawn_row(rows, first + i + rows->ahead);
        real *out = data + i * step;
        if (by_rows && is_real(X, X->col_stride)) {
            centre_row(row, sizeof(real), later, &recipe, cols, out);
        } else if (by_rows && is_contiguous && X->dtype == F32 && !X->swapped) {
            centre_row(row, sizeof(float), later, &recipe, cols, out);
        } else {
            if (is_contiguous)
                for (Index offset = 0; offset < cols * X->itemsize + CACHE_LINE - 1; offset += CACHE_LINE)
                    prefetch_line(later + offset);
            convert(X, row, X->col_stride, cols, out);
            if (by_rows && changes)
                centre_row((const char *)out, sizeof(real), (const char *)out, &recipe, cols, out);
        }
    }
    if (!by_rows && changes)
        for (Index j = 0; j < cols; j += LANES)
            place(&recipe, 0, j, tile->rows, cols - j, (const char *)(data + j), step * sizeof(real),
                  data + j, step);
    if (root)
        for (Index i = 0; i < tile->rows; i++) {
            const vec own = splat(root[rows->order[first + i]]);
            for (real *out = data + i * step; out < data + i * step + cols; out += LANES)
                AT(out) = choose(own != 0, own * AT(out), own);
        }
}

/* The cache lines of the drawn rows from `row` up to `stop`, to be asked for one at a time. */
typedef struct {
    const Drawn *rows;
    Index row, stop;
    const char *line, *end;
} Upcoming;

INLINE void fetch_a_line(Upcoming *next)
{
    if (next->line >= next->end) {
        if (next->row >= next->stop)
            return;
        next->line = drawn_row(next->rows, next->row++);
        next->end = next->line + next->rows->X->cols * next->rows->X->itemsize + CACHE_LINE - 1;
    }
    prefetch_line(next->line);
    next->line += CACHE_LINE;
}

/* T = weight (SAMPLE_GROUP rows) (n vectors)'. T's rows are p apart, and the others `pitch` apart. */
INLINE void project_group(const int n, const real *rows, const real *V, Index cols, Index pitch, real weight,
                          real *T, Index p, Upcoming *next)
{
    vec sums[16] = {{0}};
    for (Index j = 0; j < cols; j += LANES) {
        if (j * sizeof(real) % (2 * CACHE_LINE) == 0) /* half of the fetching is left to `spread_group` */
            fetch_a_line(next);
        vec x[SAMPLE_GROUP];
        UNROLLED for (int i = 0; i < SAMPLE_GROUP; i++) x[i] = AT(rows + i * pitch + j);
        UNROLLED for (int v = 0; v < n; v++) {
            const vec y = AT(V + v * pitch + j);
            UNROLLED for (int i = 0; i < SAMPLE_GROUP; i++) sums[i * n + v] += x[i] * y;
        }
    }
    real totals[16];
    UNROLLED for (int s = 0; s < SAMPLE_GROUP * n; s += LANES) AT(totals + s) = weight * lane_sums(sums + s);
    UNROLLED for (int i = 0; i < SAMPLE_GROUP; i++) memcpy(T + i * p, totals + i * n, n * sizeof(real));
}

/* G += T'rows, for m columns of T and SAMPLE_RUN vectors along the rows. */
INLINE void spread_group(const int m, const real *rows, Index count, Index pitch, const real *T, Index p,
                         real *G, Upcoming *next)
{
    vec sums[8][SAMPLE_RUN];
    EACH_SUM(m, SAMPLE_RUN) sums[i][v] = (vec){0};
    _Pragma("GCC unroll 1") for (Index row = 0; row < count; row++, rows += pitch, T += p) {
        fetch_a_line(next);
        vec x[SAMPLE_RUN];
        UNROLLED for (int v = 0; v < SAMPLE_RUN; v++) x[v] = AT(rows + v * LANES);
        EACH_SUM(m, SAMPLE_RUN) sums[i][v] += T[i] * x[v];
    }
    EACH_SUM(m, SAMPLE_RUN) AT(G + i * pitch + v * LANES) += sums[i][v];
}

INLINE double tile_squares(const Tile *tile)
{
    double total = 0;
    for (Index i = 0; i < tile->rows; i++) {
        const real *row = (const real *)tile->data + i * tile->row_step;
        vec sum = {0};
        for (Index j = 0; j < tile->cols; j += LANES)
            sum += AT(row + j) * AT(row + j);
        total += lane_sum(sum);
    }
    return total;
}

/* G += weight sum (V a) a', over the part's rows a. */
static void sample_gradient(const Drawn *rows, const Columns *V, double weight, BatchPart *part)
{
    enum { WIDE = REGISTERS == 32 };
    const Index cols = V->rows, p = V->cols, pitch = V->pitch;
    const real *vectors = V->data;
    real *const loaded = part->tile, *const T = part->T, *const G = part->G;
    for (Index first = part->first; first < part->stop; first += part->height) {
        const Index count = smaller(part->height, part->stop - first);
        const Index following = first + count < part->stop ? first + count : part->then;
        Upcoming next = {rows, following, smaller(following + part->height, rows->count), NULL, NULL};
        if (rows->X->col_stride != rows->X->itemsize)
            next.stop = 0;

        for (Index i = 0; i < count; i += SAMPLE_GROUP) {
            const Tile group = {loaded + i * pitch, smaller(SAMPLE_GROUP, count - i), cols, pitch, LANES};
            load_sample(rows, first + i, &group);
            if (part->measures)
                part->squares += tile_squares(&group);
            Index c = 0;
            for (; WIDE && c + 4 <= p; c += 4)
                project_group(4, group.data, vectors + c * pitch, cols, pitch, weight, T + i * p + c, p, &next);
            for (; c < p; c += 2)
                project_group(2, group.data, vectors + c * pitch, cols, pitch, weight, T + i * p + c, p, &next);
        }
        for (Index j = 0; j < cols; j += SAMPLE_RUN * LANES)
            for (Index c = 0, m; c < p; c += m) {
                real *out = G + c * pitch + j;
                m = smaller(p - c, WIDE ? 8 : 4);
                if (WIDE && m == 8)
                    spread_group(8, loaded + j, count, pitch, T + c, p, out, &next);
                else if (WIDE && m == 6)
                    spread_group(6, loaded + j, count, pitch, T + c, p, out, &next);
                else if (m == 4)
                    spread_group(4, loaded + j, count, pitch, T + c, p, out, &next);
                else
                    spread_group(2, loaded + j, count, pitch, T + c, p, out, &next);
            }
    }
}
