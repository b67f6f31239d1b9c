"""scikit-learn's estimator conventions, without depending on it."""

import functools
import inspect
import sys
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._data.aligning import grid_difference
from rgdfast._data.table import FILE_COLUMNS, Grid, Table
from rgdfast._errors import InputError

if TYPE_CHECKING:
    from rgdfast._persist.description import Saved

# Annotated like the fields of a fit, but not saved.
UNSAVED = "_saved_as", "_inputs", "_started_with"
# Fields with no default, that a fitted model may go without.
OPTIONAL = "feature_names_in_", "target_names_in_", "_sklearn_output_config"
# What a fit keeps of its input, and the next fit's may not have.
OF_THE_INPUT = (
    *("feature_names_in_", "_variants", "missing_marks_in_", "layer_in_", "_inputs", "_grid"),
    *("target_names_in_", "_target_variants", "target_marks_in_"),
)


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before it was fitted."""


def not_fitted(message: str) -> Exception:
    """scikit-learn's own error, which has the same bases, if it is loaded and so could be caught."""
    exceptions = sys.modules.get("sklearn.exceptions")
    return NotFittedError(message) if exceptions is None else exceptions.NotFittedError(message)


class Estimator:
    """Parameters are the arguments of `__init__`, stored unchanged and checked by `fit`.

    A fit's fields are the annotated attributes with an underscore at either end. Those are what is
    saved. A file that lacks a parameter or a field gets its default, so adding one with a default
    needs no new format; renaming or redefining one does.
    """

    _saved_as: str  # its name in a file
    _takes_two_views = False
    _inputs: frozenset[str] = frozenset()  # the fitted files, which `save` must not replace

    n_features_in_: int
    n_components_: int
    feature_names_in_: Array
    missing_marks_in_: tuple[str, ...] = ()  # of the fitted text tables, and so of later ones
    layer_in_: str | None = None  # of the fitted AnnData, and so of later ones
    _variants: Array | None = None  # both alleles and the site of each fitted variant
    _grid: Grid = ()  # of the fitted field
    _sklearn_output_config: dict[str, str]  # the name that scikit-learn's clone copies

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters
        return {name: parameter.default for name, parameter in parameters.items()}

    @classmethod
    @functools.cache
    def _fitted_fields(cls) -> tuple[str, ...]:
        declared = (name for kind in cls.__mro__ for name in inspect.get_annotations(kind))
        fields = (name for name in dict.fromkeys(declared) if name != name.strip("_"))
        return tuple(name for name in fields if name not in UNSAVED)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **parameters: Any) -> Self:
        """Changes parameters, by name."""
        known = self._defaults()
        for name in parameters.keys() - known.keys():
            raise ValueError(
                f"{type(self).__name__} has no parameter {name!r}. It has {', '.join(known)}."
            )
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, default in self._defaults().items()
            if repr(getattr(self, name)) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        missing = getattr(self, "missing", None)
        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=self._takes_two_views),
            transformer_tags=TransformerTags(preserves_dtype=["float64", "float32"]),
            input_tags=InputTags(sparse=True, allow_nan=missing is not None and missing != missing),
        )

    def get_metadata_routing(self) -> Any:
        """What a scikit-learn pipeline or search should pass to `fit`, beside the data."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        arguments = inspect.signature(self.fit).parameters  # type: ignore[attr-defined]
        for name in arguments.keys() - {"X", "Y", "y"}:
            request.fit.add_request(param=name, alias=None)  # None: an error if passed unasked
        return request

    def set_fit_request(self, **wanted: bool | str | None) -> Self:
        """Asks scikit-learn's metadata routing for arguments of `fit`: ``sample_weight=True``."""
        request = self.get_metadata_routing()
        for name, alias in wanted.items():
            if name not in request.fit.requests:
                raise TypeError(f"{type(self).__name__}.fit takes no metadata named {name!r}.")
            request.fit.add_request(param=name, alias=alias)
        self._metadata_request: Any = request  # the name that clone copies
        return self

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise not_fitted(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _publish(self, attributes: dict[str, Any], table: Table, *others: Table) -> None:
        """Sets a fit's attributes in one assignment, so that no reader sees half of one."""
        schema, state = table.schema, vars(self).copy()
        for name in OF_THE_INPUT:
            state.pop(name, None)
        state.update(attributes, n_features_in_=table.shape[1])
        if schema.names is not None:
            state["feature_names_in_"] = schema.names
        if schema.variants is not None:
            state["_variants"] = schema.variants
        if schema.missing_marks:
            state["missing_marks_in_"] = schema.missing_marks
        if schema.grid and schema.grid[0][0] != FILE_COLUMNS:
            state["_grid"] = schema.grid
        if schema.layer:
            state["layer_in_"] = schema.layer
        if inputs := _files_of(table, *others):
            state["_inputs"] = inputs
        self.__dict__ = state

    def _note_marks(self, attribute: str, marks: tuple[str, ...]) -> None:
        if marks != getattr(self, attribute):
            setattr(self, attribute, marks)

    def _note_inputs(self, *tables: Table) -> None:
        if inputs := _files_of(*tables):
            self._inputs = self._inputs | inputs

    def _check_features(self, table: Table) -> None:
        check_features(self, table, self.n_features_in_, vars(self).get("feature_names_in_"))
        if self._grid and (change := grid_difference(table.schema.grid, self._grid)):
            raise InputError(f"{table.label} is not on the fitted grid: {change}.", kind="mismatch")

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the scores' columns: pca0, pca1 and so on."""
        self._require_fitted()
        if input_features is not None:
            fitted = vars(self).get("feature_names_in_")
            if fitted is not None and not np.array_equal(fitted, input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}), not {len(input_features)}."
                )
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self.n_components_)], dtype=object)

    def save(self, path: Any) -> None:
        """Writes the fitted model to an .npz file, which `rgdfast.load` opens."""
        from rgdfast._persist.saving import write

        write(self.as_saved(), path, self._inputs)

    def as_saved(self) -> "Saved":
        """What `save` writes, for the library's own callers."""
        from rgdfast._persist.description import Saved

        self._require_fitted()
        # A user's subclass is saved as our class.
        kind: Any = next(kind for kind in type(self).__mro__ if "_saved_as" in vars(kind))
        state = self._state_to_save()
        parameters = {name: state[name] for name in kind._defaults()}
        fields = {name.strip("_"): state[name] for name in kind._fitted_fields() if name in state}
        return Saved(self._saved_as, parameters, fields)

    @classmethod
    def from_saved(cls, saved: "Saved") -> Self:
        """The reverse of `as_saved`."""
        names = {name.strip("_"): name for name in cls._fitted_fields()}
        if unknown := saved.parameters.keys() - cls._defaults().keys():
            raise ValueError(f"unknown parameter {min(unknown)!r}")
        if unknown := saved.attributes.keys() - names.keys():
            raise ValueError(f"unknown attribute {min(unknown)!r}")
        model = cls(**saved.parameters)
        vars(model).update({names[key]: value for key, value in saved.attributes.items()})
        for name in names.values():
            if name not in vars(model) and not model._may_lack(name):
                raise ValueError(f"{name} is missing")
        model._after_loading()
        return model

    def _may_lack(self, name: str) -> bool:
        return name in OPTIONAL or hasattr(type(self), name)

    def _state_to_save(self) -> dict[str, Any]:
        return vars(self)

    def _after_loading(self) -> None:
        """Checks that the attributes fit together, and sets those that are not saved."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Makes `transform` return a "pandas" or "polars" frame, or an array ("default")."""
        if transform is not None:
            _checks.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}
        return self

    def _as_output(self, scores: Any, like: Any) -> Any:
        library = vars(self).get("_sklearn_output_config", {}).get("transform")
        if library is None and "sklearn" in sys.modules:
            library = sys.modules["sklearn"].get_config()["transform_output"]
        if library in (None, "default") or not isinstance(scores, np.ndarray):
            return scores
        from rgdfast._data.frames import make_frame

        return make_frame(library, scores, self.get_feature_names_out(), like)


