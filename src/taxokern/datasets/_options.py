"""The options of reading, and the two that work alike for every source: --split and --labels."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, notify
from taxokern.datasets._sources import Source, expanded
from taxokern.datasets.images._annotations import read_label_file
from taxokern.datasets.labels._label_file import Matcher, attach_labels, match_ids
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, read_names


@dataclass(frozen=True)
class Options:
    """The arguments of `read_dataset`, with the file of labels already read."""

    label_file: Table | None
    split: str | None
    label_column: str
    groups: str | None
    labelled: bool
    id_column: str | None
    drop: Sequence[str]
    transpose: bool
    columns: Mapping[str, Sequence[str]] | None

    @property
    def training(self) -> bool:
        """False if the options are a model's: new data need not have all that they name."""
        return self.columns is None

    @property
    def own_labels(self) -> bool:
        """Whether labels are wanted from the sources themselves."""
        return self.labelled and self.label_file is None


def options_of(
    *,
    labels: Source | None = None,
    split: Source | None = None,
    drop: str | Sequence[str] | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    labelled: bool = True,
    **others: Any,
) -> Options:
    """The keyword arguments of `read_dataset`, as the readers take them."""
    label_path = expanded(labels) if labels is not None and labelled else None
    return Options(
        label_file=read_label_file(label_path) if label_path else None,
        split=None if split is None else os.fspath(split),
        drop=[drop] if isinstance(drop, str) else list(drop or []),
        columns=columns,
        labelled=labelled,
        **others,
    )


def select_rows(dataset: Dataset, named: bool, options: Options) -> Dataset:
    """Label and split rows of features. Labels come first, as they may go by position."""
    wanted = None
    if options.split:
        if (listing := list_file(options.split, Path())) is None:
            raise InputError(
                f"--split {options.split} is not a file. For rows of features, it names a file "
                "that lists one id a line."
            )
        wanted = {dataset.items[i] for i in listed_items(listing, match_ids(dataset.items))}
    dataset = with_labels(dataset, match_ids(dataset.items) if named else None, options)
    if wanted is None:
        return dataset
    return dataset.take([i for i, item in enumerate(dataset.items) if item in wanted])


def with_labels(dataset: Dataset, match: Matcher | None, options: Options) -> Dataset:
    """Apply the file of labels, if any, and leave out the items that have no label."""
    if options.label_file is not None:
        dataset = attach_labels(
            dataset,
            options.label_file,
            match,
            label_column=options.label_column,
            groups=options.groups,
            id_column=options.id_column,
            partial=options.split is not None,
        )
    if not isinstance(dataset.y, np.ndarray) or (has_label := dataset.y != "").all():
        return dataset
    lacking = [dataset.items[i] for i in np.flatnonzero(~has_label)]
    if not has_label.any():
        raise InputError(f"No item has a label: those of {listed(lacking, 3)} are empty.")
    notify(f"Left out {len(lacking)} items without a label: {listed(lacking, 3)}.")
    return dataset.take(has_label)


def list_file(split: str | None, folder: Path) -> Path | None:
    """The file that `split` names, here or in `folder`. A subfolder of that name wins."""
    if not split or (folder / split).is_dir():
        return None
    return next((file for file in (Path(split), folder / split) if file.is_file()), None)


def listed_items(file: Path, match: Matcher) -> list[int]:
    """The positions of the items that `file` names, one a line."""
    names = read_names(file)
    positions = match(file, names)
    strays = [name for name, position in zip(names, positions, strict=True) if position is None]
    if len(strays) == len(names):
        raise InputError(f"{file} names none of the items. List one image or id a line.")
    if strays:
        notify(f"{file}: left out {len(strays)} lines that name no item: {listed(strays, 3)}.")
    return list(dict.fromkeys(position for position in positions if position is not None))
