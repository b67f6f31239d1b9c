"""Z'Z and Z Z', divided by their trace, so that an eigenvalue is a share of the variance."""

from abc import abstractmethod

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._linalg import extend_basis, random_columns
from rgdfast._operators.gram import Gram
from rgdfast._operators.operator import Operator
from rgdfast._operators.standardised import Standardised
from rgdfast._sources import passes
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.opening import source_of_block
from rgdfast._sources.passes import Offset, Recipe

SAMPLE_STRIDE = 32
NOISY_STEPS = 3
WORTH_SAMPLING = 4e8  # multiply-adds in a pass


class DataOperator(Operator):
    transposed: bool

    def __init__(self, data: Standardised) -> None:
        self.data, self.source, self.resources = data, data.source, data.source.resources
        self.size = self.source.shape[not self.transposed]
        self._gram: Gram | None = None

    @property
    def precision(self) -> Dtype:  # type: ignore[override]
        return self.data.precision

    @property
    def work(self) -> float:  # type: ignore[override]
        return self.product_work(16)

    def product_work(self, columns: int) -> float:
        source = self.source
        reads = 1 if passes.runs_along(source, self.transposed) else 2
        arithmetic = 2 * passes.product_work(source, columns, self.precision)
        return source.stored * (arithmetic + reads * source.read_work)

    def block_width(self, k: int) -> int:
        """When reading costs more than multiplying, wider blocks, and so fewer passes, are better."""
        source, line = self.source, super().block_width(k)
        if passes.takes_narrow(source) and not source.read_work:
            return self._sparse_block_width(k, 2 * source.stored + max(source.shape))
        ratio = source.read_work / (2 * passes.product_work(source, line, self.precision))
        return line * max(1, min(4, round(ratio)))

    @property
    def floor(self) -> float:
        return self.data.rounding().floor

    def noise(self, largest: float, precision: Dtype) -> float:
        # A sparse column's sum is as long as the column, where a dense one ends with the tile.
        long_sums = 64 if self.source.is_sparse and precision == FLOAT32 else 1
        return long_sums * super().noise(largest + self.data.offset_share(), precision)

    def sharpen(self) -> None:
        self.data.sharpen()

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
        recipe = self.recipe(block.dtype)
        return passes.normal_times(self.source, recipe, block, self.offset, self._to_shares)

    def passes_to_apply(self) -> int:
        reads = 1 if passes.runs_along(self.source, self.transposed) else 2
        return reads + (self.data.columns is None)

    def passes_for_gram(self) -> int:
        return 0 if self._gram else 1 + (self.data.columns is None)

    def _sampled(self, axis: int, lines: int) -> Standardised | None:
        """About this many rows or columns, where they are cheap to pick and to prepare."""
        source, preparation = self.source, self.data.preparation
        needs_all_rows = preparation.weights is not None or preparation.scale == "binomial"
        if not isinstance(source, ArraySource) or (needs_all_rows and not axis):
            return None
        if axis:
            self.data.measure()  # so that a faulty column is named by its place in the whole
        sample = source_of_block(source.some_lines(axis, lines), source)
        if axis:
            sample.rounding = float(np.max(source.rounding))
        return Standardised(sample, preparation, self.precision)

    def glimpse(self, k: int) -> Array | None:
        """The top k eigenvalues from a few rows: about right if they fall steeply, else too high."""
        rows = k + k // 4 + 8
        if 12 * rows > self.size or (few := self._sampled(0, rows)) is None or few.rows < k:
            return None
        return _core.eigh(Dual(few).gram(FLOAT64).matrix, k)[0]

    def first_block(self, width: int, rng: "np.random.Generator") -> Array | None:
        """Noisy power steps on a sample save an exact one or two."""
        axis, stored = int(self.transposed), self.source.stored
        lines = self.source.shape[axis] // SAMPLE_STRIDE
        if lines < 4 * width or self.work < WORTH_SAMPLING:
            return None
        if (sample := self._sampled(axis, lines)) is None:
            return None
        noisy, block = type(self)(sample), _core.empty_columns(self.size, width, self.precision)
        block[:] = random_columns(width, self.size, rng).T
        for _ in range(NOISY_STEPS):
            _core.copy_columns(noisy.apply(block), block)
            extend_basis(block, 0, rng, self.resources)
        self.source.begin_pass(0, round(sample.source.passes * sample.source.stored / stored, 2))
        # The sample may lack a direction altogether, so each column gets a tenth of a random one.
        return block + random_columns(width, self.size, rng).T * (0.1 * (12 / self.size) ** 0.5)

    def gram_bytes(self) -> int:
        """The matrix, a partial sum, and an eigensolver's copies."""
        return 5 * 8 * self.size**2

    @property
    def is_eight_bit(self) -> bool:
        """Whether integer arithmetic gives the exact Gram matrix, and faster."""
        preparation = self.data.preparation
        return (
            self.source.dtype.itemsize == 1
            and not self.source.is_sparse
            and preparation.missing is None
            and preparation.weights is None
            and _core.speedup("integers") > 1
        )

    def gram(self, precision: Dtype) -> Gram:
        """The whole matrix, in `precision` or better."""
        if self._gram is None or self._gram.precision.itemsize < precision.itemsize:
            self._gram = None
            exact = self.is_eight_bit
            precision = FLOAT64 if exact or self.source.is_sparse else precision
            self._gram = self._form(precision, "integers" if exact else "floats")
        return self._gram

    def rounded_gram(self, arithmetic: str) -> Gram:
        """A noisy copy of the whole matrix, from "shorts" or "bytes"."""
        return self._form(self.precision, arithmetic)

    def dither_level(self) -> float:
        """About the error that "shorts" leave in each value, over the square root of their number."""
        return 2.5e-4 * (self.size / self.source.stored) ** 0.5

    def _finished(
        self, matrix: Array, summed: Array, steps: Array, precision: Dtype, arithmetic: str
    ) -> Gram:
        """`summed` is the diagonal before centring, and `steps` are in the same units."""
        if arithmetic != "shorts":
            return Gram(matrix, summed * (16 * EPS[precision]), precision)
        variances = steps / 4  # at most; they also add to the diagonal
        lines = self.source.stored / self.size
        return Gram(matrix, summed * (2 * EPS[precision]) + variances, FLOAT32, variances / lines)

    def _gram_recipe(self, precision: Dtype, arithmetic: str) -> Recipe:
        self.resources.require(
            self.gram_bytes(),
            f"A {self.size} x {self.size} Gram matrix",
            "Ask for fewer components, with solver='krylov'.",
        )
        if arithmetic != "integers":
            return self.recipe(precision)
        pivot = np.full(self.data.features, 128 * (self.source.dtype.kind == "u"), FLOAT32)
        return Recipe(FLOAT32, pivot, transposed=self.transposed)

    @abstractmethod
    def _form(self, precision: Dtype, arithmetic: str) -> Gram: ...


