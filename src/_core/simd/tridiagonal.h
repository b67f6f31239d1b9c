/* Tridiagonal eigenproblems, one in each vector lane: different pairs of one matrix, or the same
 * pair of different matrices. T has the diagonal a, and b[i] between i - 1 and i. */

static const real ROUNDING = 0x1p-52;

/* Divides T by a bound on its norm, and returns that. `couplings` become b^2. */
static vec shrink(vec *a, vec *b, vec *couplings, Index n)
{
    vec norm = {0};
    b[0] = b[n] = b[n + 1] = norm;
    for (Index i = 0; i < n; i++)
        norm = larger(magnitude(a[i]) + magnitude(b[i]) + magnitude(b[i + 1]), norm);
    norm *= 1 + 8 * ROUNDING;
    const vec inverse = 1 / norm;
    for (Index i = 0; i < n; i++) {
        a[i] *= inverse, b[i] *= inverse;
        couplings[i] = b[i] * b[i] + ROUNDING * ROUNDING / 64; /* so that no two minors running vanish */
    }
    return norm;
}

INLINE real random_entry(uint32_t *state) { return (int32_t)(*state = *state * 1664525 + 1013904223) * 0x1p-31; }

/* The eigenvalue with `below` others below it, to 2 / 4^rounds, where T's norm is at most 1. Each
 * round counts the eigenvalues below three points: the sign changes among T - x's leading minors. */
static vec multisect(const vec *a, const vec *couplings, Index n, mask below, int rounds)
{
    enum { POINTS = 3 };
    vec low = splat(-1);
    real step = 0.5;
    for (int round = 0; round < rounds; round++, step /= 4) {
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
static void solve_shifted(const vec *a, const vec *b, Index n, vec shift, vec *Z, vec *U)
{
    vec lead = a[0] - shift, second = b[1], right = Z[0];
    const vec zero = {0};
    for (Index i = 0; i + 1 < n; i++) {
        const vec low = b[i + 1], middle = a[i + 1] - shift, high = b[i + 2];
        const vec z = Z[i + 1];
        const mask swap = magnitude(low) > magnitude(lead);
        const vec inverse = 1 / away_from_zero(choose(swap, low, lead));
        const vec other = choose(swap, lead, low);
        U[2 * i] = choose(swap, middle, second) * inverse;
        U[2 * i + 1] = choose(swap, high, zero) * inverse;
        Z[i] = choose(swap, z, right) * inverse;
        lead = choose(swap, second, middle) - other * U[2 * i];
        second = choose(swap, zero, high) - other * U[2 * i + 1];
        right = choose(swap, right, z) - other * Z[i];
    }
    vec next = ROUNDING * right / away_from_zero(lead), after = zero;
    Z[n - 1] = next;
    for (Index i = n - 2; i >= 0; i--) {
        const vec z = ROUNDING * Z[i] - U[2 * i + 1] * after - U[2 * i] * next;
        after = next, Z[i] = next = z;
    }
}

/* |T z - t z|^2. */
static vec residual_squares(const vec *a, const vec *b, Index n, vec t, const vec *Z)
{
    vec squares = {0}, before = {0};
    for (Index i = 0; i < n; i++) {
        const vec r = b[i] * before + (a[i] - t) * Z[i] + b[i + 1] * Z[smaller(i + 1, n - 1)];
        squares += r * r, before = Z[i];
    }
    return squares;
}
