/* The Gram matrix of values rounded to integers: y = step * integer, with a step for each column of
 * each tile. Consecutive rows share a 32-bit word, which the dot instruction multiplies at once. */

/* The smallest steps that keep each integer in range. For shorts, so does Cauchy and Schwarz's
 * inequality keep each sum of products: the columns' lengths stay below sqrt(2^31). */
INLINE vec column_steps(const Arithmetic kind, const real *panel, Index rows)
{
    vec peaks[4] = {{0}}, squares[4] = {{0}};
    for (Index i = 0; i < rows; i += 4)
        UNROLLED for (int r = 0; r < 4; r++) {
            const vec y = AT(panel + (i + r) * LANES);
            peaks[r] = larger(magnitude(y), peaks[r]);
            squares[r] += y * y;
        }
    const vec peak = larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3]));
    if (kind == BYTES)
        return larger(peak / 127, splat(0x1p-120));
    vec length = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    for (int lane = 0; lane < LANES; lane++) /* where squares underflow, bound them by the peak */
        length[lane] = peak[lane] > 0x1p-50 ? sqrt(length[lane]) : peak[lane] * sqrt(rows);
    return larger(larger(peak / 32700, length / 46200), splat(0x1p-120));
}

INLINE void round_as(const Arithmetic kind, const Tile *tile, const Rounded *out, Index col)
{
    typedef VECTOR(uint32_t, LANES) fields;
    const int count = ROWS_PER_WORD(kind), bits = 32 / count;
    /* Adding 1.5 * 2^(mantissa bits) leaves the nearest integer in the low bits. */
    const vec rounder = splat(BITS == 32 ? 0x1.8p23 : 0x1.8p52);
    const Index rows = round_up(tile->rows, 4);
    for (Index j = 0; j < tile->cols; j += LANES, col += LANES) {
        real *panel = panel_of(tile, j);
        memset(panel + tile->rows * LANES, 0, (rows - tile->rows) * sizeof(vec));
        const vec step = kind == INTEGERS ? splat(1) : column_steps(kind, panel, rows), inverse = 1 / step;
        uint32_t *word = (uint32_t *)out->words.data + col / WORD_LANES * out->words.panel_step + col % WORD_LANES;
        fields total = {0}, random;
        UNROLLED for (int lane = 0; lane < LANES; lane++) random[lane] = col + lane;
        random = (random + 1) * 0x9e3779b9u ^ (uint32_t)(out->seed * 0x85ebca6bu);
        random = (random ^ random >> 16) * 0x7feb352du;
        random = (random ^ random >> 15) * 0x846ca68bu;
        random = (random ^ random >> 16) | 1;
        for (Index i = 0; i < rows; i += count, word += WORD_LANES) {
            fields packed = {0};
            UNROLLED for (int r = 0; r < count; r++) {
                vec scaled = AT(panel + (i + r) * LANES) * inverse;
                if (kind == SHORTS) { /* dither in (-1/2, 1/2) makes the errors unbiased, whatever the data */
                    typedef VECTOR(int32_t, LANES) dithers;
                    if (r == 0) /* Marsaglia's xorshift; each row takes half of the bits */
                        random ^= random << 13, random ^= random >> 17, random ^= random << 5;
                    scaled += __builtin_convertvector((dithers)(random << 16 * r), vec) * (real)0x1.fffp-33;
                }
                const fields integer = __builtin_convertvector(difference(scaled + rounder, ((mask)rounder)[0]), fields);
                total += integer;
                packed |= (integer & UINT32_MAX >> (32 - bits)) << r * bits;
            }
            *(fields *)word = packed;
        }
        *(fields *)(out->totals + col) = total;
        for (int lane = 0; lane < LANES; lane++)
            out->steps[col + lane] = step[lane];
    }
}

/* Rounds a tile into `out`, from column `col` on. */
static void round_tile(Arithmetic kind, const Tile *tile, const Rounded *out, Index col)
{
    if (kind == SHORTS)
        round_as(SHORTS, tile, out, col);
    else if (kind == BYTES)
        round_as(BYTES, tile, out, col);
    else
        round_as(INTEGERS, tile, out, col);
}

#if BITS == 32
static void rounded_gram(Arithmetic kind, const Rounded *Y, double *G, Index pitch, Lookahead *next)
{
    if (kind == SHORTS)
        lower_gram(SHORTS, &Y->words, Y->steps, Y->totals, G, pitch, next);
    else
        lower_gram(BYTES, &Y->words, Y->steps, Y->totals, G, pitch, next);
}
#endif
