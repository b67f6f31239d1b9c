"""A fit replaces the last one all at once."""

import sys

import pandas as pd
from oracle import decaying

import rgdfast as rf


def test_no_line_of_a_refit_sees_parts_of_two_fits():
    model = rf.PCA(2).fit(pd.DataFrame(decaying(30, 4), columns=list("abcd")))
    seen = set()

    def look(frame, event, argument):
        has_names = hasattr(model, "feature_names_in_")
        seen.add((model.n_features_in_, model.components_.shape[1], has_names))
        return look

    before = sys.gettrace()
    sys.settrace(look)
    try:
        model.fit(decaying(30, 6))
    finally:
        sys.settrace(before)
    assert seen == {(4, 4, True), (6, 6, False)}
