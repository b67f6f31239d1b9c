/* The sparse products, on columns of W taken PART at a time. sparse.h includes this for each PART. */

#define part JOIN(part_, PART)
#define PART_AT(pointer) (*(part *)(pointer))
typedef VECTOR(real, PART) part;

/* t = x W, for n parts of W's columns. Four sums hide the multiply-add's latency. */
INLINE void JOIN(gather_, PART)(const int wide, const int n, const void *indices, const real *values,
                                Index count, const real *W, Index p, part t[4])
{
    const int ways = 4 / n;
    part sums[4] = {{0}};
    Index e = 0;
    for (; e + ways <= count; e += ways)
        EACH_SUM(ways, n)
            sums[i * n + v] += values[e + i] * PART_AT(W + integer_at(indices, wide, e + i) * p + v * PART);
    EACH_SUM(ways - 1, n)
        if (e + i < count)
            sums[i * n + v] += values[e + i] * PART_AT(W + integer_at(indices, wide, e + i) * p + v * PART);
    EACH_SUM(1, n) t[v] = sums[v];
    EACH_SUM(ways - 1, n) t[v] += sums[(i + 1) * n + v];
}

/* Columns c to c + n PART of the product. */
INLINE void JOIN(product_, PART)(const int wide, const int n, const Compressed *X, const Lines *lines,
                                 const real *W, real *T, real *G, Index p, Index c, const Centring *centring)
{
    const real *offset = centring->offset, *shift = centring->shift;
    const Index first = lines->first, *starts = lines->starts;
    const char *all_indices = lines->indices;
    const real *all_values = lines->values;
    const Index total_lines = lines->count, stored = starts[total_lines];
    const Index left = line_start(X, X->lines) - line_start(X, first), lead = 1 + AHEAD * total_lines / (stored + 1);
    const int is_far = X->width * p * sizeof(real) > 1 << 20;
    part total[4] = {{0}};
    Index fetched = 0;
    for (Index place = 0, done = 0; place < total_lines; place++) {
        const Index line = lines->order[place], count = starts[line + 1] - starts[line];
        const void *indices = all_indices + starts[line] * (wide ? 8 : 4);
        const real *values = all_values + starts[line], u = offset ? offset[first + line] : 1;
        if (lines->is_sorted) { /* out of order, the processor cannot tell what comes next */
            done += count;
            UNROLLED for (int i = 0; i < 3; i++) {
                prefetch_line(all_values + stored + fetched + i * 8);
                prefetch_line(all_indices + (stored + fetched + i * 8) * (wide ? 8 : 4));
            }
            fetched = smaller(done, fetched + 24);
        }
        part t[4];
        if (W) {
            JOIN(gather_, PART)(wide, n, indices, values, smaller(count, SUM_RUN), W + c, p, t);
            for (Index e = SUM_RUN; e < count; e += SUM_RUN) { /* the roundings of one long sum would add up */
                part run[4];
                JOIN(gather_, PART)(wide, n, (const char *)indices + e * (wide ? 8 : 4), values + e,
                                    smaller(count - e, SUM_RUN), W + c, p, run);
                EACH_SUM(1, n) t[v] += run[v];
            }
            EACH_SUM(1, n) t[v] -= u * PART_AT(shift + c + v * PART);
        } else {
            EACH_SUM(1, n) t[v] = PART_AT(T + line * p + c + v * PART);
        }
        EACH_SUM(1, n) total[v] += u * t[v];
        if (G) {
            /* Rows that have outgrown the cache are fetched for a line that is still to come. */
            const Index later = starts[lines->order[smaller(place + lead, total_lines - 1)]];
            const Index ahead = lines->is_sorted ? later - starts[line] : AHEAD;
            const int looks_ahead = is_far && starts[line] + ahead + count <= left;
            _Pragma("GCC unroll 2") for (Index e = 0; e < count; e++) {
                real *row = G + integer_at(indices, wide, e) * p + c;
                const real x = values[e];
                if (looks_ahead) {
                    const Index coming = integer_at(indices, wide, e + ahead) * p + c;
                    prefetch_line(G + coming), prefetch_line((W ? W : G) + coming);
                }
                EACH_SUM(1, n) PART_AT(row + v * PART) += x * t[v];
            }
        } else {
            EACH_SUM(1, n) PART_AT(T + line * p + c + v * PART) = t[v];
        }
    }
    EACH_SUM(1, n) for (int lane = 0; lane < PART; lane++)
        centring->total[c + v * PART + lane] += total[v][lane];
}

#undef part
#undef PART
