/* Windows of columns that have NaN in their gaps. Every array has room for whole vectors, and `root`,
 * the square roots of the rows' weights, is padded with zeros. */

/* Runs the statement for each vector of rows, from row i, where `inside` marks the lanes that are rows.
 * It is compiled twice, so that whole vectors pay nothing for that. */
#define EACH_VECTOR(rows, ...)                          \
    do {                                                \
        Index i = 0;                                    \
        for (; i + LANES <= (rows); i += LANES) {       \
            const mask inside = ~(mask){0};             \
            __VA_ARGS__;                                \
        }                                               \
        if (i < (rows)) {                               \
            const mask inside = lanes_below(i, (rows)); \
            __VA_ARGS__;                                \
        }                                               \
    } while (0)

/* x where y has a value, and zero elsewhere. */
INLINE vec where_present(vec y, mask inside, vec x) { return (vec)((y == y) & inside & (mask)x); }

static PresentSums present_sums(const double *column, const double *root, Index rows)
{
    vec count = {0}, weight = {0}, total = {0}, squares = {0}, sizes = {0};
    EACH_VECTOR(rows, {
        const vec stored = AT(column + i), y = where_present(stored, inside, stored);
        const vec w = where_present(stored, inside, AT(root + i) * AT(root + i));
        count += where_present(stored, inside, splat(1));
        weight += w, total += w * y, squares += w * y * y, sizes += magnitude(y);
    });
    return (PresentSums){lane_sum(count), lane_sum(weight), lane_sum(total), lane_sum(squares), lane_sum(sizes)};
}

/* out += slope y + offset, where y has a value. */
static void add_present(const double *column, Index rows, double slope, double offset, double *out)
{
    EACH_VECTOR(rows, AT(out + i) += where_present(AT(column + i), inside, slope * AT(column + i) + offset));
}

/* out = root (y - shift + added), where a gap counts as `shift`. */
static void fill_gaps(const double *column, const double *root, Index rows, double shift, double added,
                      double *out)
{
    EACH_VECTOR(rows, {
        const vec y = AT(column + i);
        AT(out + i) = AT(root + i) * (where_present(y, inside, y - shift) + added);
    });
}

/* Two columns against n of U's from `left`. Past the last, it repeats that one. */
INLINE void present_dots_block(const int n, const double *const columns[2], const double shifts[2],
                               const Columns *U, Index left, double *out)
{
    const real *u[8];
    UNROLLED for (int v = 0; v < n; v++) u[v] = column_of(U, left + v, 0);
    vec sums[16] = {{0}};
    EACH_VECTOR(U->rows, {
        vec z[2];
        UNROLLED for (int c = 0; c < 2; c++)
            z[c] = where_present(AT(columns[c] + i), inside, AT(columns[c] + i) - shifts[c]);
        UNROLLED for (int v = 0; v < n; v++)
            UNROLLED for (int c = 0; c < 2; c++) sums[2 * v + c] += z[c] * AT(u[v] + i);
    });
    UNROLLED for (int s = 0; s < 2 * n; s += LANES) AT(out + 2 * left + s) = lane_sums(sums + s);
}

/* out[2 v + c] is the product of U's column v with columns[c] - shifts[c], which is zero in the gaps.
 * U is padded with zeros, and `out` has room for eight more of its columns. */
static void present_dots(const double *const columns[2], const double shifts[2], const Columns *U, double *out)
{
    enum { MOST = 6 }; /* twice as many sums fit in any set of registers */
    for (Index left = 0; left < U->cols; left += MOST)
        if (U->cols - left > MOST / 2)
            present_dots_block(MOST, columns, shifts, U, left, out);
        else
            present_dots_block(MOST / 2, columns, shifts, U, left, out);
}

/* G = root (K + E + E' - c 1' - 1 c') root, on and below the diagonal and padded with zeros, once this has
 * been called for each strip of LANES rows of E in turn. The strip starts at row `top`, and is cleared. */
static void fold_strip(double *strip, Index top, const Columns *K, const double *c, const double *root,
                       double *G, Index pitch)
{
    const Index rows = K->rows;
    for (Index j = top; j < rows; j += LANES) {
        vec block[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) block[r] = AT(strip + r * pitch + j);
        transpose(block);
        UNROLLED for (int r = 0; r < LANES; r++)
            AT(G + (j + r) * pitch + top) = AT(column_of(K, j + r, top)) + block[r];
    }
    for (Index i = top; i < top + LANES; i++, strip += pitch) {
        const real own_c = c[i], own_root = root[i];
        for (Index j = 0; j <= top; j += LANES) {
            const vec entries = AT(G + i * pitch + j) + AT(strip + j) - own_c - AT(c + j);
            const mask inside = lanes_below(j, i < rows ? rows : 0);
            AT(G + i * pitch + j) = choose(inside, own_root * AT(root + j) * entries, splat(0));
        }
        memset(strip, 0, pitch * sizeof(real));
    }
}

/* out += weight A A'v, reading A once. A's columns and v are padded with zeros to whole vectors. */
static void add_through(const Columns *A, const double *restrict v, double weight, double *restrict out)
{
    enum { AT_ONCE = 8 };
    const Index rows = A->rows;
    for (Index first = 0; first < A->cols; first += AT_ONCE) {
        const real *a[AT_ONCE];
        vec sums[AT_ONCE] = {{0}};
        real shares[AT_ONCE];
        UNROLLED for (int c = 0; c < AT_ONCE; c++) a[c] = column_of(A, first + c, 0);
        for (Index i = 0; i < rows; i += LANES)
            UNROLLED for (int c = 0; c < AT_ONCE; c++) sums[c] += AT(a[c] + i) * AT(v + i);
        UNROLLED for (int c = 0; c < AT_ONCE; c += LANES)
            AT(shares + c) = choose(lanes_below(first + c, A->cols), weight * lane_sums(sums + c), splat(0));
        for (Index i = 0; i < rows; i += LANES) {
            vec sum = AT(out + i);
            UNROLLED for (int c = 0; c < AT_ONCE; c++) sum += shares[c] * AT(a[c] + i);
            AT(out + i) = sum;
        }
    }
}
