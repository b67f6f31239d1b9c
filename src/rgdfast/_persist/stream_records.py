"""The records of a stream in mid-flight. They are apart so that other models need not import them."""

from rgdfast._gradient.ascent import AscentArrays, AscentState
from rgdfast._gradient.averaging import Segment, TailAverage
from rgdfast._gradient.scaled_gradient import ScaledArrays, ScaledGradientState
from rgdfast._persist.records import record
from rgdfast._problems.streams.history import History
from rgdfast._problems.streams.moments import Moments
from rgdfast._problems.streams.oja import OjaSummary
from rgdfast._problems.streams.rows import KeptRows
from rgdfast._problems.streams.scatter import Scatter
from rgdfast._problems.streams.sketch import Sketch
from rgdfast._problems.streams.stream import Stream
from rgdfast._problems.streams.summary import PCASettings
from rgdfast._problems.streams.top_pair import TopPairSummary

STREAM_RECORDS = {
    "stream": record(
        Stream,
        "summary",
        "forget",
        "rows",
        "waiting",
        "weights",
        "waiting_rows",
        "rounding",
        "reread",
        "has_gaps",
    ),
    "pca_settings": record(PCASettings, "k", "center", "scale", "seed"),
    "moments": record(Moments, "weight", "origin", "shift", "squares", "rounding", "concentration"),
    # Summaries.
    "kept_rows": record(
        KeptRows, "settings", "moments", "may_sketch", "pieces", "weights", "numbers", "size"
    ),
    "sketch": record(Sketch, "settings", "moments", "width", "rows", "factors", "bound"),
    "scatter": record(
        Scatter, "settings", "moments", "matrix", "factor", "noise", "kth_value", "checked_at"
    ),
    "history": record(History, "settings", "moments", "factor", "dropped", "updates"),
    "oja_summary": record(
        OjaSummary, "settings", "state", "rows", "unit", "huge", moments="ordinary"
    ),
    "top_pair_summary": record(TopPairSummary, "moments", "state", "split"),
    # The per-sample methods.
    "ascent": record(
        AscentState, "arrays", "size", "projects", "averages", "step", "batch_size", "average"
    ),
    "ascent_arrays": record(
        AscentArrays, "W", "G", "moved", "visited", "H", "statistics", "counters"
    ),
    "scaled_gradient": record(
        ScaledGradientState,
        "arrays",
        "places",
        "factors",
        "two_views",
        "quotient",
        "step",
        "batch_size",
        "average",
    ),
    "scaled_gradient_arrays": record(ScaledArrays, "vectors", "visited", "forms", "counters"),
    "tail_average": record(TailAverage, "length", "filled", "segments"),
    "segment": record(Segment, "visited", "H", "steps"),
}
