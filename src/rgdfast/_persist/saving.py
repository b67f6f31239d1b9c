"""Models as .npz files: arrays under their attributes' names, and the rest as JSON. No pickle."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import Array, is_integer
from rgdfast._io.write.atomic import atomically
from rgdfast._persist import format1
from rgdfast._persist.records import RECORDS, Record
from rgdfast._persist.schema import ESTIMATORS, REQUIRED, UNSET, Fields
from rgdfast._persist.values import Decoder, Encoder, as_json_bytes
from rgdfast._runtime.limits import BLOCK_BYTES
from rgdfast._version import __version__

FORMAT = 2


class Saved(NamedTuple):
    estimator: str  # a key of ESTIMATORS
    state: dict[str, Any]  # its parameters and attributes, by name


def _records_for(fields: Fields) -> dict[str, Record]:
    if "_stream" not in fields.attributes:
        return RECORDS
    from rgdfast._persist.stream_records import STREAM_RECORDS

    return RECORDS | STREAM_RECORDS


def write(saved: Saved, path: Any, stamp: Any = None, durable: bool = True) -> None:
    """`stamp` is any JSON that `opened` should give back."""
    fields, state = ESTIMATORS[saved.estimator], saved.state
    parameters = {name: state[name] for name in fields.parameters}
    if not is_integer(parameters["random_state"]):
        parameters["random_state"] = None  # a generator has moved on, and cannot repeat the fit
    attributes = {name.strip("_"): state[name] for name in fields.attributes if name in state}
    encoder = Encoder(_records_for(fields))
    description = {
        "estimator": saved.estimator,
        "written_by": __version__,
        "parameters": encoder.encode_each(parameters, "parameters."),
        "attributes": encoder.encode_each(attributes),
        "stamp": stamp,
    }
    arrays: dict[str, Any] = encoder.arrays | {
        "rgdfast_format": FORMAT,
        "description": as_json_bytes(description),
    }
    is_small = sum(array.nbytes for array in encoder.arrays.values()) < BLOCK_BYTES
    with atomically(path, durable=durable) as file:
        if is_small:  # on a real file, seeking back to each member's header takes longer
            whole = io.BytesIO()
            np.savez(whole, **arrays)
            file.write(whole.getbuffer())
        else:
            np.savez(file, **arrays)


@contextmanager
def opened(path: Any) -> Iterator[tuple[Saved, Any]]:
    """A file's model and stamp. An error in the `with` block, too, means that it is damaged."""
    name = os.fspath(path)
    with open(os.path.expanduser(path), "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                version = int(archive["rgdfast_format"]) if "rgdfast_format" in archive else 0
                if 1 <= version <= FORMAT:
                    yield _decoded(dict(archive), version)
                    return
        except Exception as error:
            raise ValueError(
                f"{name} is damaged, or is not a saved model ({type(error).__name__}: {error})."
            ) from error
    if version < 1:
        raise ValueError(f"{name} is not a saved rgdfast model.")
    raise ValueError(
        f"{name} has format {version}, and this rgdfast reads format {FORMAT}. Upgrade rgdfast."
    )


def _decoded(arrays: dict[str, Array], version: int) -> tuple[Saved, Any]:
    description = json.loads(arrays["description"].tobytes())
    if version == 1:
        description = format1.migrated(description, arrays)
    estimator = description["estimator"]
    if estimator not in ESTIMATORS:
        raise ValueError(f"unknown estimator {estimator!r}")
    fields = ESTIMATORS[estimator]
    decoder = Decoder(_records_for(fields), arrays)
    parameters = decoder.decode_each(description["parameters"])
    if unknown := parameters.keys() - fields.parameters:
        raise ValueError(f"unknown parameter {min(unknown)!r}")
    attributes = _with_defaults(decoder.decode_each(description["attributes"]), fields)
    return Saved(estimator, parameters | attributes), description["stamp"]


def _with_defaults(found: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """A file's attributes, under the estimator's names for them."""
    if unknown := found.keys() - {name.strip("_") for name in fields.attributes}:
        raise ValueError(f"unknown attribute {min(unknown)!r}")
    attributes = {}
    for name, default in fields.attributes.items():
        value = found.get(name.strip("_"), default)
        if value is REQUIRED:
            raise ValueError(f"{name} is missing")
        if value is not UNSET:
            attributes[name] = value
    return attributes
