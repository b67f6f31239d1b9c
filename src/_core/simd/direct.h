/* Products with four columns, straight from compact values: genotype calls, or 16-bit integers. With so
 * few columns, writing a tile would cost more than multiplying it.
 *
 * A line goes by chunks, and a chunk by PLANES vectors, each of which takes an instruction or two to
 * decode. W and G are arranged to match: for each chunk and plane, a vector for each column. */

enum {
    CHUNK = PLANES * LANES,         /* values */
    AT_ONCE = REGISTERS / 8,        /* lines in Y W, and planes in Y'T: a sum for each and each column */
    LARGEST_SHORT = 32767,
    /* An integer sum has terms x w, with |x| <= 2 MOST_GAIN. It fits if the |w| add up to less than this. */
    MOST_MAGNITUDES = INT32_MAX / (2 * MOST_GAIN) - 2 * DIRECT_LINES,
};

/* Keeps GCC from working a value out early or twice, which would spill the sums. */
#ifdef __x86_64__
#define IN_A_REGISTER(x) ({ __asm__("" : "+v"(x)); })
#else
#define IN_A_REGISTER(x) ((void)0)
#endif

/* The last chunk of calls ends with its line, and so overlaps the one before. */
INLINE Index chunk_start(const Compact *X, const Storage storage, Index chunk)
{
    return storage == STORED_SHORTS ? chunk * 2 * CHUNK : smaller(chunk * VECTOR_BYTES, X->bytes - VECTOR_BYTES);
}

/* Which value of a line is in this lane of this plane, or -1 if none is, or an earlier chunk has it. */
INLINE Index value_at(const Compact *X, Index chunk, int plane, int lane)
{
    Index place = chunk * CHUNK + plane * LANES + lane;
    if (X->storage != STORED_SHORTS)
        place = 4 * chunk_start(X, CALLS, chunk) + lane * PLANES + plane;
    return chunk * CHUNK <= place && place < X->width ? place : -1;
}

/* Decoding. */

/* Each lane's entry of a table of four, by the low two bits of its index. */
INLINE vec one_of_four(const void *table, fields index)
{
#if VECTOR_BYTES == 64
    return (vec)_mm512_permutevar_ps(_mm512_broadcast_f32x4(_mm_loadu_ps(table)), (__m512i)index);
#elif VECTOR_BYTES == 32
    return (vec)_mm256_permutevar_ps(_mm256_broadcast_ps(table), (__m256i)index);
#else
    const mask low = (index & 1) != 0, high = (index & 2) != 0;
    const vec all = AT(table);
    return choose(high, choose(low, splat_bits(((mask)all)[3]), splat_bits(((mask)all)[2])),
                  choose(low, splat_bits(((mask)all)[1]), splat_bits(((mask)all)[0])));
#endif
}

/* The words that two calls make: one's value in the low half, and the other's in the high half. */
typedef union {
    vec sixteen;
    struct {
        uint32_t low[4], high[4];
    };
} PairTable;

INLINE PairTable pair_table(const LineTable *low, const LineTable *high)
{
    PairTable table;
#if VECTOR_BYTES == 64
    const fields codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    table.sixteen = (vec)(((fields)one_of_four(low->integers, codes) & 0xffff) |
                          (fields)one_of_four(high->integers, codes >> 2) << 16);
#else
    for (int code = 0; code < 4; code++)
        table.low[code] = low->integers[code] & 0xffff, table.high[code] = (uint32_t)high->integers[code] << 16;
#endif
    return table;
}

/* By the low four bits of each index. */
INLINE vec one_of_sixteen(const PairTable *table, fields index)
{
#if VECTOR_BYTES == 64
    return (vec)_mm512_permutexvar_ps((__m512i)index, (__m512)table->sixteen);
#else
    return (vec)((fields)one_of_four(table->low, index) | (fields)one_of_four(table->high, index >> 2));
#endif
}

