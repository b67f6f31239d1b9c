/* What the Cython loops and the per-instruction-set C kernels share.
 * `void *` stands for the working precision, float or double, of the table in use. */
#ifndef RGDFAST_KERNELS_H
#define RGDFAST_KERNELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef ptrdiff_t Index;

enum { CACHE_LINE = 64, ROW_GROUP = 16, SPARSE_LINES = 256 /* in one product, at most */ };
enum { WORD_ROWS = 256, WORD_RUNS = 16 }; /* down a rounded tile, at most; runs of them summed apart */
enum { PACKED_SLAB = 128, WIDE_PRODUCT = 128 }; /* `forward` packs so many rows of a W wider than this */
enum { MISSING_CALL = -127 }; /* what a genotype's allele count is, where it has none */
enum { HALF_ROUNDS = 14, ALL_ROUNDS = 27 }; /* of multisection, for float32 and for float64 */
enum { SUM, SQUARES, MAGNITUDE, STORED, MOMENTS }; /* what is summed for each feature */
enum { COLUMN_MEAN, COLUMN_SQUARES, COLUMN_SIZE, COLUMN_WEIGHT, COLUMN_KEPT, SUMMARY }; /* of a column with gaps */
#define FADED_WEIGHT 1e-150 /* below it, a weight times a value may underflow */
typedef enum { BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64, LONG_DOUBLE } Dtype;

/* How a Gram matrix is multiplied: in floating point; rounded at random to 16 bits, or to
 * 8 bits; or exactly, for values that are 8-bit integers already. */
typedef enum { FLOATS, SHORTS, BYTES, INTEGERS, ARITHMETICS } Arithmetic;

/* A strided array of any real dtype. Strides are in bytes. */
typedef struct {
    char *data;
    Index rows, cols, row_stride, col_stride, itemsize;
    Dtype dtype;
    int swapped;
} Matrix;

/* A matrix whose columns are contiguous, and start `pitch` values apart. */
typedef struct {
    void *data;
    Index rows, cols, pitch;
} Columns;

/* CSR rows, or CSC columns. */
typedef struct {
    Matrix values;
    const void *indices, *indptr;
    Index lines, width;
    int wide_indices, wide_indptr;
} Compressed;

/* y = root * (x is missing ? fill : (x - pivot) * factor). `root` is per sample and the rest per
 * feature; NULL leaves a step out. Features are the columns, or the rows when `transposed`. */
typedef struct {
    const void *pivot, *factor, *fill, *root;
    double missing;
    int transposed;
    double radius; /* if not 0, each row is divided by it, and cut back to length 1. These rows are
                    * private: how they are summed must not depend on their values or their pattern */
} Recipe;

/* The values of one row or column. They are consecutive entries unless it has `indices`. */
typedef struct {
    const Matrix *matrix;
    const char *start;
    Index stride, count, number;
    const void *indices;
    int wide_indices;
} Line;

/* For one feature: y = (x cut to lower..upper - pivot) * factor, where a missing x is `fill`. */
typedef struct {
    double lower, upper, fill, pivot, factor;
} Limits;

/* y = limits(log1p(x * row_factor)). NULL leaves a step out. Without limits, a missing x gives NaN. */
typedef struct {
    const double *row_factors;
    const Limits *limits;
    double missing;
    int has_missing, log1p, transposed;
} Transform;

typedef enum { NO_FAULT, NOT_FINITE, NO_LOGARITHM } Fault;

/* Entry (i, j) is at data[i * row_step + j / lanes * panel_step + j % lanes]. Micro-kernels take
 * row_step = lanes, so that they read in order; BLAS takes panel_step = lanes, plain rows. */
typedef struct {
    void *data;
    Index rows, cols, row_step, panel_step;
} Tile;

/* What marks a missing value, and how many values a column needs to be kept. */
typedef struct {
    int has_code;
    double code;
    Index fewest;
} Gaps;

/* A tile as integers. Its rows are 32-bit words. `starts` is room for WORD_RUNS words a column. */
typedef struct {
    Tile words;
    double *steps;
    int32_t *starts;
    Index seed;
} Rounded;

/* Some rows and columns of a Gram matrix, from whole panels on. The ends may lie beyond it. */
typedef struct {
    Index top, bottom, left, right;
} Cell;

/* diag(poles) + rho z z', scaled to a norm of about 1. The poles ascend, and every array is padded. */
typedef struct {
    Index count;
    double rho;
    double *poles, *weights;   /* z, of length at most 1 */
    double *origins, *offsets; /* each root is its nearer pole and an offset */
    double *refitted;          /* weights */
} Secular;

