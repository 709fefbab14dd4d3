"""The lines of a class in `feature_importances`, as the terminal and the pages show them."""

from typing import Any

import pandas as pd

from taxokern.taxonomy._internal import node_text


def one_line_per_group(lines: pd.DataFrame) -> pd.DataFrame:
    """Return `lines` with only the first of the features that can stand in for each other."""
    return lines[lines["group"].isna() | ~lines["group"].duplicated()]


def others_in_group(lines: pd.DataFrame, line: Any) -> list[str]:
    """Return the names of the features that can stand in for that of `line`."""
    members = lines["feature"][lines["group"] == line.group]
    return [name for name in dict.fromkeys(members) if name != line.feature]


def direction_in_words(line: Any) -> str:
    """Describe a line's direction, as in "lower", or "higher in cats"."""
    words = "higher" if line.direction > 0.5 else "lower" if line.direction < -0.5 else "mixed"
    words = words if pd.isna(line.level) else f"more often {line.level}"
    return words if pd.isna(line.child) else f"{words} in {node_text(line.child)}"
