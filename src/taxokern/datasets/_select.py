"""Choose the rows of features that have a label and are in ``--split``, and group repeated ids."""

from pathlib import Path

from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options, list_file, listed_items
from taxokern.datasets.labels._label_file import with_labels
from taxokern.datasets.pairing._ids import Ids, Kind
from taxokern.datasets.pairing._repeats import with_repeats_grouped
from taxokern.exceptions import InputError


def select_rows(dataset: Dataset, ids: Ids | bool, options: Options) -> Dataset:
    """Apply --labels and then --split to rows of features, as labels may pair by position.

    `ids` is the table's column that gave the items, or for arrays whether the items are ids.
    """
    if not isinstance(ids, Ids):
        ids = Ids(dataset.items, Kind.DECLARED if ids else Kind.POSITION, "the features")
    wanted = None
    if options.split:
        if (listing := list_file(options.split, Path())) is None:
            raise InputError(
                f"--split {options.split} is not a file. For rows of features, it names a file "
                "that lists one id per line.",
                option="split",
            )
        wanted = {dataset.items[i] for i in listed_items(listing, ids)}
    dataset = with_labels(dataset, ids, options)
    if wanted is not None:
        dataset = _only(dataset, wanted)
        if dataset._unlabelled is not None:
            dataset._unlabelled = _only(dataset._unlabelled, wanted) or None
    if ids.kind <= Kind.ROW_NUMBERS:
        return dataset
    names = (
        [ids.aliases.get(item, item) for item in dataset.items] if ids.aliases else dataset.items
    )
    return with_repeats_grouped(dataset, names, ids, "give each row its own id", options)


def _only(dataset: Dataset, wanted: set[str]) -> Dataset:
    return dataset.take([i for i, item in enumerate(dataset.items) if item in wanted])
