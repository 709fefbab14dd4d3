"""The cards of the named scores on a page, and the plots that go with them."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from taxokern.report.pages._tables import MAX_CLASSES, first_rows, table
from taxokern.report.plots import _scores as plots
from taxokern.selection._internal import KaplanMeier, Scored, score_texts
from taxokern.taxonomy._internal import node_text

MAX_TARGETS = 12  # that are plotted
_EVENTS_FOR_THREE_GROUPS = 30
_ROC_STEPS = 500  # in one curve's lines of the CSV file
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "taxokern",
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Plot:
    name: str
    address: str  # of the SVG file, which holds it
    saved: pd.DataFrame | None


def score_figures(
    scores: dict[str, Any], names: list[Any], scored: Scored | None, items: list[str] | None = None
) -> dict[str, Any]:
    """Return the texts of the scores, and the plots of the rows, whose names are `items`."""
    names = list(map(node_text, names))
    values: dict[str, Any] = {"texts": score_texts(scores), "plots": [], "positive": None}
    if len(targets := scores.get("targets", {})) > 1:
        del values["texts"]["rmse"]  # the targets have different units
        values["targets"] = _target_table(targets)
    if scored is None:
        return values
    if scored.kind == "regression":
        values["plots"] = _residual_plots(names, scored, items)
    elif scored.kind == "survival":
        values["plots"] = [_survival_plot(scored, log_rank=not scores.get("groups"))]
    elif "auroc" in values["texts"] and scores["auroc"] is not None:
        values["plots"] = [_roc_plot(names, scored)] if len(names) <= MAX_CLASSES else []
    return values | {"positive": None if scored.positive is None else names[scored.positive]}


def _target_table(targets: dict[str, Any]) -> Any:
    texts = [score_texts(found) for found in targets.values()]
    sizes = [found["rows"] for found in targets.values()]
    columns: dict[str, Any] = {"Target": ("text", targets), "Rows": ("whole", sizes)}
    for name, text in texts[0].items():
        kind = "percent" if name == "coverage" else "figure"
        columns[text.label] = kind, [found[name] for found in targets.values()]
        columns[f"{text.label}, 95% interval"] = "text", [each[name].interval for each in texts]
    return table(columns)


def _roc_plot(names: list[str], scored: Scored) -> Plot:
    parts = []
    for k, (false, true) in plots.roc_curves(scored).items():
        kept = np.unique(np.linspace(0, len(true) - 1, _ROC_STEPS).round().astype(int))
        columns = {"class": names[k], "specificity": 1 - false[kept], "sensitivity": true[kept]}
        parts.append(pd.DataFrame(columns))
    draw = partial(plots.draw_roc, names, scored, None)
    return _plot("ROC curves", draw, (4.8, 4.5), pd.concat(parts))


def _residual_plots(names: list[str], scored: Scored, items: list[str] | None) -> list[Plot]:
    found = []
    for k, name in enumerate(names[:MAX_TARGETS]):
        true, predicted = pd.Series(scored.truth[:, k], name=name), scored.scores[:, k]

        def draw(ax: Any, true: pd.Series = true, predicted: np.ndarray = predicted) -> None:
            plots.plot_residuals(true, predicted, kind="actual_vs_predicted", ax=ax[0])
            plots.plot_residuals(true, predicted, ax=ax[1])

        rows = ({"item": items} if items else {}) | {"true": true, "predicted": predicted}
        if true.notna().any():
            found.append(_plot(f"Errors in {name}", draw, (9, 4), pd.DataFrame(rows).dropna(), 2))
    return found


def _survival_plot(scored: Scored, log_rank: bool) -> Plot:
    n_groups = 3 if scored.truth[:, 1].sum() >= _EVENTS_FOR_THREE_GROUPS else 2
    groups, parts = plots.risk_groups(scored, n_groups), []
    for name, rows in groups.items():
        curve = KaplanMeier.of(*rows.T)
        low, high = curve.band()
        columns = {"time": curve.times, "at risk": curve.at_risk, "events": curve.events}
        columns |= {"survival": curve.survival, "low": low, "high": high}
        parts.append(pd.DataFrame({"group": name, **columns}))
    draw = partial(plots.draw_kaplan_meier, groups, log_rank)
    return _plot("Survival by risk group", draw, (7.5, 5.2), pd.concat(parts))


def _plot(
    name: str,
    draw: Callable[[Any], Any],
    inches: tuple[float, float],
    saved: pd.DataFrame,
    n_panels: int = 1,
) -> Plot:
    """Draw without pyplot and without the user's style, so that a page is the same everywhere."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser sets the text, in its own fonts
        figure, stream = Figure(inches, layout="constrained"), io.BytesIO()
        draw(figure.subplots(1, n_panels))
        figure.savefig(stream, format="svg", metadata={"Date": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
    return Plot(name, address, first_rows(saved))
