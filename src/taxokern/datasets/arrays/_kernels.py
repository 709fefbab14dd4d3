"""Read precomputed kernels as views with one column per training row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset, row_numbers
from taxokern.datasets._options import Options, Source, name_and_path
from taxokern.datasets._select import select_rows
from taxokern.datasets.arrays._npz import read_npz
from taxokern.datasets.pairing._ids import find_ids
from taxokern.datasets.pairing._named_columns import with_folds
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, table_name
from taxokern.views import Views
from taxokern.views._internal import as_block

_SQUARE = "Give each item both a row and a column, or leave --precomputed out for features."


@dataclass(frozen=True)
class _Kernel:
    source: str  # for messages
    values: np.ndarray
    rows: list[str] | None = None
    columns: list[str] | None = None


def read_training_kernels(sources: Sequence[Source], options: Options) -> tuple[Dataset, list[str]]:
    """Return square kernels of the chosen, labelled rows, and the ids of all rows in the files."""
    kernels, rows = _read(sources, options)
    for name, kernel in kernels.items():
        if kernel.columns is None and kernel.values.shape[1] != len(kernel.values):
            raise InputError(f"{kernel.source} has shape {kernel.values.shape}. {_SQUARE}")
        if kernel.columns is not None and (odd := {*kernel.columns} ^ {*(kernel.rows or [])}):
            raise InputError(
                f"{kernel.source} has {listed(sorted(odd), 3)} on one axis only, but a kernel has "
                f"the same ids in its header and its first column. {_SQUARE}"
            )
        kernels[name] = replace(kernel, columns=kernel.columns or kernel.rows or rows.items)
    dataset = _chosen_rows(kernels, rows, options)
    if options.groups and dataset.groups is None:
        raise InputError(
            f"--groups: neither --labels nor an .npz gives {options.groups!r}.", option="groups"
        )
    dataset.X = _views(kernels, rows.items, dataset.items, dataset.items)
    return with_folds(dataset, options), rows.items


def read_new_kernels(sources: Sequence[Source], options: Options, known: list[str]) -> Dataset:
    """Read kernels between new rows and the training rows, which `options.columns` lists.

    `known` lists all ids of the training kernels, including the rows that the fit left out.
    """
    assert options.columns
    kernels, rows = _read(sources, options)
    kernels = _for_model(kernels, options.columns)
    training = list(next(iter(options.columns.values())))
    for name, kernel in kernels.items():
        kernels[name] = replace(kernel, columns=_column_ids(kernel, training, known))
    dataset = _chosen_rows(kernels, rows, options)
    has_ids = any(kernel.rows or len(rows) == len(known) for kernel in kernels.values())
    if options.labelled and has_ids and (seen := {*dataset.items} & {*training}):
        warn(
            f"{len(seen)} of the {len(dataset)} rows have the id or number of a training row. "
            "If they are those rows, the scores are too high: list the others with --split."
        )
    dataset.X = _views(kernels, rows.items, dataset.items, training)
    return dataset


def _read(sources: Sequence[Source], options: Options) -> tuple[dict[str, _Kernel], Dataset]:
    """Return the kernels by name, and the rows that all of them have."""
    kernels: dict[str, _Kernel] = {}
    for name, path in map(name_and_path, sources):
        if path.is_dir() or path.suffix.lower() == ".mat":
            what = "a folder" if path.is_dir() else "a MATLAB file"
            raise InputError(f"{path} is {what}. Give kernels as tables, .npy or .npz files.")
        if path.suffix.lower() == ".npz":
            if name or len(sources) > 1:
                raise InputError(f"{path} names its own kernels. Give it alone and without NAME=.")
            return _read_npz(path, options)
        if (name := composed(name or table_name(path))) in kernels:
            raise InputError(f"Two files would be the kernel {name!r}. Write one as name={path}.")
        kernels[name] = (
            _read_npy(path) if path.suffix.lower() == ".npy" else _read_table(path, options)
        )
    return _match_rows(kernels)


def _read_npz(path: Path, options: Options) -> tuple[dict[str, _Kernel], Dataset]:
    rows, named = read_npz(path, options)
    X, ids = rows.X, _check_distinct(path, rows.items) if named else None
    assert isinstance(X, Views)
    kernels = {
        name: _Kernel(f"{name!r} in {path}", block, ids, X.columns.get(name))
        for name, block in X.blocks.items()
        if isinstance(block, np.ndarray)
    }
    if len(kernels) < len(X.names):
        raise InputError(f"{path} holds sparse features, not precomputed kernels.")
    return kernels, replace(rows, X=_placeholder(len(rows)))


def _read_npy(path: Path) -> _Kernel:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (SyntaxError, TokenError, ValueError) as error:
        raise InputError(
            f"{path} is not a plain array of numbers ({error}). Write it with numpy.save."
        ) from None
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"{path} has shape {values.shape}, but a kernel has shape (n_rows, n_training_rows). "
            "Save each kernel as a file of its own, or as one array of an .npz."
        )
    return _Kernel(str(path), np.asarray(as_block(str(path), values)))


def _read_table(path: Path, options: Options) -> _Kernel:
    table = options.read_table(path)
    if table.headerless:
        raise InputError(
            f"{path} has no header. Give a kernel's rows and columns their ids, or save it as .npy."
        )
    key = find_ids(table, options.id_column) or 0
    others = [j for j in range(len(table.columns)) if j != key]
    if not others:
        raise InputError(f"{path} has one column. Split its cells by commas or tabs.")
    if (label := table.find(options.label_column)) and table.text_columns([label]):
        raise InputError(
            f"{path} has a column {table.columns[label]!r}, as features do. A precomputed kernel "
            "has only a column of ids and one for each training row. Give labels with --labels."
        )
    values, rows = table.numbers(others), _check_distinct(path, table.text(key))
    columns = _check_distinct(path, [table.columns[j] for j in others])
    return _Kernel(str(path), values, rows, columns)


def _check_distinct(path: Path, ids: list[str]) -> list[str]:
    if faulty := [name for name, count in Counter(ids).items() if count > 1 or not name]:
        raise InputError(
            f"{path}: the id {faulty[0]!r} is empty or used twice. Give every row and column of a "
            "kernel its own id, or save a kernel without ids as .npy."
        )
    return ids


def _match_rows(kernels: dict[str, _Kernel]) -> tuple[dict[str, _Kernel], Dataset]:
    """Match the kernels' rows by id. Arrays take the tables' ids, which must be in one order."""
    orders = [kernel.rows for kernel in kernels.values() if kernel.rows]
    first = min(kernels.values(), key=lambda kernel: kernel.rows is None)
    for name, kernel in kernels.items():
        if kernel.rows is not None:
            continue
        if len(kernel.values) != len(first.values):
            raise InputError(
                f"{kernel.source} has {len(kernel.values)} rows, but {first.source} has "
                f"{len(first.values)}. Without ids, kernels need the same rows in one order."
            )
        if any(order != first.rows for order in orders):
            raise InputError(
                f"{kernel.source} has no ids, and the tables list theirs in different orders. "
                "Save it as a table with ids."
            )
        if orders:
            warn(f"{kernel.source} has no ids, so its rows are those of {first.source} in order.")
            kernels[name] = replace(kernel, rows=first.rows)
    items = first.rows or row_numbers(len(first.values))
    if orders:
        shared = set(items).intersection(*orders)
        if not shared:
            sources = listed(kernel.source for kernel in kernels.values())
            raise InputError(f"No row's id is in all of {sources}. Spell the ids alike.")
        if lacking := sorted(set(items).union(*orders) - shared):
            warn(f"Left out {len(lacking)} ids that some kernels lack: {listed(lacking, 3)}.")
        items = [item for item in items if item in shared]
    return kernels, Dataset(items, _placeholder(len(items)))


def _placeholder(n_rows: int) -> Views:
    """Return a stand-in for the kernels while rows are chosen, so that they are copied once."""
    return Views({"kernels": np.zeros((n_rows, 1))})


def _chosen_rows(kernels: Mapping[str, _Kernel], rows: Dataset, options: Options) -> Dataset:
    if options.own_labels and rows.y is None:
        raise InputError(
            "Kernels hold no labels. Give a label file with --labels.", option="labels"
        )
    named = any(kernel.rows for kernel in kernels.values())
    return select_rows(rows, named, options)


def _for_model(kernels: dict[str, _Kernel], names: Mapping[str, object]) -> dict[str, _Kernel]:
    if len(kernels) == len(names) == 1:
        return dict(zip(names, kernels.values(), strict=True))
    if missing := [name for name in names if name not in kernels]:
        raise InputError(
            f"The model was fitted on the precomputed kernels {listed(names)}, but was given "
            f"{listed(kernels)}. Give each of them, as in {missing[0]}=FILE."
        )
    if extra := [name for name in kernels if name not in names]:
        warn(f"Ignored {listed(extra)}, as the model has no such kernel.")
    return {name: kernels[name] for name in names}


def _column_ids(kernel: _Kernel, training: list[str], known: list[str]) -> list[str]:
    (height, width), needed = kernel.values.shape, set(training)
    has_training_rows = needed.issubset(kernel.rows or [])
    if kernel.columns is not None:
        if not (missing := needed.difference(kernel.columns)):
            return kernel.columns
        fault = f"has no column for the training rows {listed(sorted(missing), 3)}"
    else:
        if kernel.rows and has_training_rows and height == width:
            return kernel.rows
        for ids in (training, known):
            if width == len(ids):
                return ids
        fault = f"has {width} columns, but the model has {len(training)} training rows"
    is_transposed = has_training_rows or height == len(training)
    raise InputError(
        f"{kernel.source} {fault}. This model takes precomputed kernels, with a row for each new "
        f"row and a column for each training row.{' Is it transposed?' * is_transposed}"
    )


def _views(
    kernels: Mapping[str, _Kernel], items: list[str], rows: list[str], columns: list[str]
) -> Views:
    """Select `rows` and `columns` of each kernel. A kernel without ids has the rows `items`."""
    blocks = {}
    for name, kernel in kernels.items():
        assert kernel.columns is not None
        chosen = np.ix_(_positions(rows, kernel.rows or items), _positions(columns, kernel.columns))
        blocks[name] = kernel.values[chosen]
        if len(faults := np.argwhere(~np.isfinite(blocks[name]))):
            raise InputError(
                f"{kernel.source} has no finite number in row {rows[faults[0, 0]]!r}, column "
                f"{columns[faults[0, 1]]!r}. Fill in every cell, or leave rows out with --split.",
                view=name,
            )
    return Views(blocks, columns=dict.fromkeys(blocks, columns))


def _positions(ids: list[str], among: list[str]) -> np.ndarray:
    position = {name: index for index, name in enumerate(among)}
    return np.array([position[name] for name in ids], dtype=np.intp)
