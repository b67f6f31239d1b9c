"""The only classes that a file can hold, each under a name that belongs to the format.

A field that a file lacks gets the class's default. To rename a field in the code, keep its key:
`record(Kind, key="new_name")`.
"""

from typing import NamedTuple

from rgdfast import solvers
from rgdfast._methods.verdict import Report, Step
from rgdfast._problems.private import Privacy, Release


class Record(NamedTuple):
    kind: type
    fields: dict[str, str]  # the attribute for each key in the file


def record(kind: type, /, *same: str, **different: str) -> Record:
    return Record(kind, {key: key for key in same} | different)


STEPS = ("step", "batch_size", "sampling")

RECORDS = {
    "report": record(
        Report, "converged", "residuals", "passes", "solver", "history", "tol", "estimated"
    ),
    "progress": record(Step, "passes", "residual"),
    "privacy": record(
        Privacy,
        "epsilon",
        "delta",
        "row_norm",
        "neighbours",
        "mechanism",
        "noise_multiplier",
        "releases",
    ),
    "release": record(Release, "name", "sensitivity", "sigma", "share"),
    "krylov": record(solvers.Krylov, "block_size"),
    "davidson": record(solvers.Davidson, "bits"),
    "oja": record(solvers.Oja, *STEPS, "average"),
    "krasulina": record(solvers.Krasulina, *STEPS, "average"),
    "rgd": record(solvers.RGD, *STEPS, "average", "noise"),
    "irsrg": record(solvers.IRSRG, *STEPS, "inner_steps", "outer_batch", "growth"),
}