class Covariance(DataOperator):
    """Z'Z: features by features."""

    transposed = False

    def _measures_in_product(self) -> bool:
        scale, missing = self.data.preparation.scale, self.data.preparation.missing
        return (
            self.data.columns is None and not (scale or self.source.is_sparse) and missing is None
        )

    def apply(self, block: Array) -> Array:
        if self._measures_in_product():
            recipe = self.recipe(block.dtype)
            unshifted = Offset(self.data.root, np.zeros(self.size))
            G, total, moments = passes.fused(self.source, recipe, block, unshifted, measure=True)
            if self.data.learn(recipe, moments):  # Y'Y - r (root'Y) is Z'Z too
                product = passes.finish_product(G, total, self.offset, self._to_shares, block.dtype)
                return product[:, : block.shape[1]]
        return super().apply(block)

    def passes_to_apply(self) -> int:
        return 1 if self._measures_in_product() else super().passes_to_apply()

    def passes_for_gram(self) -> int:
        reads = super().passes_for_gram()
        return min(reads, 1) if self.data.preparation.missing is None else reads

    def _form(self, precision: Dtype, arithmetic: str) -> Gram:
        data = self.data
        if data.preparation.missing is not None:
            data.measure()
        while True:
            used = self._gram_recipe(precision, arithmetic)
            matrix, steps, moments = passes.gram(self.source, used, arithmetic, measure=True)
            if data.columns is not None or data.learn(
                used, moments, exact=arithmetic == "integers"
            ):
                break
            data.measure()

        # The pass may have run before the scales were known.
        m = moments[:, 0] / data.rows
        if data.preparation.scale:
            rescale = data.times_factor(np.ones(self.size))
            if used.factor is not None:
                np.divide(rescale, used.factor, out=rescale, where=used.factor > 0)
            m *= rescale
            steps *= rescale * rescale
            matrix *= rescale
            matrix *= rescale[:, None]
        summed = matrix.diagonal() * self._to_shares
        # About any pivot, Z'Z = Y'Y - n m m' + n c c', where m is Y's mean and c is Z's.
        if not data.preparation.center:
            c = m if used.pivot is None else m + data.times_factor(used.pivot)
            _core.subtract_outer(matrix, c, -data.rows * c, 1.0, matrix)
        _core.subtract_outer(matrix, m, data.rows * m, self._to_shares, matrix)
        return self._finished(matrix, summed, steps * self._to_shares, precision, arithmetic)


class Dual(DataOperator):
    """Z Z': samples by samples, with the same non-zero eigenvalues."""

    transposed = True

    @property
    def is_eight_bit(self) -> bool:
        preparation = self.data.preparation
        return super().is_eight_bit and preparation.center and not preparation.scale

    def _form(self, precision: Dtype, arithmetic: str) -> Gram:
        data = self.data
        self._gram_recipe(precision, arithmetic)  # refuses before the first pass
        data.measure()
        matrix, steps = passes.gram(
            self.source, self._gram_recipe(precision, arithmetic), arithmetic
        )
        matrix *= self._to_shares
        summed = matrix.diagonal().copy()
        if data.preparation.center:  # Z = H Y, where H = I - root root' / n
            root = np.ones(self.size) if data.root is None else data.root
            means = _core.weighted_sums(matrix, root) / self.size
            means -= root * (float((root * means).sum()) / (2 * self.size))
            _core.subtract_outer(matrix, root, means, 1.0, matrix)
            _core.subtract_outer(matrix, means, root, 1.0, matrix)
        return self._finished(matrix, summed, steps * self._to_shares, precision, arithmetic)

    def lift(self, vectors: Array, precision: Dtype) -> Array:
        """Z'u for each column u: eigenvectors of Z'Z, not yet of unit length."""
        recipe = self.recipe(precision)
        out = np.empty((self.data.features, vectors.shape[1]), recipe.precision, order="F")
        return passes.times(self.source, recipe, vectors, self.offset, out)
