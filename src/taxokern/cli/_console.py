"""Output: results go to standard output or files; progress and notices to standard error."""

import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from taxokern._messages import count
from taxokern._progress import shown_by
from taxokern.cli._displays import Bars, Log
from taxokern.workflows._internal import Options

if TYPE_CHECKING:
    import pandas as pd

_UNWRAPPED_WIDTH = 10_000


def _console(*, stderr: bool) -> Console:
    # Names of files and classes are users' text, so nothing here is read as markup.
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _UNWRAPPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _printable(text: str) -> str:
    """Escape control characters, and those that the terminal cannot encode."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    """Print a line of the result."""
    print(_printable(text), flush=True)


def notify(text: str) -> None:
    """Print a line to standard error, apart from the result."""
    print(_printable(text) + "\n", end="", file=sys.stderr, flush=True)  # whole, from any thread


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """Print a table; `align` has an "l" or an "r" for each column."""
    table = Table(box=None, pad_edge=False)
    for title, side in zip(header, align, strict=True):
        table.add_column(title, justify="left" if side == "l" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    console = _console(stderr=False)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)


def percent(fraction: float | None) -> str:
    """Format a fraction as a percentage, or as "-" if it is missing."""
    return "-" if fraction is None or math.isnan(fraction) else f"{100 * fraction:.1f}%"


def points(fraction: float) -> str:
    """Format hundredths that are no share of a whole, or "-" if they are missing."""
    return "-" if math.isnan(fraction) else f"{100 * fraction:z.1f}"


def decimal(value: float | None) -> str:
    """Format a number with two decimals, or as "-" if it is missing."""
    return "-" if value is None or math.isnan(value) else f"{value:z.2f}"


@contextmanager
def reporting() -> Iterator[None]:
    """Draw the library's progress, and print each of its warnings once, as a notice."""
    seen: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            notify(f"Notice: {message}")

    console = _console(stderr=True)
    display = Bars(console) if console.is_interactive else Log(notify)
    with warnings.catch_warnings(), closing(display), shown_by(display.track):
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # not for the user to act on
        warnings.showwarning = show
        yield


def write_table(parts: Iterable["pd.DataFrame"], path: Path | None) -> None:
    """Write a table to `path`, or as CSV to standard output, one part at a time."""
    from taxokern.files._internal import atomic_write, write_parts

    n_rows = 0

    def counted() -> Iterator["pd.DataFrame"]:
        nonlocal n_rows
        for part in parts:
            n_rows += len(part)
            yield part

    with nullcontext(sys.stdout.buffer) if path is None else atomic_write(path) as file:
        write_parts(counted(), file, "" if path is None else path.suffix)
    if path is not None:
        notify(f"Wrote {count(n_rows, 'row')} to {path}.")


def write_page(result: Any, path: Path | None, title: str, n_jobs: int = -1) -> None:
    """Write the report on `result`, if one was asked for."""
    if path is not None:
        from taxokern.report import write_report

        write_report(result, path, title=title, n_jobs=n_jobs)
        notify(f"Wrote {path}.")


def data_name(data: list[str], options: Options) -> str:
    """Name DATA for a report's title, without the folders of its author's machine."""
    names, split = [Path(source).resolve().name for source in data], options.reading.split
    named = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    return f"{named} ({Path(split).name})" if split else named
