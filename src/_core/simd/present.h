/* Centring rows that have gaps and weights, a panel of columns at a time while it is in cache. */

INLINE mask is_present(vec x, const Gaps *gaps)
{
    if (!gaps->has_code)
        return ~(mask){0};
    return isnan(gaps->code) ? x == x : x != gaps->code;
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
        /* The pivot is the last value, which is the heaviest, and makes a constant exactly zero. */
        vec pivot = zero, sum = zero, weight = zero;
        mask count = {0};
        for (Index i = rows - 1; i >= 0; i--) {
            const vec x = AT(panel + i * step);
            const mask present = is_present(x, &gaps);
            const vec w = choose(present, splat(root[i] * root[i]), zero);
            pivot = choose(present & (count == 0), x, pivot);
            sum += w * choose(present, x - pivot, zero);
            weight += w, count -= present;
        }
        const mask kept = count >= gaps.fewest;
        const vec shift = choose(weight > 0, sum / weight, zero);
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
        AT(summary + COLUMN_KEPT * pitch + j) = choose(kept, splat(1), zero);
    }
}
