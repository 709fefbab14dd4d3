"""Where the feature cache is and how large it may grow."""

import math
import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from taxokern.exceptions import InputError

_FILE = "taxokern-features-1.sqlite"
_DEFAULT_GB = 5.0
_OFF = "off"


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
        """The bound on the file's size."""
        name, value = "max_gb", self.max_gb
        if value is None:
            name = "TAXOKERN_CACHE_GB"
        given = value if value is not None else os.environ.get(name) or _DEFAULT_GB
        try:
            gigabytes = float(given)
        except ValueError:
            gigabytes = math.nan
        if not 0 < gigabytes < math.inf:
            raise InputError(f"{name} must be a positive number, such as 0.5 or 20; got {given!r}.")
        return round(gigabytes * 1e9)

    def size(self) -> int:
        """The bytes that the cache takes now."""
        return self.path.stat().st_size if self.path.exists() else 0

    def clear(self) -> None:
        """Delete the cache. Its folder, and any other file in it, stay."""
        for name in (_FILE, f"{_FILE}-journal"):
            self.path.with_name(name).unlink(missing_ok=True)


def turned_off() -> bool:
    """Whether the environment turns the default cache off."""
    return os.environ.get("TAXOKERN_CACHE", "").lower() == _OFF


def chosen_cache(cache: Any) -> FeatureCache | None:
    """The cache that an estimator's `cache` parameter stands for."""
    if isinstance(cache, FeatureCache):
        return cache
    if isinstance(cache, str | os.PathLike):
        return FeatureCache(cache)
    if cache not in (True, False, None):
        raise InputError(f"cache must be True, False, a folder or a FeatureCache; got {cache!r}.")
    return FeatureCache() if cache and not turned_off() else None
