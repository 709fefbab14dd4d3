"""The feature cache, in SQLite. A disk fault gives a warning, never a wrong value.

Every write is a transaction, so processes can share the file and a killed one leaves it whole.
Writes do not wait for the disk; each entry's checksum catches what a power cut may then do.
"""

import hashlib
import json
import math
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from platformdirs import user_cache_path

from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning, InputError

Record = dict[str, np.ndarray]

_FILE = "taxokern-features-1.sqlite"
_DEFAULT_GB = 5.0
_WAIT_SECONDS = 30
_CHECKSUM_BYTES = 4
_FORBIDDEN = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")  # clearing cannot help
# Two tables, so that noting an entry's use does not rewrite its data.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, used INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_use ON uses (used);
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, data BLOB NOT NULL);
COMMIT;
"""


@dataclass(frozen=True)
class FeatureCache:
    """The place on disk where `ImageFeatures` keeps what it has extracted.

    Parameters
    ----------
    folder : str or path, optional
        The default is ``$TAXOKERN_CACHE``, or else the user's cache folder.
    max_gb : float, optional
        Beyond this many gigabytes, the entries used least recently are dropped. The default is
        ``$TAXOKERN_CACHE_GB``, or else 5.

    Examples
    --------
    >>> features = ImageFeatures(cache=FeatureCache("scratch", max_gb=20))  # doctest: +SKIP
    >>> FeatureCache("scratch").clear()  # doctest: +SKIP
    """

    folder: str | os.PathLike[str] | None = None
    _: KW_ONLY
    max_gb: float | None = None

    @property
    def path(self) -> Path:
        """The one file that holds the cache."""
        folder = self.folder
        if folder is None and not turned_off():
            folder = os.environ.get("TAXOKERN_CACHE")
        return Path(folder or user_cache_path("taxokern", appauthor=False)).expanduser() / _FILE

    @property
    def max_bytes(self) -> int:
        """The largest size that the file may have."""
        name = "TAXOKERN_CACHE_GB" if self.max_gb is None else "max_gb"
        given = (os.environ.get(name) or _DEFAULT_GB) if self.max_gb is None else self.max_gb
        try:
            gigabytes = float(given)
        except ValueError:
            gigabytes = math.nan
        if not 0 < gigabytes < math.inf:
            message = f"{name} must be a positive number, such as 0.5 or 20; got {given!r}."
            raise InputError(message, option=name)
        return round(gigabytes * 1e9)

    def size(self) -> int:
        """Return the size of the cache in bytes."""
        return self.path.stat().st_size if self.path.exists() else 0

    def clear(self) -> None:
        """Delete the cache. Its folder, and any other file in it, stay."""
        for name in (_FILE, f"{_FILE}-journal"):
            self.path.with_name(name).unlink(missing_ok=True)


def networks_folder() -> Path:
    """Return where prepared networks are kept, whichever cache holds the features."""
    return FeatureCache().path.with_name("taxokern-networks")


def turned_off() -> bool:
    """Return whether the environment turns the default cache off."""
    return os.environ.get("TAXOKERN_CACHE", "").lower() == "off"


def cache_key(*parts: str | bytes) -> bytes:
    """Return a key that differs if any of the parts does."""
    key = hashlib.sha256()
    for part in parts:
        key.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return key.digest()[:20]


class Store:
    """One thread's connection to the `cache` of `ImageFeatures`. With none, it keeps nothing."""

    def __init__(self, cache: Any = None) -> None:
        if isinstance(cache, str | os.PathLike):
            cache = FeatureCache(cache)
        elif cache in (True, False, None):
            cache = FeatureCache() if cache and not turned_off() else None
        elif not isinstance(cache, FeatureCache):
            message = f"cache must be True, False, a folder or a FeatureCache; got {cache!r}."
            raise InputError(message, option="cache")
        self._connection: sqlite3.Connection | None = None
        self.writable = False
        if cache is not None:
            self._path, self._max_bytes = cache.path, cache.max_bytes
            with self._warning_on_fault("cannot be used"):
                self._connection = _connect(self._path)
                self.writable = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()

    def read(self, keys: Iterable[bytes]) -> dict[bytes, Record]:
        """Return the records that are held for `keys`."""
        found: dict[bytes, Record] = {}
        if self._connection is None:
            return found
        damaged = 0
        with self._warning_on_fault("cannot be read"):
            for key in keys:
                query = "SELECT CAST(data AS BLOB) FROM entries WHERE key = ?"
                for (data,) in self._connection.execute(query, [key]).fetchall():
                    if data and data[:_CHECKSUM_BYTES] == _checksum(key, data[_CHECKSUM_BYTES:]):
                        found[key] = _unpack(data[_CHECKSUM_BYTES:])
                    else:
                        damaged += 1
        if damaged:
            self._warn(f"has damaged entries ({damaged:,}), which are computed again.")
        if found and self.writable:
            with self._warning_on_fault("cannot be written"), self._connection:
                uses = [(time.time_ns(), key) for key in found]
                self._connection.executemany("UPDATE uses SET used = ? WHERE key = ?", uses)
        return found

    def write(self, key: bytes, record: Mapping[str, np.ndarray]) -> None:
        """Store `record`, and drop the least recently used entries until the cache fits."""
        if self._connection is None or not self.writable:
            return
        packed = _pack(record)
        if len(packed) > self._max_bytes:
            return
        with self._warning_on_fault("cannot be written"), self._connection as database:
            data = _checksum(key, packed) + packed
            database.execute("REPLACE INTO entries VALUES (?, ?)", [key, data])
            database.execute("REPLACE INTO uses VALUES (?, ?)", [key, time.time_ns()])
            while _bytes_in_use(database) > self._max_bytes:
                oldest = database.execute("SELECT key FROM uses ORDER BY used LIMIT 1").fetchone()
                if oldest is None:
                    break
                database.execute("DELETE FROM entries WHERE key = ?", oldest)
                database.execute("DELETE FROM uses WHERE key = ?", oldest)

    @contextmanager
    def _warning_on_fault(self, fault: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self.writable = False
            reason = getattr(error, "strerror", None) or error
            name = getattr(error, "sqlite_errorname", "")
            forbidden = isinstance(error, OSError) or name.startswith(_FORBIDDEN)
            start = "Set" if forbidden else "Clear it with `taxokern cache --clear`, or set"
            self._warn(
                f"{fault} ({reason}), so new features are not kept. {start} TAXOKERN_CACHE to "
                "another folder or to off."
            )

    def _warn(self, text: str) -> None:
        warn(f"The feature cache in {self._path.parent} {text}", FallbackWarning)


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level="IMMEDIATE")
    try:
        database.execute("PRAGMA synchronous = OFF")
        if not database.execute("SELECT name FROM sqlite_master").fetchall():
            database.executescript(_SCHEMA)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _checksum(key: bytes, packed: bytes) -> bytes:
    return zlib.crc32(packed, zlib.crc32(key)).to_bytes(_CHECKSUM_BYTES)


def _pack(record: Mapping[str, np.ndarray]) -> bytes:
    """Return a line of JSON with each array's name, type and shape, and then their bytes.

    An .npz of a few dozen small arrays takes milliseconds to read; this takes microseconds.
    """
    header = [(name, array.dtype.str, array.shape) for name, array in record.items()]
    return b"".join([json.dumps(header).encode(), b"\n", *(a.tobytes() for a in record.values())])


def _unpack(packed: bytes) -> Record:
    offset = packed.index(b"\n") + 1
    record = {}
    for name, dtype, shape in json.loads(packed[:offset]):
        record[name] = np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += record[name].nbytes
    return record
