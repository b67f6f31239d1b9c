"""Fits patches of a photograph with rgdfast and with scikit-learn."""

import numpy as np

import rgdfast as rf

from . import data, peers, race


def main():
    X = data.patches(100_000, 16).astype(np.float32)
    print(f"The top 10 components of {len(X):,} patches of a photograph, {X.shape[1]} values each")
    print("Timing three fits by each library, and checking their answers in float64", flush=True)
    contest = race.Race(
        lambda: rf.PCA(10).fit(X).components_,
        {"scikit-learn": lambda: peers.scikit_learn(X, 10, "auto")},
        lambda components: peers.residual(X, components),
        accuracy=2e-4,
    )
    ours, (theirs,) = race.run(contest, rounds=3)
    for entry in ours, theirs:
        print(f"  {entry.name:13}{entry.seconds:7.3f} s   residual {entry.error:.1e}")
    print(f"  {theirs.seconds / ours.seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
