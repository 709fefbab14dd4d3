"""Sending a network to the workers of a cluster, which may have neither its files nor the Hub."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

_NETWORKS_KEPT = 4

_networks: dict[Hashable, Any] = {}  # those that this worker has loaded, the oldest first
_loading = threading.Lock()


@dataclass(frozen=True)
class Parcel:
    """A network's files by name, and the function that loads it from a folder of them.

    The files are arrays of bytes, because `cluster_map` sends each of those to a worker only once.
    """

    key: Hashable
    files: dict[str, np.ndarray]
    load: Callable[[Path], Any]

    def network(self) -> Any:
        """Return the network. Each process loads it once, and keeps no file."""
        with _loading:
            if self.key not in _networks:
                if len(_networks) == _NETWORKS_KEPT:
                    del _networks[next(iter(_networks))]
                with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    for name, content in self.files.items():
                        content.tofile(Path(folder, name))
                    _networks[self.key] = self.load(Path(folder))
            return _networks[self.key]
