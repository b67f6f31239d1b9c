"""Models as .npz files: arrays under their attributes' names, and the rest as JSON. No pickle."""

import dataclasses
import importlib
import io
import json
import os
from typing import Any

import numpy as np

import rgdfast
from rgdfast._io.writing import atomically

FORMAT = 1
ESTIMATORS = ("PCA", "StreamingPCA", "PrivatePCA", "CCA", "StreamingCCA")
# The only classes that a file can name. Their names and fields are part of the format.
RECORDS = {
    "_api.private_pca": ["Privacy"],
    "_problems.streams.history": ["History"],
    "_problems.streams.moments": ["Moments"],
    "_problems.streams.online": ["Online"],
    "_problems.streams.scaled": ["Scaled"],
    "_problems.streams.scatter": ["Scatter"],
    "_problems.streams.stream": ["Stream"],
    "_problems.streams.summary": ["Aim"],
    "solvers": ["Davidson", "IRSRG", "Krasulina", "Krylov", "Oja", "RGD", "Report"],
    "_methods.verdict": ["Step"],
    "_problems.private": ["Release"],
    "_methods.scaled_walk": ["ScaledArrays", "ScaledWalk"],
    "_methods.walk": ["Arrays", "Segment", "Trail", "Walk"],
}
HOMES = {name: module for module, names in RECORDS.items() for name in names}
PRIVATE_STATE = ("_stream", "_is_narrow", "_solved", "_sklearn_output_config")


def _encode(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays[key] = value.astype(str) if value.dtype == object else value
        return {"names" if value.dtype == object else "array": key}
    if type(value) in (list, tuple):
        return {
            type(value).__name__: [
                _encode(item, f"{key}.{i}", arrays) for i, item in enumerate(value)
            ]
        }
    if isinstance(value, dict):
        return {
            "dict": {name: _encode(item, f"{key}.{name}", arrays) for name, item in value.items()}
        }
    if hasattr(value, "indptr"):
        return {"csr": _encode((value.data, value.indices, value.indptr, value.shape), key, arrays)}
    if type(value).__name__ in HOMES and type(value).__module__.startswith("rgdfast."):
        names = (
            [field.name for field in dataclasses.fields(value)]
            if dataclasses.is_dataclass(value)
            else value._fields
        )
        return {
            type(value).__name__: _encode(
                {name: getattr(value, name) for name in names}, key, arrays
            )
        }
    raise ValueError(
        f"Cannot save {key}, a {type(value).__name__}. Replace it with set_params first."
    )


def _decode(node: Any, archive: Any) -> Any:
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind in ("array", "names"):
        return archive[content].astype(object) if kind == "names" else archive[content]
    if kind in ("list", "tuple"):
        items = [_decode(item, archive) for item in content]
        return items if kind == "list" else tuple(items)
    if kind == "dict":
        return {name: _decode(item, archive) for name, item in content.items()}
    if kind == "csr":
        from scipy.sparse import csr_array

        *arrays, shape = _decode(content, archive)
        matrix = csr_array(tuple(arrays), shape=shape)
        matrix.check_format(full_check=True)
        return matrix
    return getattr(importlib.import_module(f"rgdfast.{HOMES[kind]}"), kind)(
        **_decode(content, archive)
    )


def save(model: Any, path: Any, stamp: Any = None, durable: bool = True) -> None:
    """`stamp` is any JSON that `load_with_stamp` should give back."""
    model._require_fitted()
    kinds = [kind.__name__ for kind in type(model).__mro__ if kind.__name__ in ESTIMATORS]
    state = model._state_to_save()
    parameters = {name: state[name] for name in model._defaults()}
    if not isinstance(parameters["random_state"], int | np.integer):
        parameters["random_state"] = None  # a generator has moved on, and cannot repeat the fit
    arrays: dict[str, Any] = {}
    description = {
        "estimator": kinds[0],
        "written_by": rgdfast.__version__,
        "parameters": _encode(parameters, "parameters", arrays),
        "attributes": {
            name: _encode(value, name.strip("_"), arrays)
            for name, value in state.items()
            if (name.endswith("_") and not name.startswith("_")) or name in PRIVATE_STATE
        },
        "stamp": stamp,
    }
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    whole = io.BytesIO()  # on a real file, seeking back to each member's header takes longer
    np.savez(whole, rgdfast_format=FORMAT, description=text, **arrays)
    with atomically(path, durable=durable) as file:
        file.write(whole.getbuffer())


def load_with_stamp(path: Any) -> tuple[Any, Any]:
    name = os.fspath(path)
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                version = int(archive["rgdfast_format"]) if "rgdfast_format" in archive else None
                if version == FORMAT:
                    return _build(archive)
        except Exception as error:
            raise ValueError(
                f"{name} is damaged, or is not a saved model ({type(error).__name__}: {error})."
            ) from error
    if version is None or version < 1:
        raise ValueError(f"{name} is not a saved rgdfast model.")
    raise ValueError(
        f"{name} has format {version}, and this rgdfast reads format {FORMAT}. Upgrade rgdfast."
    )


def _build(archive: Any) -> tuple[Any, Any]:
    description = json.loads(archive["description"].tobytes())
    if description["estimator"] not in ESTIMATORS:
        raise ValueError(f"unknown estimator {description['estimator']!r}")
    model = getattr(rgdfast, description["estimator"])(
        **_decode(description["parameters"], archive)
    )
    for name, node in description["attributes"].items():
        if not (name in PRIVATE_STATE or (name.endswith("_") and not name.startswith("_"))):
            raise ValueError(f"unknown attribute {name!r}")
        setattr(model, name, _decode(node, archive))
    model._require_fitted()
    model._after_loading()
    return model, description["stamp"]


def load(path: Any) -> Any:
    """Opens a model that `save` wrote, in this release or an earlier one."""
    return load_with_stamp(path)[0]