INLINE vec widened_shorts(const char *chunk, int plane)
{
    typedef VECTOR(int16_t, LANES) shorts;
#if VECTOR_BYTES > 16 /* GCC would widen each half by itself */
    typedef VECTOR(long long, VECTOR_BYTES / 16) half;
    return __builtin_convertvector((mask)X86(cvtepi16_epi32)((half)((const shorts *)chunk)[plane]), vec);
#else
    return __builtin_convertvector(__builtin_convertvector(((const shorts *)chunk)[plane], mask), vec);
#endif
}

/* sum += the product of two floats, or those of two pairs of 16-bit integers. */
INLINE vec add_product(const Storage storage, vec sum, vec a, vec b)
{
    if (storage != CALLS_AS_SHORTS)
        return multiply_add(sum, a, b);
    if (ROWS_PER_WORD(SHORTS) == 2)
        return dot(SHORTS, sum, a, b);
    const mask low = ((mask)((fields)a << 16) >> 16) * ((mask)((fields)b << 16) >> 16);
    return (vec)((mask)sum + low + ((mask)a >> 16) * ((mask)b >> 16));
}

/* The integers nearest to two vectors, side by side. */
INLINE vec paired(vec low, vec high)
{
    const vec rounder = splat(0x1.8p23); /* adding it leaves the nearest integer in the low bits */
    return (vec)(((fields)(low + rounder) & 0xffff) | (fields)(high + rounder) << 16);
}

/* The smallest step at which values with this peak, and this sum of magnitudes, are safe as integers. */
INLINE float safe_step(float peak, float magnitudes)
{
    return fmaxf(fmaxf(peak / (LARGEST_SHORT - 1), magnitudes / MOST_MAGNITUDES), 0x1p-120f);
}

/* The factors. */

static float round_column(vec *column, Index chunks)
{
    vec peaks = {0}, magnitudes = {0};
    for (Index plane = 0; plane < chunks * PLANES; plane++) {
        const vec size = magnitude(column[plane * QUAD]);
        peaks = larger(size, peaks), magnitudes += size;
    }
    float step = 0;
    for (int lane = 0; lane < LANES; lane++)
        step = fmaxf(step, safe_step(peaks[lane], magnitudes[lane]));
    for (Index pair = 0; pair < chunks * PLANES / 2; pair++)
        column[pair * QUAD] = paired(column[2 * pair * QUAD] * (1 / step), column[(2 * pair + 1) * QUAD] * (1 / step));
    return step;
}

/* Arranges a slab of the first `count` columns of W, whose rows have p. */
static void arrange_slab(const Compact *X, const float *W, Index p, Index count, Index slab, Arranged *out)
{
    const Index first = slab * SLAB_CHUNKS, chunks = smaller(SLAB_CHUNKS, X->chunks - first);
    vec *values = (vec *)out->values;
    vec totals[QUAD] = {{0}};
    for (Index plane = 0; plane < chunks * PLANES; plane++) {
        float *own = (float *)(values + plane * QUAD);
        for (int lane = 0; lane < LANES; lane++) {
            const Index place = value_at(X, first + plane / PLANES, plane % PLANES, lane);
            UNROLLED for (int c = 0; c < QUAD; c++)
                own[c * LANES + lane] = place >= 0 && c < count ? W[place * p + c] : 0;
        }
        UNROLLED for (int c = 0; c < QUAD; c++) totals[c] += values[plane * QUAD + c];
    }
    for (int c = 0; c < QUAD; c++) {
        out->totals[c] = lane_sum(totals[c]);
        out->steps[c] = X->storage == CALLS_AS_SHORTS ? round_column(values + c, chunks) : 1;
    }
}

/* Adds a slab of arranged sums to the first `count` columns of G, which is a float32 or float64 matrix. */
static void add_arranged(const Compact *X, const double *sums, Index slab, Index count, const Matrix *G)
{
    const Index first = slab * SLAB_CHUNKS, stop = smaller(first + SLAB_CHUNKS, X->chunks);
    for (Index plane = first * PLANES; plane < stop * PLANES; plane++)
        for (int lane = 0; lane < LANES; lane++) {
            const Index place = value_at(X, plane / PLANES, plane % PLANES, lane);
            const double *own = sums + plane * QUAD * LANES + lane;
            for (int c = 0; c < count && place >= 0; c++) {
                if (G->itemsize == 4)
                    ((float *)(G->data + place * G->row_stride))[c] += own[c * LANES];
                else
                    ((double *)(G->data + place * G->row_stride))[c] += own[c * LANES];
            }
        }
}

