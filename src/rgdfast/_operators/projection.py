"""A fitted model applied to rows: scores, reconstructions and distances."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.blocks import Block
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import RemoteTable, Table, precision_for
from rgdfast._errors import Place
from rgdfast._operators import distances, least_squares
from rgdfast._passes import products
from rgdfast._passes.faults import NotFinite, first_non_finite, non_finite_error, refuse_non_finite
from rgdfast._passes.loader import LowRank, Recipe
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._prepare.scaling import Scaling
from rgdfast._prepare.standardised import Standardised
from rgdfast._runtime.context import Context
from rgdfast._runtime.tasks import Rule

FEW_ROWS = 8  # for which repacking the axes would cost more than the product
SCORE_DTYPES = "float16", "float32", "float64"
FLOAT32_SIZE = 1e30  # of a weight or its inverse, beyond which products may leave float32
FLOAT32_RANGE = 1e5  # of variances, over which float32 keeps four digits of every score


class Projection(NamedTuple):
    """scores = z axes' gains, for each row z of the scaled table."""

    scaling: Scaling
    axes: Array  # k x d
    variances: Array
    gains: Array | None = None
    missing: float | None = None
    names: Callable[[], Array] | None = None  # of the scores, for a file with a header
    is_delicate: bool = False  # whether the axes cancel, so that float32 will not do
    explained: LowRank | None = None  # by the rows' confounds, and taken off x with the mean
    least_squares: bool = False  # whether to fit the scores to the values that are present
    least_share: float = 0.0  # of the squared loadings, that each row's values then have to hold
    model: tuple[Array | None, ...] = ()  # the fitted arrays, by which a shard names its model

    @classmethod
    def of(cls, data: Standardised, axes: Array, variances: Array, gains: Array) -> "Projection":
        """For the table that `data` has measured."""
        fill = data.measure().mean
        scaling = Scaling(data.centre, data.scale, fill)
        return cls(scaling, axes, variances, gains, data.options.missing)

    def scores(
        self, table: Table, context: Context, out: Any = None, carry: Any = None, dtype: Any = None
    ) -> Any:
        """As an array; or in `out`, an array or a path; or, for a Dask array, lazily."""
        is_file = out is not None and isinstance(out, str | os.PathLike)
        if carry is None and dtype is None and not is_file:
            return self._array_of_scores(table, context, out, precision_for(table.dtype))
        from rgdfast._io.write.score_files import Layout, refuse_carrying, score_file
        from rgdfast._io.write.stored_rows import narrowed

        usual = precision_for(table.dtype)
        dtype = usual if dtype is None else _score_dtype(dtype)
        model = self._replace(is_delicate=True) if dtype == FLOAT64 else self
        if is_file:
            names = self.names or (lambda: np.arange(len(self.axes)).astype(str))
            layout = Layout(
                names, len(self.axes), dtype, carry, context.block_bytes / 2, self.model
            )
            with score_file(out, table, layout, context.inputs) as file:
                model._write_scores(table, file, context)
            return out
        refuse_carrying(carry, "an array")
        if out is not None:
            if getattr(out, "dtype", dtype) != dtype:
                raise ValueError(f"out holds {out.dtype}, but dtype is {dtype}.")
            return model._array_of_scores(table, context, out, dtype)
        scores = model._array_of_scores(table, context, None, np.result_type(usual, dtype))
        if isinstance(scores, np.ndarray):
            return narrowed(scores, dtype)
        return scores.map_blocks(narrowed, dtype, meta=np.empty((0, 0), dtype))

    def _array_of_scores(self, table: Table, context: Context, out: Any, dtype: Dtype) -> Any:
        shape = table.shape[0], len(self.axes)
        is_lazy = out is None and not (table.schema.paths or self.least_squares)
        if is_lazy and isinstance(table, RemoteTable):
            return self._lazy_scores(table, dtype)
        if out is None:
            out = np.empty(shape, dtype)
        else:
            _check_out(out, shape, table, context)
        is_plain = self.missing is None and self.explained is None and not self.least_squares
        if isinstance(table, ArrayTable) and len(out) <= FEW_ROWS and is_plain:
            mean, scale, gains = map(_packed, (self.scaling.mean, self.scaling.scale, self.gains))
            if _core.project_rows(table.array, mean, scale, self.axes, gains, out):
                return out
        self._write_scores(table, out, context)
        return out

    def _preprocess(self, precision: Dtype, is_sparse: bool) -> Preprocess:
        centring = self.scaling.centring(self.missing, precision, is_sparse)
        return centring if self.explained is None else centring._replace(explained=self.explained)

    def _weights(self) -> Array:
        """The scales go with the axes, so that the loader has only to centre."""
        weights = self.axes.T / self.scaling.scale[:, None]
        return weights if self.gains is None else weights * self.gains

    def _write_scores(self, table: Table, out: Any, context: Context) -> None:
        if self.least_squares:
            self._write_fitted_scores(table, out, context)
            return
        weights = self._weights()
        for precision in dict.fromkeys([self._precision(table, weights), FLOAT64]):
            steps = self._preprocess(precision, table.is_sparse)
            try:
                products.times(table, steps.recipe(precision), weights, steps.offset, context, out)
                return
            except NotFinite:
                refuse_non_finite(table, self.missing, context)
        raise ValueError(f"The scores of {table.label} are too large for float64.")

    def _write_fitted_scores(self, table: Table, out: Any, context: Context) -> None:
        scaling = self.scaling._replace(fill=self.scaling.mean)
        plain = self._replace(scaling=scaling, gains=None, least_squares=False)
        for first, rows in least_squares.row_runs(table, len(self.axes), context):
            inner = np.empty((rows.shape[0], len(self.axes)))
            plain._write_scores(rows, inner, context)
            scores, shares = least_squares.fitted_scores(
                inner, self.axes, rows, self.missing, context
            )
            least_squares.require_enough_calls(shares, self.least_share, rows)
            out[first : first + len(scores)] = scores if self.gains is None else scores * self.gains

    def _lazy_scores(self, table: RemoteTable, dtype: Dtype) -> Any:
        from rgdfast._runtime import cluster

        weights = self._weights()
        precision = self._precision(table, weights)
        steps = self._preprocess(precision, table.is_sparse)
        rule = products.product_rule(table, steps.recipe(precision), weights, steps.offset)
        return cluster.lazily(table, _OnAWorker(rule, dtype, self.missing), len(self.axes), dtype)

    def _precision(self, table: Table, weights: Array) -> Dtype:
        if self.is_delicate or precision_for(table.dtype) == FLOAT64:
            return FLOAT64
        if not 1 / FLOAT32_SIZE < np.abs(weights).max() < FLOAT32_SIZE:
            return FLOAT64
        largest = self.variances[0]
        if table.is_sparse:  # the mean comes off after the product
            largest += np.square(self.scaling.mean / self.scaling.scale).sum()
        smallest = self.variances[self.variances > 0].min(initial=math.inf)
        return FLOAT32 if largest < FLOAT32_RANGE * smallest else FLOAT64

    def reconstruct(self, scores: Table, context: Context) -> Array:
        weights = self.axes * self.scaling.scale
        if self.gains is not None:
            weights *= np.sqrt(self.variances)[:, None]
        try:
            rows = products.times(
                scores, Recipe(precision_for(scores.dtype)), weights, None, context
            )
        except NotFinite:
            refuse_non_finite(scores, None, context)
            raise ValueError(f"The reconstruction is too large for {scores.dtype}.") from None
        rows += self.scaling.mean
        return rows

    def distances(self, table: Table, variances: Array, context: Context) -> tuple[Array, Array]:
        """Each row's squared scores over `variances`, summed; and its squared residual."""
        steps = (
            self._preprocess(FLOAT64, False)
            ._replace(factor=1 / self.scaling.scale)
            .without_offset()
        )
        try:
            return distances.along_and_across(table, steps, self.axes, variances, context)
        except NotFinite:
            refuse_non_finite(table, self.missing, context)
            raise ValueError(f"The values of {table.label} are too large for float64.") from None


