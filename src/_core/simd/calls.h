/* Genotype calls as PLINK packs them: four to a byte, from the low bits up. */

/* The values of the LANES calls at the low end of `word`, from a table of four. */
INLINE vec look_up(const real table[4], uint32_t word)
{
    mask shifts;
    UNROLLED for (int lane = 0; lane < LANES; lane++) shifts[lane] = 2 * lane;
    const mask words = (mask){0} + (real_bits)word;
#if BITS == 32 && VECTOR_BYTES == 64 /* the permutation reads only the low two bits of each index */
    return (vec)_mm512_permutevar_ps(_mm512_broadcast_f32x4(_mm_loadu_ps(table)), (__m512i)(words >> shifts));
#elif BITS == 32 && VECTOR_BYTES == 32
    return (vec)_mm256_permutevar_ps(_mm256_broadcast_ps((const __m128 *)table), (__m256i)(words >> shifts));
#else
    typedef VECTOR(unsigned_bits, LANES) bits;
    const bits low_bits = ((bits){0} + 1) << (bits)shifts;
    const mask low = ((bits)words & low_bits) != 0, high = ((bits)words & low_bits << 1) != 0;
    return choose(high, choose(low, splat(table[3]), splat(table[2])),
                  choose(low, splat(table[1]), splat(table[0])));
#endif
}

/* `count` calls from `col` on, which is a multiple of LANES. */
INLINE uint32_t calls_at(const char *line, size_t col, size_t count)
{
    uint32_t word = 0;
    const size_t skip = LANES < 4 ? col % 4 : 0;
    memcpy(&word, line + col / 4, (count + 3) / 4);
    return word >> 2 * skip;
}

/* Row i takes its values from `tables + i * table_step`. Without tables, the allele counts are
 * put through the recipe. */
static void load_calls(const Matrix *codes, const void *tables, Index table_step,
                       const Recipe *recipe, Index row, Index col, const Tile *given)
{
    static const real counts[4] = {2, MISSING_CALL, 1, 0};
    const Tile tile = *given;
    const Index whole = tile.cols / LANES * LANES, stride = codes->row_stride;
    const char *line = codes->data + row * stride;
    for (Index i = 0; i < tile.rows; i++, line += stride) {
        real table[4], *out = (real *)tile.data + i * tile.row_step;
        memcpy(table, tables ? (const real *)tables + (row + i) * table_step : counts, sizeof table);
        prefetch_line(line + col / 4 + 2 * CACHE_LINE); /* too many rows for the processor to follow */
        _Pragma("GCC unroll 4") for (Index j = 0; j < whole; j += LANES, out += tile.panel_step)
            AT(out) = look_up(table, calls_at(line, col + j, LANES));
        if (whole < tile.cols) {
            const vec last = look_up(table, calls_at(line, col + whole, tile.cols - whole));
            AT(out) = (vec)(lanes_below(whole, tile.cols) & (mask)last);
        }
    }
    for (Index j = 0; !tables && j < tile.cols; j += LANES) {
        real *panel = panel_of(&tile, j);
        place(recipe, row, col + j, tile.rows, tile.cols - j, (const char *)panel,
              tile.row_step * sizeof(real), panel, tile.row_step);
    }
}

INLINE void count_word(uint64_t word, int64_t ones[3])
{
    const uint64_t low = word & 0x5555555555555555u;
    ones[0] += __builtin_popcountll(word);
    ones[1] += __builtin_popcountll(low);
    ones[2] += __builtin_popcountll(low & word >> 1);
}

/* How many of a line's `width` calls have each code. */
static void count_calls(const char *line, Index width, int64_t counts[4])
{
    int64_t ones[3] = {0}; /* among all bits, among the low ones, and calls with both */
    uint64_t word;
    for (Index j = 0; j < width / 32; j++) {
        memcpy(&word, line + 8 * j, 8);
        count_word(word, ones);
    }
    word = 0;
    memcpy(&word, line + width / 32 * 8, (width % 32 + 3) / 4);
    count_word(word & (((uint64_t)1 << 2 * (width % 32)) - 1), ones);
    counts[3] = ones[2];
    counts[1] = ones[1] - ones[2];
    counts[2] = ones[0] - ones[1] - ones[2];
    counts[0] = width - counts[1] - counts[2] - counts[3];
}
