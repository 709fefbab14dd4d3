"""The list of usable workers, which may change during a run."""

import pkgutil
import time
from typing import Any

from taxokern import __version__
from taxokern.exceptions import InputError

REFRESH_SECONDS = 1.0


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
        is_stale = start > self._refreshed + REFRESH_SECONDS or self.client.status != "running"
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
            raise ConnectionError(
                "The connection to the Dask scheduler is lost. Start it again and repeat the run."
            )
        listed = self.client.nthreads()
        silent = self._check([address for address in listed if address not in self._threads])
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
