"""Submitting tasks to workers, and again to others if those are lost.

Each worker gets its own copy of the data, and tasks are pinned to it. `Client.map` over a broadcast
is not enough: Dask's memory manager drops all copies but one whenever no task needs them. Tasks
then crowd on that one worker, and are cancelled if it dies.
"""

import hashlib
import io
import operator
import pickle
import pkgutil
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from taxokern import __version__
from taxokern._threads import serial_blas
from taxokern.exceptions import InputError

_REFRESH_SECONDS = 1.0
_TASKS_AHEAD = 4  # per thread
_MAX_LOSSES = 3
_LARGE_BYTES = 2**18
_SCHEDULER_LOST = (
    "The connection to the Dask scheduler is lost. Check that it runs and that this machine can "
    "reach it, and repeat the run."
)

# The copies of one value, by client and worker. Dask frees a copy when its future is dropped.
Copies: TypeAlias = dict[tuple[str, str], Future]
_arrays: dict[int, tuple[bytes, Copies]] = {}  # each large array's digest and copies, by its id


class Workers:
    """The workers of joblib's Dask `backend`, each checked before it gets a task."""

    def __init__(self, backend: Any) -> None:
        self.client = backend.client
        self._timeout = backend.wait_for_workers_timeout or 0
        self._threads: dict[str, int] = {}
        self._refreshed = 0.0

    def threads(self) -> dict[str, int]:
        """Return the number of threads by worker address. Wait if there is no worker."""
        start = time.monotonic()
        is_stale = start > self._refreshed + _REFRESH_SECONDS or self.client.status != "running"
        if is_stale or not self._threads:
            self._refresh()
        while not self._threads:
            if time.monotonic() > start + self._timeout:
                raise TimeoutError(
                    f"The Dask cluster has had no worker for {self._timeout:g} seconds. Start "
                    f"some with `dask worker {self.client.scheduler.address}`, or wait until "
                    "their jobs have left the queue."
                )
            time.sleep(0.2)
            self._refresh()
        return self._threads

    def drop(self, address: str) -> None:
        """Give this worker no tasks until it has answered again."""
        self._threads.pop(address, None)

    def _refresh(self) -> None:
        if self.client.status != "running":
            raise ConnectionError(_SCHEDULER_LOST)
        try:
            listed = self.client.nthreads()
            silent = self._check([address for address in listed if address not in self._threads])
        except OSError as error:
            raise ConnectionError(_SCHEDULER_LOST) from error
        self._threads = {address: n for address, n in listed.items() if address not in silent}
        self._refreshed = time.monotonic()

    def _check(self, addresses: list[str]) -> list[str]:
        """Check that these workers have this version, and return those that do not answer."""
        if not addresses:
            return []
        # A function of the standard library, which a worker without taxokern can run too.
        answers = self.client.run(
            pkgutil.resolve_name, "taxokern:__version__", workers=addresses, on_error="return"
        )
        for address, answer in answers.items():
            if answer != __version__ and not isinstance(answer, OSError):
                found = f"taxokern {answer}" if isinstance(answer, str) else "no taxokern"
                raise InputError(
                    f"The Dask worker {address} has {found}, but this machine has taxokern "
                    f"{__version__}. Start all workers from an environment like this one."
                )
        return [address for address, answer in answers.items() if isinstance(answer, OSError)]


@dataclass
class _Task:
    item: Any
    worker: str = ""
    future: Future | None = None
    losses: int = 0


