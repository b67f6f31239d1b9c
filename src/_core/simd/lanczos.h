/* The product in each step of Lanczos on one vector. */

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
