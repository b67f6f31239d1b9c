"""Many more seeds than the tests take: python tests/differential/long_run.py pca 1000 21000"""

import importlib
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

import rgdfast as rf


def outcome(check, seed):
    try:
        with warnings.catch_warnings(action="error"):
            check(seed)
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[-1]
        print(seed, f"{Path(line.filename).name}:{line.lineno}", repr(error)[:120], flush=True)
        if isinstance(error, rf.ConvergenceWarning):
            return "warned"
        return "wrong" if isinstance(error, AssertionError) else "crashed"
    return "right"


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    name, first, stop = sys.argv[1:]
    check = importlib.import_module(f"differential.test_{name}").check
    counts = Counter(outcome(check, seed) for seed in range(int(first), int(stop)))
    print(dict(counts))
    sys.exit(counts["wrong"] + counts["crashed"] > 0)
