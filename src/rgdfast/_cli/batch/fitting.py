"""What a worker does with one input: fit it, or find that it is done."""

import os
import warnings
from argparse import Namespace
from contextlib import suppress
from typing import Any, NamedTuple

from rgdfast._api.loading import load_with_stamp
from rgdfast._api.pca import PCA
from rgdfast._checks import ConvergenceWarning
from rgdfast._cli import display, flags
from rgdfast._cli.batch.folder import Folder, Record
from rgdfast._cli.batch.summary import Outcome
from rgdfast._errors import NO_ROOM
from rgdfast._io.opening import carrying, open_table, to_be_scored
from rgdfast._io.paths import exists
from rgdfast._io.request import Files
from rgdfast._io.write.outputs import SCORE_SUFFIXES, remove
from rgdfast._io.write.stamps import Source
from rgdfast._io.write.termination import unwinding_on_sigterm
from rgdfast._persist.saving import write
from rgdfast._runtime.context import Context
from rgdfast._system import join_path


class Job(NamedTuple):
    place: int
    input: str  # as the user named it
    path: str  # as the worker opens it
    name: str  # of its outputs


class Fitter(NamedTuple):
    """All that the inputs share, worked out once."""

    parameters: dict[str, Any]  # of PCA
    request: Files
    scores: str | None  # their format
    scoring: dict[str, Any]  # their `carry` and `dtype`
    settings: str  # the digest of all of those
    folder: str
    is_fresh: bool  # whether the folder held no outputs, so that none need be looked for
    lists: list[str]  # the files that the flags name
    known_flags: list[flags.Flag]  # to word errors in
    threads: int
    memory: int | None

    @classmethod
    def of(
        cls, arguments: Namespace, folder: Folder, known: list[flags.Flag], context: Context
    ) -> "Fitter":
        return cls(
            parameters=flags.estimator(PCA, arguments).get_params(),
            request=flags.data("", arguments)._replace(client=None),
            scores=arguments.scores,
            scoring=flags.options(flags.SCORING, arguments),
            settings=flags.settings_digest(arguments),
            folder=join_path(folder.home, ""),
            is_fresh=folder.is_fresh,
            lists=list(map(os.path.abspath, arguments.files_read)),
            known_flags=known,
            threads=context.threads(),
            memory=context.memory,
        )

    def outcomes(self, jobs: list[Job]) -> dict[int, Outcome]:
        quietly = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with unwinding_on_sigterm(), quietly:
            return {job.place: self._outcome(job) for job in jobs}

    def _outcome(self, job: Job) -> Outcome:
        stem = self.folder + job.name
        scores = self.scores and f"{stem}.scores.{self.scores}"
        try:
            done = None if self.is_fresh else self._done(job.path, stem, scores)
            model, left_out = done or self._fitted(job.path, stem, scores)
        except (ValueError, MemoryError, ImportError, OSError) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:  # the next would fail too
                raise
            cause = display.describe_error(error, self.known_flags).replace(job.path, job.input)
            return Outcome(job.input, "failed", error=cause, name=job.name)
        return Outcome(
            input=job.input,
            status="ok" if model.report_.converged else "not converged",
            model=job.name + ".npz",
            reused=done is not None,
            rows=model.n_samples_,
            columns=model.n_features_in_,
            variance_share=sum(model.explained_variance_ratio_.tolist()),
            residual=float(model.report_.residuals.max()),
            left_out=left_out,
            name=job.name,
        )

    def _done(self, path: str, stem: str, scores: str | None) -> tuple[PCA, str] | None:
        with suppress(OSError, ValueError, TypeError):
            model, saved = load_with_stamp(stem + ".npz")
            record = Record.from_json(saved)
            is_current = record.input.settings == self.settings and record.input.fits(path)
            if is_current and record.scores == _version_of(scores):
                return model, record.left_out
        return None

    def _fitted(self, path: str, stem: str, scores: str | None) -> tuple[PCA, str]:
        stamp = Source(path).stamp(self.settings)  # first, so that any later change shows
        model, context = PCA(**self.parameters), Context(self.threads, self.memory)
        context.note_inputs(*self.lists)
        X = self.request._replace(patterns=(path,), copies={})
        if scores:
            X = carrying(to_be_scored(X, scores), self.scoring["carry"])
        table = open_table(X, context)
        fitted = model.fit_table(table, context)
        if scores:
            fitted.projection.scores(fitted.table, context, scores, **self.scoring)
        if not self.is_fresh:  # an earlier run's would no longer match the model
            others = {f"{stem}.scores{suffix}" for suffix in SCORE_SUFFIXES} - {scores}
            for other in filter(exists, others):
                remove(other)
        # The model goes last, and vouches for the scores.
        record = Record(stamp, _version_of(scores), ", ".join(table.schema.left_out))
        write(model.as_saved(), stem + ".npz", context.inputs, record)
        return model, record.left_out


def _version_of(scores: str | None) -> str | None:
    if scores is None:
        return None
    source = Source(scores)
    return source.content() or source.state
