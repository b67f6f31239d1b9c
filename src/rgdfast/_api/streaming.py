"""What the streaming estimators share: a stream, and attributes worked out when asked for."""

import contextlib
import copy
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.base import Estimator, not_fitted
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._io.opening import all_marks, is_path
from rgdfast._methods.driver import Run
from rgdfast._prepare.filled import filled_and_gaps
from rgdfast._problems.streams.stream import Stream, aged
from rgdfast._problems.streams.summary import Summary
from rgdfast._runtime.context import Context

FREE_TO_CHANGE = ("whiten", "n_threads", "memory", "random_state")
LEAST_MEMORY_TO_SOLVE = 4 << 20  # small problems always take a Gram matrix, of up to this size


class Streaming(Estimator):
    n_threads: int | None
    memory: int | str | None
    random_state: Any
    forget: float | None

    n_samples_seen_: int
    _stream: Stream
    _started_with: dict[str, Any]
    _is_narrow: bool  # whether float32 holds every batch so far
    _solved: tuple[str, ...] = ()  # the attributes that the next batch makes stale

    def _solve(self) -> None:
        """Sets the attributes that depend on all of the rows. It is called on a private copy."""
        raise NotImplementedError

    @classmethod
    @functools.cache
    def _result_names(cls) -> frozenset[str]:
        return frozenset(filter(_is_result, cls._fitted_fields()))

    def __getattr__(self, name: str) -> Any:
        """Solves, if a result is asked for.

        A batch replaces the whole `__dict__`. So results that one thread finds while another takes
        in a batch go to the old one, and are never stale.
        """
        state = vars(self)
        if name in self._result_names() and "_stream" in state and not state.get("_solved"):
            state.update(self._results_for(state.copy()))
        if name not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return state[name]

    def _results_for(self, state: dict[str, Any]) -> dict[str, Any]:
        private = self._with_state(state)
        private._solve()
        results = {name: value for name, value in vars(private).items() if _is_result(name)}
        return results | {"_solved": tuple(sorted(results))}

    def _state_to_save(self) -> dict[str, Any]:
        self._require_same_settings(self, "Set it back before saving.")
        with contextlib.suppress(ValueError):  # too few rows so far: the stream is saved alone
            self.report_  # noqa: B018
        return self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """What is stored holds none of the rows."""
        state = vars(self).copy()
        if "_stream" in state:
            stream = state["_stream"].flushed(self._context())
            summary = stream.summary.without_rows(self._solving_context())
            state["_stream"] = replace(stream, summary=summary)
        return state

    def __copy__(self) -> Self:
        """A copy in memory is exact, and is never refused for its size."""
        return self._with_state(vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._with_state(copy.deepcopy(vars(self), memo))

    def _with_state(self, state: dict[str, Any]) -> Self:
        other = object.__new__(type(self))
        vars(other).update(state)
        return other

    def _may_lack(self, name: str) -> bool:
        """A stream with too few rows is saved without its results."""
        return super()._may_lack(name) or (_is_result(name) and not self._solved)

    def _after_loading(self) -> None:
        self._started_with = self._settings()
        if self._solved:
            super()._after_loading()

    def _context(self) -> Context:
        return Context(self.n_threads, self.memory)

    def _settings(self) -> dict[str, Any]:
        parameters = self.get_params().items()
        return {name: value for name, value in parameters if name not in FREE_TO_CHANGE}

    def _seed(self) -> int:
        run = Run(self._context(), FLOAT64, random_state=self.random_state)
        return int(run.rng.integers(2**63))

    def _forget(self) -> float | None:
        return None if self.forget is None else _checks.number("forget", self.forget, below=1)

    def _filled(self, table: Table, weights: Array | None, context: Context) -> tuple[Table, bool]:
        """A batch with its own means for its missing calls, and whether it had any."""
        if table.schema.missing is None or not table.shape[0]:
            return table, False
        weights = aged(weights, table.shape[0], self._forget())
        is_weighted = weights is not None and weights.any()
        return filled_and_gaps(table, context, weights if is_weighted else None)

    def _require_same_settings(self, other: "Streaming", advice: str) -> None:
        for name, started in self._started_with.items():
            value = getattr(other, name)
            if value is not started and _plain(value) != _plain(started):
                raise ValueError(f"{name} is {value!r}, but was {started!r}. {advice}")

    def _advance(self, stream: Stream, is_narrow: bool) -> None:
        """Takes on the stream and drops the results, in one assignment."""
        state = vars(self).copy()
        for name in state.get("_solved", ()):
            state.pop(name, None)
        state.update(_stream=stream, _solved=(), n_samples_seen_=stream.rows)
        state["_is_narrow"] = is_narrow and state.get("_is_narrow", True)
        if "_started_with" not in state:
            state["_started_with"] = self._settings()
        self.__dict__ = state

    def _flushed(self, fewest: int = 1) -> Self:
        """A copy that has taken in the rows that wait, if there are so many."""
        if self._stream.waiting.length < fewest:
            return self
        return self._with_state(vars(self) | {"_stream": self._stream.flushed(self._context())})

    def _final_summary(self) -> Summary:
        self._require_fitted()
        summary = self._stream.flushed(self._context()).summary
        if summary.moments.count <= 1:
            raise not_fitted(
                f"A variance needs more than 1 sample, but {type(self).__name__} has seen "
                f"{summary.moments.count:g}."
            )
        return summary

    def _solving_context(self) -> Context:
        return Context(self.n_threads, max(self._context().memory, LEAST_MEMORY_TO_SOLVE))

    def _run_for(self, seed: int = 0) -> Run:
        precision = FLOAT32 if self._is_narrow else FLOAT64
        run = Run(self._solving_context(), precision, random_state=seed)
        run.context.count(self._stream.passes)
        return run

    def _refit(self, batches: Iterable[tuple[Any, ...]]) -> Self:
        """Starts afresh. On an error, the estimator stays as it was."""
        fresh: Any = type(self)(**self.get_params())
        for number, batch in enumerate(batches):
            try:
                fresh.partial_fit(*batch)
            except ValueError as error:
                if not number:
                    raise
                raise ValueError(f"In batch {number}: {error}") from None
        if not getattr(fresh, "n_samples_seen_", 0):
            raise ValueError("There are 0 samples to fit. Has an iterator been used up already?")
        fresh.report_  # noqa: B018  Solves now, so that errors come now.
        self._become(fresh)
        return self

    def _become(self, other: "Streaming") -> None:
        fitted = {*self._fitted_fields(), "_started_with", "_inputs"} - {"_sklearn_output_config"}
        ours = {name: value for name, value in vars(self).items() if name not in fitted}
        theirs = {name: value for name, value in vars(other).items() if name in fitted}
        self.__dict__ = ours | theirs

    def merge(self, other: Self) -> Self:
        """Takes in the rows that another estimator with the same settings has seen."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        if not other.__sklearn_is_fitted__():
            return self
        other._require_same_settings(self, "Merged estimators need the same settings.")
        if not self.__sklearn_is_fitted__():
            self._become(other)
            self._advance(self._stream, True)
            return self
        for name in (
            "n_features_in_",
            "feature_names_in_",
            "n_targets_in_",
            "target_names_in_",
            "features_",
        ):
            ours, theirs = vars(self).get(name), vars(other).get(name)
            if ours is not None and theirs is not None and not np.array_equal(ours, theirs):
                raise ValueError(f"Cannot merge estimators whose columns differ: see {name}.")
        self._advance(self._stream.merged(other._stream, self._context()), other._is_narrow)
        for name in vars(other).keys() & {"missing_marks_in_", "target_marks_in_"}:
            self._note_marks(name, all_marks(getattr(self, name), getattr(other, name)))
        return self


def _plain(value: Any) -> Any:
    """A setting that `==` can compare."""
    is_sequence = isinstance(value, tuple | range) or hasattr(value, "__array__")
    return np.asarray(value).tolist() if is_sequence else value


def _is_result(name: str) -> bool:
    """Whether an attribute depends on all of the rows, and not on the columns alone."""
    is_public = name.endswith("_") and not name.startswith("_")
    return is_public and not name.endswith("_in_") and name not in ("n_samples_seen_", "features_")


def batches_in(data: Any) -> Iterable[Any]:
    """An iterable's batches; or one batch, if `data` is itself a table."""
    if type(data) in (list, tuple):
        holds_tables = bool(data) and len(getattr(data[0], "shape", ())) == 2
        return data if holds_tables else [data]
    if isinstance(data, Iterator):
        return data
    is_table = is_path(data) or hasattr(data, "shape") or hasattr(data, "__array__")
    return data if isinstance(data, Iterable) and not is_table else [data]
