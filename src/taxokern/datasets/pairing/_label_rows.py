"""Pair the rows of a label file with images or rows of features."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import Dataset, UnlabelledWarning
from taxokern.datasets._options import Matcher, Options
from taxokern.datasets.images._annotations import Annotations
from taxokern.datasets.images._folders import IMAGE_SUFFIXES
from taxokern.datasets.labels._cells import find_label_column
from taxokern.datasets.pairing import _ids
from taxokern.datasets.pairing._ids import Ids, Kind
from taxokern.datasets.pairing._spelling import respelled
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, unescape_formula

IMAGE_COLUMNS = (
    *("path", "filepath", "file_path", "image_path", "file", "filename", "file_name"),
    *("image", "image_name", "image_id", "item", "id"),
)
_FOLDER_COLUMNS = ("relativepath", "relative_path", "folder", "subfolder", "directory", "dir")
_MAX_FOLDER_GUESSES = 20


@dataclass(frozen=True)
class Pairs:
    """Which rows of a label file describe which items.

    Attributes
    ----------
    columns : list of int
        The columns that name the items, and so hold no labels.
    keys : list
        Per row of the file, a value that is equal for the rows of one item.
    positions : list of int or None
        Per row of the file, the position of the first item that it describes.
    firsts : sequence of int
        Per item, the position of the first item with the same id.
    """

    dataset: Dataset
    table: Table
    columns: list[int]
    keys: list[Hashable]
    positions: list[int | None]
    firsts: Sequence[int]

    def row_of_each_item(self, values: np.ndarray, role: str) -> dict[int, int]:
        """Map each item's position to its first row. Its other rows must have equal `values`."""
        row_of: dict[int, int] = {}
        for row, position in enumerate(self.positions):
            if position is None:
                continue
            first = row_of.setdefault(position, row)
            if first != row and str(values[first].tolist()) != str(values[row].tolist()):
                raise InputError(
                    f"{self.table.path}, rows {self.table.lines[first]} and "
                    f"{self.table.lines[row]} give '{self.dataset.items[position]}' different "
                    f"{role}. Keep one of them."
                )
        return {i: row_of[first] for i, first in enumerate(self.firsts) if first in row_of}


@dataclass(frozen=True)
class _Match:
    """The name in each row of a label file, its item, and the columns that gave the name."""

    columns: list[int]
    names: list[str]
    positions: list[int | None]
    firsts: Sequence[int]


def pair_label_file(
    dataset: Dataset, table: Table, others: Sequence[int], match: Matcher, options: Options
) -> Pairs:
    """Pair the rows of `table` with the items, by one of the columns `others` or by position."""
    if isinstance(match, Ids):
        found = _match_rows(match, table, others, options)
    else:
        found = _match_images(dataset, table, others, match, options)
    _check_matches(dataset, table, found, match, options)

    # Rows that match nothing count too, so that all splits get labels of one form.
    keys: list[Hashable] = [
        name or (row,) if i is None else i
        for row, (i, name) in enumerate(zip(found.positions, found.names, strict=True))
    ]
    if len({*found.firsts}) < len(found.firsts):
        # Two rows for a repeated id may describe two items, so they are not a list of labels.
        keys = list(range(len(keys)))
    how = (
        f"on {listed(table.columns[j] for j in found.columns)}" if found.columns else "by position"
    )
    label = find_label_column(table, options.label_column)
    where = "" if label is None else f"column {table.columns[label]!r} of "
    said = f"Labels: {where}" if options.task == "classification" else "Table: "
    n_paired = len(keys) - found.positions.count(None)
    dataset._notes.append(
        f"{said}{table.path}, joined {how}. {n_paired:,} of its "
        f"{count(len(keys), 'row')} match {len({*found.positions} - {None}):,} of "
        f"{count(len({*found.firsts}), 'id' if isinstance(match, Ids) else 'image')}."
    )
    numbers = [] if isinstance(table, Annotations) else _ids.row_number_columns(table)
    columns = [*found.columns, *(ids.column or 0 for ids in numbers)]
    return Pairs(dataset, table, columns, keys, found.positions, found.firsts)


