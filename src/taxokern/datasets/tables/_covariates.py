"""Gather the columns that --adjust names into a view of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import COVARIATES, Options
from taxokern.datasets.pairing._named_columns import cells_of, gather, holders
from taxokern.datasets.tables._columns import category_counts
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, warn_of_twins
from taxokern.views import Views
from taxokern.views._internal import level_name, levels_of, source_column, warn_of_unseen


def with_covariates(dataset: Dataset, options: Options) -> Dataset:
    """Add the view `COVARIATES`. Whole views, and the columns of an archive's, stay as they are."""
    X, aside = dataset.X, dataset._unlabelled
    if not isinstance(X, Views):
        raise InputError(
            "--adjust needs features, but DATA are images. Write their features to an .npz file "
            "with `taxokern features --no-labels`, and give that, with the covariates in the "
            "--labels file.",
            option="adjust",
        )
    trained = options.covariates
    if options.training:
        own = {source_column(name) for names in X.columns.values() for name in names}
        wanted = [name for name in options.adjust if name not in X.names]
        wanted = [name for name in wanted if holders(dataset, name) or name not in own]
    else:
        wanted = list(dict.fromkeys(map(source_column, trained)))
    _check_found(dataset, X, wanted, options)
    if not wanted:
        return dataset

    features: dict[str, np.ndarray] = {}
    notes = []
    for name in wanted:
        encoded, note = _encode(dataset, name, trained)
        features |= encoded
        notes.append(note)
    block, columns = np.column_stack([*features.values()]), {COVARIATES: list(features)}
    if not options.training and len(gaps := np.flatnonzero(np.isnan(block).any(axis=1))):
        items = listed((dataset.items[row] for row in gaps), 3)
        warn(f"A covariate is missing for {count(len(gaps), 'item')}: {items}.")
    if aside is not None:  # Its rows only shape the metrics, which covariates have none of.
        assert isinstance(aside.X, Views)
        unknown = Views({COVARIATES: np.zeros((len(aside), len(features)))}, columns=columns)
        aside = replace(aside, X=Views.join([aside.X, unknown]))
    X = Views.join([X, Views({COVARIATES: block}, columns=columns)])
    return replace(dataset, X=X, _unlabelled=aside, _notes=[*dataset._notes, *notes])


def _check_found(dataset: Dataset, X: Views, wanted: Sequence[str], options: Options) -> None:
    lacking = [name for name in wanted if not holders(dataset, name)]
    if options.training and lacking:
        headers = [each.header for each in dataset._tables]
        columns = dict.fromkeys(name for header in sorted(headers, key=len) for name in header)
        raise InputError(
            f"--adjust: there is no column or view {listed(lacking)}. The views are "
            f"{listed(X.names)}." + (f" The columns are {listed(columns, 12)}." if columns else ""),
            option="adjust",
        )
    lacking += [name for name in options.adjust if name in X.absent and X.absent[name].all()]
    if lacking:
        raise InputError(
            f"The model was adjusted for {listed(lacking)}, which these files lack. Add the table "
            "that has them to DATA or, if they are single columns, give it with --labels.",
            option="adjust",
        )


def _encode(
    dataset: Dataset, name: str, trained: Sequence[str]
) -> tuple[dict[str, np.ndarray], str]:
    """Return a covariate's features by name, and a sentence on how it was read."""
    if trained:
        is_text = name in levels_of(trained)
    else:
        found = holders(dataset, name)
        is_text = any(t.text_columns([j]) and category_counts(t, j) for t, j, _ in found)
    if not is_text:
        column = gather(dataset, name, "adjust", _numbers)
        return {name: column.values}, f"Covariate: {column}, as a number."

    column = gather(dataset, name, "adjust", cells_of)
    cells = column.values.astype(object)
    known = np.array([isinstance(cell, str) for cell in cells])
    levels = sorted({*cells[known]})
    if trained:
        seen = list(levels_of(trained)[name])
        warn_of_unseen(COVARIATES, name, sorted({*levels} - {*seen}))
        levels = seen
    elif 2 * len(levels) > max(known.sum(), 4):
        raise InputError(
            f"--adjust: {column} has {len(levels)} different texts in {count(known.sum(), 'row')}, "
            "too many for a coefficient each. To keep rows such as a patient's in one fold, use "
            "--groups.",
            option="adjust",
        )
    else:
        warn_of_twins(f"--adjust {name}", levels, "categories")
    features = {level_name(name, each): np.where(known, cells == each, np.nan) for each in levels}
    return features, f"Covariate: {column}, as {len(levels)} categories."


def _numbers(table: Table, column: int) -> np.ndarray:
    return table.numbers([column])[:, 0]
