"""Pictures of a fit. Each function draws on `ax`, or on new Axes, and returns them.

Components are numbered from 0, as in `components_` and in the scores' names: pca0, pca1 and so on.
"""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from rgdfast._checks import Array, integer, optional
from rgdfast._data.annotated import row_annotation
from rgdfast._data.table import spans
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MOST_POINTS = 20_000  # beyond them, scores are drawn as a density
MOST_COLOURED_POINTS = 100_000  # beyond them, a sample is drawn
MOST_VECTOR_POINTS = 5000  # beyond them, a PDF or SVG is slow to open unless they are an image
MOST_BARS = 30
MOST_MARKERS = 40  # on a line, before they run together
MOST_CATEGORIES = 12  # numbers with more values than this are coloured on a scale
LONGEST_NAME = 30  # characters, which leave room for the bars
BINS = 300
ROWS_BINNED_AT_ONCE = 1 << 20  # so that the work arrays stay small
LEAST_RESIDUAL = 1e-17  # below float64's rounding; zero has no place on a log scale
# Control characters but the line feed, and what else XML forbids.
UNDRAWABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    return optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _whole_numbers(axis: "Axis") -> None:
    axis.set_major_locator(
        optional("matplotlib.ticker", "plot").MaxNLocator(integer=True, min_n_ticks=1)
    )


def _literally(text: object) -> str:
    """A dollar sign would start mathematics, and a control character would break an SVG."""
    escaped = UNDRAWABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return escaped.replace("$", r"\$")


def scree(model: Any, ax: "Axes | None" = None) -> "Axes":
    """Each component's share of the variance, and their running total; or a CCA's correlations."""
    ax = _axes(ax)
    numbers = np.arange(model.n_components_)
    _whole_numbers(ax.xaxis)
    if hasattr(model, "correlations_"):
        ax.bar(numbers, model.correlations_)
        ax.set(xlabel="Pair", ylabel="Canonical correlation", ylim=(0, 1))
        return ax
    shares = 100 * model.explained_variance_ratio_
    is_few = len(shares) <= MOST_BARS
    ax.bar(numbers, shares, 0.8 if is_few else 1, label="Each")
    ax.plot(
        numbers,
        shares.cumsum(),
        "o-" if is_few else "-",
        color="C1",
        markersize=4,
        label="Cumulative",
    )
    ax.set(xlabel="Component", ylabel="Share of variance (%)")
    ax.legend(frameon=False)
    return ax


