/* The Gram matrix of values rounded to 8 bits: y = step * integer, with a step for each column of
 * each tile. Consecutive rows share a 32-bit word, which the dot instruction multiplies at once. */

INLINE vec column_peaks(const real *panel, Index rows)
{
    vec peaks[4] = {{0}};
    for (Index i = 0; i < rows; i += 4)
        UNROLLED for (int r = 0; r < 4; r++) {
            vec size = magnitude(AT(panel + (i + r) * LANES));
            peaks[r] = choose(size > peaks[r], size, peaks[r]);
        }
    UNROLLED for (int r = 1; r < 4; r++) peaks[0] = choose(peaks[r] > peaks[0], peaks[r], peaks[0]);
    return peaks[0];
}

/* Rounds a tile into `packed` from column `col` on. With `exact`, it holds 8-bit integers already. */
static void round_tile(const Tile *tile, int exact, const Tile *packed, Index col, double *steps,
                       int32_t *totals)
{
    typedef VECTOR(uint32_t, LANES) fields;
    enum { FIELD = 32 / ROWS_PER_WORD };
    /* Adding 1.5 * 2^(mantissa bits) leaves the nearest integer in the low bits. */
    const vec rounder = splat(BITS == 32 ? 0x1.8p23 : 0x1.8p52);
    const Index rows = round_up(tile->rows, 4);
    for (Index j = 0; j < tile->cols; j += LANES, col += LANES) {
        real *panel = panel_of(tile, j);
        memset(panel + tile->rows * LANES, 0, (rows - tile->rows) * sizeof(vec));
        vec step = splat(1);
        if (!exact) {
            step = column_peaks(panel, rows) / 127;
            step = choose(step > (real)0x1p-120, step, splat(0x1p-120));
        }
        const vec inverse = 1 / step;
        uint32_t *out = (uint32_t *)packed->data + col / WORD_LANES * packed->panel_step + col % WORD_LANES;
        fields total = {0};
        for (Index i = 0; i < rows; i += ROWS_PER_WORD, out += WORD_LANES) {
            fields word = {0};
            UNROLLED for (int r = 0; r < ROWS_PER_WORD; r++) {
                vec shifted = AT(panel + (i + r) * LANES) * inverse + rounder;
                fields integer = __builtin_convertvector((mask)shifted - (mask)rounder, fields);
                total += integer;
                word |= (integer & UINT32_MAX >> (32 - FIELD)) << r * FIELD;
            }
            *(fields *)out = word;
        }
        *(fields *)(totals + col) = total;
        for (int lane = 0; lane < LANES; lane++)
            steps[col + lane] = step[lane];
    }
}

#if BITS == 32
static void rounded_gram(const Tile *packed, const double *steps, const int32_t *totals, double *G,
                         Index pitch, Lookahead *next)
{
    lower_gram(1, packed, steps, totals, G, pitch, next);
}
#endif
