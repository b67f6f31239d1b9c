"""Z'Z and Z Z', divided by their trace, so that an eigenvalue is a share of the variance."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rgdfast import _core
from rgdfast._caching import cached_property
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.dense import ArrayTable, is_column_major
from rgdfast._data.table import Table
from rgdfast._data.views import ALL, held, select
from rgdfast._errors import InputError
from rgdfast._operators.gram import Gram, agreeing_errors
from rgdfast._operators.operator import Operator
from rgdfast._passes import products, sums
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._passes.loader import Offset, Recipe
from rgdfast._passes.sums import GramSums
from rgdfast._passes.thin import extend_basis, random_columns
from rgdfast._prepare.standardised import Standardised
from rgdfast._rounding import (
    DIAGONAL_CAUTION,
    LONG_SUM_FACTOR,
    PRODUCT_ROUNDINGS,
    REPEATED_ROWS_FACTOR,
)
from rgdfast._runtime import costs

SAMPLE_STRIDE = 32  # so that the noisy steps together cost a tenth of a pass
NOISY_STEPS = 3  # after which a sample's own error is what is left
WORTH_SAMPLING = 4e8  # multiply-adds in a pass


class DataOperator(Operator):
    transposed: bool

    def __init__(self, data: Standardised) -> None:
        self.data, self.table, self.context = data, data.table, data.context
        self.size = self.table.shape[0 if self.transposed else 1]
        self._layout = self.table.shape, self.table.access, int(self.transposed)
        self._gram: Gram | None = None

    @property
    def precision(self) -> Dtype:  # type: ignore[override]
        return self.data.precision

    @property
    def work(self) -> float:  # type: ignore[override]
        return self.table.stored * costs.normal_product_work(*self._layout, 16, self.precision)

    def block_width(self, k: int) -> int:
        return costs.data_block_width(*self._layout, k, self.precision)

    @cached_property
    def floor(self) -> float:
        return max(self.data.rounding.floor, self.data.rounding.resolution)

    def noise(self, largest: float, precision: Dtype) -> float:
        offset = self.data.offset_share()
        if precision == FLOAT64:
            return super().noise(largest + offset, precision)
        if self.table.is_sparse:
            return LONG_SUM_FACTOR * super().noise(largest + offset, precision)
        return super().noise(REPEATED_ROWS_FACTOR * largest + offset, precision)

    def prepare_for_tiny_values(self) -> None:
        self.data.refine_mean()

    def recipe(self, precision: Dtype) -> Recipe:
        recipe = self.data.recipe(FLOAT64 if self.precision == FLOAT64 else precision)
        return recipe.flipped() if self.transposed else recipe

    @property
    def offset(self) -> Offset:
        return self.data.offset.flipped() if self.transposed else self.data.offset

    @property
    def _to_shares(self) -> float:
        return 1 / (self.data.squares or 1)

    def apply(self, block: Array) -> Array:
        self.data.measure()
        recipe, offset = self.recipe(block.dtype), self.offset
        return products.normal_times(
            self.table, recipe, block, offset, self._to_shares, self.context
        )

    def passes_to_apply(self) -> int:
        reads = 1 if costs.runs_along(self.table.access, self.transposed) else 2
        return reads + 1 if self.data.columns is None else reads  # one more to measure them

    def passes_for_gram(self) -> int:
        if self._gram:
            return 0
        return 2 if self.data.columns is None else 1

    def _sampled(self, axis: int, count: int) -> Table | None:
        """About this many rows or columns, where they are cheap to pick and to prepare."""
        table, options = self.table, self.data.options
        needs_all_rows = options.weights is not None or options.scale == "binomial"
        if not isinstance(table, ArrayTable) or (needs_all_rows and not axis):
            return None
        lines = table.scattered_lines(axis, count, self.context.block_bytes)
        sample = select(table, ALL, lines) if axis else select(table, lines, ALL)
        return sample if isinstance(sample, ArrayTable) else held(sample)

    @contextmanager
    def _prepared(self, sample: Table) -> Iterator[Standardised]:
        """A sample, with the same options. If it has a faulty cell, the whole's first is named."""
        try:
            yield Standardised(sample, self.data.options, self.precision, self.context.aside())
        except InputError:
            refuse_non_finite(self.table, self.data.options.missing, self.context)
            raise

    def sampled_spectrum(self, k: int) -> Array | None:
        """The top k eigenvalues from a few rows: about right if they fall steeply, else too high."""
        rows = k + k // 4 + 8
        if 12 * rows > self.size or (few := self._sampled(0, rows)) is None or few.shape[0] < k:
            return None
        with self._prepared(few) as data:
            return _core.eigh(Dual(data).gram(FLOAT64).matrix, k)[0]

    def first_block(self, width: int, rng: "np.random.Generator") -> Array | None:
        """Noisy power steps on a sample save an exact one or two."""
        axis = int(self.transposed)
        lines = self.table.shape[axis] // SAMPLE_STRIDE
        if lines < 4 * width or self.work < WORTH_SAMPLING:
            return None
        if (sample := self._sampled(axis, lines)) is None:
            return None
        block = _core.empty_columns(self.size, width, self.precision)
        block[:] = random_columns(width, self.size, rng).T
        with self._prepared(sample) as data:
            for _ in range(NOISY_STEPS):
                _core.copy_columns(type(self)(data).apply(block), block)
                extend_basis(block, 0, rng, self.context)
        self.context.count(round(NOISY_STEPS * sample.stored / self.table.stored, 2))
        # The sample may lack a direction altogether, so each column gets a tenth of a random one.
        return block + random_columns(width, self.size, rng).T * (0.1 * (12 / self.size) ** 0.5)

    @property
    def is_eight_bit(self) -> bool:
        """Whether integer arithmetic gives the exact Gram matrix, and faster."""
        handled = set() if self.transposed else {"center", "scale"}
        return (
            self.table.dtype.itemsize == 1
            and not self.table.is_sparse
            and self.data.options.in_use() <= handled
            and _core.speedup("integers") > 1
        )

    def gram(self, precision: Dtype) -> Gram:
        """The whole matrix, in `precision` or better."""
        if self._gram is None or self._gram.precision.itemsize < precision.itemsize:
            self._gram = None
            exact = self.is_eight_bit
            precision = FLOAT64 if exact or self.table.is_sparse else precision
            self._gram = self._form(precision, "integers" if exact else "floats")
        return self._gram

    def rounded_gram(self, arithmetic: str, stride: int = 1) -> Gram:
        """A noisy copy of the whole matrix, from "shorts" or "bytes" of every `stride`-th row."""
        if stride == 1:
            return self._form(self.precision, arithmetic)
        sample = select(self.table, slice(0, None, stride), ALL)
        self.context.count(round(1 / stride, 2))
        with self._prepared(sample) as data:
            return Covariance(data).rounded_gram(arithmetic)

    @property
    def takes_stride(self) -> bool:
        """Whether some of the rows cost only their share of a read, and stand for all of them."""
        table = self.table
        by_rows = isinstance(table, ArrayTable) and not is_column_major(table.array)
        return by_rows and not self.transposed and self.data.options.in_use() <= {"center"}

    def dither_level(self) -> float:
        return costs.dither_level(self.size, self.table.stored)

    def _with_noise(self, found: GramSums, precision: Dtype, arithmetic: str) -> Gram:
        """Y'Y as it was summed. Scaling and centring it then change the matrix in place."""
        matrix, summed = found.matrix, found.matrix.diagonal()
        if arithmetic in ("shorts", "bytes"):
            # Rounding at random adds a variance of at most step^2 / 4, which is on the diagonal too.
            noise = summed * (2 * EPS[precision]) + found.step_squares / 4
            return Gram(matrix, noise, FLOAT32, found.peak_squares / 4)
        noise = summed * (PRODUCT_ROUNDINGS * EPS[precision])
        if arithmetic == "floats":
            agreeing = agreeing_errors(matrix, self._diagonal_errors(found))
            np.maximum(noise, agreeing, out=noise)
        return Gram(matrix, noise, precision)

    def _diagonal_errors(self, found: GramSums) -> Array:
        """Where rows repeat a few values, a sum's roundings add up, to many times the usual."""
        summed = found.matrix.diagonal()
        if self.table.is_sparse:  # the worst case, for one long sum
            terms = self.data.features if self.transposed else found.moments[:, sums.STORED]
            return summed * (terms * EPS[FLOAT64] / 2)
        # The moments hold the same sums, made in shorter runs.
        return DIAGONAL_CAUTION * np.abs(summed - found.moments[:, sums.SQUARES])

    def _noise_in_shares(self, gram: Gram) -> Gram:
        dither = None if gram.dither is None else gram.dither * self._to_shares
        return gram._replace(noise=gram.noise * self._to_shares, dither=dither)

    def _gram_recipe(self, precision: Dtype, arithmetic: str) -> Recipe:
        self.context.require(
            costs.gram_bytes(self.size),
            f"A {self.size} x {self.size} Gram matrix",
            "Ask for fewer components, with solver='krylov'.",
        )
        if arithmetic != "integers":
            return self.recipe(precision)
        middle = 128 if self.table.dtype.kind == "u" else 0  # which makes the bytes signed
        pivot = np.full(self.data.features, middle, FLOAT32)
        return Recipe(FLOAT32, pivot, transposed=self.transposed)

    @abstractmethod
    def _form(self, precision: Dtype, arithmetic: str) -> Gram: ...