/* Y W. */

/* Runs `body` with the storage as a constant. */
#define WITH_STORAGE(X, body, ...)                                             \
    ((X)->storage == CALLS             ? body(CALLS, X, __VA_ARGS__)           \
     : (X)->storage == CALLS_AS_SHORTS ? body(CALLS_AS_SHORTS, X, __VA_ARGS__) \
                                       : body(STORED_SHORTS, X, __VA_ARGS__))

/* AT_ONCE lines times a slab of W. Past the `last`, it repeats that line. */
INLINE void multiply_lines(const Storage storage, const Compact *X, Index top, Index last, Index slab,
                           const vec *w, vec out[AT_ONCE * QUAD])
{
    const int planes = storage == CALLS_AS_SHORTS ? PLANES / 2 : PLANES;
    const Index stop = smaller((slab + 1) * SLAB_CHUNKS, X->chunks), ahead = 2 * AT_ONCE * X->stride;
    const char *lines[AT_ONCE];
    const LineTable *tables[AT_ONCE];
    PairTable pairs[AT_ONCE];
    UNROLLED for (int i = 0; i < AT_ONCE; i++) {
        const Index line = smaller(top + i, last);
        lines[i] = X->data + line * X->stride, tables[i] = X->tables + line;
        if (storage == CALLS_AS_SHORTS)
            pairs[i] = pair_table(tables[i], tables[i]);
    }
    Sums sums;
    EACH_SUM(AT_ONCE * QUAD, 1) sums[i][v] = (vec){0};
    Index chunk = slab * SLAB_CHUNKS;
    do {
        const Index start = chunk_start(X, storage, chunk);
        fields codes[AT_ONCE];
        UNROLLED for (int i = 0; i < AT_ONCE; i++)
            if (storage != STORED_SHORTS)
                codes[i] = *(const fields *)(lines[i] + start), prefetch_line(lines[i] + start + ahead);
        UNROLLED for (int plane = 0; plane < planes; plane++, w += QUAD) {
            vec y[AT_ONCE];
            UNROLLED for (int i = 0; i < AT_ONCE; i++) {
                y[i] = storage == CALLS_AS_SHORTS ? one_of_sixteen(pairs + i, codes[i])
                       : storage == CALLS         ? one_of_four(tables[i]->values, codes[i])
                                                  : widened_shorts(lines[i] + start, plane);
                if (storage != STORED_SHORTS)
                    codes[i] >>= 32 / planes, IN_A_REGISTER(codes[i]);
            }
            UNROLLED for (int c = 0; c < QUAD; c++) {
                vec weight = w[c];
                IN_A_REGISTER(weight);
                UNROLLED for (int i = 0; i < AT_ONCE; i++)
                    sums[i * QUAD + c][0] = add_product(storage, sums[i * QUAD + c][0], y[i], weight);
            }
        }
    } while (++chunk < stop);
    EACH_SUM(AT_ONCE * QUAD, 1)
        out[i] = storage == CALLS_AS_SHORTS ? __builtin_convertvector((mask)sums[i][v], vec) : sums[i][v];
}

/* By itself, so that it has all the registers. */
static __attribute__((noinline)) void lines_times_slab(const Compact *X, Index top, Index last, Index slab,
                                                       const vec *w, vec *out)
{
    WITH_STORAGE(X, multiply_lines, top, last, slab, w, out);
}

/* Four columns of T, whose rows have p, += a slab of these lines times its part of W. */
static void direct_forward(const Compact *X, Index row, Index rows, Index slab, const Arranged *W, float *T,
                           Index p, Lookahead *next)
{
    typedef VECTOR(float, QUAD) quad;
    const Index chunks = smaller(SLAB_CHUNKS, X->chunks - slab * SLAB_CHUNKS);
    for (Index top = 0; top < rows; top += AT_ONCE) {
        vec sums[16];
        float totals[16];
        look_ahead(next, chunks * AT_ONCE * PLANES);
        lines_times_slab(X, row + top, row + rows - 1, slab, (const vec *)W->values, sums);
        UNROLLED for (int s = 0; s < AT_ONCE * QUAD; s += LANES) AT(totals + s) = lane_sums(sums + s);
        for (Index i = 0; i < smaller(AT_ONCE, rows - top); i++) {
            const LineTable *table = X->tables + row + top + i;
            const quad sum = *(quad *)(totals + i * QUAD) * *(const quad *)W->steps;
            *(quad *)(T + (top + i) * p) += table->gain * sum + table->base * *(const quad *)W->totals;
        }
    }
}