def _files_of(*tables: Table) -> frozenset[str] | None:
    paths: tuple[str, ...] = ()
    for table in tables:
        paths += table.schema.paths + table.schema.empty_paths
    if not paths:
        return None
    from rgdfast._io.write.outputs import on_disk

    return frozenset(map(on_disk, paths))


def require_shapes(estimator: Estimator, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        array = getattr(estimator, name)
        if array.shape != shape or array.dtype.kind != "f":
            raise ValueError(f"{name} is not a float array of shape {shape}")


def check_features(estimator: Estimator, table: Table, count: int, names: Array | None) -> None:
    """Refuses a table whose columns are not the fitted ones."""
    kind, given = type(estimator).__name__, table.schema.names
    if names is not None and given is not None and not np.array_equal(names, given):
        raise ValueError(_describe_mismatch(names.tolist(), given.tolist()))
    if table.shape[1] != count:
        raise ValueError(
            f"{table.label} has {table.shape[1]} features, but {kind} is expecting {count} "
            "features as input."
        )
    if names is not None and given is None and not table.schema.paths:
        message = f"{table.label} does not have valid feature names, but {kind} was fitted with "
        warnings.warn(message + "feature names.", UserWarning, stacklevel=5)


def _describe_mismatch(fitted: list[str], given: list[str]) -> str:
    message = "The feature names should match those that were passed during fit.\n"
    differences = {
        "unseen at fit time": sorted(set(given) - set(fitted)),
        "seen at fit time, yet now missing": sorted(set(fitted) - set(given)),
    }
    if not any(differences.values()):
        return message + "Feature names must be in the same order as they were in fit.\n"
    for heading, names in differences.items():
        if names:
            shown = names[:5] + ["..."] * (len(names) > 5)
            message += f"Feature names {heading}:\n" + "".join(f"- {name}\n" for name in shown)
    return message
