"""`taxokern explain`, and the features that `fit` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taxokern._messages import listed
from taxokern.cli import _flags as flags
from taxokern.cli._console import data_name, decimal, notify, say, show_table, write_table
from taxokern.exceptions import InputError
from taxokern.workflows._internal import Options

if TYPE_CHECKING:
    import pandas as pd

    from taxokern.model import Model

_ITEMS = typer.Argument(
    metavar="ITEM", help="Images, folders or tables whose answers are to be explained."
)
_OUTPUT = flags.option("-o --output", "FILE", "Write the whole table, as .csv, .xlsx or .jsonl.")
_TOP = flags.option(
    "--top",
    "N",
    "How many features to show per class, or for and against an answer (default 10), or how many "
    "nearest training rows per class (default 5).",
    min=1,
)
_METHODS = flags.option("--methods", None, "Print a paragraph on the methods, for a paper.")
_GAPS = {
    "classification": "log-odds to the other rows",
    "regression": "predictions between high and low rows",
    "survival": "risk between early events and other rows",
}
_FIT_FEATURES, _FIT_CLASSES = 5, 7
_FEATURES, _NEIGHBOURS = 10, 5
_LEAST_IMPORTANCE = 0.005  # of a feature that is shown


def explain(
    model_file: flags.ModelFile,
    items: Annotated[list[str] | None, _ITEMS] = None,
    *,
    output: Annotated[Path | None, _OUTPUT] = None,
    top: Annotated[int | None, _TOP] = None,
    report: flags.Report = None,
    methods: Annotated[bool, _METHODS] = False,
    options: Annotated[Options, flags.offer("reading images run", without=flags.LOCAL)],
) -> None:
    """Say which features matter, or why some images or rows got their answers."""
    from taxokern.workflows import _internal as workflows

    if methods and (items or output or report):
        message = "--methods prints a paragraph. Give it neither rows, nor -o, nor --report."
        raise InputError(message, option="--methods")
    workflows.check_table_output(output, inputs := [model_file, *(items or []), *options.files()])
    workflows.check_report(report, inputs)
    model = workflows.load_model(model_file, options)
    if methods:
        say(workflows.describe_methods(model))
    elif items:
        title = f"{model_file.name} on {data_name(items, options)}"
        _explain_items(model, items, options, top, output, report, title)
    else:
        if output or workflows.has_features(model) or not report:  # its page needs no features
            _explain_features(model, top or _FEATURES, output)
        if report:
            from taxokern.report._internal import write_model_page

            write_model_page(report, model_file.name, model, workflows.describe_methods(model))
    if report:
        notify(f"Wrote {report}.")


def _explain_items(
    model: "Model",
    items: list[str],
    options: Options,
    top: int | None,
    output: Path | None,
    report: Path | None,
    title: str,
) -> None:
    from taxokern.workflows import _internal as workflows

    dataset = workflows.read_items(model, items, options, output, report)
    n_features, n_neighbours, found = top or _FEATURES, top or _NEIGHBOURS, None
    if workflows.has_features(model):
        write_table(workflows.explain_rows(model, dataset, n_features), output)
    else:
        found = workflows.explain_answers(model, dataset, n_neighbours)
        write_table([found.table()], output)
    if report:
        from taxokern.report._internal import write_answers_page

        found = workflows.for_page(model, dataset, n_neighbours, n_features, found)
        write_answers_page(report, title, model, found, options.run.jobs)


def _explain_features(model: "Model", top: int, output: Path | None) -> None:
    from taxokern.workflows._internal import importance_table

    table = importance_table(model)
    if output is not None:
        write_table([table], output)
        return
    for name, lines in _by_class(model, table):
        say(name)
        _show_features(lines, top)
        say()
    _show_legend(model)
    say("Stability: the folds in which it was among the top. -o FILE.csv lists every feature.")


def show_top_features(model: "Model") -> None:
    """Print the few features that matter most, if the model knows of any."""
    from taxokern.selection._internal import summary_of
    from taxokern.workflows._internal import importance_table

    if not summary_of(model).has_feature_importances:
        return
    table = importance_table(model).query("child.isna()")
    classes = _by_class(model, table)
    noun = "class" if summary_of(model).task.name == "classification" else "target"
    if len(classes) > _FIT_CLASSES:
        top = table.groupby(["view", "feature"])["importance"].sum().nlargest(3).index
        say(f"Top features: {listed(name for _, name in top)}. `explain` lists them by {noun}.")
        return
    if len(classes) == 1:
        say(f"Features that matter most for {classes[0][0]}")
        _show_features(classes[0][1], _FIT_FEATURES)
        _show_legend(model)
    else:
        rows = [
            [name, ", ".join(map(_with_arrow, _leading(lines, 3).itertuples()))]
            for name, lines in classes
        ]
        show_table([noun, "features that matter most (+ higher, - lower, ~ both)"], rows, "ll")
    say("`taxokern explain MODEL` lists more.\n")


def _by_class(model: "Model", table: "pd.DataFrame") -> list[tuple[str, "pd.DataFrame"]]:
    """Return a heading and the lines of each class and node. Of two classes, one tells all."""
    parts = [
        (f"Within {name}" if lines["child"].notna().any() else str(name), lines)
        for name, lines in table.groupby("class", sort=False)
    ]
    if len(getattr(model, "classes_", [])) == len(parts) == 2 and not model.learner_.multilabel_:
        return [(f"{parts[1][0]} against {parts[0][0]}", parts[1][1])]
    return parts


def _leading(lines: "pd.DataFrame", top: int) -> "pd.DataFrame":
    """Return the first `top` lines that matter at all, with one line for each group."""
    from taxokern.selection._internal import one_line_per_group

    leaders = one_line_per_group(lines)
    return leaders[leaders["importance"] >= _LEAST_IMPORTANCE].head(top)


def _show_features(lines: "pd.DataFrame", top: int) -> None:
    from taxokern.selection._internal import direction_in_words, others_in_group

    rows = []
    for line in _leading(lines, top).itertuples():
        alike = others_in_group(lines, line)
        rows.append(
            {
                "feature": line.feature,
                "view": line.view if lines["view"].nunique() > 1 else "",
                "importance": f"{decimal(line.importance)} ± {decimal(line.spread)}",
                "direction": direction_in_words(line),
                "stability": f"{line.stability:.0%}",
                "also at": line.shared_with if isinstance(line.shared_with, str) else "",
                "can stand in": listed(alike, 3) if alike else "",
            }
        )
    if not rows:
        say("No feature moves the held-out predictions.")
        return
    header = [title for title in rows[0] if any(row[title] for row in rows)]
    align = "".join("r" if title in ("importance", "stability") else "l" for title in header)
    show_table(header, [[row[title] for title in header] for row in rows], align)


def _with_arrow(line: Any) -> str:
    from taxokern.selection._internal import direction_in_words

    words = direction_in_words(line)
    return f"{line.feature} " + {"higher": "+", "lower": "-", "mixed": "~"}.get(words, f"({words})")


def _show_legend(model: "Model") -> None:
    from taxokern.selection._internal import summary_of

    summary = summary_of(model)
    say(f"Importance: its part of the gap in {_GAPS[summary.task.name]}, ± over the folds.")
    if summary.covariates is not None:
        say("The covariates' part of that gap is not counted.")
