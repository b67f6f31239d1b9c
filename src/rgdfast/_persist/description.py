"""A model as named arrays: its own, and a description in JSON of everything else."""

import json
from typing import Any, NamedTuple

from rgdfast._checks import Array, is_integer
from rgdfast._persist import format1
from rgdfast._persist.records import RECORDS, Record
from rgdfast._persist.schema import ESTIMATORS, REQUIRED, UNSET, Fields
from rgdfast._persist.values import Decoder, Encoder, as_json_bytes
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


def as_arrays(saved: Saved, stamp: Any) -> dict[str, Any]:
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
    return encoder.arrays | {"description": as_json_bytes(description)}


def from_arrays(arrays: dict[str, Array], version: int) -> tuple[Saved, Any]:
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
