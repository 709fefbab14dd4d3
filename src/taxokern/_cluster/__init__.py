"""Parallel work on several machines while joblib's Dask backend is active, or else in threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from joblib import parallel_config

from taxokern._threads import R, T, dask_backend, thread_map
from taxokern.exceptions import InputError

_CONNECT_SECONDS = 5


def on_cluster() -> bool:
    """Return whether `cluster_map` would use Dask now."""
    if dask_backend() is None:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return True
    return False  # Fits that run on the workers would deadlock, waiting for their own tasks.


def cluster_map(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None = -1
) -> Generator[R, None, None]:
    """Yield `function(item)` in order, computed on the cluster if there is one, or in threads.

    On a cluster, `function` works on copies and may run twice, so it must not rely on side effects.
    A worker receives it once, and keeps each large array in it for as long as this process does.
    """
    if not on_cluster():
        return thread_map(function, items, n_jobs)
    from taxokern._cluster._dispatch import Dispatch, Workers  # Dask is optional, and slow to load

    return Dispatch(Workers(dask_backend()), function).results(items)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Activate joblib's Dask backend on the scheduler at `address`, and check its workers."""
    if find_spec("distributed") is None:
        raise InputError(
            "A cluster needs Dask, which is not installed. In the taxokern checkout, run: "
            'pip install ".[cluster]"',
            option="scheduler",
        )
    from distributed import Client

    from taxokern._cluster._dispatch import Workers

    # A client that fails to connect must be closed here. Left to the garbage collector, it can
    # close while another one starts, and both then wait for Dask's one lock.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        client.close()
        raise ConnectionError(
            f"No Dask scheduler answers at {address!r}. Give the address that `dask scheduler` "
            "prints, in the form tcp://HOST:8786, and check that this machine may reach it."
        ) from error
    with client, parallel_config(backend="dask", client=client):
        Workers(dask_backend()).threads()
        yield
