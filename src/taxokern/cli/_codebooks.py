"""Keeps image features apart that were made with different codebooks.

Two runs of k-means number their words differently. Their features have the same names and
shapes, so mixing them would raise no error and give useless predictions. `features` therefore
writes a fingerprint of the codebooks into the zip comment of the .npz, which NumPy ignores.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

_PREFIX = b"taxokern codebooks "


def stamp(path: Path, fingerprint: str) -> None:
    """Mark the .npz at `path` as made with the codebooks that have this fingerprint."""
    with ZipFile(path, "a") as archive:
        archive.comment = _PREFIX + fingerprint.encode()


def stamps(sources: Iterable[str]) -> list[str]:
    """The fingerprints of those `sources` that `features` wrote."""
    from taxokern.datasets._internal import name_and_path
    from taxokern.files._internal import DAMAGE

    found = set()
    for _, path in map(name_and_path, sources):
        if path.suffix.lower() == ".npz":
            # The reader of the arrays says what is wrong with a damaged file.
            with suppress(*DAMAGE, OSError, ValueError), ZipFile(path) as archive:
                if archive.comment.startswith(_PREFIX):
                    found.add(archive.comment.removeprefix(_PREFIX).decode())
    return sorted(found)
