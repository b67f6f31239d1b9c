"""The one matcher, against a search by hand."""

import numpy as np
import pytest

from rgdfast._data.matching import ABSENT, REPEATED, match


@pytest.mark.parametrize("as_labels", [np.asarray, lambda own: own.astype(str).astype(object)])
def test_against_counting(as_labels):
    rng = np.random.default_rng(0)
    for size in 0, 1, 5, 40:
        wanted, given = rng.integers(-3, 40, 30), rng.integers(-3, 40, size)
        right = []
        for label in wanted:
            places = np.flatnonzero(given == label)
            is_repeated = len(places) > 1 or (wanted == label).sum() > 1
            right.append(ABSENT if not len(places) else REPEATED if is_repeated else places[0])
        assert match(as_labels(wanted), as_labels(given), by_order=False).tolist() == right


def test_order_tells_repeats_apart_only_if_it_is_the_same():
    wanted = np.array(list("abac"), object)
    assert match(wanted, np.array(list("xabyac"), object)).tolist() == [1, 2, 4, 5]
    assert match(wanted, np.array(list("aabc"), object)).tolist() == [REPEATED, 2, REPEATED, 3]