class Dispatch:
    """One function, mapped over the workers."""

    def __init__(self, workers: Workers, function: Callable[[Any], Any]) -> None:
        self._workers = workers
        self._function = Payload(function)
        self._runners: Copies = {}
        self._pending: deque[_Task] = deque()
        self._progress = threading.Event()

    def results(self, items: Iterable[Any]) -> Generator[Any, None, None]:
        """Yield the results in order. Each stays on its worker until it is the next."""
        items, pending = iter(items), self._pending
        try:
            while True:
                self._progress.clear()
                threads = self._workers.threads().copy()
                room = _TASKS_AHEAD * sum(threads.values()) - len(pending)
                pending.extend(map(_Task, islice(items, max(room, 0))))
                if not pending:
                    return
                for task in pending:
                    if task.future and (task.worker not in threads or task.future.cancelled()):
                        self._requeue(task)
                self._fill_workers()
                first = pending[0]
                if first.future is None or not first.future.done():
                    self._progress.wait(_REFRESH_SECONDS)
                    continue
                try:
                    result = pickle.loads(first.future.result())
                except (CancelledError, CommClosedError, KilledWorker):
                    self._requeue(first)
                else:
                    pending.popleft()
                    yield result
        finally:
            for task in pending:
                if task.future is not None:
                    task.future.release()

    def _requeue(self, task: _Task) -> None:
        self._workers.drop(task.worker)
        if task.future is not None:
            task.future.release()
        task.future, task.losses = None, task.losses + 1
        if task.losses > _MAX_LOSSES:
            raise OSError(
                f"One task lost its Dask worker {task.losses} times; the last was {task.worker}. "
                "If their logs say that memory ran out, give each more of it, or fewer threads."
            )

    def _fill_workers(self) -> None:
        """Give each worker one task per thread, and one more in reserve."""
        busy = Counter(t.worker for t in self._pending if t.future and not t.future.done())
        for task in [task for task in self._pending if task.future is None]:
            threads = self._workers.threads()
            worker = min(threads, key=lambda address: busy[address] / threads[address])
            if busy[worker] > threads[worker]:
                return
            self._submit(task, worker)
            busy[worker] += 1

    def _submit(self, task: _Task, worker: str) -> None:
        client, item, task.worker = self._workers.client, Payload(task.item), worker
        try:
            # Even `_run` is sent as data, so that the scheduler need not import taxokern.
            run = _scatter_once(_run, self._runners, client, worker)
            arguments = run, self._function.send(client, worker), item.send(client, worker)
            task.future = client.submit(operator.call, *arguments, workers=[worker], pure=False)
        except (CancelledError, KeyError, OSError):  # KeyError: the worker has left the cluster
            self._requeue(task)
            self._progress.set()
        else:
            progress = self._progress
            task.future.add_done_callback(lambda _: progress.set())


def _run(function: list[Any], item: list[Any]) -> bytes:
    with serial_blas():
        # Pickled here, because Dask would deliver small arrays unaligned.
        return pickle.dumps(_unpack(*function)(_unpack(*item)), pickle.HIGHEST_PROTOCOL)


class Payload:
    """A pickled object, and the large arrays that were kept out of the pickle."""

    def __init__(self, content: Any) -> None:
        pickler = _Pickler(stream := io.BytesIO())
        pickler.dump(content)
        self._parts: list[tuple[Any, Copies]] = [(stream.getvalue(), {})]
        self._parts += [(np.asarray(a), _copies_of(a)) for _, a in pickler.arrays.values()]

    def send(self, client: Client, worker: str) -> list[Future]:
        """Scatter the parts that `worker` lacks, and return the futures that `_unpack` needs."""
        return [_scatter_once(value, copies, client, worker) for value, copies in self._parts]


def _scatter_once(value: Any, copies: Copies, client: Client, worker: str) -> Future:
    """Return the future of `worker`'s copy of `value`. Scatter it unless it is in `copies`."""
    key = client.id, worker
    if key not in copies or copies[key].status not in ("pending", "finished"):
        [copy] = client.scatter([value], workers=[worker], hash=False)
        if isinstance(value, np.ndarray):  # It may arrive unaligned, which numba and BLAS forbid.
            copy = client.submit(np.require, copy, None, "A", workers=[worker], pure=False)
        copies[key] = copy
    return copies[key]


def _unpack(pickled: bytes, *arrays: np.ndarray) -> Any:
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