/* The memory of the next tile, fetched a little at a time while this one is multiplied. */
typedef struct {
    const char *run_start;
    Index offset, run_bytes, run_stride, runs;
    Index credit, rate; /* in cache lines / 2^16; `rate` is per vector multiply-add */
} Lookahead;

/* Rows of X in a given order. Reading one asks for the memory of the one `ahead` places on. */
typedef struct {
    const Matrix *X;
    const Recipe *recipe;
    const int64_t *order;
    Index count, ahead;
} Drawn;

/* A mini-batch's rows are taken in groups, and its vectors are padded to whole runs of cache lines. */
enum { SAMPLE_GROUP = 4, SAMPLE_RUN = 3 };

/* One thread's share of a mini-batch: the drawn rows from `first` up to `stop`, `height` at a time.
 * Its next share starts at `then`. G is shaped as the vectors are, `tile` has `height` rows of the
 * same pitch, and T has their products with the vectors. */
typedef struct {
    Index first, stop, then, height;
    void *G, *tile, *T;
    int measures; /* whether to add the rows' squared lengths to `squares` */
    double squares;
} BatchPart;

/* T = X W - offset shift', then total += offset'T. A NULL offset stands for ones. */
typedef struct {
    const void *offset, *shift;
    double *total;
} Centring;

/* Lines that are multiplied as they are stored, which direct.h explains. */
enum { QUAD = 4, PLANES = 16, SLAB_CHUNKS = 8, DIRECT_LINES = 128 /* in Y'T, at most */, MOST_GAIN = 511 };
typedef enum { CALLS, CALLS_AS_SHORTS, STORED_SHORTS } Storage;

/* A line's values are gain * x + base. For calls, x is the entry of their code. */
typedef struct {
    union {
        float values[4];
        int32_t integers[4];
    };
    float gain, base;
} LineTable;

typedef struct {
    Storage storage;
    const char *data;
    Index stride, bytes, width, chunks; /* of a line */
    const LineTable *tables;
} Compact;

/* A slab of four columns of W, with each one's sum, and its step if it is in integers. */
typedef struct {
    _Alignas(CACHE_LINE) float values[SLAB_CHUNKS * PLANES * QUAD * CACHE_LINE / sizeof(float)];
    float totals[QUAD], steps[QUAD];
} Arranged;

