/* What the per-sample loops inline where a call to BLAS would cost more than its arithmetic.
 * Vectors are padded with zeros to whole cache lines. */

static double short_dot(const double *x, const double *y, Index count)
{
    return dot_product(x, y, count);
}

static void short_axpy(double a, const double *restrict x, double *restrict y, Index count)
{
    for (Index j = 0; j < count; j += LANES)
        AT(y + j) += a * AT(x + j);
}

/* sums = w'w, w'g, g'g. */
static void inner_products(const double *w, const double *g, Index count, double sums[3])
{
    vec ww = {0}, wg = {0}, gg = {0};
    for (Index j = 0; j < count; j += LANES) {
        ww += AT(w + j) * AT(w + j);
        wg += AT(w + j) * AT(g + j);
        gg += AT(g + j) * AT(g + j);
    }
    sums[0] = lane_sum(ww), sums[1] = lane_sum(wg), sums[2] = lane_sum(gg);
}

/* w = keep w + take g, and `moved` is the change. */
static void blend(double keep, double *w, double take, const double *g, double *moved, Index count)
{
    for (Index j = 0; j < count; j += LANES) {
        const vec next = keep * AT(w + j) + take * AT(g + j);
        AT(moved + j) = next - AT(w + j);
        AT(w + j) = next;
    }
}

/* Row order[i] of X, through the recipe but for its root, into row i of a row-major tile. */
static void load_sample(const Matrix *X, const Recipe *recipe, const int64_t *order, const Tile *tile)
{
    const Index cols = tile->cols, step = tile->row_step, whole = cols / LANES * LANES;
    real *out = tile->data;
    const int in_place = is_real(X, X->col_stride) && cols >= LANES;
    for (Index i = 0; i < tile->rows; i++) {
        const char *row = X->data + order[i] * X->row_stride;
        if (!in_place) {
            convert(X, row, X->col_stride, cols, out + i * step);
            continue;
        }
        for (Index j = 0; j < whole; j += LANES)
            AT(out + i * step + j) = AT((const real *)row + j);
        AT(out + i * step + cols - LANES) = AT((const real *)row + cols - LANES);
    }
    Recipe unweighted = *recipe;
    unweighted.root = NULL;
    if (recipe->pivot || recipe->factor || recipe->fill)
        for (Index j = 0; j < cols; j += LANES)
            place(&unweighted, 0, j, tile->rows, cols - j, (const char *)(out + j),
                  step * sizeof(real), out + j, step);
}
