"""From an estimator's parameters to its stages, and the walks along them."""

from typing import TypeAlias

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._prepare.clip import Clip
from rgdfast._prepare.features import Keep
from rgdfast._prepare.rows import Log1p, Median, Normalize
from rgdfast._prepare.stage import Stage, Staged
from rgdfast._prepare.variable_genes import VariableGenes

Pipeline: TypeAlias = tuple[Stage, ...]  # all that come before the `Scaling`


def stages_for(
    table: Table,
    *,
    normalize: str | float | None,
    log1p: bool,
    features: object,
    clip: float | None = None,
) -> Pipeline:
    """Checked, and in the order in which they are taken. Nothing is read."""
    stages: list[Stage] = []
    if isinstance(normalize, str) and normalize == "median":
        stages.append(Median(features.batch if isinstance(features, VariableGenes) else None))
    elif normalize is not None:
        stages.append(Normalize.checked(normalize))
    if _checks.flag("log1p", log1p):
        stages.append(Log1p())
    if features is not None:
        stages.append(features if isinstance(features, Stage) else Keep.checked(table, features))
    if clip is not None:
        stages.append(Clip(_checks.number("clip", clip)))
    return tuple(stages)


def fitted(stages: Pipeline, data: Staged) -> tuple[Pipeline, Staged]:
    """Each stage is fitted to what those before it give."""
    kept = []
    for stage in stages:
        own, data = stage.fitted_and_applied(data)
        kept.append(own)
    return tuple(kept), data


def applied(stages: Pipeline, data: Staged) -> Staged:
    for stage in stages:
        data = stage.applied(data)
    return data


def needed_columns(stages: Pipeline) -> Array | None:
    """The positions of the raw columns that a score depends on. None is all."""
    needed = None
    for stage in reversed(stages):
        needed = stage.needs(needed)
    return needed


def attributes(stages: Pipeline) -> dict[str, Array]:
    return {name: value for stage in stages for name, value in stage.attributes().items()}


def target_sum(stages: Pipeline) -> float | None:
    targets = (stage.target for stage in stages if isinstance(stage, Normalize))
    return next((target for target in targets if not isinstance(target, str)), None)
