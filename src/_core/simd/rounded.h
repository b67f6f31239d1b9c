/* The Gram matrix of values rounded to integers: y = step * integer, with a step for each column of
 * each tile. Consecutive rows share a 32-bit word, which the dot instruction multiplies at once. */

/* The smallest steps that keep each integer in range, and each sum of products too. By Cauchy and
 * Schwarz's inequality, that holds if the values of a sum have a length below the root of its range:
 * 46,340 for a column of shorts, and 181 for the 32 bytes in one half of a run's words. Rounding
 * adds at most sqrt(512) to the first, and sqrt(32) to the second. */
INLINE vec column_steps(const Arithmetic kind, const real *panel, Index rows)
{
    const Index run = IN_HALVES(kind) ? 4 * STEPS : rows, terms = IN_HALVES(kind) ? run / 2 : run;
    const real largest = kind == SHORTS ? 32700 : LARGEST_BYTE, longest = kind == SHORTS ? 46200 : 175;
    const vec least_step = splat(0x1p-120);
    vec peaks[4] = {{0}}, length = {0};
    for (Index first = 0; first < rows; first += run) {
        vec squares[4] = {{0}};
        for (Index i = first; i < smaller(first + run, rows); i += 4)
            UNROLLED for (int r = 0; r < 4; r++) {
                const vec y = AT(panel + (i + r) * LANES);
                peaks[r] = larger(magnitude(y), peaks[r]);
                squares[r] += y * y;
            }
        const vec low = squares[0] + squares[1], high = squares[2] + squares[3];
        if (IN_HALVES(kind))
            length = larger(length, larger(low, high));
        else
            length = low + high;
    }
    const vec peak = larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3]));
    if (kind == BYTES && !IN_HALVES(kind))
        return larger(peak / largest, least_step);
    for (int lane = 0; lane < LANES; lane++) { /* where squares are out of range, the peak bounds them */
        const int in_range = peak[lane] > 0x1p-50 && isfinite(length[lane]);
        length[lane] = in_range ? sqrt(length[lane]) : peak[lane] * sqrt(terms);
    }
    return larger(larger(peak / largest, length / longest), least_step);
}

typedef VECTOR(uint32_t, LANES) fields;

/* A stream of random bits for each lane, from a hash of its number and the seed. */
INLINE fields first_random(Index first, Index seed)
{
    fields random;
    UNROLLED for (int lane = 0; lane < LANES; lane++) random[lane] = first + lane;
    random = (random + 1) * 0x9e3779b9u ^ (uint32_t)(seed * 0x85ebca6bu);
    random = (random ^ random >> 16) * 0x7feb352du;
    random = (random ^ random >> 15) * 0x846ca68bu;
    return (random ^ random >> 16) | 1;
}

/* Marsaglia's xorshift. */
INLINE fields next_random(fields random)
{
    random ^= random << 13, random ^= random >> 17;
    return random ^ random << 5;
}

INLINE void round_as(const Arithmetic kind, const Tile *tile, const Rounded *out, Index col)
{
    const int count = ROWS_PER_WORD(kind), bits = 32 / count;
    /* Adding 1.5 * 2^(mantissa bits) leaves the nearest integer in the low bits. */
    const vec rounder = splat(BITS == 32 ? 0x1.8p23 : 0x1.8p52);
    const Index rows = round_up(tile->rows, 4);
    for (Index j = 0; j < tile->cols; j += LANES, col += LANES) {
        real *panel = panel_of(tile, j);
        memset(panel + tile->rows * LANES, 0, (rows - tile->rows) * sizeof(vec));
        const vec step = kind == INTEGERS ? splat(1) : column_steps(kind, panel, rows), inverse = 1 / step;
        uint32_t *word = (uint32_t *)out->words.data + col / WORD_LANES * out->words.panel_step + col % WORD_LANES;
        fields random = first_random(col, out->seed);
        for (Index i = 0; i < rows; i += count, word += WORD_LANES) {
            fields packed = {0};
            UNROLLED for (int r = 0; r < count; r++) {
                vec scaled = AT(panel + (i + r) * LANES) * inverse;
                if (kind != INTEGERS) { /* dither in (-1/2, 1/2) makes the errors unbiased, whatever the data */
                    typedef VECTOR(int32_t, LANES) dithers;
                    if (r == 0)
                        random = next_random(random);
                    /* Each row has its own leading bits. Eight alone would leave a bias, so the rest follow. */
                    fields own = random << r * bits;
                    if (kind == BYTES)
                        own |= random >> (32 - r * bits) % 32;
                    scaled += __builtin_convertvector((dithers)own, vec) * (real)0x1.fffp-33;
                }
                const fields integer = __builtin_convertvector(difference(scaled + rounder, ((mask)rounder)[0]), fields);
                packed |= (integer & UINT32_MAX >> (32 - bits)) << r * bits;
            }
            *(fields *)word = packed;
        }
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
/* Exact integers need all 8 bits, so they go as shorts where bytes have a smaller range. */
INLINE int goes_as_shorts(Arithmetic kind) { return kind == SHORTS || (kind == INTEGERS && IN_HALVES(BYTES)); }

/* a'(b + bias) - a'bias = a'b, so a column's sums start from -a'bias. Sums in halves start afresh
 * in each run. They may wrap on the way, since only a'b has to be in range. */
static void find_starts(Arithmetic given, const Rounded *Y, Index left, Index right)
{
    const Arithmetic kind = BYTES;
    if (!DOT_BIAS(kind) || goes_as_shorts(given))
        return;
    const Tile *tile = &Y->words;
    const Index run = IN_HALVES(kind) ? STEPS : WORD_ROWS;
    const vec bias = (vec)((bytes){0} + (uint8_t)DOT_BIAS(kind));
    for (Index j = left; j < right; j += LANES)
        for (Index first = 0; first < tile->rows; first += run) {
            vec sum = {0};
            for (Index k = first; k < smaller(first + run, tile->rows); k++)
                sum = dot(kind, sum, AT(panel_of(tile, j) + k * LANES), bias);
            const mask start = IN_HALVES(kind) ? (mask)-(halves)sum : -(mask)sum;
            for (int lane = 0; lane < LANES; lane++)
                Y->starts[(j + lane) * WORD_RUNS + first / run] = start[lane];
        }
}

static void rounded_gram(Arithmetic kind, const Rounded *Y, const Cell *cell, double *G, Index pitch,
                         Lookahead *next)
{
    if (goes_as_shorts(kind))
        lower_gram(SHORTS, Y, cell, WORD_ROWS, G, pitch, next);
    else
        lower_gram(BYTES, Y, cell, WORD_ROWS, G, pitch, next);
}
#endif
