"""Scattering an object to a worker, without the large arrays that the worker already has."""

import hashlib
import io
import pickle
import weakref
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
from distributed import Client, Future

_LARGE_BYTES = 2**18

# The copies of one value, by client and worker. Dask frees a copy when its future is dropped.
Copies: TypeAlias = dict[tuple[str, str], Future]
_arrays: dict[int, tuple[bytes, Copies]] = {}  # each large array's digest and copies, by its id


class Payload:
    """A pickled object, and the large arrays that were kept out of the pickle."""

    def __init__(self, content: Any) -> None:
        pickler = _Pickler(stream := io.BytesIO())
        pickler.dump(content)
        self._parts: list[tuple[Any, Copies]] = [(stream.getvalue(), {})]
        self._parts += [(np.asarray(a), _copies_of(a)) for _, a in pickler.arrays.values()]

    def send(self, client: Client, worker: str) -> list[Future]:
        """Scatter the parts that `worker` lacks, and return the futures that `unpack` needs."""
        return [scatter_once(value, copies, client, worker) for value, copies in self._parts]


def scatter_once(value: Any, copies: Copies, client: Client, worker: str) -> Future:
    """Return the future of `worker`'s copy of `value`. Scatter it unless it is in `copies`."""
    key = client.id, worker
    if key not in copies or copies[key].status not in ("pending", "finished"):
        [copy] = client.scatter([value], workers=[worker], hash=False)
        if isinstance(value, np.ndarray):  # It may arrive unaligned, which numba and BLAS forbid.
            copy = client.submit(np.require, copy, None, "A", workers=[worker], pure=False)
        copies[key] = copy
    return copies[key]


def unpack(pickled: bytes, *arrays: np.ndarray) -> Any:
    """Rebuild a payload's object on a worker. It uses the worker's arrays without copying them."""
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.arrays = arrays
    return unpickler.load()


class _Unpickler(pickle.Unpickler):
    arrays: tuple[np.ndarray, ...]

    def persistent_load(self, index: int) -> np.ndarray:
        return self.arrays[index]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.arrays: dict[int, tuple[int, np.ndarray]] = {}

    def persistent_id(self, value: Any) -> int | None:
        is_plain = type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject
        if not is_plain or value.nbytes < _LARGE_BYTES:
            return None
        return self.arrays.setdefault(id(value), (len(self.arrays), value))[0]


def _copies_of(array: np.ndarray) -> Copies:
    """Return the array's copies, or none if it has been changed since they were sent."""
    digest = hashlib.sha256(array.ravel("K").view(np.uint8).data).digest()
    if id(array) not in _arrays:
        weakref.finalize(array, _arrays.pop, id(array), None)
    if id(array) not in _arrays or _arrays[id(array)][0] != digest:
        _arrays[id(array)] = digest, {}
    return _arrays[id(array)][1]
