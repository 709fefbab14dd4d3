"""What `predict` makes beside the answers: further columns, a gallery and sorted copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.model import Model
from taxokern.selection._internal import Policy, Predictions, summary_of
from taxokern.workflows._columns import ExifColumns, RankColumns, requested_columns
from taxokern.workflows._gallery import Gallery
from taxokern.workflows._piles import piles_of
from taxokern.workflows._reading import image_paths
from taxokern.workflows._sorting import Sorter


@dataclass(frozen=True)
class Extras:
    """The values of --columns, --report and --sort-into."""

    columns: Sequence[str] = ()
    report: Path | None = None
    sort_into: Path | None = None

    def flags(self) -> list[str]:
        """Return the flags that were given."""
        return [f"--{name.replace('_', '-')}" for name, value in vars(self).items() if value]


class Handover:
    """Makes the `extras` batch by batch. What a model cannot give is refused at once."""

    def __init__(self, extras: Extras, model: Model, model_file: Path, policy: Policy) -> None:
        summary, kinds = summary_of(model), requested_columns(extras.columns)
        self._for_photos = ["--sort-into"] if extras.sort_into else []
        self._for_photos += ["--columns exif"] if "exif" in kinds else []
        self._require_photos(model.features_ is not None)
        self._ranks = RankColumns(summary, model_file) if "ranks" in kinds else None
        self._exif = ExifColumns() if "exif" in kinds else None
        self.gallery = Gallery(model, policy) if extras.report else None
        self.sorter = Sorter(extras.sort_into, summary) if extras.sort_into else None

    def start(self, first: Dataset) -> Dataset:
        """Return what to predict of the first dataset, which has all photos if there are any."""
        self._require_photos(bool(image_paths(first)))
        return self.sorter.without_copies(first) if self.sorter else first

    def add(
        self, table: pd.DataFrame, predictions: Predictions, images: Sequence[Path], lists: bool
    ) -> pd.DataFrame:
        """Take in a batch, and return its `table` with the further columns."""
        if self._exif:
            table = table.join(self._exif.of(images))
        if self.gallery:
            self.gallery.add(predictions, piles_of(predictions), table["item"].tolist(), images)
        if self.sorter:
            copies = self.sorter.add(piles_of(predictions), images)
            as_lists = lists and predictions.summary.task.multilabel
            table["copy"] = copies if as_lists else [";".join(row) or None for row in copies]
        if self._ranks:
            ranks = self._ranks.of(predictions, lists)
            ranks = ranks.rename(columns=lambda rank: f"rank:{rank}" if rank in table else rank)
            table = table.join(ranks)
        return table

    def finish(self) -> None:
        """Give the warnings that count over all batches."""
        for part in self._exif, self.sorter:
            if part:
                part.finish()

    def _require_photos(self, has_photos: bool) -> None:
        if self._for_photos and not has_photos:
            flag = self._for_photos[0]
            raise InputError(f"{flag} needs photos, not features. Leave it out.", option=flag)
