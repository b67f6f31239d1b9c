"""`IncrementalPCA`, as a stream."""

from typing import Any, Self

from rgdfast._api.streaming_pca import StreamingPCA
from rgdfast._checks import FLOAT64, Array
from rgdfast.decomposition._adapter import SPECTRUM, checked, theirs, transform

SOLVED = (*SPECTRUM, "noise_variance_", "mean_", "var_", "report_")
ROWS_PER_FEATURE = 5  # in scikit-learn's default batch


class IncrementalPCA(theirs.IncrementalPCA):  # type: ignore[misc]
    """`sklearn.decomposition.IncrementalPCA`, with the same parameters and attributes, and a `report_`.

    It is a `rgdfast.StreamingPCA`, so wherever that fits in memory the answer is PCA's for any
    batches. It is worked out when an attribute is first read.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Starts afresh on X."""
        self._validate_params()
        with checked(self, X, reset=True) as X:
            self.batch_size_ = self.batch_size or ROWS_PER_FEATURE * X.shape[1]
            k = self._count(X, min(self.batch_size_, *X.shape))
            self._advance(StreamingPCA(k).fit(X))
        self._solve()
        return self

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Takes in a batch of rows, which is always checked."""
        self._validate_params()
        stream = vars(self).get("_stream")
        with checked(self, X, reset=stream is None) as X:
            if stream is None:
                stream = StreamingPCA(self._count(X, min(X.shape)))
            elif self.n_components not in (None, stream.n_components):
                raise ValueError(
                    f"n_components is {self.n_components}, but was {stream.n_components}. "
                    "Call fit to start afresh."
                )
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
        stream = self._stream
        solved = {name: getattr(stream, name) for name in SOLVED if name != "var_"}
        solved["components_"] = stream.components_.astype(FLOAT64)
        solved["var_"] = stream.column_variances()
        self.__dict__.update(solved | self.__dict__)  # what the user has set stays

    def __getattr__(self, name: str) -> Any:
        if name not in SOLVED or "_stream" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._solve()
        return vars(self)[name]
