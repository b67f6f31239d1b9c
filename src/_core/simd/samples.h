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

INLINE void blend_and_multiply(double keep, double *w, double take, const double *a, const double *next,
                               vec *along, vec *squares)
{
    const vec blended = keep * AT(w) + take * AT(a), x = AT(next);
    AT(w) = blended;
    *along += blended * x;
    *squares += x * x;
}

/* w = keep w + take a. In the same sweep it finds next'next, and next'w, which it returns. */
static double blend_and_dot(double keep, double *w, double take, const double *a, const double *next,
                            Index count, double *next_squares)
{
    enum { CHAINS = 4 }; /* sums side by side, so that no addition waits for the last */
    vec along = {0}, squares = {0};
    Index j = 0;
    if (count >= 2 * CHAINS * LANES) {
        vec alongs[CHAINS] = {{0}}, all_squares[CHAINS] = {{0}};
        for (; j + CHAINS * LANES <= count; j += CHAINS * LANES)
            UNROLLED for (int c = 0; c < CHAINS; c++) {
                const Index at = j + c * LANES;
                blend_and_multiply(keep, w + at, take, a + at, next + at, alongs + c, all_squares + c);
            }
        UNROLLED for (int c = 0; c < CHAINS; c++) along += alongs[c], squares += all_squares[c];
    }
    for (; j < count; j += LANES)
        blend_and_multiply(keep, w + j, take, a + j, next + j, &along, &squares);
    *next_squares = lane_sum(squares);
    return lane_sum(along);
}
