"""The rgdfast command, and python -m rgdfast."""

import gc
import os
import sys


def run() -> int:
    """This process is ours alone, so it can leave out what a library has to allow for."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would only spin
    gc.disable()  # importing makes many objects, and no garbage
    from rgdfast._cli.main import main

    gc.freeze()
    gc.enable()
    return main()


if __name__ == "__main__":
    sys.exit(run())
