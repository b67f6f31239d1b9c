/* The top eigenpairs of a small symmetric matrix: Householder reduction to a tridiagonal T, then
 * multisection and inverse iteration, with one eigenpair in each vector lane. */

static const real ROUNDING = 0x1p-52;

INLINE real dot_product(const real *x, const real *y, Index count)
{
    vec sum = {0};
    for (Index j = 0; j < count; j += LANES)
        sum += AT(x + j) * AT(y + j);
    return lane_sum(sum);
}

INLINE mask lanes_below(Index first, Index bound)
{
    mask lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    return lanes < (real_bits)(bound - first);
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

/* Eigenvalues first..first + LANES from the top, of a T whose norm is at most 1. Each round counts
 * the eigenvalues below three points: the sign changes among the leading minors of T - x. */
static vec multisect(const real *a, const real *couplings, Index n, Index first)
{
    enum { POINTS = 3, ROUNDS = 27 };
    mask below; /* how many eigenvalues lie below the one sought */
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        below[lane] = n - 1 - smaller(first + lane, n - 1);
    vec low = splat(-1);
    real step = 0.5;
    for (int round = 0; round < ROUNDS; round++, step /= 4) {
        vec x[POINTS], minor[POINTS], before[POINTS];
        mask changes[POINTS];
        UNROLLED for (int s = 0; s < POINTS; s++)
            x[s] = low + (s + 1) * step, minor[s] = splat(1), before[s] = splat(0), changes[s] = (mask){0};
        for (Index start = 0; start < n; start += 8) {
            for (Index i = start; i < smaller(start + 8, n); i++)
                UNROLLED for (int s = 0; s < POINTS; s++) {
                    const vec next = (a[i] - x[s]) * minor[s] - couplings[i] * before[s];
                    changes[s] -= ((mask)next ^ (mask)minor[s]) >> 63;
                    before[s] = minor[s], minor[s] = next;
                }
            UNROLLED for (int s = 0; s < POINTS; s++) { /* a power of two, against underflow */
                const mask exponent = (mask)(magnitude(minor[s]) + magnitude(before[s])) & 0x7ffLL << 52;
                const vec rescale = (vec)((2046LL << 52) - exponent);
                minor[s] *= rescale, before[s] *= rescale;
            }
        }
        UNROLLED for (int s = 0; s < POINTS; s++) low = choose(changes[s] <= below, x[s], low);
    }
    return low;
}

INLINE vec away_from_zero(vec x) { return choose(magnitude(x) < ROUNDING, splat(ROUNDING), x); }

/* Z = eps (T - shift)^-1 Z, by elimination with row swaps. U has room for 2 n vectors. */
static void solve_shifted(const real *a, const real *b, Index n, vec shift, real *Z, Index p, vec *U)
{
    vec lead = a[0] - shift, second = splat(b[1]), right = AT(Z);
    const vec zero = {0};
    for (Index i = 0; i + 1 < n; i++) {
        const vec low = splat(b[i + 1]), middle = a[i + 1] - shift, high = splat(b[i + 2]);
        const vec z = AT(Z + (i + 1) * p);
        const mask swap = magnitude(low) > magnitude(lead);
        const vec inverse = 1 / away_from_zero(choose(swap, low, lead));
        const vec other = choose(swap, lead, low);
        U[2 * i] = choose(swap, middle, second) * inverse;
        U[2 * i + 1] = choose(swap, high, zero) * inverse;
        AT(Z + i * p) = choose(swap, z, right) * inverse;
        lead = choose(swap, second, middle) - other * U[2 * i];
        second = choose(swap, zero, high) - other * U[2 * i + 1];
        right = choose(swap, right, z) - other * AT(Z + i * p);
    }
    vec next = ROUNDING * right / away_from_zero(lead), after = zero;
    AT(Z + (n - 1) * p) = next;
    for (Index i = n - 2; i >= 0; i--) {
        const vec z = ROUNDING * AT(Z + i * p) - U[2 * i + 1] * after - U[2 * i] * next;
        after = next, AT(Z + i * p) = next = z;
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

/* Whether |T z - t z| is at the level of rounding, in the first `count` lanes. */
static int is_accurate(const real *a, const real *b, Index n, vec t, const real *Z, Index count)
{
    vec squares = {0}, before = {0};
    for (Index i = 0; i < n; i++) {
        const vec z = AT(Z + i * LANES), after = i + 1 < n ? AT(Z + (i + 1) * LANES) : (vec){0};
        const vec r = b[i] * before + (a[i] - t) * z + b[i + 1] * after;
        squares += r * r, before = z;
    }
    for (Index lane = 0; lane < smaller(count, LANES); lane++)
        if (!(squares[lane] < 64 * ROUNDING * ROUNDING))
            return 0;
    return 1;
}

/* The k largest eigenvalues of A, descending, and their vectors as the rows of V (k x n). A is
 * square, padded with zeros to `pitch`, read on and below the diagonal, and destroyed. `work` holds
 * eigen_work(n, k) values. Returns 0 if a cluster defeated inverse iteration. */
static int top_eigenpairs(double *A, Index n, Index pitch, Index k, double *values, double *V,
                          double *work)
{
    const Index p = round_up(k, LANES), m = round_up(n + 2, LANES);
    real *a = work, *b = a + m, *t = b + m, *Z = t + m, *spare = Z + n * p;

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
    tridiagonalise(A, n, pitch, a, b, spare);

    real norm = 0;
    b[0] = b[n] = b[n + 1] = 0;
    for (Index i = 0; i < n; i++) {
        const real row = fabs(a[i]) + fabs(b[i]) + fabs(b[i + 1]);
        norm = row > norm ? row : norm;
    }
    const real shrink = 1 / (norm * (1 + 8 * ROUNDING));
    for (Index i = 0; i < n; i++) {
        a[i] *= shrink, b[i] *= shrink;
        spare[i] = b[i] * b[i] + ROUNDING * ROUNDING / 64; /* so that no two minors running vanish */
    }
    for (Index c = 0; c < p; c += LANES)
        AT(t + c) = multisect(a, spare, n, c);

    uint32_t state = 1;
    for (Index c = 0; c < p; c += LANES)
        for (Index i = 0; i < n; i++)
            for (Index lane = 0; lane < LANES; lane++)
                Z[c * n + i * LANES + lane] = c + lane < k ? (int32_t)(state = state * 1664525 + 1013904223) * 0x1p-31 : 0;
    for (int round = 0, done = 0; !done; round++) {
        if (round == 5)
            return 0;
        for (Index c = 0; c < p; c += LANES)
            for (int repeat = 0; repeat < 1 + !round; repeat++)
                solve_shifted(a, b, n, AT(t + c), Z + c * n, LANES, (vec *)spare);
        done = orthonormalise(Z, n, k, spare) < 1;
        for (Index c = 0; c < p; c += LANES)
            done = done && is_accurate(a, b, n, AT(t + c), Z + c * n, k - c);
    }

    for (Index c = 0; c < p; c += LANES) {
        real *panel = Z + c * n;
        for (Index i = 1; i < n; i++) {
            const real *v = A + i * pitch;
            const vec dots = column_dots(v, 1, panel, i, LANES);
            _Pragma("GCC unroll 4") for (Index j = 0; j < i; j++) AT(panel + j * LANES) -= v[j] * dots;
        }
        for (Index lane = 0; lane < smaller(LANES, k - c); lane++) {
            values[c + lane] = t[c + lane] / shrink;
            for (Index i = 0; i < n; i++)
                V[(c + lane) * n + i] = panel[i * LANES + lane];
        }
    }
    return 1;
}
