"""Write files whole or not at all, and tables as spreadsheet-safe CSV or exact JSON Lines."""

import errno
import json
import math
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import psutil

from taxokern.files._text import is_number

TABLE_SUFFIXES = (".csv", ".jsonl", ".xlsx")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], before_replacing: Callable[[], None] | None = None
) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block ends without an error.

    `before_replacing` is called at the last moment, and may raise to keep the old file.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
    # A pipe or a device such as /dev/null must not be replaced by a file.
    is_stream = path.exists() and not path.is_file()
    try:
        with path.open("wb") if is_stream else _replacing(path, before_replacing) as file:
            yield file
    except OSError as error:
        if error.errno not in _NO_ROOM or error.filename:
            raise
        reason = f"{error.strerror}, so it was not written. Free some space, or write elsewhere"
        raise OSError(error.errno, reason, str(path)) from error


@contextmanager
def _replacing(path: Path, before_replacing: Callable[[], None] | None) -> Iterator[BinaryIO]:
    target = path.resolve()  # Writes through a symbolic link.
    prefix = f".taxokern-{zlib.crc32(os.fsencode(target.name)):08x}"
    remove_abandoned(target.parent, prefix)
    draft = target.with_name(f"{prefix}.{os.getpid()}.{uuid.uuid4().hex}.part")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(
            f"Cannot write {path}: {error.strerror}. "
            f"Check that the folder {path.parent} exists and can be written to."
        ) from error
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before_replacing:
            before_replacing()
        try:
            draft.replace(target)
        except OSError as error:  # it names the draft, which means nothing to the user
            raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, on systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_abandoned(folder: Path, prefix: str) -> None:
    """Delete the temporary copies of this file that killed processes left behind."""
    with suppress(OSError):
        for draft in folder.glob(f"{prefix}.*.part"):
            with suppress(OSError, ValueError, psutil.Error):
                pid = int(draft.name.split(".")[2])
                # A process that started after the draft was written has merely reused the id.
                gone = not psutil.pid_exists(pid)
                if gone or psutil.Process(pid).create_time() > draft.stat().st_mtime + 1:
                    draft.unlink()


def write_csv(frame: pd.DataFrame, file: BinaryIO, header: bool = True, sep: str = ",") -> None:
    """Write `frame` as UTF-8, with an apostrophe before text that would run as a formula."""
    safe = frame.set_axis(range(frame.shape[1]), axis="columns")  # Names may repeat.
    for column in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[column] = safe[column].astype(object).map(escape_formula)
    names = [escape_formula(name) for name in frame.columns]
    text = safe.to_csv(
        sep=sep,
        index=False,
        header=names if header else False,
        lineterminator="\n",
        date_format="%Y-%m-%d %H:%M:%S",
    )
    file.write(_encode(text))


def write_jsonl(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Write one JSON object per row. Text and numbers are exact; NaN and infinity become null."""
    for record in frame.to_dict(orient="records"):
        for name, value in record.items():
            if value is pd.NaT or (isinstance(value, float) and not math.isfinite(value)):
                record[name] = None
            elif isinstance(value, pd.Timestamp):
                record[name] = value.isoformat()
        file.write(_encode(json.dumps(record, ensure_ascii=False) + "\n"))


def write_parts(parts: Iterable[pd.DataFrame], file: BinaryIO, suffix: str) -> None:
    """Write a table one part at a time, in the format that `suffix` names, or else as CSV."""
    if suffix.lower() == ".xlsx":
        from taxokern.files._xlsx import write_xlsx  # openpyxl is slow to import

        write_xlsx(parts, file)
        return
    for number, part in enumerate(parts):
        if suffix.lower() == ".jsonl":
            write_jsonl(part, file)
        else:
            write_csv(part, file, header=not number)
        file.flush()


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `write_csv` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def escape_formula(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
        return f"'{cell}"
    return cell


def _encode(text: str) -> bytes:
    # A file name need not be valid Unicode.
    return text.encode("utf-8", errors="backslashreplace")
