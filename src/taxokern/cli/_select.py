"""`taxokern select`."""

from typing import Annotated

import typer

from taxokern._messages import count, listed
from taxokern.cli import _flags as flags
from taxokern.cli._console import notify, write_table
from taxokern.cli._fit import show_reading
from taxokern.workflows._internal import Options

_DATA = typer.Argument(metavar="DATA", help="Feature tables as [VIEW=]FILE, or .npz or .mat files.")
_FDR = flags.option(
    "--fdr", "FRACTION", "The share of false selections to accept.", min=0.001, max=1
)
_NOT_OFFERED = "ignore_folder precomputed scheduler"
_NAMES_SHOWN = 20


def select(
    data: Annotated[list[str], _DATA],
    *,
    fdr: Annotated[float, _FDR] = 0.1,
    output: flags.TableOutput = None,
    options: Annotated[Options, flags.offer("reading run", without=_NOT_OFFERED)],
) -> None:
    """List the columns that matter, at a false discovery rate."""
    from taxokern.workflows._internal import select_features

    table = select_features(data, options, fdr, output, show_reading)
    has_booleans = output is not None and output.suffix.lower() in (".jsonl", ".xlsx")
    words = table["selected"].map({True: "true", False: "false"})
    write_table([table if has_booleans else table.assign(selected=words)], output)
    selected, features = table[table["selected"]], count(len(table), "feature")
    if selected.empty:
        notify(f"Selected none of {features}: none stands out from chance at --fdr {fdr:g}.")
        return
    notify(f"Selected {len(selected):,} of {features} at --fdr {fdr:g}.")
    for view, names in selected.groupby("view", sort=False)["feature"]:
        notify(f"  {view}: {listed(names, _NAMES_SHOWN)}")
