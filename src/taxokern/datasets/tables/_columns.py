"""Turn a table's columns into features: numbers as they are, and a 0/1 column per text level."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from scipy import sparse

from taxokern._memory import require_memory
from taxokern._messages import listed, warn
from taxokern.datasets.labels._cells import MIN_ROWS
from taxokern.datasets.pairing._ids import ID_LIKE
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number, is_word, warn_of_twins
from taxokern.views._internal import Block, level_name, levels_of, source_column, warn_of_unseen

# Up to this many distinct numbers may be codes, such as grades. More are measurements.
_MAX_CODES = 10
_MIN_IDS = 5
# A block is sparse if its levels make it wider than both of these.
_MAX_DENSE_FEATURES, _MAX_FEATURES_PER_COLUMN = 256, 8
_SPARSE_BYTES_PER_CELL = 56  # while a sparse block is made
_UNSEEN, _MISSING = -1, -2
# A number with a bound, a currency, thousands separators or a unit.
_QUANTITY = re.compile(r"[<>≤≥~=$€£ ]*[+-]?[.,]?\d[\d.,'\s]*\D{0,8}")

Features = tuple[Block, list[str]]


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
        if _are_ids(counts := category_counts(table, j), training):
            unique.append(j)
        else:
            levels[j] = sorted(counts)
    if training:
        _warn_of_text(table, levels, unique)
    return _encoded(table, sorted({*columns} - {*unique}), levels)


def category_counts(table: Table, column: int) -> Counter[str]:
    """Count the levels of a text column. Numbers with a stray word are an error."""
    counts = Counter(table.text(column))
    for cell in [*filter(table.is_missing, counts)]:
        del counts[cell]
    if _are_measurements(counts):
        raise _word_among_numbers(table, column)
    return counts


def _features_as_in_training(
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
        unseen = (cell for cell in {*table.text(j)} - {*known} if not table.is_missing(cell))
        warn_of_unseen(view, table.columns[j], sorted(unseen))
    return _encoded(table, columns, levels)


def placed(values: Block, rows: Sequence[int] | np.ndarray, n_rows: int) -> Block:
    """Return a block of `n_rows` with `values` at `rows`. The caller marks the others absent."""
    if len(rows) == n_rows and (np.diff(rows) == 1).all():
        return values
    if isinstance(values, np.ndarray):
        block = np.full((n_rows, values.shape[1]), np.nan, np.result_type(values, np.float32))
        block[rows] = values
        return block
    moves = np.ones(len(rows)), (rows, np.arange(len(rows)))
    return sparse.csr_array(moves, shape=(n_rows, len(rows))) @ values


class TrainedFeatures:
    """Gives each of a model's views its block: from a table, or for rows that all lack it."""

    def read(
        self,
        view: str,
        table: Table,
        trained: Sequence[str],
        candidates: Sequence[int],
        label: int | None,
    ) -> Features:
        return _features_as_in_training(view, table, trained, candidates, label)

    def absent(self, view: str, n_rows: int, trained: Sequence[str]) -> Features:
        shape = n_rows, len(trained)
        is_sparse = _is_sparse(len(trained), len({*map(source_column, trained)}))
        return sparse.csr_array(shape) if is_sparse else np.full(shape, np.nan), list(trained)


def _is_sparse(n_features: int, n_columns: int) -> bool:
    """Return whether a table's columns have so many levels that most features are 0."""
    return n_features > max(_MAX_DENSE_FEATURES, _MAX_FEATURES_PER_COLUMN * n_columns)


def _encoded(table: Table, columns: Sequence[int], levels: Mapping[int, list[str]]) -> Features:
    numeric = [j for j in columns if j not in levels]
    numbers = table.numbers(numeric) if numeric else np.empty((len(table), 0))
    if not levels:
        return numbers, [table.columns[j] for j in columns]
    names: list[str] = []
    for j in columns:
        name = table.columns[j]
        names += [level_name(name, level) for level in levels[j]] if j in levels else [name]
    widths = np.array([len(levels[j]) if j in levels else 1 for j in columns])
    starts, is_text = np.cumsum(widths) - widths, np.array([j in levels for j in columns])
    codes = np.column_stack([_level_codes(table, j, levels[j]) for j in columns if j in levels])
    # Each cell sets one feature: to its number, or to 1 for its level. Missing text is NaN.
    positions = starts[is_text] + codes.clip(0)
    values, step = np.where(codes == _MISSING, np.nan, codes != _UNSEEN), f"Reading {table.path}"
    if _is_sparse(len(names), len(columns)):
        require_memory(_SPARSE_BYTES_PER_CELL * len(table) * len(columns), step)
        all_positions = np.tile(starts.astype(np.int32), (len(table), 1))
        all_values = np.empty(all_positions.shape)
        all_positions[:, is_text] = positions
        all_values[:, is_text], all_values[:, ~is_text] = values, numbers
        return _spread(all_values, all_positions, widths, len(names)), names
    require_memory(numbers.nbytes + numbers.itemsize * len(table) * len(names), step)
    block = np.zeros((len(table), len(names)), numbers.dtype)
    block[:, starts[~is_text]] = numbers
    cells = _spread(values, positions, widths[is_text], len(names)).tocoo()
    block[cells.row, cells.col] = cells.data
    return block, names


def _level_codes(table: Table, column: int, levels: list[str]) -> np.ndarray:
    """Return the position of each cell among `levels`, or else `_MISSING` or `_UNSEEN`."""
    cells, codes = table.text(column), {level: code for code, level in enumerate(levels)}
    for cell in set(cells).difference(codes):
        codes[cell] = _MISSING if table.is_missing(cell) else _UNSEEN
    return np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))


def _spread(
    values: np.ndarray, positions: np.ndarray, widths: np.ndarray, n_features: int
) -> sparse.csr_array:
    """Put each value at its position in the row. NaN fills all `widths` features of its column."""
    counts = np.where(np.isnan(values), widths, values != 0)
    starts = np.r_[0, counts.sum(axis=1).cumsum()]
    counts = counts.ravel()
    indices = np.repeat(positions.ravel() - (counts.cumsum() - counts), counts)
    indices += np.arange(len(indices))
    shape = len(values), n_features
    return sparse.csr_array((np.repeat(values.ravel(), counts), indices, starts), shape=shape)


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
        f"Write it without bounds, units or thousands separators, empty the cell, or {fix}. "
        f"If it means missing, add --na-values {cell!r}."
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
