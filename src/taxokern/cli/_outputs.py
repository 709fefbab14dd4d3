"""Writing tables and reports. The workflow has already checked their paths."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taxokern._messages import count
from taxokern.cli._console import notify

if TYPE_CHECKING:
    import pandas as pd


def write_table(parts: Iterable["pd.DataFrame"], path: Path | None) -> None:
    """Write CSV or JSON Lines to `path`, or CSV to standard output, one part at a time."""
    from taxokern.files._internal import atomic_write, write_csv, write_jsonl

    n_rows = 0
    with nullcontext(sys.stdout.buffer) if path is None else atomic_write(path) as file:
        for number, part in enumerate(parts):
            if path is not None and path.suffix.lower() == ".jsonl":
                write_jsonl(part, file)
            else:
                write_csv(part, file, header=not number)
            file.flush()
            n_rows += len(part)
    if path is not None:
        notify(f"Wrote {count(n_rows, 'row')} to {path}.")


def write_page(result: Any, path: Path | None, title: str, n_jobs: int = -1) -> None:
    """Write the report on `result`, if one was asked for."""
    if path is not None:
        from taxokern.report import write_report

        write_report(result, path, title=title, n_jobs=n_jobs)
        notify(f"Wrote {path}.")


def data_name(data: list[str], split: str | None) -> str:
    """Name DATA for a report's title, without the folders of its author's machine."""
    names = [Path(source).resolve().name for source in data]
    named = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    return f"{named} ({Path(split).name})" if split else named
