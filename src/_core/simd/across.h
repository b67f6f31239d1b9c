/* The top eigenpairs of LANES small matrices at once, one in each lane. At these sizes a single
 * matrix leaves the processor waiting on one long chain of square roots and divisions. */

INLINE vec square_root(vec x)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sqrt(x[lane]);
    return x;
}

INLINE vec dot_down(const vec *x, const vec *y, Index count)
{
    vec even = {0}, odd = {0};
    for (Index i = 0; i + 1 < count; i += 2)
        even += x[i] * y[i], odd += x[i + 1] * y[i + 1];
    if (count % 2)
        even += x[count - 1] * y[count - 1];
    return even + odd;
}

/* As `tridiagonalise`, on packed lower triangles. `work` is three zeroed rows. */
static void tridiagonalise_across(vec *A, Index n, vec *a, vec *b, vec *work)
{
    vec *restrict u = work, *restrict w = u + n, *restrict p = w + n;
    for (Index i = n - 1; i >= 0; i--) {
        vec *v = A + i * (i + 1) / 2;
        for (Index j = 0; j <= i; j++)
            v[j] -= u[i] * w[j] + w[i] * u[j];
        a[i] = v[i];
        if (!i)
            return;
        const vec length = square_root(dot_down(v, v, i)), last = v[i - 1];
        const vec scale = choose(length > 1e-100, 1 / square_root(length * (length + magnitude(last))), splat(0));
        b[i] = choose(last < 0, length, -length);
        v[i - 1] -= b[i];
        for (Index j = 0; j < i; j++)
            v[j] *= scale;
        /* Two rows at a time, which share their loads. */
        for (Index r = 0; r < i; r += 2) {
            const int pair = r + 1 < i;
            vec *first = A + r * (r + 1) / 2, *second = first + r + 1;
            const vec u0 = u[r], w0 = w[r], v0 = v[r];
            const vec u1 = u[r + pair] * (real)pair, w1 = w[r + pair] * (real)pair, v1 = v[r + pair] * (real)pair;
            vec sum0 = {0}, sum1 = {0};
            for (Index j = 0; j < r; j++) {
                const vec x = first[j] - u0 * w[j] - w0 * u[j], y = second[j] - u1 * w[j] - w1 * u[j];
                sum0 += x * v[j], sum1 += y * v[j];
                p[j] += x * v0 + y * v1;
                first[j] = x, second[j] = y;
            }
            p[r] = sum0 + (first[r] -= 2 * u0 * w0) * v0;
            if (pair) {
                p[r] += (second[r] -= u1 * w0 + w1 * u0) * v1;
                p[r + 1] = sum1 + second[r] * v0 + (second[r + 1] -= 2 * u1 * w1) * v1;
            }
        }
        const vec half = dot_down(p, v, i) / 2;
        for (Index j = 0; j < i; j++)
            u[j] = v[j], w[j] = p[j] - half * v[j];
    }
}

/* A holds packed lower triangles, and is destroyed. Z gets k vectors of n, and `errors` the largest
 * |A z - t z| in each lane: NaN or large where a cluster defeated it. `work` holds 6 (n + 2) vectors. */
static void eigenpairs_across(double *matrices, Index n, Index k, int rounds, double *values,
                              double *vectors, double *errors, double *work)
{
    vec *A = (vec *)matrices, *t = (vec *)values, *a = (vec *)work, *b = a + n + 2;
    vec *couplings = b + n + 2, *spare = couplings + n + 2, worst = {0};
    memset(spare, 0, 3 * n * sizeof(vec));
    tridiagonalise_across(A, n, a, b, spare);
    const vec norm = shrink(a, b, couplings, n);
    uint32_t state = 1;
    for (Index j = 0; j < k; j++) {
        vec *z = (vec *)vectors + j * n;
        t[j] = multisect(a, couplings, n, (mask){0} + (n - 1 - j), rounds);
        for (Index i = 0; i < n; i++)
            z[i] = splat(random_entry(&state));
        for (int repeat = 0; repeat < 2; repeat++)
            solve_shifted(a, b, n, t[j], z, spare);
        const vec before = dot_down(z, z, n);
        for (const vec *earlier = (vec *)vectors; earlier < z; earlier += n) {
            const vec share = dot_down(earlier, z, n);
            for (Index i = 0; i < n; i++)
                z[i] -= share * earlier[i];
        }
        const vec after = dot_down(z, z, n), inverse = 1 / square_root(after);
        for (Index i = 0; i < n; i++)
            z[i] *= inverse;
        const vec squares = residual_squares(a, b, n, t[j], z);
        worst = larger(choose((after > before / 4) & (squares < 1), squares, splat(1)), worst);
    }
    for (Index i = 1; i < n; i++)
        for (vec *z = (vec *)vectors; z < (vec *)vectors + k * n; z += n) {
            const vec *v = A + i * (i + 1) / 2, share = dot_down(v, z, i);
            for (Index j = 0; j < i; j++)
                z[j] -= share * v[j];
        }
    for (Index j = 0; j < k; j++)
        t[j] *= norm;
    AT(errors) = square_root(worst) * norm;
}
