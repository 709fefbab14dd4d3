"""`taxokern check`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import data_name, notify, percent, write_table
from taxokern.cli._fit import show_reading
from taxokern.workflows._internal import Options

if TYPE_CHECKING:
    from taxokern.workflows._internal import Findings

_FEATURES = flags.option("--features", "SET[+SET]", "The image features, as for fit.")
_NOT_OFFERED = "precomputed adjust features p C full_grid kernel scale landmarks"


def check(
    data: flags.Data,
    *,
    output: flags.TableOutput = None,
    report: flags.Report = None,
    features: Annotated[str, _FEATURES] = "dinov2",
    options: Annotated[Options, flags.offer("reading images mkl run", without=_NOT_OFFERED)],
) -> None:
    """List the labels that look wrong, and the duplicates."""
    from taxokern.workflows._internal import check_data

    options = replace(options, images=replace(options.images, features=features))
    found = check_data(data, options, output, report, show_reading)
    write_table([found.table()], output)
    if report is not None:
        from taxokern.report._internal import write_check_page

        write_check_page(found, report, f"Check of {data_name(data, options)}", options.run.jobs)
        notify(f"Wrote {report}.")
    _summarize(found)


def _summarize(found: "Findings") -> None:
    if found.doubtful is not None and (performance := found.performance):
        judged = count(performance.n_rows, found.noun)
        notify(f"Labels that look wrong: {len(found.doubtful):,}, in {judged}.")
        if len(found.doubtful):
            name = "mean AP" if performance.balanced is None else "accuracy"
            notify(
                f"The model that judged them has a held-out {name} of "
                f"{percent(performance.score[0])}, so some are its own mistakes. Start at the top."
            )
    pairs, among = count(len(found.duplicates), "pair"), count(len(found.items), found.noun)
    notify(f"Duplicates: {pairs}, among {among}.")
    if n_conflicts := int(found.conflicts.sum()):
        notify(f"Duplicates whose labels differ: {count(n_conflicts, 'pair')}.")
