"""Sending an object to workers, without the large arrays that they hold already."""

import hashlib
import io
import pickle
import weakref
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, Future

_LARGE_BYTES = 2**18
_USABLE = ("pending", "finished")


@dataclass
class _Copies:
    """An array's copies by client and worker. Dask frees a copy when its future is dropped."""

    digest: bytes
    futures: dict[tuple[str, str], Future] = field(default_factory=dict)


_copies_by_id: dict[int, _Copies] = {}


class Parcel:
    """A pickle, and the large arrays that were kept out of it.

    Each worker gets a copy under a key of its own. Copies under one key, as from a broadcast,
    are dropped by Dask whenever no task needs them for a moment.
    """

    def __init__(self, content: Any) -> None:
        stream = io.BytesIO()
        packer = _Packer(stream)
        packer.dump(content)
        self._pickled = stream.getvalue()
        self._arrays = [(array, _copies_of(array)) for array in packer.arrays]

    def send(self, client: Client, worker: str) -> list[Future]:
        """Send what `worker` lacks. There, `unpack` takes the values of these futures."""
        key, held = (client.id, worker), []
        for array, copies in self._arrays:
            if key not in copies.futures or copies.futures[key].status not in _USABLE:
                # It arrives at any offset of a buffer, but compiled loops and BLAS need it aligned.
                arguments = place(np.asarray(array), client, worker), None, "A"
                copies.futures[key] = client.submit(
                    np.require, *arguments, workers=[worker], pure=False
                )
            held.append(copies.futures[key])
        return [place(self._pickled, client, worker), *held]


def place(value: Any, client: Client, worker: str) -> Future:
    """Put a copy of `value` on `worker`."""
    return client.scatter([value], workers=[worker], hash=False)[0]


def unpack(pickled: bytes, *arrays: np.ndarray) -> Any:
    """The content of a parcel. It shares the worker's copies of the large arrays."""
    return _Unpacker(pickled, arrays).load()


class _Packer(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.arrays: list[np.ndarray] = []
        self._places: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        is_plain = type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject
        if not is_plain or value.nbytes < _LARGE_BYTES:
            return None
        if id(value) not in self._places:
            self._places[id(value)] = len(self.arrays)
            self.arrays.append(value)
        return self._places[id(value)]


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: bytes, arrays: tuple[np.ndarray, ...]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._arrays = arrays

    def persistent_load(self, index: int) -> np.ndarray:
        return self._arrays[index]


def _copies_of(array: np.ndarray) -> _Copies:
    """The copies that are still good: an array may have been written to since it was sent."""
    digest = hashlib.sha256(array.ravel("K").view(np.uint8).data).digest()
    known = _copies_by_id.get(id(array))
    if known is None:
        weakref.finalize(array, _copies_by_id.pop, id(array), None)
    if known is None or known.digest != digest:
        known = _copies_by_id[id(array)] = _Copies(digest)
    return known
