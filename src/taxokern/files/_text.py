"""Read text, XML and JSON files, and compare the names in them."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError
from zipfile import ZipFile

import pyarrow as pa
from defusedxml import EntitiesForbidden
from defusedxml.ElementTree import iterparse

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.files._archive import DAMAGE, unpacked_size

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_MAX_WARNINGS = 5
MAX_XML_DEPTH = 100


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Replace ``~`` with the home folder. `Path.expanduser` fails on Excel's ``~$name.xlsx``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def unpacked_name(path: Path) -> Path:
    """Return `path` without the suffix of its compression, as in ``counts.tsv.gz``."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, and unpack it if its suffix names a compression."""
    with path.open("rb") as file:
        if (opener := _OPENERS.get(path.suffix.lower())) is None:
            yield file
            return
        try:
            with opener(file) as unpacked:
                yield unpacked
        except (*DAMAGE, OSError, lzma.LZMAError) as error:
            raise InputError(
                f"{path} is damaged or not a {path.suffix} file ({error}). Fetch or pack it again."
            ) from None


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(file)
    unpacked_size(archive, file.name)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if len(names) != 1:
        raise InputError(
            f"{file.name} holds {len(names)} files ({listed(names, 3)}), not one table. Unpack it."
        )
    return archive.open(names[0])


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": _open_zstd,
}


def read_utf8(path: Path) -> bytes:
    """Read a UTF-8 file without its byte-order mark, if any. Line ends become ``\\n``."""
    with open_bytes(path) as file:
        data = file.read().removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the text is not UTF-8. "
            'Save it again as UTF-8 (in Excel, as "CSV UTF-8").'
        ) from None
    if b"\0" in data:
        raise InputError(f"{path} is binary or UTF-16, not UTF-8 text. Save it again as UTF-8.")
    return data


def read_text(path: Path) -> str:
    """Return the text of a file, by the rules of `read_utf8`."""
    return read_utf8(path).decode()


def read_names(path: Path) -> list[str]:
    """Read a file that lists one name per line."""
    return [composed(line.strip()) for line in read_text(path).split("\n") if line.strip()]


def is_number(text: str) -> bool:
    """Return whether `text` is a plain number, with a decimal point or comma."""
    return _NUMBER.fullmatch(text) is not None


def warn_of_twins(source: object, names: Iterable[str], kind: str) -> None:
    """Warn of names that may be two spellings of one name, such as "cat" and "Cat."."""
    spellings: dict[str, str] = {}
    messages = []
    for name in sorted(names):
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (first := spellings.setdefault(key.removesuffix(".0").rstrip("."), name)) != name:
            messages.append(f"{source}: {first!r} and {name!r} are two {kind}.")
    for message in messages[:_MAX_WARNINGS]:
        warn(f"{message} If they are the same, spell them alike.")


def composed(text: str) -> str:
    """Return `text` in Unicode form NFC. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def read_xml(path: Path) -> Element:
    """Return the root element. Entities and nesting beyond `MAX_XML_DEPTH` are refused."""
    where, depth = str(path), 0
    try:
        with path.open("rb") as file:
            for event, element in iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth > MAX_XML_DEPTH:
                    raise InputError(f"the elements are nested more than {MAX_XML_DEPTH} deep")
                root: Element = element
        return root
    except EntitiesForbidden as error:
        cause = f"entities such as &{error.name}; are not read"
    except ParseError as error:
        where, cause = f"{path}, line {error.position[0]}", str(error).partition(": line")[0]
    except (LookupError, ValueError) as error:  # also an encoding that is unknown or unsupported
        cause = str(error)
    raise InputError(f"{where}: {cause}. Save it as plain XML in UTF-8.")


def parse_json(path: Path, text: str, **options: Any) -> Any:
    """Return ``json.loads(text, **options)``. `path` names the file in errors."""
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError) as error:
        fault = "is nested too deeply" if isinstance(error, RecursionError) else "has a huge number"
        raise InputError(f"{path} {fault}. Give its content as a table.") from None
