# Declarations of kernels.h, which documents them.

from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t

cdef extern from "kernels.h" nogil:
    ctypedef Py_ssize_t Index
    enum: CACHE_LINE, ROW_GROUP, WORD_ROWS, WORD_RUNS, PACKED_SLAB, WIDE_PRODUCT
    enum: SPARSE_LINES, HALF_ROUNDS, ALL_ROUNDS
    enum: MISSING_CALL
    enum: SUM, SQUARES, MAGNITUDE, STORED, MOMENTS
    enum: COLUMN_MEAN, COLUMN_SQUARES, COLUMN_SIZE, COLUMN_WEIGHT, COLUMN_KEPT, SUMMARY
    ctypedef enum Dtype:
        BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64, LONG_DOUBLE
    ctypedef enum Arithmetic:
        FLOATS, SHORTS, BYTES, INTEGERS

    ctypedef struct Matrix:
        char *data
        Index rows, cols, row_stride, col_stride, itemsize
        Dtype dtype
        bint swapped

    ctypedef struct Columns:
        void *data
        Index rows, cols, pitch

    ctypedef struct Compressed:
        Matrix values
        const void *indices
        const void *indptr
        Index lines, width
        bint wide_indices, wide_indptr

    ctypedef struct Recipe:
        const void *pivot
        const void *factor
        const void *fill
        const void *root
        double missing
        bint transposed
        double radius

    ctypedef struct Line:
        const Matrix *matrix
        const char *start
        Index stride, count, number
        const void *indices
        bint wide_indices

    ctypedef struct Limits:
        pass

    ctypedef struct Transform:
        const double *row_factors
        const Limits *limits
        double missing
        bint has_missing, log1p, transposed

    ctypedef enum Fault:
        NO_FAULT, NOT_FINITE, NO_LOGARITHM

    ctypedef struct Tile:
        void *data
        Index rows, cols, row_step, panel_step

    const double FADED_WEIGHT

    ctypedef struct Gaps:
        bint has_code
        double code
        Index fewest

    ctypedef struct Rounded:
        Tile words
        double *steps
        int32_t *starts
        Index seed

    ctypedef struct Cell:
        Index top, bottom, left, right

    ctypedef struct Secular:
        Index count
        double rho
        double *poles
        double *weights
        double *origins
        double *offsets
        double *refitted

    ctypedef struct Lookahead:
        const char *run_start
        Index offset, run_bytes, run_stride, runs, credit, rate

    enum: SAMPLE_GROUP, SAMPLE_RUN

    ctypedef struct Drawn:
        const Matrix *X
        const Recipe *recipe
        const int64_t *order
        Index count, ahead

    ctypedef struct BatchPart:
        Index first, stop, then, height
        void *G
        void *tile
        void *T
        bint measures
        double squares

    ctypedef struct Centring:
        const void *offset
        const void *shift
        double *total

    enum: QUAD, PLANES, SLAB_CHUNKS, DIRECT_LINES
    ctypedef enum Storage:
        CALLS, CALLS_AS_SHORTS, STORED_SHORTS

    ctypedef struct LineTable:
        float values[4]
        int32_t integers[4]
        float gain, base

    ctypedef struct Compact:
        Storage storage
        const char *data
        Index stride, bytes, width, chunks
        const LineTable *tables

    ctypedef struct Arranged:
        pass

    ctypedef struct Kernels:
        Index itemsize, lanes
        bint beats_blas
        Index rows_per_word[4]
        double speedup[4]
        double coarseness[4]
        void (*load)(const Matrix *, const Recipe *, Index, Index, const Tile *) noexcept nogil
        void (*load_narrow)(const Matrix *, const Recipe *, Index, const Tile *) noexcept nogil
        void (*load_calls)(const Matrix *, const void *, Index, const Recipe *, Index, Index,
            const Tile *) noexcept nogil
        void (*count_calls)(const char *, Index, int64_t *) noexcept nogil
        void (*clip_rows)(const Matrix *, const Recipe *, Index, Index, void *) noexcept nogil
        void (*moments)(const Tile *, const void *, double *) noexcept nogil
        void (*row_moments)(const Tile *, const void *, double *) noexcept nogil
        void (*centre)(void *, Index, Index, const Centring *, Index) noexcept nogil
        void (*flush)(void *, double *, Index) noexcept nogil
        bint (*orient)(void *, Index, double) noexcept nogil
        void (*forward)(const Tile *, const void *, void *, Index, Index, Lookahead *) noexcept nogil
        void (*forward_dots)(const Tile *, const Columns *, void *, Index, Lookahead *) noexcept nogil
        void (*backward)(const Tile *, const void *, void *, Index, Lookahead *) noexcept nogil
        void (*dots)(const Matrix *, const void *, double *) noexcept nogil
        void (*gram)(const Tile *, const Cell *, Index, double *, Index, Lookahead *) noexcept nogil
        void (*inner)(const Columns *, const Columns *, bint, double *, Index) noexcept nogil
        void (*combine)(const Columns *, const void *, Index, const Columns *, void *) noexcept nogil
        void (*both_products)(const Columns *, const Columns *, double *, const void *, Index,
            const Columns *, void *) noexcept nogil
        void (*copy_columns)(const Matrix *, Index, Index, void *, Index, Index) noexcept nogil
        void (*round)(Arithmetic, const Tile *, const Rounded *, Index) noexcept nogil
        void (*find_starts)(Arithmetic, const Rounded *, Index, Index) noexcept nogil
        void (*rounded_gram)(Arithmetic, const Rounded *, const Cell *, double *, Index,
            Lookahead *) noexcept nogil
        void (*load_values)(const Compressed *, const Recipe *, Index, Index, void *) noexcept nogil
        void (*sparse_product)(const Compressed *, Index, Index, const void *, const void *, void *,
            void *, Index, const Centring *, bint) noexcept nogil
        void (*sparse_moments)(const Compressed *, const Recipe *, Index, Index, const void *,
            double *) noexcept nogil
        void (*sparse_gram)(const Compressed *, Index, Index, const void *, double *,
            Index) noexcept nogil
        bint (*ascending)(const Compressed *, Index, Index) noexcept nogil
        void (*add_row_sums)(const Line *, const Transform *, double, void *, double *,
            double *) noexcept nogil
        Fault (*transform_line)(const Line *, const Transform *, void *) noexcept nogil
        void (*arrange_slab)(const Compact *, const float *, Index, Index, Index, Arranged *) noexcept nogil
        void (*add_arranged)(const Compact *, const double *, Index, Index, const Matrix *) noexcept nogil
        void (*direct_forward)(const Compact *, Index, Index, Index, const Arranged *, float *, Index,
            Lookahead *) noexcept nogil
        void (*direct_backward)(const Compact *, Index, Index, Index, Index, const float *, Index, float *,
            Lookahead *) noexcept nogil
        int (*best_gain)(float) noexcept nogil
        float (*round_line)(const float *, Index, uint32_t, int16_t *) noexcept nogil
        bint (*top_eigenpairs)(double *, Index, Index, Index, Index, double *, double *,
            double *) noexcept nogil
        void (*eigenpairs_across)(double *, Index, Index, int, double *, double *, double *,
            double *) noexcept nogil
        void (*symmetric_rows)(const double *, Index, Index, Index, const double *,
            double *) noexcept nogil
        void (*tridiagonalise)(double *, Index, Index, double *, double *, double *) noexcept nogil
        void (*secular_roots)(const Secular *, Index, Index) noexcept nogil
        void (*secular_weights)(const Secular *, Index, Index) noexcept nogil
        double (*secular_vector)(const Secular *, Index, double *) noexcept nogil
        void (*centre_present)(const Tile *, const double *, const Gaps *, bint, double *,
            Index) noexcept nogil
        void (*add_through)(const Columns *, const double *, double, double *) noexcept nogil
        double (*short_dot)(const double *, const double *, Index) noexcept nogil
        void (*short_axpy)(double, const double *, double *, Index) noexcept nogil
        void (*inner_products)(const double *, const double *, Index, double *) noexcept nogil
        void (*blend)(double, double *, double, const double *, double *, Index) noexcept nogil
        double (*blend_and_dot)(double, double *, double, const double *, const double *, Index,
            double *) noexcept nogil
        void (*load_sample)(const Drawn *, Index, const Tile *) noexcept nogil
        void (*sample_gradient)(const Drawn *, const Columns *, double, BatchPart *) noexcept nogil

    ctypedef struct InstructionSet:
        const char *name
        const Kernels *float32
        const Kernels *float64

    int usable_instruction_sets(InstructionSet *)
    bint is_column_major(const Matrix *)
    Index integer_at(const void *, bint, Index)
    Index line_start(const Compressed *, Index)
    Index round_up(Index, Index)
    double code_slack(double)
    Index eigen_work(Index, Index)
    void prefetch_line(const void *)


cdef inline Recipe plain_recipe() noexcept nogil:
    """The recipe that changes nothing."""
    return Recipe(NULL, NULL, NULL, NULL, 0, False, 0)
