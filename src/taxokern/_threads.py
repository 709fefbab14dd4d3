"""Parallel work on one machine: a thread pool for functions that release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller lists them)
from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_TASKS_AHEAD = 4
_WAKE_SECONDS = 0.2


class _Worker(threading.local):
    # One flag for each `thread_map` that this thread works for, the outermost first.
    cancellations: tuple[threading.Event, ...] = ()


_worker = _Worker()


def stop_if_cancelled() -> None:
    """Raise if this thread's `thread_map` was interrupted. Long loops call this often.

    Ctrl-C reaches only the main thread, which has to wait for the tasks that are running.
    """
    for cancelled in _worker.cancellations:
        if cancelled.is_set():
            raise CancelledError


def dask_backend() -> Any:
    """Return joblib's Dask backend if it is active in this thread, or else None."""
    backend = get_active_backend()[0]
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`. As in joblib, -1 is every local core."""
    if dask_backend() is None:
        return int(effective_n_jobs(n_jobs))
    with parallel_config(backend="threading"):  # Dask's would count the whole cluster
        return int(effective_n_jobs(n_jobs))


def thread_map(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None = -1
) -> Generator[R, None, None]:
    """Yield `function(item)` in order, with only a few results waiting at any time.

    Wrap this in `contextlib.closing` if the loop may stop early. Otherwise a traceback can keep
    the threads alive and BLAS limited to one thread.
    """
    threads = thread_count(n_jobs)

    def task(item: T) -> R:
        stop_if_cancelled()
        return function(item)

    with serial_blas():
        if threads == 1:
            yield from map(task, items)
            return
        cancelled = threading.Event()
        flags = (*_worker.cancellations, cancelled)
        pool = ThreadPoolExecutor(
            threads, initializer=lambda: setattr(_worker, "cancellations", flags)
        )
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(task, item))
                if len(pending) >= _TASKS_AHEAD * threads:
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def _result(future: Future[R]) -> R:
    """Wait in short steps, as Ctrl-C does not always interrupt a wait without a timeout."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_WAKE_SECONDS)
    return future.result()


_controller = cache(ThreadpoolController)
_blas_lock = threading.RLock()  # re-entered if the garbage collector closes a `thread_map`
_blas_limit = ExitStack()
_blas_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, until the last of any overlapping callers has finished."""
    global _blas_users
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()
