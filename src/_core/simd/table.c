/* One table of kernels. The build compiles this for each instruction set and each of BITS = 32, 64. */
#include "vector.h"
#include "dot.h"

#include "convert.h"
#include "load.h"
#include "calls.h"
#include "sums.h"
#include "products.h"
#include "columns.h"
#include "rounded.h"
#include "sparse.h"
#include "transform.h"
#include "drawn.h"
#if BITS == 32
#include "direct.h"
#else
#include "tridiagonal.h"
#include "eigen.h"
#include "across.h"
#include "secular.h"
#include "present.h"
#include "lanczos.h"
#include "samples.h"
#endif

const Kernels TABLE = {
    .itemsize = sizeof(real),
    .lanes = LANES,
    .beats_blas = VECTOR_BYTES > 16,
    .rows_per_word = {1, ROWS_PER_WORD(SHORTS), ROWS_PER_WORD(BYTES), ROWS_PER_WORD(INTEGERS)},
    .speedup = {1, SPEEDUP(SHORTS), SPEEDUP(BYTES), SPEEDUP(INTEGERS)},
    .coarseness = {0, 1, COARSENESS, 0},
    .load = load,
    .load_narrow = load_narrow,
    .load_calls = load_calls,
    .count_calls = count_calls,
    .clip_rows = clip_rows,
    .moments = moments,
    .row_moments = row_moments,
    .centre = centre,
    .flush = flush,
    .orient = orient,
    .forward = forward,
    .forward_dots = forward_dots,
    .backward = backward,
    .dots = dots,
    .gram = gram,
    .inner = inner,
    .combine = combine,
    .both_products = both_products,
    .copy_columns = copy_columns,
    .round = round_tile,
#if BITS == 32 /* words are 32 bits wide, so the float32 table multiplies them */
    .find_starts = find_starts,
    .rounded_gram = rounded_gram,
    .arrange_slab = arrange_slab,
    .add_arranged = add_arranged,
    .direct_forward = direct_forward,
    .direct_backward = direct_backward,
    .best_gain = best_gain,
    .round_line = round_line,
#else
    .top_eigenpairs = top_eigenpairs,
    .eigenpairs_across = eigenpairs_across,
    .symmetric_rows = symmetric_rows,
    .tridiagonalise = tridiagonalise,
    .secular_roots = secular_roots,
    .secular_weights = secular_weights,
    .secular_vector = secular_vector,
    .centre_present = centre_present,
    .add_through = add_through,
    .short_dot = short_dot,
    .short_axpy = short_axpy,
    .inner_products = inner_products,
    .blend = blend,
    .blend_and_dot = blend_and_dot,
#endif
    .load_values = load_values,
    .sparse_product = sparse_product,
    .sparse_moments = sparse_moments,
    .sparse_gram = sparse_gram,
    .ascending = ascending,
    .add_row_sums = add_row_sums,
    .transform_line = transform_line,
    .load_sample = load_sample,
    .sample_gradient = sample_gradient,
};