class Covariance(DataOperator):
    """Z'Z: features by features."""

    transposed = False

    def _measures_in_product(self) -> bool:
        is_plain = self.data.options.in_use() <= {"center", "weights"}
        return self.data.columns is None and is_plain and not self.table.is_sparse

    def apply(self, block: Array) -> Array:
        if self._measures_in_product():
            recipe = self.recipe(block.dtype)
            found = products.fused(self.table, recipe, block, self.offset, self.context, True)
            if self.data.learn(recipe, found.moments):  # Y'Y - r (root'Y) is Z'Z too
                product = products.finish_product(found, self.offset, self._to_shares, block.dtype)
                return product[:, : block.shape[1]]
        return super().apply(block)

    def passes_to_apply(self) -> int:
        return 1 if self._measures_in_product() else super().passes_to_apply()

    def passes_for_gram(self) -> int:
        reads = super().passes_for_gram()
        return min(reads, 1) if self.data.options.missing is None else reads

    def _form(self, precision: Dtype, arithmetic: str) -> Gram:
        data = self.data
        if data.options.missing is not None:
            data.measure()
        while True:
            used = self._gram_recipe(precision, arithmetic)
            found = sums.gram(self.table, used, arithmetic, self.context, measure=True)
            matrix, moments = found.matrix, found.moments
            if data.columns is not None or data.learn(
                used, moments, exact=arithmetic == "integers"
            ):
                break
            data.measure()

        # The pass may have run before the scales were known.
        m, gram = moments[:, sums.SUM] / data.rows, self._with_noise(found, precision, arithmetic)
        if data.options.scale:
            rescale = data.preprocess.times_factor(np.ones(self.size))
            if used.factor is not None:
                np.divide(rescale, used.factor, out=rescale, where=used.factor > 0)
            m *= rescale
            gram = gram.scaled(rescale)
        # About any pivot, Z'Z = Y'Y - n m m' + n c c', where m is Y's mean and c is Z's.
        if not data.options.center:
            c = m if used.pivot is None else m + data.preprocess.times_factor(used.pivot)
            _core.subtract_outer(matrix, c, -data.rows * c, 1.0, matrix)
        _core.subtract_outer(matrix, m, data.rows * m, self._to_shares, matrix)
        return self._noise_in_shares(gram)


