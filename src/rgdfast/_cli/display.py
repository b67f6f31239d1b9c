"""What the command prints."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rgdfast._errors import InputError

FLAGS = {"n_components": "-k", "n_threads": "--threads"}  # the others are spelled as they are named


def as_flag(name: str, value: Any) -> str:
    """An option of the library, as the command spells it."""
    flag = FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is ... and name in ("header", "keep_rows"):
        return f"{flag} or --no-{flag[2:]}"
    return flag if value is ... or value is True else f"{flag} {value}"


def describe_error(error: BaseException) -> str:
    message = str(error) or type(error).__name__
    if isinstance(error, InputError):
        message = error.describe(as_flag)
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return printable(" ".join(message.split("\n")).strip())


def printable(text: str) -> str:
    """So that a file's text cannot drive the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def plain(value: Any) -> Any:
    """As strict JSON holds it."""
    if isinstance(value, np.ndarray | np.generic):
        is_finite = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if is_finite else plain(value.tolist())
    if hasattr(value, "_asdict") or hasattr(value, "__dataclass_fields__"):
        value = value._asdict() if hasattr(value, "_asdict") else vars(value)
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(fields: dict[str, Any]) -> None:
    import json

    print(json.dumps(plain(fields), allow_nan=False))


def attributes(model: Any) -> dict[str, Any]:
    return {
        name[:-1]: value
        for name, value in vars(model).items()
        if name.endswith("_") and not name.startswith("_")
    }


def print_table(columns: dict[str, Sequence[object]]) -> None:
    cells = [[name, *map(str, column)] for name, column in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    for row in zip(*cells, strict=True):
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))


def print_names(heading: str, names: Any) -> None:
    if names is not None and len(names):
        more = f", and {len(names) - 40} more" if len(names) > 40 else ""
        print(printable(f"{heading}: {', '.join(names[:40])}{more}"))


def formatted(values: Any, style: str) -> list[str]:
    return [format(value, style) for value in values]


def print_outcome(report: Any) -> None:
    verdict = (
        "converged" if report.converged else "unchecked" if report.estimated else "NOT converged"
    )
    print(
        f"{report.solver}, {report.passes:g} pass{'es' * (report.passes != 1)}, "
        f"{verdict} at tol {report.tol:g}"
    )


def print_model(model: Any, left_out: Sequence[str] = (), tests: Any = None) -> None:
    report, numbers = model.report_, range(model.n_components_)
    is_cca = hasattr(model, "correlations_")
    size = f"{model.n_features_in_:,}" + (f" + {model.n_targets_in_:,}" if is_cca else "")
    print(f"{type(model).__name__} of {model.n_samples_:,} rows x {size} columns")
    print_names("X columns" if is_cca else "Columns", getattr(model, "feature_names_in_", None))
    print_names("Y columns", getattr(model, "target_names_in_", None))
    print_names("Confounds", getattr(model, "confound_names_in_", None))
    print_names("Left out", left_out)
    columns: dict[str, Sequence[object]]
    if is_cca:
        columns = {"pair": numbers, "correlation": formatted(model.correlations_, ".6f")}
        if tests is not None:
            blanks = ["-"] * (len(numbers) - len(tests.p_values))  # beyond the rank
            columns["tested"] = formatted(tests.correlations, ".6f") + blanks
            columns["p (permuted)"] = formatted(tests.p_values, ".3g") + blanks
        elif model.ranks_ is not None and not np.any(model.ridge):
            p_values = formatted(model.significance().p_values, ".3g") + ["-"] * len(numbers)
            p_values = ["<1e-300" if text == "0" else text for text in p_values]
            columns["p (Wilks)"] = p_values[: len(numbers)]
    else:
        shares = model.explained_variance_ratio_
        columns = {
            "component": numbers,
            "variance": formatted(model.explained_variance_, "#.6g"),
            "share": formatted(shares, ".2%"),
            "cumulative": formatted(shares.cumsum(), ".2%"),
        }
    if hasattr(model, "privacy_"):
        print_table(columns)
        print(f"private at epsilon {model.privacy_.epsilon:g}, delta {model.privacy_.delta:g}")
    else:
        print_table(columns | {"residual": formatted(report.residuals, ".1e")})
        print_outcome(report)
