/* Centring rows that have gaps and weights, a panel of columns at a time while it is in cache. */

INLINE mask is_present(vec x, const Gaps *gaps)
{
    if (!gaps->has_code)
        return ~(mask){0};
    if (isnan(gaps->code))
        return x == x;
    return ~are_code(x, gaps->code, code_slack(gaps->code));
}

/* Over the values that each of a panel's columns has. Its mean is pivot + shift. */
typedef struct {
    vec pivot, shift, weight;
    mask count;
} Present;

/* The pivot is the last value, which is the heaviest, and makes a constant exactly zero. */
INLINE Present sum_present(const real *panel, Index rows, Index step, const double *root, const Gaps *gaps)
{
    const vec zero = {0};
    vec pivot = zero, sum = zero, weight = zero;
    mask count = {0};
    for (Index i = rows - 1; i >= 0; i--) {
        const vec x = AT(panel + i * step);
        const mask present = is_present(x, gaps);
        const vec w = choose(present, splat(root[i] * root[i]), zero);
        pivot = choose(present & (count == 0), x, pivot);
        sum += w * choose(present, x - pivot, zero);
        weight += w, count -= present;
    }
    return (Present){pivot, choose(weight > 0, sum / weight, zero), weight, count};
}

/* Weights fall by a fixed ratio, so a column that stopped long ago has the mean that it had then. */
static real faded_shift(const real *panel, Index rows, Index step, const double *root, const Gaps *gaps,
                        int lane)
{
    while (!is_present(AT(panel + (rows - 1) * step), gaps)[lane])
        rows--, root++;
    return sum_present(panel, rows, step, root, gaps).shift[lane];
}

/* Row i becomes root[i] (x - mean), and zero in the gaps; without `center`, the mean is added back.
 * A column with too few values becomes zero. `summary` has a row of `pitch` for each statistic. */
static void centre_present(const Tile *tile, const double *root, const Gaps *rule, int center,
                           double *summary, Index pitch)
{
    const Gaps gaps = *rule;
    const Index rows = tile->rows, step = tile->row_step;
    const vec zero = {0};
    for (Index j = 0; j < tile->cols; j += LANES) {
        real *panel = panel_of(tile, j);
        Present found = sum_present(panel, rows, step, root, &gaps);
        for (int lane = 0; lane < LANES; lane++)
            if (found.count[lane] && found.weight[lane] < FADED_WEIGHT)
                found.shift[lane] = faded_shift(panel, rows, step, root, rule, lane);
        const mask kept = found.count >= gaps.fewest;
        const vec pivot = found.pivot, shift = found.shift;
        const vec mean = choose(kept, pivot + shift, zero), added = center ? zero : mean;
        vec squares = zero, sizes = zero;
        for (Index i = 0; i < rows; i++) {
            const vec x = AT(panel + i * step);
            const vec z = choose(kept & is_present(x, &gaps), x - pivot - shift, zero);
            squares += (root[i] * z) * (root[i] * z), sizes += magnitude(z);
            AT(panel + i * step) = root[i] * (z + added);
        }
        AT(summary + COLUMN_MEAN * pitch + j) = mean;
        AT(summary + COLUMN_SQUARES * pitch + j) = squares;
        AT(summary + COLUMN_SIZE * pitch + j) = sizes;
        AT(summary + COLUMN_WEIGHT * pitch + j) = found.weight;
        AT(summary + COLUMN_KEPT * pitch + j) = choose(kept, splat(1), zero);
    }
}
