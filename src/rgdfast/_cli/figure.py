"""The four panels that --plot draws."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import rgdfast as rf
from rgdfast._checks import Array, optional
from rgdfast._data.table import Table
from rgdfast._io.write.outputs import Outputs

if TYPE_CHECKING:
    from rgdfast._api.cca import CCA
    from rgdfast._api.pca import PCA

MOST_GROUPS = 12  # whose colours the eye can tell apart
MOST_LABELS_READ = 10**6  # only to see whether they name groups
FEWEST_CHECKS_DRAWN = 3  # fewer residuals make no curve


def draw(
    path: str, model: "PCA | CCA", scores: Array, colors: Array | None, inputs: Collection[str]
) -> None:
    figure = optional("matplotlib.figure", "plot").Figure((10, 7.5), layout="constrained")
    axes = [panel.subplots() for panel in figure.subfigures(2, 2).ravel()]
    rf.plot.scree(model, axes[0])
    shares = getattr(model, "explained_variance_ratio_", None)
    rf.plot.scores(scores, ax=axes[1], color=colors, shares=shares)
    rf.plot.loadings(model, axes[2])
    if model.n_components_ > 1 and len(model.report_.history) < FEWEST_CHECKS_DRAWN:
        rf.plot.loadings(model, axes[3], component=1)
    else:
        rf.plot.convergence(model, axes[3])
    with Outputs(inputs).create(path) as file:
        figure.savefig(file, format=path.rpartition(".")[2].lower(), dpi=110)


def groups(table: Table) -> Array | None:
    """Row labels, if they name a few groups."""
    labels = table.row_labels() if table.shape[0] <= MOST_LABELS_READ else None
    if labels is None:
        return None
    most = min(MOST_GROUPS, len(labels.values) // 2)
    return labels.values if 1 < len(set(labels.values)) <= most else None
