"""Turn a table's columns into features, without copies of the label, the id or the group."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets.labels._cells import MIN_ROWS
from taxokern.datasets.tables._layout import ID_LIKE
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_missing, is_number, is_word, warn_of_twins
from taxokern.views import Views
from taxokern.views._internal import level_name, levels_of, source_column, warn_of_unseen

# Up to this many distinct numbers may be codes, such as grades. More are measurements.
_MAX_CODES = 10
_MIN_IDS = 5
# A number with a bound, a currency, thousands separators or a unit.
_QUANTITY = re.compile(r"[<>≤≥~=$€£ ]*[+-]?[.,]?\d[\d.,'\s]*\D{0,8}")

Features = tuple[np.ndarray, list[str]]


def new_features(table: Table, candidates: Sequence[int], training: bool) -> Features:
    """Return the values and names of the features among the columns `candidates`."""
    ids = [j for j in candidates if ID_LIKE.fullmatch(table.columns[j])]
    if ids and training:
        names = (table.columns[j] or f"column {j + 1}" for j in ids)
        warn(f"{table.path}: left out {listed(names)}, as ids and unnamed columns are ignored.")
    columns = sorted({*candidates} - {*ids})
    with suppress(InputError):  # Most tables, and the widest, hold only numbers.
        return _encoded(table, columns, {})

    levels, unique = {}, []
    for j in table.text_columns(columns):
        counts = Counter(cell for cell in table.text(j) if not is_missing(cell))
        if _are_measurements(counts):
            raise _word_among_numbers(table, j)
        if _are_ids(counts, training):
            unique.append(j)
        else:
            levels[j] = sorted(counts)
    if training:
        _warn_of_text(table, levels, unique)
    return _encoded(table, sorted({*columns} - {*unique}), levels)


def features_as_in_training(
    view: str, table: Table, trained: Sequence[str], candidates: Sequence[int], label: int | None
) -> Features:
    """Return the `trained` features. Which columns are text is decided by the training data."""
    unused: dict[str, deque[int]] = defaultdict(deque)  # Names may repeat, as those of genes do.
    for j, name in enumerate(table.columns):
        if j != label:
            unused[name].append(j)
    text = {name: list(at) for name, at in levels_of(trained).items() if name in unused}
    columns, levels, missing, done = [], {}, [], set()
    for feature in trained:
        name = feature if feature in unused else source_column(feature)
        if name in done:
            continue
        if not unused.get(name):
            missing.append(name)
            continue
        columns.append(unused[name].popleft())
        if name in text:
            levels[columns[-1]] = text[name]
            done.add(name)
    if missing:
        raise InputError(
            f"{table.path} lacks {listed(dict.fromkeys(missing))}, which view {view!r} had in "
            "training. Add what is missing, with empty cells where it was not measured.",
            view=view,
        )
    new = (table.columns[j] for j in sorted({*candidates} - {*columns}))
    if ignored := [name for name in new if not ID_LIKE.fullmatch(name)]:
        warn(f"View {view!r}: ignored {listed(ignored)}, as the model has no such column.")
    for j, known in levels.items():
        unseen = {cell for cell in table.text(j) if not is_missing(cell)} - {*known}
        warn_of_unseen(view, table.columns[j], sorted(unseen))
    return _encoded(table, columns, levels)


def _encoded(table: Table, columns: Sequence[int], levels: Mapping[int, list[str]]) -> Features:
    numeric = [j for j in columns if j not in levels]
    numbers = table.numbers(numeric) if numeric else np.empty((len(table.rows), 0))
    if not levels:
        return numbers, [table.columns[j] for j in columns]
    parts, names, next_numbers = [], [], iter(numbers.T)
    for j in columns:
        if j in levels:
            cells = table.text(j)
            marks = np.array(cells)[:, None] == np.array(levels[j])
            parts.append(np.where([[is_missing(cell)] for cell in cells], np.nan, marks))
            names += [level_name(table.columns[j], level) for level in levels[j]]
        else:
            parts.append(next(next_numbers))
            names.append(table.columns[j])
    return np.column_stack(parts), names


def _are_measurements(counts: Counter[str]) -> bool:
    """Return whether a column with some words holds measurements, not codes such as '2a'."""
    numbers = [cell for cell in counts if is_number(cell)]
    words = [cell for cell in counts if is_word(cell)]
    quantities = [cell for cell in words if _QUANTITY.fullmatch(cell)]
    if len(numbers) + len(quantities) > _MAX_CODES:
        return 2 * (len(numbers) + len(quantities)) > len(counts)
    if not numbers:
        return False
    return len(words) == 1 or not all(map(str.isdigit, numbers))


def _are_ids(counts: Counter[str], training: bool) -> bool:
    if training and len(counts) == counts.total() >= _MIN_IDS:
        return True
    return len(counts) > max(MIN_ROWS, counts.total() / 2)


def _word_among_numbers(table: Table, column: int) -> InputError:
    row, cell = next((i, cell) for i, cell in enumerate(table.text(column)) if is_word(cell))
    name = table.columns[column]
    fix = f"leave {name!r} out with --drop. If its values are categories, write them as words"
    if table.column_lines:
        fix = f"leave out the row {name!r} or the column {table.cells(row)[0]!r} with --drop"
    return InputError(
        f"{table.where(row, column)}: {cell!r} is not a plain number, but {name!r} holds numbers. "
        f"Write it without bounds, units or thousands separators, empty the cell, or {fix}."
    )


def _warn_of_text(table: Table, levels: Mapping[int, list[str]], unique: Sequence[int]) -> None:
    if unique:
        warn(
            f"{table.path}: left out {listed(table.columns[j] for j in unique)}, as text that "
            "hardly repeats is an id or a note. To join tables on it, add --id-column."
        )
    if twice := [name for name, n in Counter(table.columns[j] for j in levels).items() if n > 1]:
        raise InputError(f"{table.path} has several text columns {twice[0]!r}. Rename one.")
    if levels:
        names = listed(table.columns[j] for j in levels)
        warn(f"{table.path}: the text in {names} is read as categories, a 0/1 column for each.")
    for j, known in levels.items():
        warn_of_twins(f"{table.path}, column {table.columns[j]!r}", known, "categories")


def without_copies(dataset: Dataset, *, named: bool) -> Dataset:
    """Remove the features that repeat the labels, the groups or, if `named`, the ids.

    Categories that occur in no row of `dataset` are removed too.
    """
    X, y = dataset.X, dataset.y
    assert isinstance(X, Views)
    originals = [("id", np.array(dataset.items))] if named else []
    if dataset.groups is not None:
        originals.append(("group", dataset.groups))
    if isinstance(y, pd.DataFrame):
        originals += [("label", column.to_numpy()) for _, column in y.items()]
        originals.append(("label", np.unique(y.fillna(-1), axis=0, return_inverse=True)[1].ravel()))
    elif y is not None:
        originals.append(("label", y))

    views, columns = [], {}
    for view in X.names:
        block, names = np.asarray(X[view]), X.columns[view]
        text = levels_of(names)
        is_level = np.isin(np.arange(len(names)), [j for at in text.values() for j in at.values()])
        kept = ~is_level | (block == 1).any(axis=0)
        for role, cells in originals:
            copies = _equal(block, cells)
            # A measurement may well be unique to each row or patient, but hardly to each class.
            if role == "label" and isinstance(y, np.ndarray):
                copies |= _recoded(block, cells)
            copies &= ~is_level
            for levels in text.values():
                copies[list(levels.values())] = _is_text_copy(block, levels, cells)
            if (copies := copies & kept).any():
                found = dict.fromkeys(source_column(names[j]) for j in np.flatnonzero(copies))
                warn(f"View {view!r}: left out {listed(found)}, a copy of the {role}.")
                kept &= ~copies
        if kept.any():
            views.append(view)
            if not kept.all():
                columns[view] = kept
    if not views:
        raise InputError("Every column repeats the label, the id or the group. Add features.")
    return replace(dataset, X=X.select(views, columns=columns))


def _equal(block: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return, per column, whether it holds the numbers in `cells` wherever both are known."""
    values = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=float)[:, None]
    known = ~np.isnan(block) & ~np.isnan(values)
    copies = (known.sum(axis=0) >= MIN_ROWS) & ((block == values) | ~known).all(axis=0)
    for j in np.flatnonzero(copies):
        copies[j] = np.ptp(block[known[:, j], j]) > 0
    return copies