/* Y'T. */

/* Four columns of T, ready to be broadcast. As integers, a row is for a pair of lines. */
typedef struct {
    PairTable pairs[DIRECT_LINES / 2];
    union {
        float floats[DIRECT_LINES + 1][QUAD];
        int32_t words[DIRECT_LINES / 2][QUAD];
    };
    float steps[QUAD], constants[QUAD]; /* what the lines' bases add to every row of G */
} Scores;

INLINE void ready_scores(const Storage storage, const Compact *X, Index row, Index rows, const float *T, Index p,
                         Scores *out)
{
    typedef VECTOR(float, QUAD) quad;
    const LineTable *tables = X->tables + row;
    quad constants = {0}, *scores = (quad *)out->floats;
    float peaks[QUAD] = {0}, magnitudes[QUAD] = {0};
    for (Index i = 0; i < rows; i++) {
        const quad t = *(const quad *)(T + i * p);
        scores[i] = tables[i].gain * t, constants += tables[i].base * t;
        UNROLLED for (int c = 0; c < QUAD && storage == CALLS_AS_SHORTS; c++) {
            const float size = fabsf(scores[i][c]);
            peaks[c] = size > peaks[c] ? size : peaks[c], magnitudes[c] += size;
        }
    }
    *(quad *)out->constants = constants;
    if (storage != CALLS_AS_SHORTS)
        return;
    typedef VECTOR(uint32_t, QUAD) words;
    for (int c = 0; c < QUAD; c++)
        out->steps[c] = safe_step(peaks[c], magnitudes[c]);
    const quad inverses = 1 / *(quad *)out->steps;
    scores[rows] = (quad){0};
    for (Index i = 0; i < rows; i += 2) {
        const words low = (words)(scores[i] * inverses + 0x1.8p23f), high = (words)(scores[i + 1] * inverses + 0x1.8p23f);
        *(words *)out->words[i / 2] = (low & 0xffff) | high << 16;
        out->pairs[i / 2] = pair_table(tables + i, tables + smaller(i + 1, rows - 1));
    }
}

/* AT_ONCE planes of a chunk, which are `apart`, down all the lines. */
INLINE void backward_planes(const Storage storage, const Compact *X, Index row, Index rows, Index chunk, int plane,
                            const Scores *T, vec *G, Lookahead *next)
{
    typedef int32_t __attribute__((may_alias)) word;
    const int apart = storage == CALLS_AS_SHORTS ? 2 : 1; /* and so many lines go at a time */
    const Index stride = X->stride;
    const char *line = X->data + row * stride + chunk_start(X, storage, chunk), *last = line + (rows - 1) * stride;
    const LineTable *table = X->tables + row;
    const PairTable *pair = T->pairs;
    const float *score = T->floats[0], *end = score + (rows + apart - 1) / apart * QUAD;
    vec sums[AT_ONCE][QUAD] = {{{0}}};
    do {
        const float *pause = score + STEPS * QUAD < end ? score + STEPS * QUAD : end;
        look_ahead(next, STEPS * apart * AT_ONCE);
        do {
            fields codes = {0};
            if (storage != STORED_SHORTS)
                codes = *(const fields *)line >> 2 * plane;
            if (storage == CALLS_AS_SHORTS) { /* each four bits take a call from both lines */
                const fields other = *(const fields *)(line == last ? line : line + stride);
                codes = (codes & 0x33333333) | ((plane ? other >> (2 * plane - 2) : other << 2) & 0xcccccccc);
            }
            vec y[AT_ONCE];
            UNROLLED for (int n = 0; n < AT_ONCE; n++)
                y[n] = storage == CALLS_AS_SHORTS ? one_of_sixteen(pair, codes >> 4 * n)
                       : storage == CALLS         ? one_of_four(table->values, codes >> 2 * n)
                                                  : widened_shorts(line, plane + n);
            UNROLLED for (int c = 0; c < QUAD; c++) {
                const vec t = storage == CALLS_AS_SHORTS ? splat_bits(((const word *)score)[c]) : splat(score[c]);
                UNROLLED for (int n = 0; n < AT_ONCE; n++) sums[n][c] = add_product(storage, sums[n][c], y[n], t);
            }
            line += apart * stride, table++, pair++;
        } while ((score += QUAD) < pause);
    } while (score < end);
    UNROLLED for (int n = 0; n < AT_ONCE; n++)
        UNROLLED for (int c = 0; c < QUAD; c++) {
            vec sum = sums[n][c];
            if (storage == CALLS_AS_SHORTS)
                sum = __builtin_convertvector((mask)sum, vec) * T->steps[c];
            G[(chunk * PLANES + plane + n * apart) * QUAD + c] += sum + T->constants[c];
        }
}

