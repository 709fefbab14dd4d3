"""Name folders after any text, and copy files into them without replacing anything."""

import filecmp
import hashlib
import os
import re
import shutil
import unicodedata
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from pathlib import Path

from taxokern.files._output import remove_abandoned

_DRAFT = ".taxokern-copy"
_MAX_FOLDER_BYTES, _MAX_STEM_BYTES = 100, 200
# What some system forbids or drops, and the leading dots that would hide a folder.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff<>:"/\\|?*]|^[.\s]+|[.\s]+\Z')
_DEVICE = re.compile(r"(?i)\A(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³])(?= *(\.|\Z))")


def folder_names(names: Iterable[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Return a folder for each name that is valid, and differs from the others, on any system.

    Folders that would differ only in case, or be one of `taken`, end in a hash of their name.

    >>> folder_names(["cat", "../a/b", "NUL", "Dog", "dog"])
    {'cat': 'cat', '../a/b': '__a_b', 'NUL': 'NUL_', 'Dog': 'Dog~0eb129bf', 'dog': 'dog~cd6357ef'}
    """
    safe = {name: _safe(name) for name in names}
    uses = Counter(map(_caseless, [*safe.values(), *taken]))
    as_given = Counter(map(_caseless, [*(n for n in safe if safe[n] == n), *taken]))
    for name, folder in safe.items():
        if (as_given if folder == name else uses)[_caseless(folder)] > 1:
            digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()
            safe[name] = f"{folder}~{digest[:8]}"
    return safe


def prepare_folder(folder: Path) -> None:
    """Make `folder` if it is missing, and remove the half copies that a killed run left there."""
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned(folder, _DRAFT)


def copy_into(source: Path, folder: Path) -> tuple[Path, bool]:
    """Return the copy of `source` in `folder`, and whether it had to be made.

    If another file has its name, the copy's name gets a hash of its content.
    """
    for name in _file_names(source):
        target = folder / name
        if not os.path.lexists(target) and _copy_unless_taken(source, target):
            return target, True
        if target.is_file() and filecmp.cmp(source, target, shallow=False):
            break
    return target, False


def _safe(name: str) -> str:
    name = _shortened(_UNSAFE.sub("_", name), _MAX_FOLDER_BYTES)
    return _DEVICE.sub(r"\1_", _UNSAFE.sub("_", name)) or "_"  # the cut may end in a space


def _shortened(text: str, n_bytes: int) -> str:
    return text.encode("utf-8", "replace")[:n_bytes].decode("utf-8", "ignore")


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFD", name.upper().casefold())


def _file_names(source: Path) -> Iterator[str]:
    yield source.name
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    stem = f"{_shortened(source.stem, _MAX_STEM_BYTES)}~{digest[:8]}"
    yield stem + source.suffix
    for number in count(2):  # someone has edited the earlier copy
        yield f"{stem}-{number}{source.suffix}"


def _copy_unless_taken(source: Path, target: Path) -> bool:
    """Copy under a hidden name first, so that `target` is whole or absent."""
    draft = target.with_name(f"{_DRAFT}.{os.getpid()}.{uuid.uuid4().hex}.part")
    try:
        shutil.copyfile(source, draft)
        try:
            os.link(draft, target)  # Unlike a rename, it fails if the name is taken.
        except OSError:
            if os.path.lexists(target):
                return False
            draft.rename(target)  # Memory cards and some network drives have no links.
    except OSError as error:  # it names the draft, which means nothing to the user
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        draft.unlink(missing_ok=True)
    times = source.stat()
    os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))
    return True
