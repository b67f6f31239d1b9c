"""Format 1 to format 2. Format 1 named records after classes, and padded names to one width."""

from typing import Any

from rgdfast._checks import Array
from rgdfast._persist.values import as_json_bytes

ESTIMATORS = {
    "PCA": "pca",
    "PrivatePCA": "private_pca",
    "StreamingPCA": "streaming_pca",
    "CCA": "cca",
    "StreamingCCA": "streaming_cca",
}
RECORDS = {  # the others are the same, in lower case
    "Step": "progress",
    "Aim": "pca_settings",
    "Online": "oja_summary",
    "Scaled": "top_pair_summary",
    "Walk": "ascent",
    "Arrays": "ascent_arrays",
    "ScaledWalk": "scaled_gradient",
    "ScaledArrays": "scaled_gradient_arrays",
    "Trail": "tail_average",
}
FIELDS = {"aim": "settings", "walk": "state", "trail": "average"}


def migrated(description: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """The description in format 2. The arrays are changed in place."""
    attributes = description["attributes"].items()
    return description | {
        "estimator": ESTIMATORS.get(description["estimator"], description["estimator"]),
        "parameters": _migrated(description["parameters"], arrays)["dict"],
        "attributes": {name.strip("_"): _migrated(node, arrays) for name, node in attributes},
    }


def _migrated(node: Any, arrays: dict[str, Array]) -> Any:
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "names":
        arrays[content] = as_json_bytes(arrays[content].tolist())
    if kind in ("array", "names", "csr"):
        return node
    if kind in ("list", "tuple"):
        return {kind: [_migrated(item, arrays) for item in content]}
    if kind == "dict":
        return {kind: {name: _migrated(item, arrays) for name, item in content.items()}}
    old_fields = _migrated(content, arrays)["dict"]
    fields = {FIELDS.get(name, name): value for name, value in old_fields.items()}
    if kind == "Moments" and fields["weight"]:  # weights were frequencies, whatever their sum
        fields["concentration"] = 1 / fields["weight"]
    return {RECORDS.get(kind, kind.lower()): fields}