INLINE void backward_slabs(const Storage storage, const Compact *X, Index row, Index rows, Index first, Index last,
                           const float *T, Index p, float *G, Lookahead *next)
{
    _Alignas(CACHE_LINE) Scores scores;
    ready_scores(storage, X, row, rows, T, p, &scores);
    for (Index chunk = first * SLAB_CHUNKS; chunk < smaller(last * SLAB_CHUNKS, X->chunks); chunk++)
        UNROLLED for (int group = 0; group < PLANES / AT_ONCE; group++) {
            const int plane = storage == CALLS_AS_SHORTS ? group / 2 * 2 * AT_ONCE + group % 2 : group * AT_ONCE;
            backward_planes(storage, X, row, rows, chunk, plane, &scores, (vec *)G, next);
        }
}

/* An arranged G += up to DIRECT_LINES lines, transposed, times four columns of T, in these slabs. */
static void direct_backward(const Compact *X, Index row, Index rows, Index first, Index last, const float *T,
                            Index p, float *G, Lookahead *lookahead)
{
    Lookahead next = *lookahead;
    WITH_STORAGE(X, backward_slabs, row, rows, first, last, T, p, G, &next);
    *lookahead = next;
}

/* Making the integers. */

/* Of the whole numbers from MOST_GAIN / 2 to MOST_GAIN, the one whose product with x is nearest to another. */
static int best_gain(float x)
{
    const vec rounder = splat(0x1.8p23);
    vec gains, least = splat(1), best = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) gains[lane] = MOST_GAIN - lane;
    for (int tried = 0; tried < MOST_GAIN / 2; tried += LANES, gains -= LANES) {
        const vec product = gains * x, miss = magnitude(product - ((product + rounder) - rounder));
        best = choose(miss < least, gains, best), least = choose(miss < least, miss, least);
    }
    int winner = 0;
    for (int lane = 1; lane < LANES; lane++)
        winner = least[lane] < least[winner] ? lane : winner;
    return best[winner] ? best[winner] : MOST_GAIN;
}

/* Rounds a line of floats, padded with zeros to whole vectors, at random and so without bias. Returns the step. */
static float round_line(const float *values, Index count, uint32_t seed, int16_t *out)
{
    typedef VECTOR(int16_t, LANES) shorts;
    vec peaks = {0};
    for (Index j = 0; j < count; j += LANES)
        peaks = larger(magnitude(AT(values + j)), peaks);
    float step = 0;
    for (int lane = 0; lane < LANES; lane++)
        step = fmaxf(step, safe_step(peaks[lane], 0));
    fields random = first_random(0, seed);
    const vec rounder = splat(0x1.8p23);
    for (Index j = 0; j < count; j += LANES) {
        random = next_random(random);
        const vec dither = __builtin_convertvector((mask)random, vec) * 0x1.fffp-33f;
        *(shorts *)(out + j) = __builtin_convertvector((mask)(AT(values + j) * (1 / step) + dither + rounder), shorts);
    }
    return step;
}
