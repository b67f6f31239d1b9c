"""The cost model. Work is counted in float32 multiply-adds: a core does about 1e11 a second.

`python -m bench.studies.costs` measures the constants that it can, and prints them beside these.
"""

import math

from rgdfast import _core
from rgdfast._checks import Dtype
from rgdfast._data.table import Access

# Threads.
WORK_PER_CALL = 5e9  # between two looks at Ctrl-C
WORK_TO_START_A_PART = 5e6
WORK_TO_MERGE_A_BYTE = 30
MOST_PARTS = 256
TRIANGLE_SAVING = 3  # half of the bytes, in compiled loops
WORK_PER_SHARED_CALL = (
    8e10  # between two moves of the bar, where the core looks at Ctrl-C by itself
)
SERIAL_SHARE = 1 / 32  # of a pass, that one thread may spend reading for all
MOST_LANE_BYTES = 64 << 20  # of the core's sums for several groups of dense rows
WORTH_THREADS = 1.6e7  # less is finished before another thread has woken
THREADED_FROM = (
    (64, 1 / 2),
    (200, 1 / 3),
    (500, 1 / 5),
    (900, 1 / 20),
    (1200, 0),
)  # an eigenproblem's size, and share of pairs
SERIAL = 2  # what work on one thread counts for

# Reading: for each byte of a file, and then for each value.
WORK_TO_READ_A_BYTE = 40  # from a fast disk
WORK_TO_COPY_A_BYTE = 5
WORK_TO_DECODE_A_BYTE = 150
WORK_TO_LOAD = 20  # into a tile
WORK_TO_TRANSFORM = 40  # sum, choose, scale or clip; three times that for a sparse value
WORK_OF_A_LOGARITHM = 40
WORK_TO_LOOK_UP_A_CALL = 3  # the same for a packed genotype: a few instructions for each vector
MASKED_VALUES = 1 << 20  # that NumPy tests at once, so that its masks stay in cache

# Sparse data: for each stored value.
SPARSE_SLOWDOWN = 6  # of a product, against a dense one; twice that out of cache
CACHED_FACTOR_BYTES = 1 << 20
WORK_PER_PAIR = 60  # in a Gram matrix; five times that out of cache
CACHED_GRAM_SIZE = 1024
WORK_TO_EXPAND = 900

NOISY_WIDTH = 4  # columns, which the direct kernels take at a time
DIRECT_SLOWDOWN = 1.15  # of a multiply-add in those kernels, which decode as they go
WORK_TO_ROUND = 80  # a dense value into a fresh copy in 16 bits

# Python's own, for each step of a method.
WORK_OF_A_LANCZOS_STEP = 5e6
WORK_OF_A_CORRECTION = 8e7


def count_parts(work: float, sums_bytes: int, is_triangle: bool, memory: float) -> int:
    """A power of two, from the work alone, so that sums are merged alike on every machine."""
    merging = WORK_TO_MERGE_A_BYTE * sums_bytes / (TRIANGLE_SAVING if is_triangle else 1)
    affordable = work / (WORK_TO_START_A_PART + merging)
    if affordable < 4:
        return 1
    # Parts cost up to 4% of a long pass. A short one pays more, so that it too can use several cores.
    wanted = max(affordable / 25, math.sqrt(affordable) / 4, 2)
    levels_that_fit = max(
        1, memory / 4 / (sums_bytes + 1)
    )  # a sum may wait on each level of the tree
    return min(2 ** int(min(math.log2(wanted), levels_that_fit)), MOST_PARTS)


