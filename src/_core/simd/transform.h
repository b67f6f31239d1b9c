/* The transforms that come before a model: normalising, logarithms and clipping, a line at a time. */

/* Runs `statement` for each entry e. i is the line's number if `by_line`, and else the entry's
 * place in the line. The loops stand apart so that the first two are vectorised. */
#define FOR_ENTRIES(line, by_line, statement)                                 \
    if (by_line)                                                              \
        for (Index e = 0, i = (line).number; e < (line).count; e++)           \
            statement;                                                        \
    else if (!(line).indices)                                                 \
        for (Index e = 0, i = 0; e < (line).count; e++, i++)                  \
            statement;                                                        \
    else                                                                      \
        for (Index e = 0; e < (line).count; e++) {                            \
            const Index i = integer_at((line).indices, (line).wide_indices, e); \
            statement;                                                        \
        }

#if BITS == 32
enum { FRACTION_BITS = 23, LOG_TERMS = 4 };
#else
enum { FRACTION_BITS = 52, LOG_TERMS = 10 };
#endif

/* log(1 + x) for x > -1, to about one rounding. NaN stays NaN. */
INLINE vec log_one_plus(vec x)
{
    typedef VECTOR(unsigned_bits, LANES) bits;
    /* u = 2^k (1 + f), with 1 + f between 1 / sqrt(2) and sqrt(2) */
    const vec u = 1 + x;
    const mask k = (mask)((bits)u - (bits)splat(0.70710678118654752)) >> FRACTION_BITS;
    const vec f = (vec)((bits)u - ((bits)k << FRACTION_BITS)) - 1;

    /* log(1 + f) = 2 atanh(s) = f - s (f - R), with s = f / (2 + f) and R = 2 s^2/3 + 2 s^4/5 + ... */
    const vec s = f / (2 + f);
    vec R = {0};
    UNROLLED for (int term = LOG_TERMS; term; term--) R = (R + (real)2 / (2 * term + 1)) * (s * s);

    const vec lost = (x - (u - 1)) / u; /* what rounding u took from the logarithm */
    return __builtin_convertvector(k, vec) * (real)0.69314718055994531 + (f - (s * (f - R) - lost));
}

/* Returns whether every value was above -1. */
static int take_logarithms(real *values, Index count)
{
    mask too_low = {0};
    for (Index e = 0; e < count; e += LANES) {
        const vec x = load_some(values + e, count - e), y = log_one_plus(x);
        too_low |= x <= -1;
        if (count - e >= LANES)
            AT(values + e) = y;
        else
            memcpy(values + e, &y, (count - e) * sizeof(real));
    }
    return !lane_sum(choose(too_low, splat(1), splat(0)));
}

/* Loads a line with `mark` for each missing value. Returns whether all the others are finite. */
INLINE int load_marked(const Line *line, const Transform *steps, real mark, real *values)
{
    const real code = steps->missing, slack = code_slack(code);
    const int nan_is_missing = steps->has_missing && isnan(code);
    const Index count = line->count;
    int faults = 0;
    convert(line->matrix, line->start, line->stride, count, values);
    for (Index e = 0; e < count; e++) {
        const real x = values[e];
        const int is_missing = is_code(x, code, slack) | (nan_is_missing & (x != x));
        faults |= !is_missing & !(x - x == 0);
        values[e] = is_missing ? mark : x;
    }
    return !faults;
}

/* Adds to each sample's sum and sum of squares, of its values times `unit`. */
static void add_row_sums(const Line *given, const Transform *steps, double unit, void *work,
                         double *restrict sums, double *restrict squares)
{
    typedef VECTOR(double, LANES) doubles;
    const Line line = *given;
    const real *values = work;
    if (steps->has_missing || !is_real(line.matrix, line.stride))
        load_marked(&line, steps, 0, work);
    else
        values = (const real *)line.start;
    if (steps->transposed) {
        FOR_ENTRIES(line, 0, (sums[i] += unit * values[e],
                              squares[i] += (unit * values[e]) * (unit * values[e])));
        return;
    }
    doubles sum = {0}, square = {0};
    for (Index e = 0; e < line.count; e += LANES) {
        const doubles x = unit * __builtin_convertvector(load_some(values + e, line.count - e), doubles);
        sum += x;
        square += x * x;
    }
    for (int lane = 0; lane < LANES; lane++) {
        sums[line.number] += sum[lane];
        squares[line.number] += square[lane];
    }
}

INLINE real clipped(double x, const Limits *limits)
{
    x = x == x ? x : limits->fill;
    x = x < limits->lower ? limits->lower : x;
    x = x > limits->upper ? limits->upper : x;
    return (x - limits->pivot) * limits->factor;
}

static Fault transform_line(const Line *given, const Transform *steps, void *out)
{
    const Line line = *given;
    const double *restrict factors = steps->row_factors;
    const Limits *restrict limits = steps->limits;
    real *restrict values = out;
    if (!load_marked(&line, steps, NAN, values))
        return NOT_FINITE;
    if (factors) { /* in float64, or a row's values would all share its factor's rounding */
        FOR_ENTRIES(line, !steps->transposed, values[e] = values[e] * factors[i]);
    }
    if (steps->log1p && !take_logarithms(values, line.count))
        return NO_LOGARITHM;
    if (limits) {
        FOR_ENTRIES(line, steps->transposed, values[e] = clipped(values[e], limits + i));
    }
    return NO_FAULT;
}
