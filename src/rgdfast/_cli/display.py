"""What the command prints, and its exit codes."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._cli.flags import Flag, as_flag
from rgdfast._errors import InputError

if TYPE_CHECKING:
    from rgdfast._api.base import Estimator
    from rgdfast._api.model import PrincipalComponents
    from rgdfast._api.pairs import CanonicalPairs
    from rgdfast._methods.verdict import Report
    from rgdfast._stats.significance import Significance

MOST_NAMES_SHOWN = 40  # a few lines of a terminal
MOST_ERRORS_SHOWN = 10  # a batch's outputs have them all


class Exit(IntEnum):
    DONE = 0
    SYSTEM_FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130  # 128 and the signal's number, as a shell gives
    TERMINATED = 143


def exit_code(report: "Report") -> Exit:
    return Exit.DONE if report.converged else Exit.NOT_CONVERGED


def exit_code_of_many(counts: Mapping[str, int]) -> Exit:
    """From how many have each status."""
    if counts.get("failed"):
        return Exit.BAD_INPUT
    return Exit.NOT_CONVERGED if counts.get("not converged") else Exit.DONE


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count)


def describe_error(error: BaseException, flags: Iterable[Flag]) -> str:
    message = str(error) or type(error).__name__
    if isinstance(error, InputError):
        message = error.describe(partial(as_flag, flags))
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


def say(line: str) -> None:
    print(printable(line))


def complain(line: str) -> None:
    print(printable(line), file=sys.stderr)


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


def print_json(fields: Mapping[str, object]) -> None:
    import json

    print(json.dumps(plain(fields), allow_nan=False))


def print_json_with_list(fields: Mapping[str, object], name: str, items: Iterable[object]) -> None:
    """One object, whose last field is a list that is never all in memory."""
    import json

    sys.stdout.write(json.dumps(plain({**fields, name: []})).removesuffix("]}"))
    for place, item in enumerate(items):
        sys.stdout.write((", " if place else "") + json.dumps(plain(item), allow_nan=False))
    print("]}")


def attributes(model: "Estimator") -> dict[str, Any]:
    return {
        name[:-1]: value
        for name, value in vars(model).items()
        if name.endswith("_") and not name.startswith("_")
    }


def print_table(columns: Mapping[str, Sequence[object]]) -> None:
    cells = [[name, *map(str, column)] for name, column in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    for row in zip(*cells, strict=True):
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))


def print_names(heading: str, names: Sequence[str] | None) -> None:
    if names is not None and len(names):
        hidden = len(names) - MOST_NAMES_SHOWN
        more = f", and {hidden} more" if hidden > 0 else ""
        say(f"{heading}: {', '.join(names[:MOST_NAMES_SHOWN])}{more}")


def formatted(values: Array, style: str) -> list[str]:
    return [format(value, style) for value in values]


def print_solution(columns: Mapping[str, Sequence[object]], report: "Report") -> None:
    """A table with a row for each pair, its residuals, and the verdict."""
    print_table({**columns, "residual": formatted(report.residuals, ".1e")})
    failure = "unchecked" if report.estimated else "NOT converged"
    verdict = "converged" if report.converged else failure
    passes = "1 pass" if report.passes == 1 else f"{report.passes:g} passes"
    say(f"{report.solver}, {passes}, {verdict} at tol {report.tol:g}")


def print_pca(model: "PrincipalComponents", left_out: Sequence[str] = ()) -> None:
    size = f"{model.n_features_in_:,}"
    if model.features_ is not None:
        size = f"{len(model.features_):,} of {size}"
    print(f"{type(model).__name__} of {model.n_samples_:,} rows x {size} columns")
    print_names("Columns", getattr(model, "feature_names_in_", None))
    print_names("Left out", left_out)
    shares = model.explained_variance_ratio_
    columns: dict[str, Sequence[object]] = {
        "component": range(model.n_components_),
        "variance": formatted(model.explained_variance_, "#.6g"),
        "share": formatted(shares, ".2%"),
        "cumulative": formatted(shares.cumsum(), ".2%"),
    }
    if privacy := getattr(model, "privacy_", None):
        print_table(columns)
        print(f"private at epsilon {privacy.epsilon:g}, delta {privacy.delta:g}")
    else:
        print_solution(columns, model.report_)


def print_cca(
    model: "CanonicalPairs", left_out: Sequence[str] = (), tests: "Significance | None" = None
) -> None:
    size, count = f"{model.n_features_in_:,} + {model.n_targets_in_:,}", model.n_components_
    print(f"{type(model).__name__} of {model.n_samples_:,} rows x {size} columns")
    print_names("X columns", getattr(model, "feature_names_in_", None))
    print_names("Y columns", getattr(model, "target_names_in_", None))
    print_names("Confounds", getattr(model, "confound_names_in_", None))
    print_names("Left out", left_out)

    def padded(cells: list[str]) -> list[str]:  # pairs beyond the rank have no test
        return (cells + ["-"] * count)[:count]

    columns: dict[str, Sequence[object]] = {
        "pair": range(count),
        "correlation": formatted(model.correlations_, ".6f"),
    }
    if tests is not None:
        columns["tested"] = padded(formatted(tests.correlations, ".6f"))
        columns["p (permuted)"] = padded(formatted(tests.p_values, ".3g"))
    elif not model.obstacle_to_wilks():
        p_values = formatted(model.significance().p_values, ".3g")
        columns["p (Wilks)"] = padded(["<1e-300" if text == "0" else text for text in p_values])
    print_solution(columns, model.report_)
