"""The further columns that `predict --columns` adds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import count, require_choice, warn
from taxokern.exceptions import InputError
from taxokern.features._internal import read_capture
from taxokern.selection._internal import Predictions, Summary
from taxokern.taxonomy._internal import names_by_rank, node_text
from taxokern.workflows._piles import possible_answers


def requested_columns(values: Sequence[str]) -> set[str]:
    """Return the kinds of column in the values of --columns."""
    kinds = [kind.strip().lower() for value in values for kind in value.split(",")]
    for kind in kinds:
        require_choice("--columns", kind, ("ranks", "exif"))
    return set(kinds)


class RankColumns:
    """A column per rank of the taxonomy, with the names at and above each answer."""

    def __init__(self, summary: Summary, model_file: Path) -> None:
        if summary.taxonomy is None or summary.full_taxonomy is None:
            raise InputError(
                f"--columns ranks needs a taxonomy, and {model_file} has none. Fit it with "
                "--taxonomy.",
                option="--columns",
            )
        answers = possible_answers(summary)
        self._place = {label: place for place, label in enumerate(answers)}
        self._names = names_by_rank(summary.taxonomy, list(answers.values()))

    def of(self, predictions: Predictions, lists: bool) -> pd.DataFrame:
        """Return the columns of the readable rows. Several names are joined as labels are."""
        if predictions.answers is None:
            labels = [predictions.classes[chosen].tolist() for chosen in predictions.chosen]
        else:
            labels = [[node_text(label)] for label in predictions.answers["label"]]
        as_lists = lists and predictions.summary.task.multilabel

        def cell(names: list[list[str]], row: list[str]) -> Any:
            found = [*dict.fromkeys(name for label in row for name in names[self._place[label]])]
            return found if as_lists else ";".join(found) or None

        columns = {
            rank: [cell(names, row) for row in labels] for rank, names in self._names.items()
        }
        return pd.DataFrame(columns, index=predictions.rows, dtype=object)


class ExifColumns:
    """The date and position of each photo."""

    def __init__(self) -> None:
        self._n_photos, self._missing = 0, np.zeros(2, int)

    def of(self, images: Sequence[Path]) -> pd.DataFrame:
        dates, latitudes, longitudes = zip(*map(read_capture, images), strict=True)
        self._n_photos += len(images)
        self._missing += dates.count(None), latitudes.count(None)
        columns = {
            "date": np.array(dates, "datetime64[s]"),
            "latitude": np.array(latitudes, float),
            "longitude": np.array(longitudes, float),
        }
        return pd.DataFrame(columns)

    def finish(self) -> None:
        """Warn of the cells that stayed empty."""
        if self._missing.any():
            dates, positions = self._missing
            warn(
                f"Of {count(self._n_photos, 'photo')}, EXIF gives no date for {dates:,} and no "
                f"position for {positions:,}."
            )
