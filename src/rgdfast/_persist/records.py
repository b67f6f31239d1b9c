"""The only classes that a file can hold, each under a name that belongs to the format.

A record's fields are its constructor's arguments, and one that a file lacks gets its default. A
stage gives its own name.
"""

import functools

import rgdfast._prepare.pipeline
import rgdfast.select  # noqa: F401  With the pipeline, it imports every stage.
from rgdfast import solvers
from rgdfast._methods.verdict import Report, Step
from rgdfast._prepare.stage import Stage
from rgdfast._problems.private import Privacy, Release

RECORDS: dict[str, type] = {
    "report": Report,
    "progress": Step,
    "privacy": Privacy,
    "release": Release,
    "krylov": solvers.Krylov,
    "davidson": solvers.Davidson,
    "oja": solvers.Oja,
    "krasulina": solvers.Krasulina,
    "rgd": solvers.RGD,
    "irsrg": solvers.IRSRG,
    **{kind.saved_as: kind for kind in Stage.__subclasses__() if hasattr(kind, "saved_as")},
}


def records_for(estimator: str) -> dict[str, type]:
    return RECORDS | _stream_records() if estimator.startswith("streaming") else RECORDS


@functools.cache
def _stream_records() -> dict[str, type]:
    """Other models need not import these."""
    from rgdfast._gradient.ascent import AscentArrays, AscentState
    from rgdfast._gradient.averaging import Segment, TailAverage
    from rgdfast._gradient.scaled_gradient import ScaledArrays, ScaledGradientState
    from rgdfast._problems.streams.history import History
    from rgdfast._problems.streams.kept_rows import KeptRows
    from rgdfast._problems.streams.moments import Moments
    from rgdfast._problems.streams.oja import OjaSummary
    from rgdfast._problems.streams.rows import Rows
    from rgdfast._problems.streams.scatter import Scatter
    from rgdfast._problems.streams.sketch import Sketch
    from rgdfast._problems.streams.stream import Stream
    from rgdfast._problems.streams.summary import PCASettings
    from rgdfast._problems.streams.top_pair import TopPairSummary

    return {
        "stream": Stream,
        "rows": Rows,
        "pca_settings": PCASettings,
        "moments": Moments,
        "kept_rows": KeptRows,
        "sketch": Sketch,
        "scatter": Scatter,
        "history": History,
        "oja_summary": OjaSummary,
        "top_pair_summary": TopPairSummary,
        "ascent": AscentState,
        "ascent_arrays": AscentArrays,
        "scaled_gradient": ScaledGradientState,
        "scaled_gradient_arrays": ScaledArrays,
        "tail_average": TailAverage,
        "segment": Segment,
    }
