"""Read views and labels from the variables of a MATLAB file."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from taxokern._memory import available_memory, require_memory
from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options
from taxokern.datasets.arrays._npz import ID_ARRAYS, dataset_of, stacked
from taxokern.datasets.labels._cells import DEFAULT_LABEL_COLUMN
from taxokern.datasets.tables._layout import check_dropped, pattern_matches, without_dropped
from taxokern.exceptions import InputError
from taxokern.files._internal import checked_csr
from taxokern.views import Views
from taxokern.views._internal import to_dense

_LABEL_NAMES = ("label", "labels", "y", "gt", "gnd", "truth", "truelabel")
_DAMAGE = (io.matlab.MatReadError, LookupError, OSError, TypeError, ValueError, zlib.error)
_SAVE_AGAIN = "Load it in MATLAB or Octave, and save it again with save('data.mat', '-v7')."
_AXES = ("row", "column")

Variables = dict[str, Any]


def read_matlab(paths: Sequence[Path], options: Options) -> Dataset:
    """Read the items of all files as one dataset."""
    files = {path: _load(path) for path in paths}
    headers = [*files.values(), *(table.columns for table in options.label_files)]
    check_dropped([name for header in headers for name in header], options)
    label_files = [without_dropped(table, options) for table in options.label_files]
    parts = [_read(path, variables, options) for path, variables in files.items()]
    return stacked(parts, replace(options, label_files=label_files))


def _read(path: Path, variables: Variables, options: Options) -> tuple[Dataset, bool]:
    """Return the dataset in one file, and whether its items have ids."""
    matches = pattern_matches(list(variables), options.drop)
    dropped = {j for found in matches.values() for j in found}
    variables = dict(pair for j, pair in enumerate(variables.items()) if j not in dropped)
    label = _find_labels(path, variables, options)
    ids = next((name for name in (options.id_column, *ID_ARRAYS) if name in variables), None)
    roles = {"label": label, "id": ids, "groups": options.groups}
    roles |= {n: n for n in options.named if n in variables and 1 in variables[n].shape}
    per_item = {role: variables[name] for role, name in roles.items() if name in variables}
    others = {name: value for name, value in variables.items() if name not in roles.values()}
    blocks = _find_views(path, others, options.columns or {})

    known = {name: variables[name] for name in roles.values() if name in variables}
    n_items = _count_items(path, blocks, known, options)
    axes = _item_axes(path, blocks, n_items, options)
    views = _views(blocks, axes, options.columns or {})
    layout = (f"{name!r} (one {_AXES[axis]} per item)" for name, axis in axes.items())
    labels = f", with the labels in {label!r}" if options.own_labels else ""
    warn(f"{path}: read {count(n_items, 'item')} from {', '.join(layout)}{labels}.")

    arrays = {role: _per_item(value, n_items, axes) for role, value in per_item.items()}
    if "label" in arrays and arrays["label"].shape[1] > 1:
        arrays["concepts"] = np.arange(arrays["label"].shape[1]) + 1
        if 0 not in arrays["label"]:
            arrays["label"] = arrays["label"].clip(0)  # -1 and 1
    return dataset_of(path, views, arrays, replace(options, label_column="label", groups="groups"))


def _load(path: Path) -> Variables:
    """Return the file's arrays by name, with its structs and cell arrays unpacked."""
    with path.open("rb") as file:  # Opened here, as any later OSError means damage.
        try:
            if math.isfinite(available_memory()):
                shapes = (shape for _, shape, kind in io.whosmat(file) if kind != "sparse")
                size = max(8 * sum(map(math.prod, shapes)), path.stat().st_size)
                require_memory(3 * size, f"Reading {path}")  # It is unpacked, and maybe turned.
            content = io.loadmat(file)
            names = [name for name in content if not name.startswith("__")]
            pairs = [pair for name in names for pair in _unpacked(name, content[name])]
        except InputError:
            raise
        except NotImplementedError:
            raise InputError(f"{path} has MATLAB's format 7.3 (HDF5). {_SAVE_AGAIN}") from None
        except _DAMAGE as error:
            raise InputError(f"{path} cannot be read ({error}). {_SAVE_AGAIN}") from None
    if any(isinstance(value, io.matlab.MatlabOpaque) for _, value in pairs):
        warn(
            f"{path}: left out MATLAB objects, such as tables, strings and categoricals. To use "
            "them, convert them with table2array or cellstr, and save the file again."
        )
    return {name: value for name, value in pairs if not isinstance(value, io.matlab.MatlabOpaque)}


