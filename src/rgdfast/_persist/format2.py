"""Format 2 to format 3.

Format 2 had no stages: a model took its steps from its parameters and attributes. And a stream
listed its pieces of rows and their weights in one way while they waited, and another once kept.
"""

from typing import Any

from rgdfast._checks import Array


def migrated(description: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    attributes = dict(description["attributes"])
    if stages := _stages(description["parameters"], attributes):
        attributes["stages"] = {"tuple": stages}
    if "stream" in attributes:
        attributes["stream"] = {"stream": _stream(dict(attributes["stream"]["stream"]), arrays)}
    return description | {"attributes": attributes}


def _stages(parameters: dict[str, Any], attributes: dict[str, Any]) -> list[dict[str, Any]]:
    stages: list[dict[str, Any]] = []
    if parameters.get("normalize") is not None:
        stages.append({"normalize": {"target": parameters["normalize"]}})
    if parameters.get("log1p"):
        stages.append({"log1p": {}})
    if attributes.get("features"):
        stages.append({"keep": {"positions": attributes["features"]}})
    if bounds := attributes.get("clip_bounds"):
        fields = {"bounds": bounds, "centre": attributes["mean"], "scale": attributes["scale"]}
        stages.append({"bounds": fields})
    return stages


def _stream(fields: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    fields["waiting"] = _rows(fields["waiting"], fields.pop("weights"), arrays)
    del fields["waiting_rows"]
    ((kind, summary),) = fields["summary"].items()
    if kind == "kept_rows":
        summary["rows"] = _rows(summary.pop("pieces"), summary.pop("weights"), arrays)
    if kind == "oja_summary":
        summary["ordinary"] = summary.pop("moments")
    return fields


def _rows(pieces: dict[str, Any], weights: object, arrays: dict[str, Array]) -> dict[str, Any]:
    count = 0
    for piece in pieces["tuple"]:
        is_dense = "array" in piece
        shape = arrays[piece["array"]].shape if is_dense else piece["csr"]["tuple"][-1]["tuple"]
        count += shape[0]
    return {"rows": {"pieces": pieces, "weights": weights, "length": count}}
