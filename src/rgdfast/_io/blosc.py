"""Blosc trusts the length in a chunk's header, so it decodes a truncated chunk into garbage."""

from typing import Any

import zarr
from zarr.storage import StorePath, WrapperStore

from rgdfast._errors import InputError

HEADER = 16  # bytes, of which the last four give the chunk's length


class _WholeChunks(WrapperStore[Any]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is not None and byte_range is None:
            declared = int.from_bytes(chunk[HEADER - 4 : HEADER].to_bytes(), "little")
            if len(chunk) < max(HEADER, declared):
                raise InputError(f"its chunk {key} is truncated")
        return chunk


def guarded(array: Any) -> Any:
    """The same Zarr array, refusing truncated chunks. A shard's index has its own checksum."""
    codecs = [type(codec).__name__ for codec in array.compressors]
    if array.shards or codecs[-1:] not in (["Blosc"], ["BloscCodec"]):
        return array
    place = StorePath(_WholeChunks(array.store), array.path)
    return zarr.Array(zarr.AsyncArray(array.metadata, place))
