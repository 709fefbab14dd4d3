"""Checks, made before any long work, that an output can be written and replaces no input."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from taxokern.datasets._internal import name_and_path
from taxokern.exceptions import InputError
from taxokern.files._internal import TABLE_SUFFIXES

Inputs = Iterable[str | Path | None]


def check_output(path: Path, inputs: Inputs) -> None:
    """Check that `path` can be written and is none of `inputs`, which need not all be files."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give -o the name of a file.", option="-o")
    if path.exists():
        if any(_is_same_file(source, path) for source in inputs if source is not None):
            raise InputError(f"{path} is one of the inputs. Give -o another name.", option="-o")
        if not path.is_file():  # a pipe or a device is written in place
            return
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror}. "
            f"Check that the folder {path.parent} exists and can be written to."
        ) from error


def check_table_output(path: Path | None, inputs: Inputs) -> None:
    """Check that a table can be written to `path`. None stands for standard output."""
    if path is not None:
        check_output(path, inputs)
        if (suffix := path.suffix.lower()) not in ("", *TABLE_SUFFIXES):
            raise InputError(
                f"Cannot write {path} as {suffix}. End its name in .csv, .xlsx or .jsonl.",
                option="-o",
            )


def check_report(path: Path | None, inputs: Inputs, new_folder: Path | None = None) -> None:
    """Check that a page can be written to `path`, perhaps in a folder that is yet to be made."""
    if path is None:
        return
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"Cannot write a report to {path}. Give --report a file that ends in .html.",
            option="--report",
        )
    if new_folder is None or new_folder.exists() or path.resolve().parent != new_folder.resolve():
        check_output(path, inputs)


def _is_same_file(source: str | Path, path: Path) -> bool:
    try:
        return name_and_path(source)[1].samefile(path)
    except FileNotFoundError:  # such as the name of a split
        return False
