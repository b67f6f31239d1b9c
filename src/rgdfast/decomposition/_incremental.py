"""`IncrementalPCA`, as a stream."""

from typing import Any, Self

from rgdfast._api.streaming_pca import StreamingPCA
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table, spans
from rgdfast._io.opening import is_sparse
from rgdfast._methods.verdict import Estimate
from rgdfast._problems.streams.sketch import Sketch, least_width
from rgdfast._problems.streams.summary import FEWEST_IN_A_BATCH, PCASettings
from rgdfast._runtime.context import Context
from rgdfast.decomposition._adapter import SPECTRUM, checked, theirs, transform

SOLVED = (*SPECTRUM, "noise_variance_", "mean_", "var_", "report_")
ROWS_PER_FEATURE = 5  # in scikit-learn's default batch
SMALL_MEMORY = "128MB"
FEW_COLUMNS = 1024  # whose exact stream fits in that, even when it takes batches in by QR


class _BatchSketch(Sketch):
    """It is cut after each batch, as scikit-learn's summary is, but to more directions than that."""

    @property
    def depth(self) -> int:
        return len(self.factors)


class _SketchedPCA(StreamingPCA):
    def _empty_summary(self, table: Table, context: Context) -> Sketch:
        assert self.n_components is not None
        settings = PCASettings(self.n_components, center=True, scale=False, seed=self._seed())
        return _BatchSketch.empty(settings, table.shape[1], least_width(settings.k))

    def _was_asked_to_estimate(self, found: Estimate) -> bool:
        return True


def _stream_for(k: int, batch_rows: int, columns: int) -> StreamingPCA:
    """The exact one if its matrix is small, or no larger than the stack that scikit-learn decomposes."""
    if columns <= FEW_COLUMNS:
        return StreamingPCA(k, memory=SMALL_MEMORY)
    return StreamingPCA(k) if columns <= k + batch_rows else _SketchedPCA(k)


class IncrementalPCA(theirs.IncrementalPCA):  # type: ignore[misc]
    """`sklearn.decomposition.IncrementalPCA`, with the same parameters and attributes, and a `report_`.

    The answer is PCA's, up to 1,024 columns or as many as a batch has rows. Wider data is sketched,
    in about scikit-learn's memory, and `report_` bounds the error. Attributes are worked out when
    they are first read.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Starts afresh on X."""
        self._validate_params()
        with checked(self, X, reset=True) as X:
            self.batch_size_ = self.batch_size or ROWS_PER_FEATURE * X.shape[1]
            rows = min(self.batch_size_, X.shape[0])
            stream = _stream_for(self._count(X, min(rows, X.shape[1])), rows, X.shape[1])
            batches = [X]
            if isinstance(stream, _SketchedPCA):
                by_rows = X.tocsr() if is_sparse(X) else X
                batches = [by_rows[lines] for lines in spans(0, X.shape[0], rows)]
            self._advance(stream.fit(batches))
        self._solve()
        return self

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Takes in a batch of rows, which is always checked."""
        self._validate_params()
        stream = vars(self).get("_stream")
        with checked(self, X, reset=stream is None) as X:
            if stream is None:
                stream = _stream_for(self._count(X, min(X.shape)), *X.shape)
            elif self.n_components not in (None, stream.n_components):
                raise ValueError(
                    f"n_components is {self.n_components}, but was {stream.n_components}. "
                    "Call fit to start afresh."
                )
            elif "report_" in vars(self) and not isinstance(stream, _SketchedPCA):
                # It has been read. Each reading multiplies all of the rows that wait, so few may.
                stream = stream._flushed(FEWEST_IN_A_BATCH)
            self._advance(stream.partial_fit(X))
        return self

    def transform(self, X: Any) -> Array:
        """The scores of X's rows."""
        return transform(self, X)

    def _count(self, first_batch: Any, default: int) -> int:
        rows, columns = first_batch.shape
        if (k := self.n_components or default) > min(rows, columns):
            raise ValueError(
                f"n_components={k} is more than the first batch can have, with {rows} sample(s) and "
                f"{columns} feature(s)."
            )
        return k

    def _advance(self, stream: StreamingPCA) -> None:
        for name in SOLVED:
            self.__dict__.pop(name, None)
        self._stream = stream
        self.n_components_, self.n_samples_seen_ = stream.n_components, stream.n_samples_seen_

    def _solve(self) -> None:
        stream = self._stream._flushed()
        solved = {name: getattr(stream, name) for name in SOLVED if name != "var_"}
        solved["components_"] = stream.components_.astype(FLOAT64)
        solved["var_"] = stream.column_variances()
        self.__dict__.update(solved | self.__dict__)  # what the user has set stays

    def __getattr__(self, name: str) -> Any:
        if name not in SOLVED or "_stream" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._solve()
        return vars(self)[name]