def label_file_ids(table: Table, others: Collection[int], options: Options) -> list[Ids]:
    """Return the columns among `others` that may hold a label file's ids."""
    if isinstance(table, Annotations):
        return [Ids(table.text(0), Kind.DECLARED, table.path, table.columns[0], 0)]
    skip = {*range(len(table.columns))}.difference(others)
    return _ids.possible_ids(table, options, skip, is_label_file=True)


def _match_rows(own: Ids, table: Table, others: Sequence[int], options: Options) -> _Match:
    """Find the row of features that each row of a label file describes."""
    offered, in_order = label_file_ids(table, others, options), range(len(own.values))
    if isinstance(table, Annotations) and not own.first_row.keys() & offered[0].values:
        stems = Ids(list(map(_stem, own.values)), own.kind, own.source)
        offered = [Ids(list(map(_stem, offered[0].values)), Kind.DECLARED, table.path, "", 0)]
        own = stems
    key = _ids.choose_key([own], offered, options)
    named = [ids for ids in offered if ids.kind and not ids.counts]
    if key is None and not (own.kind >= Kind.NAMED and named):
        _check_same_length(table, len(in_order))
        _ids.warn_of_reordered_rows([own, *offered])
        return _Match([], [""] * len(in_order), list(in_order), in_order)

    ids = key[1] if key else max(named, key=lambda ids: ids.kind)
    columns = [ids.column or 0]
    _ids.warn_of_row_numbers(key or (own, own))
    if own.repeats and own.values == ids.values:
        warn(f"{table.path} repeats the ids as the features do, so rows are paired by position.")
        return _Match(columns, ids.values, list(in_order), in_order)
    values = own.values
    if min(own.kind, ids.kind) > Kind.ROW_NUMBERS:
        sources = own.source, table.path
        alias = dict(respelled(values, ids.values, sources, options.match_ids, (True, False)))
        own.aliases.update(alias)
        values = [alias.get(name, name) for name in values] if alias else values
    first_row = (own if values is own.values else Ids(values, own.kind, own.source)).first_row
    firsts = [first_row.get(name, row) for row, name in enumerate(values)]
    return _Match(columns, ids.values, list(map(first_row.get, ids.values)), firsts)


def _check_same_length(table: Table, n_rows: int) -> None:
    if len(table) != n_rows:
        raise InputError(
            f"{table.path} has {len(table)} rows, but the features have {n_rows}. "
            "Give both a column 'id', or the same rows in the same order."
        )
    warn(f"{table.path} and the features share no column 'id', so rows are paired by position.")


def _match_images(
    dataset: Dataset, table: Table, others: Sequence[int], match: Matcher, options: Options
) -> _Match:
    """Find the image that each row names, in the first likely column that names any."""
    given = table.find(options.id_column) if options.id_column else None
    if given is not None or isinstance(table, Annotations):
        likely = [given or 0]
    else:
        # `predict` writes "item" first, and its "path" is the class's place in the taxonomy.
        usual = [0] if table.columns[0] == "item" and "path" in table.columns else []
        usual += [j for j in map(table.find, IMAGE_COLUMNS) if j is not None]
        offered = sorted(label_file_ids(table, others, options), key=lambda ids: -ids.kind)
        numbers = [ids.column for ids in offered if ids.kind == Kind.ROW_NUMBERS]
        guesses = [j for j in others if j not in numbers][:1]
        guesses += [ids.column for ids in offered if ids.column is not None]
        likely = list(dict.fromkeys(usual + guesses))
    if not likely:
        raise InputError(f"{table.path} needs a column 'file' that names each image.")

    tried = []
    for column in likely:
        found = _named_images(dataset, table, column, others, match, options)
        tried.append(found)
        if any(position is not None for position in found.positions):
            break
    else:
        found = tried[0]
    if given is None and found.columns[0] in (ids.column for ids in _ids.row_number_columns(table)):
        warn(
            f"{table.path}: its row numbers are taken as the images' names. If they are not, add "
            "a column 'file'."
        )

    matched = {*found.positions}
    free = {i: _stem(item) for i, item in enumerate(dataset.items) if i not in matched}
    extra = {r: _stem(found.names[r]) for r, i in enumerate(found.positions) if i is None}
    # Namesakes in different folders cannot be told apart by their names' spelling.
    namesakes = Counter(free.values())
    images = {stem: i for i, stem in free.items() if namesakes[stem] == 1}
    # A name in common tells `respelled` that some rows do match.
    exact, sources = ["/"] * (matched != {None}), ("the images", table.path)
    near = respelled(
        [*images, *exact], [*extra.values(), *exact], sources, options.match_ids, (False, False)
    )
    image_of = {name: images[stem] for stem, name in near}
    for row, name in extra.items():
        found.positions[row] = image_of.get(name)
    return found