def _unpacked(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the arrays in a variable, named as in MATLAB: ``data.X`` or ``X{2}``."""
    if sparse.issparse(value):
        value = sparse.csc_array(value)
        yield name, checked_csr(value.data, value.indices, value.indptr, value.shape[::-1]).T
    elif isinstance(value, io.matlab.MatlabOpaque):
        yield name, value
    elif not isinstance(value, np.ndarray) or not value.size:
        return
    elif value.dtype.names:
        for number, struct in enumerate(value.ravel("F"), 1):
            owner = name if value.size == 1 else f"{name}({number})"
            for field in value.dtype.names:
                yield from _unpacked(f"{owner}.{field}", struct[field])
    elif value.dtype.kind == "U":  # The rows of a character matrix are padded with spaces.
        yield name, np.char.strip(value).reshape(len(value), -1)
    elif value.dtype != object:
        yield name, value
    elif all(map(_is_one_value, value.flat)):
        yield name, np.reshape([_cell_text(cell) for cell in value.flat], value.shape)
    else:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _unpacked(f"{name}{{{number}}}", cell)


def _is_one_value(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and cell.size <= 1 and cell.dtype.kind in "biufU"


def _cell_text(cell: np.ndarray) -> str:
    value = cell.item() if cell.size else ""
    if isinstance(value, str):
        return value.strip()
    return "" if np.isnan(value) else str(value).removesuffix(".0")


def _looks_like_labels(name: str, value: Any) -> bool:
    """Return whether a usual name holds a vector or a 0/1 matrix. `Y` may also be a view."""
    if name.rpartition(".")[2].partition("{")[0].casefold() not in _LABEL_NAMES:
        return False
    values = value.data if sparse.issparse(value) else value
    if value.ndim != 2 or 1 in value.shape:
        return value.ndim == 2
    return values.dtype.kind in "biuf" and {*np.unique(values[~np.isnan(values)])} <= {-1, 0, 1}


def _find_labels(path: Path, variables: Variables, options: Options) -> str | None:
    """Return the name of the labels. A cell array may repeat them for each view."""
    asked = options.label_column
    found = [name for name in variables if asked in (name, name.partition("{")[0])]
    if not found and asked == DEFAULT_LABEL_COLUMN:
        found = [name for name, value in variables.items() if _looks_like_labels(name, value)]
    vectors = [to_dense(variables[name]).squeeze().astype(str) for name in found]
    if found and all(np.array_equal(vector, vectors[0]) for vector in vectors):
        return found[0]
    if not options.own_labels:
        return None
    if found:
        fault = f"has different labels in {listed(found)}. Choose with --label-column"
    else:
        fault = (
            f"has no variable {asked!r}. Its variables are {listed(variables)}. Name the labels "
            "with --label-column, or give a label file with --labels"
        )
    raise InputError(f"{path} {fault}.", option="label_column")


def _find_views(
    path: Path, variables: Variables, trained: Mapping[str, Sequence[str]]
) -> Variables:
    """Return the model's views if the file has them all, or else its matrices of numbers."""
    numbers = {
        name: value
        for name, value in variables.items()
        if value.ndim == 2 and value.dtype.kind != "U" and not _looks_like_labels(name, value)
    }
    if trained and numbers.keys() >= trained.keys():
        blocks = {name: numbers[name] for name in trained}
    else:
        blocks = {name: v for name, v in numbers.items() if min(v.shape) > 1 or name.endswith("}")}
    if not blocks:
        raise InputError(f"{path} has no matrix of features. Save each view as a matrix.")
    if skipped := [name for name in variables if name not in blocks]:
        warn(f"{path}: left out {listed(skipped)}, as only matrices of features are views.")
    if len(blocks) == len(trained) == 1:
        return dict(zip(trained, blocks.values(), strict=True))
    return blocks


def _count_items(path: Path, blocks: Variables, per_item: Variables, options: Options) -> int:
    """Return the one size that all arrays share. Of two, take the rows, unless --transpose."""
    arrays = blocks | per_item
    sizes = set.intersection(*(set(value.shape) for value in arrays.values()))
    if not sizes:
        shapes = ", ".join(f"{name!r} is {value.shape}" for name, value in arrays.items())
        raise InputError(
            f"{path}: the variables do not describe the same items, as {shapes}. Give each of "
            "them one row or column per item, or leave some out with --drop."
        )
    if any(1 in value.shape and max(value.shape) > 1 for value in per_item.values()):
        sizes = sizes - {1} or sizes
    for name, columns in (options.columns or {}).items():
        if name in blocks and len(columns) in blocks[name].shape:
            sizes = sizes & {sum(blocks[name].shape) - len(columns)} or sizes
    if len(sizes) == 1:
        return sizes.pop()
    if not options.transpose:
        warn(f"{path}: the items are taken to be rows. If they are columns, fit with --transpose.")
    return next(iter(blocks.values())).shape[options.transpose]


def _item_axes(path: Path, blocks: Variables, n_items: int, options: Options) -> dict[str, int]:
    """Return the axis of the items in each block. A square one follows all the others."""
    square = [name for name, block in blocks.items() if block.shape == (n_items, n_items)]
    axes = {name: blocks[name].shape.index(n_items) for name in blocks if name not in square}
    usual = set(axes.values())
    for name in square:
        trained = (options.columns or {}).get(name, [""])[0].partition(" ")[0]
        if len(usual) == 1:
            (axes[name],) = usual
        elif trained in _AXES:
            axes[name] = 1 - _AXES.index(trained)
        elif options.transpose:
            axes[name] = 1
        else:
            raise InputError(
                f"{path}: {name!r} is square, so its rows or its columns may be the items. Save "
                "it with one column per item, and fit with --transpose.",
                view=name,
                option="transpose",
            )
    return {name: axes[name] for name in blocks}


def _views(blocks: Variables, axes: dict[str, int], trained: Mapping[str, Sequence[str]]) -> Views:
    """Return the views, with each feature named by its row or column in the training file."""
    blocks = {name: block.T if axes[name] else block for name, block in blocks.items()}
    columns = {}
    for name, block in blocks.items():
        numbers = range(1, block.shape[1] + 1)
        spellings = [[f"{axis} {number}" for number in numbers] for axis in reversed(_AXES)]
        known = list(trained.get(name, ()))
        if known and len(known) != len(numbers):
            message = (
                f"View {name!r} has {len(numbers)} features, but had {len(known)} in training."
            )
            raise InputError(f"{message} Give the same features.", view=name)
        columns[name] = known if known in spellings else spellings[axes[name]]
    return Views(blocks, columns=columns)


def _per_item(value: Any, n_items: int, axes: dict[str, int]) -> np.ndarray:
    """Return labels, ids or groups with one row per item. A square matrix follows the views."""
    by_column = value.shape[0] != n_items or (value.shape[1] == n_items and all(axes.values()))
    return to_dense(value.T if by_column else value)
