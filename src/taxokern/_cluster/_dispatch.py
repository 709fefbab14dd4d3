"""Handing tasks to workers, and to others when those are lost.

Tasks are tied to a worker here, not left to the scheduler, so that large arrays never move again.
"""

import operator
import pickle
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import islice
from typing import Any

from distributed import Future, KilledWorker

from taxokern._cluster._parcel import Parcel, place, unpack
from taxokern._cluster._workers import REFRESH_SECONDS, Workers
from taxokern._threads import serial_blas

_TASKS_AHEAD = 4  # a thread
_MOST_LOSSES = 3


@dataclass
class _Task:
    item: Any
    worker: str = ""
    future: Future | None = None
    losses: int = 0


class Dispatch:
    """One function, mapped over the workers."""

    def __init__(self, workers: Workers, function: Callable[[Any], Any]) -> None:
        self._workers, self._client = workers, workers.client
        self._function = Parcel(function)
        self._sent: dict[str, tuple[Future, list[Future]]] = {}
        self._pending: deque[_Task] = deque()
        self._progress = threading.Event()

    def results(self, items: Iterable[Any]) -> Generator[Any, None, None]:
        """Yield the results in order. Until its turn, each stays on its worker."""
        items, pending = iter(items), self._pending
        try:
            while True:
                self._progress.clear()
                room = _TASKS_AHEAD * sum(self._workers.threads().values()) - len(pending)
                pending.extend(map(_Task, islice(items, max(room, 0))))
                if not pending:
                    return
                self._take_back_lost()
                self._fill_workers()
                first = pending[0]
                if first.future is None or not first.future.done():
                    self._progress.wait(REFRESH_SECONDS)
                    continue
                try:
                    result = pickle.loads(first.future.result())
                except (CancelledError, KilledWorker):
                    self._take_back(first)
                else:
                    pending.popleft()
                    yield result
        finally:
            for task in pending:
                if task.future is not None:
                    task.future.release()
            self._sent.clear()

    def _take_back_lost(self) -> None:
        alive = set(self._workers.threads())
        for task in self._pending:
            if task.future is not None and (task.worker not in alive or task.future.cancelled()):
                self._take_back(task)

    def _take_back(self, task: _Task) -> None:
        self._workers.drop(task.worker)
        self._sent.pop(task.worker, None)
        if task.future is not None:
            task.future.release()
        task.future, task.losses = None, task.losses + 1
        if task.losses > _MOST_LOSSES:
            raise OSError(
                f"Dask workers were lost {task.losses} times over one task, at last {task.worker}. "
                "If their logs say that memory ran out, give each more of it, or fewer threads."
            )

    def _fill_workers(self) -> None:
        """Give each worker a task a thread, and one more to go on with."""
        busy = Counter(t.worker for t in self._pending if t.future and not t.future.done())
        for task in [task for task in self._pending if task.future is None]:
            threads = self._workers.threads()
            worker = min(threads, key=lambda address: busy[address] / threads[address])
            if busy[worker] > threads[worker]:
                return
            self._start(task, worker)
            busy[worker] += 1

    def _start(self, task: _Task, worker: str) -> None:
        client, item, task.worker = self._client, Parcel(task.item), worker
        try:
            if worker not in self._sent:
                # Even `_run` goes as data, so that the scheduler need not import taxokern.
                self._sent[worker] = (
                    place(_run, client, worker),
                    self._function.send(client, worker),
                )
            arguments = (*self._sent[worker], item.send(client, worker))
            task.future = client.submit(operator.call, *arguments, workers=[worker], pure=False)
        except (CancelledError, KeyError, OSError):  # KeyError: the scheduler has struck it off
            self._take_back(task)
            self._progress.set()
        else:
            progress = self._progress
            task.future.add_done_callback(lambda _: progress.set())


def _run(function: list[Any], item: list[Any]) -> bytes:
    with serial_blas():
        # Pickled here, because Dask would deliver small arrays unaligned.
        return pickle.dumps(unpack(*function)(unpack(*item)), pickle.HIGHEST_PROTOCOL)