typedef struct {
    Index itemsize, lanes;
    int beats_blas;       /* whether forward, backward and gram are worth calling */
    Index rows_per_word[ARITHMETICS];
    double speedup[ARITHMETICS]; /* over float32, roughly */
    double coarseness[ARITHMETICS]; /* the error left in a Gram matrix, over that of SHORTS */

    void (*load)(const Matrix *, const Recipe *, Index row, Index col, const Tile *);
    void (*load_narrow)(const Matrix *, const Recipe *, Index row, const Tile *);
    void (*load_calls)(const Matrix *codes, const void *tables, Index table_step, const Recipe *,
                       Index row, Index col, const Tile *);
    void (*count_calls)(const char *line, Index width, int64_t counts[4]);
    void (*clip_rows)(const Matrix *, const Recipe *, Index row, Index rows, void *roots);
    void (*moments)(const Tile *, const void *root, double *moments);
    void (*row_moments)(const Tile *, const void *root, double *moments);
    void (*centre)(void *T, Index rows, Index p, const Centring *, Index first);
    void (*flush)(void *partial, double *total, Index count);
    int (*orient)(void *vector, Index count, double slack);

    void (*forward)(const Tile *, const void *W, void *T, Index p, Index live, Lookahead *);
    void (*forward_dots)(const Tile *, const Columns *W, void *T, Index p, Lookahead *);
    void (*backward)(const Tile *, const void *T, void *G, Index p, Lookahead *);
    void (*dots)(const Matrix *V, const void *z, double *out);
    void (*gram)(const Tile *, const Cell *, Index run, double *G, Index pitch, Lookahead *);

    void (*inner)(const Columns *A, const Columns *B, int lower, double *out, Index pitch);
    void (*combine)(const Columns *A, const void *W, Index p, const Columns *out, void *work);
    void (*both_products)(const Columns *A, const Columns *B, double *T, const void *W, Index p,
                          const Columns *G, void *work);
    void (*copy_columns)(const Matrix *, Index first, Index count, void *out, Index row_step, Index col_step);

    void (*round)(Arithmetic, const Tile *, const Rounded *, Index col);
    void (*find_starts)(Arithmetic, const Rounded *, Index first, Index last); /* of those columns */
    void (*rounded_gram)(Arithmetic, const Rounded *, const Cell *, double *G, Index pitch, Lookahead *);

    void (*load_values)(const Compressed *, const Recipe *, Index first, Index last, void *values);
    void (*sparse_product)(const Compressed *, Index first, Index last, const void *values,
                           const void *W, void *T, void *G, Index p, const Centring *, int in_order);
    void (*sparse_moments)(const Compressed *, const Recipe *, Index first, Index last,
                           const void *values, double *moments);
    void (*sparse_gram)(const Compressed *, Index first, Index last, const void *values, double *G,
                        Index pitch);
    int (*ascending)(const Compressed *, Index first, Index last);

    void (*add_row_sums)(const Line *, const Transform *, double unit, void *work, double *sums,
                         double *squares);
    Fault (*transform_line)(const Line *, const Transform *, void *out);

    void (*load_sample)(const Drawn *, Index first, const Tile *);
    void (*sample_gradient)(const Drawn *, const Columns *V, double weight, BatchPart *);

    /* In the float32 table alone. */
    void (*arrange_slab)(const Compact *, const float *W, Index p, Index count, Index slab, Arranged *);
    void (*add_arranged)(const Compact *, const double *sums, Index slab, Index count, const Matrix *G);
    void (*direct_forward)(const Compact *, Index row, Index rows, Index slab, const Arranged *W, float *T,
                           Index p, Lookahead *);
    void (*direct_backward)(const Compact *, Index row, Index rows, Index first, Index last, const float *T,
                            Index p, float *G, Lookahead *);
    int (*best_gain)(float);
    float (*round_line)(const float *values, Index count, uint32_t seed, int16_t *out);

    /* In the float64 table alone. */
    int (*top_eigenpairs)(double *A, Index n, Index pitch, Index k, Index count, double *values,
                          double *V, double *work);
    void (*eigenpairs_across)(double *A, Index n, Index k, int rounds, double *values, double *vectors,
                              double *errors, double *work);

    void (*symmetric_rows)(const double *A, Index pitch, Index start, Index stop, const double *v, double *p);
    void (*tridiagonalise)(double *A, Index n, Index pitch, double *a, double *b, double *work);
    void (*secular_roots)(const Secular *, Index start, Index stop);
    void (*secular_weights)(const Secular *, Index start, Index stop);
    double (*secular_vector)(const Secular *, Index root, double *out);
    void (*centre_present)(const Tile *, const double *root, const Gaps *, int center, double *summary,
                           Index pitch);
    void (*add_through)(const Columns *A, const double *v, double weight, double *out);

    double (*short_dot)(const double *, const double *, Index);
    void (*short_axpy)(double, const double *, double *, Index);
    void (*inner_products)(const double *w, const double *g, Index, double sums[3]);
    void (*blend)(double keep, double *w, double take, const double *g, double *moved, Index);
    double (*blend_and_dot)(double keep, double *w, double take, const double *a, const double *next, Index,
                            double *next_squares);
} Kernels;

typedef struct {
    const char *name;
    const Kernels *float32, *float64;
} InstructionSet;

/* Fills `sets` with those that this processor runs, slowest first, and returns their number. */
int usable_instruction_sets(InstructionSet sets[8]);

static inline int is_column_major(const Matrix *X)
{
    return llabs(X->row_stride) < llabs(X->col_stride);
}

static inline Index integer_at(const void *array, int wide, Index i)
{
    return wide ? ((const int64_t *)array)[i] : ((const int32_t *)array)[i];
}

static inline Index line_start(const Compressed *X, Index line)
{
    return integer_at(X->indptr, X->wide_indptr, line);
}

static inline void prefetch_line(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile(""); /* or GCC deletes a loop that does nothing else */
}

static inline Index round_up(Index count, Index multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

/* How far from a missing value's code a value may lie, and still be that code after a trip through
 * float32 or text. A whole number has to match exactly, since its neighbours may be data. */
static inline double code_slack(double code)
{
    const int is_whole = fabs(code) < 0x1p53 && code == (int64_t)code;
    return is_whole || !isfinite(code) ? 0 : 0x1p-23 * fabs(code);
}

static inline Index eigen_work(Index n, Index k)
{
    return (n + 32) * (round_up(k, 8) + 36);
}

#endif
