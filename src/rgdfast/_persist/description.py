"""A model as named arrays: its own, and a description in JSON of everything else."""

import json
from typing import Any, NamedTuple

from rgdfast._checks import Array, is_integer
from rgdfast._persist import format1, format2
from rgdfast._persist.records import records_for
from rgdfast._persist.values import Decoder, Encoder, as_json_bytes
from rgdfast._version import __version__

FORMAT = 3
MIGRATIONS = format1.migrated, format2.migrated  # each to the next format


class Saved(NamedTuple):
    estimator: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # by name, without the outer underscores


def as_arrays(saved: Saved, stamp: object) -> dict[str, Any]:
    parameters = saved.parameters
    if not is_integer(parameters["random_state"]):  # a generator cannot repeat the fit
        parameters = parameters | {"random_state": None}
    encoder = Encoder(records_for(saved.estimator))
    description = {
        "estimator": saved.estimator,
        "written_by": __version__,
        "parameters": encoder.encode_each(parameters, "parameters."),
        "attributes": encoder.encode_each(saved.attributes),
        "stamp": stamp,
    }
    return encoder.arrays | {"description": as_json_bytes(description)}


def from_arrays(arrays: dict[str, Array], version: int) -> tuple[Saved, Any]:
    description = json.loads(arrays["description"].tobytes())
    for migrated in MIGRATIONS[version - 1 :]:
        description = migrated(description, arrays)
    estimator = description["estimator"]
    decoder = Decoder(records_for(estimator), arrays)
    parameters = decoder.decode_each(description["parameters"])
    attributes = decoder.decode_each(description["attributes"])
    return Saved(estimator, parameters, attributes), description["stamp"]