def scores(
    model: Any,
    X: Any = None,
    ax: "Axes | None" = None,
    *,
    components: tuple[int, int] = (0, 1),
    color: Any = None,
    shares: Any = None,
) -> "Axes":
    """Two components' scores: of X under a model, or given directly as ``scores(array)``.

    `color` has a number or a category for each row, or names a column of the obs of an AnnData
    or .h5ad file that is X. Many rows without one are drawn as a density.
    The axes give each component's share of the variance: the model's, or else `shares`.
    """
    if X is None and hasattr(model, "transform"):
        raise ValueError("Pass the rows to score as well: scores(model, X).")
    if isinstance(color, str):
        color = _annotation(X, color)
    values, ax = np.asarray(model if X is None else model.transform(X)), _axes(ax)
    if values.ndim != 2 or (
        values.shape[1] > 1 and not set(components) <= set(range(values.shape[1]))
    ):
        raise ValueError(f"Scores of shape {values.shape} have no components {components}.")
    shares = getattr(model, "explained_variance_ratio_", shares)

    def title(index: int) -> str:
        return f"Component {index}" + ("" if shares is None else f" ({shares[index]:.1%})")

    if values.shape[1] == 1:
        ax.hist(values[:, 0], bins=min(100, 5 + len(values) // 10))
        ax.set(xlabel=title(0), ylabel="Rows")
        return ax
    x, y = (values[:, index] for index in components)
    ax.set(xlabel=title(components[0]), ylabel=title(components[1]))
    if color is None and len(values) > MOST_POINTS:
        _density(ax, x, y)
    else:
        _points(ax, x, y, None if color is None else np.asarray(color))
    return ax


def _annotation(X: Any, name: str) -> Array:
    if X is None:
        raise ValueError("To colour by a column of obs, pass the cells too: scores(model, X).")
    return row_annotation(open_table(X, Context(), scoring=True), name)


def _density(ax: "Axes", x: Array, y: Array) -> None:
    is_finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[is_finite], y[is_finite]
    bins = int(min(BINS, np.sqrt(len(x)) / 2))
    edges = [
        (float(v.min()), float(v.max()) if v.max() > v.min() else float(v.min()) + 1)
        for v in (x, y)
    ]
    counts = np.zeros(bins * bins)
    for rows in spans(0, len(x), ROWS_BINNED_AT_ONCE):
        column, row = _bin_of(x[rows], *edges[0], bins), _bin_of(y[rows], *edges[1], bins)
        counts += np.bincount(row * bins + column, minlength=bins * bins)
    image = np.ma.masked_equal(counts.reshape(bins, bins), 0)
    drawn = ax.imshow(
        image,
        origin="lower",
        extent=(*edges[0], *edges[1]),
        aspect="auto",
        norm="log",
        interpolation="nearest",
    )
    ax.figure.colorbar(drawn, ax=ax, label="Rows")


def _bin_of(values: Array, low: float, high: float, bins: int) -> Array:
    return np.minimum((values - low) * (bins / (high - low)), bins - 1).astype(np.intp)


def _points(ax: "Axes", x: Array, y: Array, color: Array | None) -> None:
    if color is not None and color.shape != x.shape:
        raise ValueError(f"color must have one entry for each of the {len(x)} rows.")
    if len(x) > MOST_COLOURED_POINTS:
        chosen = np.random.default_rng(0).choice(len(x), MOST_COLOURED_POINTS, replace=False)
        ax.set_title(f"{len(chosen):,} of {len(x):,} rows", loc="right", fontsize="small")
        x, y, color = x[chosen], y[chosen], None if color is None else color[chosen]
    style: dict[str, Any] = {
        "s": np.clip(8000 / len(x), 1, 25),
        "linewidths": 0,
        "alpha": 0.8,
        "rasterized": len(x) > MOST_VECTOR_POINTS,
    }
    if color is None:
        ax.scatter(x, y, **style)
        return
    is_number = color.dtype.kind in "fiu"
    groups, members = np.unique(color if is_number else color.astype(str), return_inverse=True)
    if is_number and len(groups) > MOST_CATEGORIES:
        ax.figure.colorbar(ax.scatter(x, y, c=color, **style), ax=ax)
        return
    palette = np.array(
        optional("matplotlib", "plot").colormaps["tab10" if len(groups) <= 10 else "tab20"].colors
    )
    ax.scatter(x, y, c=palette[members % len(palette)], **style)
    if len(groups) <= len(palette):
        handles = [ax.scatter([], [], color=shade, s=25) for shade in palette[: len(groups)]]
        # The names are set afterwards, since some versions drop one that starts with an underscore.
        legend = ax.legend(
            handles,
            [""] * len(groups),
            fontsize="small",
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
        for text, group in zip(legend.get_texts(), groups, strict=True):
            text.set(text=_literally(group), usetex=False)


def loadings(model: Any, ax: "Axes | None" = None, *, component: int = 0, top: int = 15) -> "Axes":
    """A component's entries: the `top` largest by name or, for many unnamed columns, all as a line.

    For a CCA, they are X's loadings.
    """
    if integer("component", component, least=0) >= model.n_components_:
        raise ValueError(f"There is no component {component}: the model has {model.n_components_}.")
    ax = _axes(ax)
    values = (
        model.x_loadings_[:, component]
        if hasattr(model, "x_loadings_")
        else model.components_[component]
    )
    names = getattr(model, "feature_names_in_", None)
    label = f"Loading on component {component}"
    if names is None and len(values) > MOST_BARS:
        ax.plot(values, linewidth=0.8)
        ax.axhline(0, color="black", linewidth=0.5)
        ax.set(xlabel="Column", ylabel=label)
        return ax
    shown = np.argsort(np.abs(values), kind="stable")[-integer("top", top) :]
    ticks = [
        f"column {index}" if names is None else _literally(names[index][:LONGEST_NAME])
        for index in shown
    ]
    ax.barh(
        range(len(shown)),
        values[shown],
        color=np.where(values[shown] < 0, "C3", "C0"),
    )
    ax.set_yticks(range(len(shown)), ticks, usetex=False)
    ax.axvline(0, color="black", linewidth=0.5)
    ax.set(xlabel=label)
    return ax


def convergence(fitted: Any, ax: "Axes | None" = None) -> "Axes":
    """The largest residual against passes over the data, for a model, a result or a report."""
    report, ax = getattr(fitted, "report_", getattr(fitted, "report", fitted)), _axes(ax)
    if not report.history:
        raise ValueError("This fit measured no residuals.")
    passes, residuals = np.array(report.history).T
    ax.semilogy(
        passes,
        np.maximum(residuals, LEAST_RESIDUAL),
        "o-" if len(passes) <= MOST_MARKERS else "-",
        markersize=4,
        label=_literally(report.solver),
    )
    if not any(line.get_label() == "tol" for line in ax.lines):
        ax.axhline(report.tol, color="gray", linestyle="--", linewidth=1, label="tol")
    ax.set(
        xlabel="Passes over the data",
        ylabel="Largest residual",
        xlim=(0, max(ax.get_xlim()[1], passes[-1] + 1)),
    )
    _whole_numbers(ax.xaxis)
    ax.legend(frameon=False)
    return ax
