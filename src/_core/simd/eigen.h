/* The top eigenpairs of a small symmetric matrix: Householder reduction to a tridiagonal T, then
 * multisection and inverse iteration, with one eigenpair in each vector lane. */

INLINE real dot_product(const real *x, const real *y, Index count)
{
    vec sum = {0};
    for (Index j = 0; j < count; j += LANES)
        sum += AT(x + j) * AT(y + j);
    return lane_sum(sum);
}

/* A -= u w' + w u', then p = A v, in one sweep of the blocks on and below the diagonal. */
INLINE void update_and_multiply(real *A, Index pitch, Index size, const real *restrict u,
                                const real *restrict w, const real *restrict v, real *restrict p)
{
    for (Index top = 0; top < size; top += LANES) {
        real *rows = A + top * pitch;
        vec across[LANES] = {{0}}, down = {0};
        for (Index j = 0; j < top; j += LANES) {
            const vec uj = AT(u + j), wj = AT(w + j), vj = AT(v + j);
            vec pj = AT(p + j);
            UNROLLED for (int r = 0; r < LANES; r++) {
                vec a = AT(rows + r * pitch + j) - u[top + r] * wj - w[top + r] * uj;
                AT(rows + r * pitch + j) = a;
                across[r] += a * vj;
                pj += a * v[top + r];
            }
            AT(p + j) = pj;
        }
        transpose(across);
        UNROLLED for (int r = 0; r < LANES; r++) {
            vec a = AT(rows + r * pitch + top) - u[top + r] * AT(w + top) - w[top + r] * AT(u + top);
            AT(rows + r * pitch + top) = a;
            down += a * v[top + r] + across[r];
        }
        AT(p + top) = down;
    }
}

/* Adds to p the part of A v that comes from rows `start` to `stop` of A's lower triangle. `start` is a
 * multiple of LANES, or `stop`. Up to the next multiple after `stop`, A is finite and v is zero. */
static void symmetric_rows(const double *A, Index pitch, Index start, Index stop, const double *restrict v,
                           double *restrict p)
{
    for (Index top = start; top < stop; top += LANES) {
        const real *rows = A + top * pitch;
        vec across[LANES] = {{0}};
        for (Index j = 0; j < top; j += LANES) {
            const vec vj = AT(v + j);
            vec pj = AT(p + j);
            UNROLLED for (int r = 0; r < LANES; r++) {
                const vec a = AT(rows + r * pitch + j);
                across[r] += a * vj;
                pj += a * v[top + r];
            }
            AT(p + j) = pj;
        }
        vec down = AT(p + top);
        UNROLLED for (int r = 0; r < LANES; r++) {
            const mask a = (mask)AT(rows + r * pitch + top);
            across[r] += (vec)(a & lanes_below(0, r + 1)) * AT(v + top);
            down += (vec)(a & lanes_below(0, r)) * v[top + r];
        }
        AT(p + top) = down + lane_sums(across);
    }
}

/* Leaves in row i the v of the reflector I - v v' that cleared it. T has the diagonal a, and b[i]
 * between i - 1 and i. `work` is four zeroed rows. */
static void tridiagonalise(real *A, Index n, Index pitch, real *a, real *b, real *work)
{
    real *u = work, *w = u + pitch, *p = w + pitch;
    for (Index i = n - 1; i >= 0; i--) {
        real *v = A + i * pitch;
        const real ui = u[i], wi = w[i];
        a[i] = v[i] - 2 * ui * wi;
        const real last = i ? v[i - 1] - ui * w[i - 1] - wi * u[i - 1] : 0;
        vec squares = {0};
        for (Index j = 0; j <= i; j += LANES) {
            const mask live = lanes_below(j, i);
            const vec x = (vec)(live & (mask)(AT(v + j) - ui * AT(w + j) - wi * AT(u + j)));
            AT(u + j) = (vec)(live & (mask)AT(u + j));
            AT(w + j) = (vec)(live & (mask)AT(w + j));
            AT(v + j) = x;
            squares += x * x;
        }
        const real length = sqrt(lane_sum(squares));
        b[i] = -copysign(length, last);
        const real scale = length > 1e-100 ? 1 / sqrt(length * (length + fabs(last))) : 0;
        for (Index j = 0; j < i; j += LANES)
            AT(v + j) = scale * choose(lanes_below(j, i) & ~lanes_below(j, i - 1),
                                       splat(last - b[i]), AT(v + j));
        /* The sweep rewrites v, unchanged, where it shares a block with live rows. */
        real *copy = p + pitch;
        for (Index j = 0; j < i; j += LANES)
            AT(copy + j) = AT(v + j);
        update_and_multiply(A, pitch, i, u, w, copy, p);
        const real half = dot_product(p, copy, i) / 2;
        for (Index j = 0; j < i; j += LANES) {
            AT(u + j) = AT(copy + j);
            AT(w + j) = (vec)(lanes_below(j, i) & (mask)(AT(p + j) - half * AT(copy + j)));
        }
    }
}

