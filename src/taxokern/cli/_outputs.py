"""Checks, made before any long work, that a result can be written and destroys no input."""

import tempfile
from collections.abc import Iterable
from pathlib import Path


def check_output(path: Path, inputs: Iterable[str | Path | None]) -> None:
    """Raise unless `path` can be written and is none of `inputs`."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give -o the name of a file.")
    if path.exists():
        if any(_names_file(source, path) for source in inputs if source is not None):
            raise ValueError(f"{path} is one of the inputs. Give -o another name.")
        if not path.is_file():  # a pipe or a device is written in place
            return
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror}. "
            f"Check that the folder {path.parent} exists and can be written to."
        ) from error


def _names_file(source: str | Path, path: Path) -> bool:
    spellings = (Path(source), Path(str(source).partition("=")[2]))  # [NAME=]FILE
    return any(spelling.exists() and spelling.samefile(path) for spelling in spellings)