def _packed(vector: Array | None) -> Any:
    """Users may set a model's attributes to arrays of any dtype and stride."""
    return None if vector is None else np.ascontiguousarray(vector, FLOAT64)


def _score_dtype(dtype: Any) -> Dtype:
    for name in SCORE_DTYPES:
        if np.dtype(name) == dtype:
            return np.dtype(name)
    raise ValueError(f"dtype must be one of {', '.join(map(repr, SCORE_DTYPES))}, not {dtype!r}.")


def _check_out(out: Any, shape: tuple[int, int], table: Table, context: Context) -> None:
    is_array = isinstance(out, np.ndarray) and out.flags.writeable
    if not (is_array and out.dtype.kind == "f" and out.shape == shape):
        raise ValueError(f"out must be a path, or a writable float array of shape {shape}.")
    if isinstance(table, ArrayTable) and np.may_share_memory(table.array, out):
        raise ValueError("out must not overlap X.")
    if context.inputs and getattr(out, "filename", None):
        from rgdfast._io.write.outputs import Outputs

        Outputs(context.inputs).check(out.filename)


class _OnAWorker(NamedTuple):
    """Scores that are computed later, and so have to explain a failure by themselves."""

    rule: Rule
    dtype: Dtype
    missing: float | None
    work_per_value: float = 0

    def __call__(self, block: Block, first: int, room: Array | None = None) -> Array:
        try:
            return self.rule(block, first).astype(self.dtype, copy=False)
        except NotFinite:
            if (found := first_non_finite(block, self.missing)) is None:
                message = f"The scores of the rows from {first} on are too large for {self.dtype}."
                raise ValueError(message) from None
            value, row, column = found
            raise non_finite_error(value, Place("X", first + row, column)) from None
