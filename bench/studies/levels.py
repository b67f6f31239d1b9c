"""How often each of CCA's tests finds a pair that is not there, for every design that it accepts."""

import argparse
import itertools
from typing import NamedTuple

import numpy as np

import rgdfast as rf

ROWS, COLUMNS, COVARIATES = 120, (6, 4), 5
LEVEL, PERMUTATIONS = 0.05, 99
GROUP_SIZES = {"families": [1, 2, 3, 4, 2] * 10, "sites": [15, 25, 25, 55]}
RIDGES = {"none": 0.0, "1": 1.0, "inf": np.inf}


class Design(NamedTuple):
    test: str  # "Wilks", "permutations", "held out" or "stream"
    gaps: str = "none"  # "one view" or "both"
    confounds: bool = False
    groups: str = "none"
    ridge: str = "none"
    weights: bool = False  # for a stream, forgetting


class Sample(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    confounds: np.ndarray | None
    groups: np.ndarray | None


def accepted():
    gaps, either, groups = ("none", "one view", "both"), (False, True), ("none", *GROUP_SIZES)
    choices = [
        (["Wilks"], gaps[:2], either, ["none"], ["none"], either),
        (["stream"], ["none"], [False], ["none"], ["none"], either),
        (["permutations"], gaps, either, groups, RIDGES, [False]),
        (["held out"], gaps, either, groups, RIDGES, either),
    ]
    return [Design(*own) for choice in choices for own in itertools.product(*choice)]


def sample(design, rng, signal=0.0):
    """The views share their confounds, their groups' noise and their gaps, and no more.

    Noise is skewed, except for Wilks' tests, which ask for normal rows.
    """
    is_normal = design.test in ("Wilks", "stream")
    views = [
        rng.standard_normal((ROWS, d)) if is_normal else rng.exponential(size=(ROWS, d)) - 1
        for d in COLUMNS
    ]
    views[1][:, :2] += signal * views[0][:, :2]
    groups = confounds = None
    if design.groups != "none":
        sizes = GROUP_SIZES[design.groups]
        groups = np.repeat(np.arange(len(sizes)), sizes)
        noise = 2.0 ** (3 - groups % 4)[:, None]
        views = [noise * (own + rng.standard_normal(own.shape)[groups]) for own in views]
    if design.confounds:
        confounds = rng.standard_normal((ROWS, COVARIATES))
        if design.groups == "sites":
            confounds = np.c_[confounds, np.eye(4)[groups]]
        views = [own + confounds.sum(axis=1)[:, None] for own in views]
    # A fifth of the rows lack nearly everything, and any value may be lost.
    chance = np.where(rng.random((ROWS, 1)) < 0.2, 0.9, 0.03)
    for view in views[: ("none", "one view", "both").index(design.gaps)]:
        view[rng.random(view.shape) < chance] = np.nan
    return Sample(*views, confounds, groups)


def p_value(design, rng, signal=0.0):
    X, Y, confounds, groups = sample(design, rng, signal)
    if design.test == "stream":
        stream = rf.StreamingCCA(1, forget=0.99 if design.weights else None)
        return stream.fit(np.split(X, 4), np.split(Y, 4)).significance().p_values[0]
    missing = None if design.gaps == "none" else np.nan
    model = rf.CCA(1, ridge=RIDGES[design.ridge], missing=missing, n_threads=1, random_state=rng)
    weights = rng.exponential(3, ROWS) if design.weights else None
    model.fit(X, Y, weights, confounds=confounds)
    if design.test == "Wilks":
        return model.significance().p_values[0]
    is_held_out = design.test == "held out"
    if is_held_out:
        X, Y, confounds, groups = sample(design, rng, signal)
    return model.significance(
        X, Y, confounds=confounds, groups=groups, permutations=PERMUTATIONS, held_out=is_held_out
    ).p_values[0]


def rate(design, runs, signal=0.0):
    rng = np.random.default_rng(accepted().index(design))
    return np.mean([p_value(design, rng, signal) <= LEVEL for _ in range(runs)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--test", help="only this kind of test")
    parser.add_argument("--signal", type=float, default=0.0, help="above 0, it measures power")
    arguments = parser.parse_args()
    print(*Design._fields, "rate", sep="\t")
    for design in accepted():
        if arguments.test in (None, design.test):
            found = rate(design, arguments.runs, arguments.signal)
            print(*design, f"{found:.1%}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
