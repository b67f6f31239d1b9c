"""The stochastic rules. They are one module so that the compiler can inline a whole step."""

cimport cython
from libc.math cimport fabs, floor, ilogb, ldexp, pow, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, is_index_array, packed, padded, run_parts, view
from .blas cimport (
    check_blas_size, gemm, keep_blas_serial, scipy_cblas_daxpy, scipy_cblas_ddot, scipy_cblas_dscal,
)
from .kernels cimport (
    CACHE_LINE, F64, I64, SAMPLE_GROUP, SAMPLE_RUN, BatchPart, Columns, Drawn, Index, Kernels, Matrix,
    Recipe, Tile, integer_at, line_start, plain_recipe, round_up,
)
from .sparse cimport SparseRows
from .tiles cimport DenseRows, Rows

include "sampling.pxi"
include "mini_batches.pxi"
include "step_sizes.pxi"
include "noise.pxi"
include "retraction.pxi"
include "sarah.pxi"
include "ascent.pxi"
include "rank_one_update.pxi"
include "ssgd.pxi"