class Dual(DataOperator):
    """Z Z': samples by samples, with the same non-zero eigenvalues."""

    transposed = True

    def _form(self, precision: Dtype, arithmetic: str) -> Gram:
        data = self.data
        self._gram_recipe(precision, arithmetic)  # refuses before the first pass
        data.measure()
        recipe = self._gram_recipe(precision, arithmetic)
        is_checked = arithmetic == "floats" and not self.table.is_sparse
        found = sums.gram(self.table, recipe, arithmetic, self.context, measure=is_checked)
        matrix, gram = found.matrix, self._with_noise(found, precision, arithmetic)
        matrix *= self._to_shares
        if data.options.center:  # Z = H Y, where H = I - root root' / n
            root = np.ones(self.size) if data.offset.rows is None else data.offset.rows
            means = _core.weighted_sums(matrix, root) / self.size
            means -= root * (float((root * means).sum()) / (2 * self.size))
            _core.subtract_outer(matrix, root, means, 1.0, matrix)
            _core.subtract_outer(matrix, means, root, 1.0, matrix)
        return self._noise_in_shares(gram)

    def lift(self, vectors: Array, precision: Dtype) -> Array:
        """Z'u for each column u: eigenvectors of Z'Z, not yet of unit length."""
        has_long_sums = self.table.is_sparse and self.size > products.SHORT_SUM
        recipe = self.recipe(FLOAT64 if has_long_sums else precision)
        out = np.empty((self.data.features, vectors.shape[1]), recipe.precision, order="F")
        return products.times(self.table, recipe, vectors, self.offset, self.context, out)