def _named_images(
    dataset: Dataset,
    table: Table,
    column: int,
    others: Sequence[int],
    match: Matcher,
    options: Options,
) -> _Match:
    """Match the names in `column`, with the folders from another column if one has them."""
    names = list(map(unescape_formula, table.text(column)))
    usual = [j for j in map(table.find, _FOLDER_COLUMNS) if j is not None]
    if found := _in_folders(dataset, table, column, names, usual, match):
        return found
    try:
        return _Match([column], names, match(table.path, names), range(len(dataset)))
    except InputError:  # A name fits several images, and any column may tell which.
        group = table.find(options.groups) if options.groups else None
        guesses = [*others[:_MAX_FOLDER_GUESSES], *([] if group is None else [group])]
        if found := _in_folders(dataset, table, column, names, guesses, match):
            return found
        raise


def _in_folders(
    dataset: Dataset,
    table: Table,
    column: int,
    names: list[str],
    folders: Sequence[int],
    match: Matcher,
) -> _Match | None:
    """Match `names` below the column among `folders` that finds the most images, if any does."""
    if not folders or all("/" in name or "\\" in name for name in names):
        return None
    parents = {_last_folder(str(Path(item).parent)) for item in dataset.items}
    best, n_best = None, 0
    for j in folders:
        cells = table.text(j)
        if j != column and not parents.isdisjoint(map(_last_folder, {*cells} - {""})):
            paths = [f"{folder}/{name}" for folder, name in zip(cells, names, strict=True)]
            positions = match(table.path, paths)
            if (n_images := len({*positions} - {None})) > n_best:
                best, n_best = _Match([j, column], paths, positions, range(len(dataset))), n_images
    return best


def _last_folder(path: str) -> str:
    return composed(path).replace("\\", "/").rstrip("/").rpartition("/")[2].casefold()


def _stem(name: str) -> str:
    """Return an image's name without the folder and extension, which tables often omit."""
    path = PureWindowsPath(name)  # It splits at either slash.
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def _check_matches(
    dataset: Dataset, table: Table, found: _Match, match: Matcher, options: Options
) -> None:
    """Check that the file has a header and describes some items, and count its other rows."""
    if not found.columns:
        return
    extra = [name for name, i in zip(found.names, found.positions, strict=True) if i is None]
    header, items = table.columns[found.columns[-1]], listed(dataset.items, 3)
    if isinstance(table, Annotations):
        if len(extra) == len(found.names):
            raise InputError(
                f"{table.path} describes {listed(extra, 3)}, but none of the items ({items}). "
                "Give the annotations of these images."
            )
    elif match(table.path, [header]) != [None]:
        raise InputError(f"{table.path} has no header. Add a first line such as 'item,label'.")
    elif len(extra) == len(found.names):
        fix = "Check that the files belong together, and spell the ids alike"
        if not options.id_column and len(table.columns) > 2:
            fix += ", or name another column with --id-column"
        raise InputError(
            f"{table.path}: no name in column {header!r} ({listed(extra, 3)}) is among the items "
            f"({items}). {fix}.",
            option="id_column",
        )
    if extra and options.split is None:  # Rows of other splits are expected.
        warn(f"{table.path}: left out {len(extra)} rows that name no item: {listed(extra, 3)}.")


def warn_of_lacking(dataset: Dataset, matched: Collection[int], source: object) -> None:
    """Name the items whose positions are not among `matched`, as `source` has no row for them."""
    if lacking := [item for i, item in enumerate(dataset.items) if i not in matched]:
        message = f"Left out {len(lacking)} items without a row in {source}: {listed(lacking, 3)}."
        warn(message, UnlabelledWarning)
