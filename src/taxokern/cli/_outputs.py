"""Writing results, after checking before any long work that this works and destroys no input."""

import sys
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from taxokern.cli._console import count, notify
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    import pandas as pd


def check_output(path: Path, inputs: Iterable[str | Path | None]) -> None:
    """Raise unless `path` can be written and is none of `inputs`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give -o the name of a file.")
    if path.exists():
        if any(_names_file(source, path) for source in inputs if source is not None):
            raise InputError(f"{path} is one of the inputs. Give -o another name.")
        if not path.is_file():  # a pipe or a device is written in place
            return
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror}. "
            f"Check that the folder {path.parent} exists and can be written to."
        ) from error


def check_table_output(path: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Raise unless `write_table` can write to `path`."""
    if path is not None:
        check_output(path, inputs)
        if (suffix := path.suffix.lower()) not in ("", ".csv", ".jsonl"):
            raise InputError(f"Cannot write {path} as {suffix}. End its name in .csv or .jsonl.")


def is_jsonl(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".jsonl"


def write_table(frame: "pd.DataFrame", path: Path | None) -> None:
    """Write CSV or JSON Lines to `path`, or CSV to standard output."""
    write_parts([frame], path)


def write_parts(frames: Iterable["pd.DataFrame"], path: Path | None) -> None:
    """As `write_table`, for frames of the same columns. Each is written before the next is made."""
    from taxokern.files._internal import atomic_write, write_csv, write_jsonl

    n_rows = 0
    with nullcontext(sys.stdout.buffer) if path is None else atomic_write(path) as file:
        for number, frame in enumerate(frames):
            if is_jsonl(path):
                write_jsonl(frame, file)
            else:
                write_csv(frame, file, header=not number)
            file.flush()
            n_rows += len(frame)
    if path is not None:
        notify(f"Wrote {count(n_rows, 'row')} to {path}.")


def _names_file(source: str | Path, path: Path) -> bool:
    from taxokern.datasets._internal import name_and_path

    try:
        return name_and_path(source)[1].samefile(path)
    except FileNotFoundError:  # such as the name of a split
        return False
