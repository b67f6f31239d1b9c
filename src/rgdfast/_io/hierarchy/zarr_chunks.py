"""Chunks that end early. Zarr reads an empty shard as absent, and Blosc decodes a cut into garbage."""

import math
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.storage import StorePath, WrapperStore

from rgdfast._errors import InputError

HEADER = 16  # bytes, of which the last four give the chunk's length
INDEX_ENTRY = 16  # bytes in a shard's index, for a chunk's offset and length
NO_CHUNK = 2**64 - 1


class _WholeChunks(WrapperStore[Any]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        return self.checked(await super().get(key, prototype, byte_range), key, byte_range)

    # Later releases of Zarr have two more ways to read, which a wrapper would forward unchecked.

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        content = self._store.get_sync(key, prototype=prototype, byte_range=byte_range)
        return self.checked(content, key, byte_range)

    async def get_ranges(self, key: str, byte_ranges: Any, **options: Any) -> AsyncIterator[Any]:
        async for group in self._store.get_ranges(key, byte_ranges, **options):
            yield [(i, self.checked(content, key, byte_ranges[i])) for i, content in group]

    def checked(self, content: Buffer | None, key: str, byte_range: Any) -> Buffer | None:
        if content is None:
            return None
        if byte_range is None:
            needed = self.declared_length(content)
        elif hasattr(byte_range, "end"):
            needed = byte_range.end - byte_range.start
        else:
            needed = getattr(byte_range, "suffix", 0)
        if len(content) < needed:
            raise InputError(f"its chunk {key} is truncated")
        return content

    def declared_length(self, content: Buffer) -> int:
        return 1


class _WholeBloscChunks(_WholeChunks):
    def declared_length(self, content: Buffer) -> int:
        return max(HEADER, int.from_bytes(content[HEADER - 4 : HEADER].to_bytes(), "little"))


class _WholeShards(_WholeChunks):
    chunks: int  # in each shard

    def declared_length(self, content: Buffer) -> int:
        size = INDEX_ENTRY * self.chunks
        if len(content) < size:
            return size
        index = np.frombuffer(content[:size].to_bytes(), "<u8").reshape(-1, 2)
        return int(index[index[:, 0] != NO_CHUNK].sum(axis=1).max(initial=0))


def guarded(array: Any) -> Any:
    """The same Zarr array, refusing truncated chunks."""
    codecs = [type(codec).__name__ for codec in array.compressors]
    store = _WholeChunks(array.store)
    if array.shards:
        # An index at the end has a checksum, which any cut but the whole takes with it.
        if array.metadata.codecs[0].to_dict()["configuration"]["index_location"] == "start":
            store = _WholeShards(array.store)
            store.chunks = math.prod(array.shards) // math.prod(array.chunks)
    elif codecs[-1:] in (["Blosc"], ["BloscCodec"]):
        store = _WholeBloscChunks(array.store)
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(store, array.path)))
