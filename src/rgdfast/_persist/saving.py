"""Models as .npz files: arrays under their attributes' names, and the rest as JSON. No pickle."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._io.write.atomic import atomically
from rgdfast._persist.description import FORMAT as FORMAT
from rgdfast._persist.description import Saved as Saved
from rgdfast._persist.description import as_arrays, from_arrays
from rgdfast._runtime.limits import BLOCK_BYTES


def write(saved: Saved, path: Any, stamp: Any = None, durable: bool = True) -> None:
    """`stamp` is any JSON that `opened` should give back."""
    arrays: dict[str, Any] = as_arrays(saved, stamp)
    is_small = sum(array.nbytes for array in arrays.values()) < BLOCK_BYTES
    arrays["rgdfast_format"] = FORMAT
    with atomically(path, durable=durable) as file:
        if is_small:  # on a real file, seeking back to each member's header takes longer
            whole = io.BytesIO()
            np.savez(whole, **arrays)
            file.write(whole.getbuffer())
        else:
            np.savez(file, **arrays)


@contextmanager
def opened(path: Any) -> Iterator[tuple[Saved, Any]]:
    """A file's model and stamp. An error in the `with` block, too, means that it is damaged."""
    name = os.fspath(path)
    with open(os.path.expanduser(path), "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                version = int(archive["rgdfast_format"]) if "rgdfast_format" in archive else 0
                if 1 <= version <= FORMAT:
                    yield from_arrays(dict(archive), version)
                    return
        except Exception as error:
            raise ValueError(
                f"{name} is damaged, or is not a saved model ({type(error).__name__}: {error})."
            ) from error
    if version < 1:
        raise ValueError(f"{name} is not a saved rgdfast model.")
    raise ValueError(
        f"{name} has format {version}, and this rgdfast reads format {FORMAT}. Upgrade rgdfast."
    )