/* x'Z for a panel Z, where x has the stride `step`. */
INLINE vec column_dots(const real *x, Index step, const real *Z, Index rows, Index p)
{
    vec sums[4] = {{0}};
    Index i = 0;
    for (; i + 4 <= rows; i += 4)
        UNROLLED for (int s = 0; s < 4; s++) sums[s] += x[(i + s) * step] * AT(Z + (i + s) * p);
    for (; i < rows; i++)
        sums[0] += x[i * step] * AT(Z + i * p);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Modified Gram-Schmidt on the k columns of Z, which is held in panels of n x LANES. Returns the
 * largest share of a column that it had to take away, as a squared tangent. */
static real orthonormalise(real *Z, Index n, Index k, real *removed)
{
    real worst = 0;
    memset(removed, 0, round_up(k, LANES) * sizeof(real));
    for (Index j = 0; j < k; j++) {
        real *own = Z + j / LANES * n * LANES;
        const real *z = own + j % LANES;
        const vec near = column_dots(z, LANES, own, n, LANES);
        const real inverse = 1 / near[j % LANES];
        worst = removed[j] * inverse <= worst ? worst : removed[j] * inverse;
        for (Index c = (k - 1) / LANES * LANES; c + LANES > j; c -= LANES) {
            real *panel = Z + c * n;
            const vec dots = panel == own ? near : column_dots(z, LANES, panel, n, LANES);
            const vec share = (vec)(~lanes_below(c, j + 1) & (mask)(dots * inverse));
            const vec scale = choose(lanes_below(c, j + 1) & ~lanes_below(c, j), splat(sqrt(inverse)), splat(1));
            AT(removed + c) += share * dots;
            for (Index i = 0; i < n; i++)
                AT(panel + i * LANES) = AT(panel + i * LANES) * scale - z[i * LANES] * share;
        }
    }
    return worst;
}

/* The `count` largest eigenvalues of A, descending, and the first k's vectors as the rows of V (k x n).
 * A is square, padded with zeros to `pitch`, read on and below the diagonal, and destroyed. `work`
 * holds eigen_work(n, k) values. Returns 0 if a cluster defeated inverse iteration. */
static int top_eigenpairs(double *A, Index n, Index pitch, Index k, Index count, double *values,
                          double *V, double *work)
{
    const Index p = round_up(k, LANES), m = round_up(n + 2, LANES);
    real *diagonal = work, *beside = diagonal + m, *t = beside + m, *Z = t + m;
    vec *a = (vec *)(Z + n * p), *b = a + m;
    real *spare = (real *)(b + m);

    vec peaks = {0};
    for (Index i = 0; i < n; i++) {
        for (Index j = i + 1; j < smaller(round_up(i + 1, LANES), n); j++)
            A[i * pitch + j] = A[j * pitch + i];
        for (Index j = 0; j <= i; j += LANES)
            peaks = choose(magnitude(AT(A + i * pitch + j)) <= peaks, peaks, magnitude(AT(A + i * pitch + j)));
    }
    if (!(lane_sum(peaks) > 1e-70 && lane_sum(peaks) < 1e70))
        return 0;
    memset(spare, 0, 4 * pitch * sizeof(real));
    tridiagonalise(A, n, pitch, diagonal, beside, spare);
    for (Index i = 0; i < n; i++)
        a[i] = splat(diagonal[i]), b[i] = splat(beside[i]);
    const real norm = shrink(a, b, (vec *)spare, n)[0];

    for (Index c = 0; c < count; c += LANES) {
        mask below;
        UNROLLED for (int lane = 0; lane < LANES; lane++) below[lane] = n - 1 - smaller(c + lane, n - 1);
        AT(t + c) = multisect(a, (vec *)spare, n, below, ALL_ROUNDS);
    }
    for (Index j = 0; j < count; j++)
        values[j] = t[j] * norm;
    uint32_t state = 1;
    for (Index c = 0; c < p; c += LANES)
        for (Index i = 0; i < n * LANES; i++)
            Z[c * n + i] = c + i % LANES < k ? random_entry(&state) : 0;
    for (int round = 0, done = 0; !done; round++) {
        if (round == 5)
            return 0;
        for (Index c = 0; c < p; c += LANES)
            for (int repeat = 0; repeat < 1 + !round; repeat++)
                solve_shifted(a, b, n, AT(t + c), (vec *)(Z + c * n), (vec *)spare);
        done = orthonormalise(Z, n, k, spare) < 1;
        for (Index c = 0; c < p; c += LANES) {
            const vec squares = residual_squares(a, b, n, AT(t + c), (vec *)(Z + c * n));
            for (Index lane = 0; lane < smaller(LANES, k - c); lane++)
                done &= squares[lane] < 64 * ROUNDING * ROUNDING;
        }
    }

    for (Index c = 0; c < p; c += LANES) {
        real *panel = Z + c * n;
        for (Index i = 1; i < n; i++) {
            const real *v = A + i * pitch;
            const vec dots = column_dots(v, 1, panel, i, LANES);
            _Pragma("GCC unroll 4") for (Index j = 0; j < i; j++) AT(panel + j * LANES) -= v[j] * dots;
        }
        for (Index lane = 0; lane < smaller(LANES, k - c); lane++)
            for (Index i = 0; i < n; i++)
                V[(c + lane) * n + i] = panel[i * LANES + lane];
    }
    return 1;
}
