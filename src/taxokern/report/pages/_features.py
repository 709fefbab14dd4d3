"""The sorted bars of the features that matter to each class and node."""

from typing import Any

import pandas as pd

from taxokern.report.pages._tables import MAX_CLASSES
from taxokern.selection._internal import direction_in_words, one_line_per_group, others_in_group
from taxokern.taxonomy._internal import node_text

_BARS, _STAND_INS = 15, 5
_SAVED = ["feature", "view", "importance", "spread", "stability"]


def feature_bars(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a chart for each of the first classes and nodes of `feature_importances`."""
    charts = []
    for name, lines in table.groupby(table["class"].map(node_text), sort=False):
        shown = one_line_per_group(lines)
        shown = shown[shown["importance"] > 0].head(_BARS)
        longest = (shown["importance"] + shown["spread"]).max()
        bars = []
        for line in shown.itertuples():
            bars.append(
                {
                    "line": line,
                    "ends": [
                        max(line.importance + sign * line.spread, 0) / longest
                        for sign in (-1, 0, 1)
                    ],
                    "direction": direction_in_words(line),
                    "stand_ins": others_in_group(lines, line)[:_STAND_INS],
                    "shared_with": "" if pd.isna(line.shared_with) else node_text(line.shared_with),
                }
            )
        saved = shown[_SAVED].assign(direction=[bar["direction"] for bar in bars]).round(6)
        is_node = lines["child"].notna().any()
        charts.append({"name": name, "is_node": is_node, "bars": bars, "saved": saved})
        if len(charts) == MAX_CLASSES:
            break
    return charts
