"""What the commands share for --report: the check before the long work, and a title."""

from collections.abc import Iterable
from pathlib import Path

from taxokern.cli._outputs import check_output
from taxokern.exceptions import InputError


def check_report(
    path: Path | None, inputs: Iterable[str | Path | None], to_be_made: Path | None = None
) -> None:
    """Raise unless a page can be written to `path`. Its suffix guards every other kind of file.

    It may lie in the folder `to_be_made`, which the caller checks and makes.
    """
    if path is None:
        return
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a page to {path}. Give --report a file that ends in .html.")
    if to_be_made is None or to_be_made.exists() or path.resolve().parent != to_be_made.resolve():
        check_output(path, inputs)


def data_name(data: list[str], split: str | None = None) -> str:
    """DATA for a page's title, without the folders of its author's machine."""
    names = [Path(source).resolve().name for source in data]
    named = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    return f"{named} ({Path(split).name})" if split else named
