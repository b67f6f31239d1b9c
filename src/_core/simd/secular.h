/* The eigenpairs of diag(d) + rho z z'. Its eigenvalues are the roots of the secular equation,
 * f(t) = 1 / rho + sum z_i^2 / (d_i - t): one between each two poles, and one above the last. */

enum { MOST_SECULAR_STEPS = 200 }; /* the slowest halve the distance to a pole; most take five */

INLINE int any_lane(mask m)
{
    real_bits any = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) any |= m[lane];
    return any != 0;
}

/* The terms of f from the poles below t and above it, and their derivatives. */
typedef struct {
    vec below, above, slope_below, slope_above;
} Terms;

/* At t = origin + offset, for the roots from `first` on. Subtracting in two steps keeps a tiny offset. */
INLINE Terms secular_terms(const Secular *S, Index first, vec origin, vec offset)
{
    Terms sums = {{0}};
    const Index last = smaller(first + LANES, S->count);
    for (Index i = 0; i < last; i++) {
        const vec ratio = S->weights[i] / (S->poles[i] - origin - offset);
        const vec above = i > first ? (vec)((mask)ratio & lanes_below(first, i)) : (vec){0};
        sums.below += S->weights[i] * (ratio - above), sums.slope_below += (ratio - above) * ratio;
        sums.above += S->weights[i] * above, sums.slope_above += above * above;
    }
    for (Index i = S->count - 1; i >= last; i--) {
        const vec ratio = S->weights[i] / (S->poles[i] - origin - offset);
        sums.above += S->weights[i] * ratio, sums.slope_above += ratio * ratio;
    }
    return sums;
}

/* A root in each lane, as its distance x from the nearer pole. Each step matches f and f' with
 * c - s / x + S / (gap - x), and goes to that function's root (Li's "middle way", 1993). */
static void lanes_of_roots(const Secular *S, Index first)
{
    const mask is_last = ~lanes_below(first, S->count - 1), is_root = lanes_below(first, S->count);
    const vec lower = choose(is_last, splat(S->poles[S->count - 1]), AT(S->poles + first));
    const vec upper = AT(S->poles + first + 1), gap = choose(is_last, splat(2 * S->rho), upper - lower);
    const real slack = (8 + sqrt(S->count)) * ROUNDING, constant = 1 / S->rho;
    vec x = gap / 2, low = {0}, high = choose(is_last, gap, x);
    Terms sums = secular_terms(S, first, lower, x);
    const mask from_lower = is_last | (constant + sums.below + sums.above >= 0);
    const vec origin = choose(from_lower, lower, upper), sign = choose(from_lower, splat(1), splat(-1));
    mask is_open = is_root;
    for (int step = 0; step < MOST_SECULAR_STEPS; step++) {
        const vec f = sign * (constant + sums.below + sums.above); /* rises with x */
        const vec near = choose(from_lower, sums.slope_below, sums.slope_above) * x;
        const vec far = choose(from_lower, sums.slope_above, sums.slope_below) * (gap - x);
        const vec c = f + near - far, s = near * x, A = c * gap + s + far * (gap - x);
        const vec root = square_root(magnitude(A * A - 4 * c * s * gap));
        const vec next = choose(A > 0, 2 * s * gap / (A + root), (A - root) / (2 * c));
        low = choose(f < 0, x, low), high = choose(f > 0, x, high);
        const mask is_inside = (next > 0) & (next >= low) & (next <= high);
        /* A step this small leaves an error of its square. */
        const mask is_done = (magnitude(f) <= slack * (constant - sums.below + sums.above)) |
                             (magnitude(next - x) <= 0x1p-27 * x);
        x = choose(is_open & is_inside, next, choose(is_open & ~is_done, (low + high) / 2, x));
        is_open &= ~is_done;
        if (!any_lane(is_open))
            break;
        sums = secular_terms(S, first, origin, sign * x);
    }
    AT(S->origins + first) = origin, AT(S->offsets + first) = sign * x;
}

/* Roots `start` to `stop`. Here and below, `start` is a multiple of 8. */
static void secular_roots(const Secular *S, Index start, Index stop)
{
    for (Index first = start; first < stop; first += LANES)
        lanes_of_roots(S, first);
}

/* The weights for which the roots are exact (Loewner), so that the vectors are orthogonal:
 * z_i^2 is in proportion to the product of (t_j - d_i) over that of (d_j - d_i), for j other than i. */
static void secular_weights(const Secular *S, Index start, Index stop)
{
    for (Index i = start; i < stop; i += LANES) {
        const vec pole = AT(S->poles + i);
        vec product = splat(1);
        for (Index j = 0; j < S->count; j++) {
            const vec apart = pole - S->poles[j];
            product *= (pole - S->origins[j] - S->offsets[j]) / choose(apart == 0, splat(1), apart);
        }
        const vec size = (vec)((mask)square_root(magnitude(product)) & lanes_below(i, S->count));
        AT(S->refitted + i) = choose(AT(S->weights + i) < 0, -size, size);
    }
}

/* Root j's vector, z_i / (d_i - t), into `out`. Returns its length. */
static double secular_vector(const Secular *S, Index j, double *out)
{
    vec squares = {0};
    for (Index i = 0; i < S->count; i += LANES) {
        const vec entry = AT(S->refitted + i) / (AT(S->poles + i) - S->origins[j] - S->offsets[j]);
        AT(out + i) = entry, squares += entry * entry;
    }
    return sqrt(lane_sum(squares));
}