def _recoded(block: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return, per column, whether it is a numeric code for `cells`, or one of their dummies.

    A column that marks one class may be a true trait, so dummies count only as a whole set.
    """
    _, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    copies = np.zeros(block.shape[1], bool)
    if len(cells) < 2 * len(sizes):
        return copies
    by_class, starts = block[np.argsort(codes)], np.cumsum(sizes) - sizes
    low, high = np.fmin.reduceat(by_class, starts), np.fmax.reduceat(by_class, starts)
    enough = (~np.isnan(block)).sum(axis=0) >= max(MIN_ROWS, 2 * len(sizes))
    marked = {}
    for j in np.flatnonzero(enough & ~(high > low).any(axis=0)):
        values = low[~np.isnan(low[:, j]), j]
        copies[j] = len(set(values)) == len(values) > 1
        if np.count_nonzero(values) == 1:
            marked[j] = np.nanargmax(np.abs(low[:, j]))
    if len(set(marked.values())) >= max(len(sizes) - 1, 2):
        copies[list(marked)] = True
    return copies


def _is_text_copy(block: np.ndarray, levels: dict[str, int], cells: np.ndarray) -> bool:
    marks = block[:, list(levels.values())]
    known, codes = ~np.isnan(marks[:, 0]), marks.argmax(axis=1)
    same = (np.array(list(levels))[codes] == cells.astype(str))[known]
    if len(set(codes[known])) > 1 and same.all():
        return True
    return bool(_recoded(np.where(known, codes, np.nan)[:, None], cells)[0])