def bytes_for_a_thread(access: Access, sums_bytes: int, tile_bytes: int) -> int:
    """At most, in a pass that the core shares out."""
    lanes = 2 * sums_bytes
    return tile_bytes + (lanes if access.is_sparse else min(lanes, MOST_LANE_BYTES // 2))


def runs_along(access: Access, axis: int) -> bool:
    """Whether lines along this axis are cheap to read."""
    return access.axis is None or access.axis == axis


def takes_narrow(access: Access) -> bool:
    """Whether a product with less than a cache line of columns is any cheaper."""
    return access.is_sparse and not access.is_remote


def transform_work(access: Access, kept: int, log1p: bool) -> float:
    """To read a table and transform it, for each of the `kept` values that come out."""
    each = access.read_work + WORK_TO_TRANSFORM * (3 if access.is_sparse else 1)
    return each * access.stored / max(kept, 1) + WORK_OF_A_LOGARITHM * log1p


def _slowdown(shape: tuple[int, int], access: Access, row_bytes: int) -> int:
    if not access.is_sparse:
        return 1
    is_cached = shape[not access.axis] * row_bytes <= CACHED_FACTOR_BYTES
    return SPARSE_SLOWDOWN if is_cached else 2 * SPARSE_SLOWDOWN


def moments_work(shape: tuple[int, int], access: Access) -> float:
    """For each stored value, as are the next three."""
    if access.is_packed:
        return WORK_TO_LOOK_UP_A_CALL
    return WORK_TO_LOAD * _slowdown(shape, access, 64)


def _is_direct(shape: tuple[int, int], access: Access, precision: Dtype) -> bool:
    are_variants = access.is_packed and access.axis == 1
    return are_variants and precision.itemsize == 4 and _core.multiplies_directly(shape[0])


def product_work(shape: tuple[int, int], access: Access, columns: int, precision: Dtype) -> float:
    """Y W or Y'T, without the read."""
    if _is_direct(shape, access, precision):
        return DIRECT_SLOWDOWN * NOISY_WIDTH * math.ceil(columns / NOISY_WIDTH)
    row_bytes = _core.padded(columns, precision.itemsize, access.is_sparse) * precision.itemsize
    multiplying = max(row_bytes / 4, 8 + row_bytes / 8)
    loading = WORK_TO_LOOK_UP_A_CALL if access.is_packed else WORK_TO_LOAD / 2
    return multiplying * _slowdown(shape, access, row_bytes) + loading


def normal_product_work(
    shape: tuple[int, int], access: Access, axis: int, columns: int, precision: Dtype
) -> float:
    """Y'Y W, where Y's rows are the lines along `axis`."""
    reads = 1 if runs_along(access, axis) else 2
    return 2 * product_work(shape, access, columns, precision) + reads * access.read_work


def noisy_product_work(access: Access) -> float:
    """The same from 16 bits, with NOISY_WIDTH columns."""
    if access.is_packed:
        return 2.5 * NOISY_WIDTH / _core.speedup("shorts")
    return 4 * NOISY_WIDTH


def gram_work(
    shape: tuple[int, int], access: Access, axis: int, precision: Dtype, arithmetic: str = "floats"
) -> float:
    """Y'Y, likewise."""
    size, words = shape[1 - axis], precision.itemsize / 4
    reading = access.read_work * (1 if runs_along(access, axis) else 8)
    if access.is_sparse:
        pairs = access.stored / shape[axis] / 2 + 8
        slowdown = 1 if size <= CACHED_GRAM_SIZE else 5
        clearing = 200 * size * size / (access.stored + 1)
        return WORK_PER_PAIR * slowdown * pairs + reading + clearing
    products = size / 2 + 8
    if arithmetic == "floats":
        return products * words + WORK_TO_LOAD + reading
    return products / _core.speedup(arithmetic) + 1.5 * WORK_TO_LOAD * words + reading


def gram_bytes(size: int) -> int:
    """The matrix, a partial sum, and an eigensolver's copies."""
    return 5 * 8 * size * size


def dither_level(size: int, stored: int) -> float:
    """About the error that 16 bits leave in a Gram matrix of trace 1."""
    return 2.5e-4 * math.sqrt(size / stored)


def sampling_level(rows: int, stride: int) -> float:
    """The same, for taking every `stride`-th row."""
    return math.sqrt((stride - 1) / rows)


def lapack_work(size: int, count: int) -> float:
    """The top `count` pairs of an explicit matrix, by decomposing it."""
    if decomposes_on_threads(size, count):
        return size**3 * (1.7 + 1.7 * count / size) + 700.0 * size * size
    return size**3 * (1.7 + 10 * count / size) + 250.0 * size * size


def decomposes_on_threads(size: int, count: int) -> bool:
    """Whether divide and conquer, which is threaded, beats inverse iteration or LAPACK on one thread."""
    return any(size >= least and count > share * size for least, share in THREADED_FROM)


def explicit_lanczos_steps(count: int) -> float:
    return 5 + min(count, 8) / 2 + count / 2


def explicit_lanczos_work(size: int, count: int) -> float:
    """The same, by Lanczos, on a typical spectrum."""
    basis = min(size, 2 * count + 40)
    step = 11.0 * size * size + 50.0 * size * basis + 2e6
    return explicit_lanczos_steps(count) * step + 50.0 * basis**3


def one_vector_steps(count: int) -> int:
    return 12 + 3 * count


def one_vector_work(size: int, count: int) -> float:
    """The same, by compiled steps on one vector and one thread, and about as many to rule out a miss."""
    steps = one_vector_steps(count)
    if 2 * steps > size:
        return math.inf
    return (2 * steps + 10) * size * (3.5 * size + 10 * steps) + 6000 * steps**2 + 2e6


def eigensolver_work(size: int, count: int) -> float:
    by_blocks, by_one_vector = explicit_lanczos_work(size, count), one_vector_work(size, count)
    return min(lapack_work(size, count), by_blocks, by_one_vector)


def cache_line_width(precision: Dtype) -> int:
    """A cache line of columns costs little more than one column."""
    return _core.padded(1, precision.itemsize)


def symmetric_block_width(size: int, k: int, precision: Dtype) -> int:
    """For a dense matrix. Once it is out of cache, wider blocks cost little more."""
    line = cache_line_width(precision)
    if k <= (16 if size < 1200 else 4):
        return line // 2
    return line if k <= 64 else 2 * line


def sparse_block_width(size: int, values: float, k: int, precision: Dtype) -> int:
    """For a product that touches this many values. Wider blocks take fewer, dearer steps."""
    best = math.sqrt(k) * min((values / size / 50) ** 0.2, 1.5)
    line = cache_line_width(precision)
    return min(max(2 ** round(math.log2(max(best, 1))), line // 4), line)


def data_block_width(
    shape: tuple[int, int], access: Access, axis: int, k: int, precision: Dtype
) -> int:
    """When reading costs more than multiplying, wider blocks, and so fewer passes, are better."""
    if takes_narrow(access) and not access.read_work:
        return sparse_block_width(shape[1 - axis], 2 * access.stored + max(shape), k, precision)
    if _is_direct(shape, access, precision) and not access.read_work:
        return NOISY_WIDTH
    line = cache_line_width(precision)
    ratio = access.read_work / (2 * product_work(shape, access, line, precision))
    return line * max(1, min(4, round(ratio)))


# A user's matrix or pencil.

WORK_OF_A_DAVIDSON_STEP = 6e7  # Python's own
WORK_TO_ORDER = 8000  # for each stored value
WORK_TO_ASSEMBLE = 600  # for each entry of a factor
WORK_TO_ELIMINATE = 4  # for each multiply-add in its float64 panels
BYTES_FOR_A_FACTORS_ENTRY = 16  # with the updates that wait beside it
CACHED_ENTRIES = 1.5e6  # of a factor
USUAL_WIDTH = 6  # of a block, for a dense matrix or for solves
SOLVES_AT_A_SHIFT = 15  # and one for each pair
FEWEST_PASSES_AT_A_SHIFT = 8  # to scale the inverse, a few steps, the vectors and their check
FACTORS_IN_A_SEARCH = 10  # for a shift, where zero will not do; half of them stop early
FIRST_PATIENCE = 1000  # products, before the graph of a large sparse matrix is worth a look
LARGE_SPARSE = 2e6  # stored values


def guessed_factor(size: int, stored: float, breadth: float) -> tuple[float, float]:
    """A sparse factor's entries and multiply-adds, from the breadth of its graph's levels.

    A level is a separator, and dense blocks of about its size take most of the work.
    """
    entries = stored / 2 + 3 * size * math.log2(breadth + 1) + 20 * breadth**2
    return min(entries, size * (breadth + 1)), min(15 * breadth**3, size * breadth**2 / 2)


def factor_work(entries: float, multiply_adds: float) -> float:
    return WORK_TO_ASSEMBLE * entries + WORK_TO_ELIMINATE * multiply_adds


def solve_work(entries: float, width: int, is_sparse: bool = True) -> float:
    """Two sweeps over a factor, for each four columns. A sparse one takes twice as long from memory."""
    is_slow = is_sparse and entries >= CACHED_ENTRIES
    return (400 if is_slow else 200) * entries * math.ceil(width / 4)


def solve_block_width(size: int, entries: float, k: int, is_cholesky: bool) -> int:
    """Four columns cost a Cholesky solve no more than two, but take more orthogonalising."""
    return 4 if k > 16 or (is_cholesky and entries >= 15 * size) else 2


def lanczos_step_work(size: int, product: float, k: int, width: int = USUAL_WIDTH) -> float:
    """With a block of about this `width`, where `product` is the work for 16 columns."""
    return product / 2 + 17 * width * size * (k + 30) + WORK_OF_A_LANCZOS_STEP


def davidson_step_work(size: int, product: float, k: int) -> float:
    width = _core.padded(k + 2, 8)
    return product * width / 16 + 150 * size * width**2 + 5000 * width**3 + WORK_OF_A_DAVIDSON_STEP


def products_to_converge(depth: float, k: int) -> float:
    """At an end of a graph's spectrum, gaps are about 1 / depth^2. Lanczos needs their inverse root."""
    return 60 + 8 * k + 8 * depth
