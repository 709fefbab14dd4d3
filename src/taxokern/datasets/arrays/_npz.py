"""Read and write views as an ``.npz`` archive of plain arrays. Nothing is ever pickled."""

import json
import math
import os
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from taxokern._memory import require_memory
from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset, Labels, PairedTable, row_numbers, stack_labels
from taxokern.datasets._options import Options
from taxokern.datasets._select import select_rows
from taxokern.datasets.labels._cells import check_not_measurements, parse_groups
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    DAMAGE,
    Table,
    atomic_write,
    checked_csr,
    float_type,
    read_array,
    read_header,
    unpacked_size,
)
from taxokern.views import Views

# Sparse views, masks of absent rows and hints are stored under names with this prefix.
_PREFIX = "taxokern/"
_LAYOUT = f"{_PREFIX}layout"
_HINTS = ("kernels", "scales", "products", "families", "columns")
_CSR_PARTS = ("data", "indices", "indptr")
# The zip comment, which NumPy ignores, holds this and then the fingerprint of the codebooks.
_FINGERPRINT = b"taxokern codebooks "
# What the arrays of a faulty archive raise when they are put together as its layout says.
_LAYOUT_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_CHUNK_VALUES = 2**20
ID_ARRAYS = ("item", "id")
_RESERVED = ("label", "concepts", *ID_ARRAYS)


def write_npz(
    path: str | os.PathLike[str],
    views: Views,
    items: Sequence[str],
    y: Labels | None,
    groups: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write an archive from which `read_dataset` returns the same views, items and labels."""
    arrays = {**(groups or {}), "item": np.array(items, dtype=str)}
    if isinstance(y, pd.DataFrame):
        arrays |= {"label": y.to_numpy(float), "concepts": np.array(y.columns, dtype=str)}
    elif y is not None:
        arrays["label"] = np.array(y, dtype=str)
    for name, block in views.blocks.items():
        if name in _RESERVED or name in arrays or name.startswith(_PREFIX):
            raise InputError(f"{path}: a view cannot be stored as {name!r}. Rename it.", view=name)
        if isinstance(block, np.ndarray):
            arrays[name] = block
        else:
            arrays |= {f"{_PREFIX}{part}/{name}": getattr(block, part) for part in _CSR_PARTS}
    arrays |= {f"{_PREFIX}absent/{name}": mask for name, mask in views.absent.items()}
    layout = {hint: getattr(views, hint) for hint in _HINTS}
    layout["shapes"] = {name: block.shape for name, block in views.blocks.items()}
    arrays[_LAYOUT] = np.array(json.dumps(layout))

    # As numpy.savez_compressed does, but several times faster, and a view may be called "file".
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        if views.fingerprint:
            archive.comment = _FINGERPRINT + views.fingerprint.encode()
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archives(paths: Sequence[Path], options: Options) -> Dataset:
    """Read the rows of all archives as one dataset."""
    return stacked([read_npz(path, options) for path in paths], options)


def stacked(files: Sequence[tuple[Dataset, bool]], options: Options) -> Dataset:
    """Return the chosen rows of all files, given each one's dataset and whether it has ids."""
    parts, named = zip(*files, strict=True)
    dataset = parts[0]
    if len(parts) > 1:
        groups = [part.groups for part in parts if part.groups is not None]
        dataset = Dataset(
            [item for part in parts for item in part.items],
            Views.concatenate([part.X for part in parts]),
            stack_labels([part.y for part in parts]),
            np.concatenate(groups) if len(groups) == len(parts) else None,
        )
        start = 0
        for part in parts:
            margins = start, len(dataset) - (start := start + len(part))
            for each in part._tables:
                rows = np.pad(each.rows, margins, constant_values=-1)
                dataset._tables.append(each._replace(rows=rows))
    return select_rows(dataset, all(named), options)


def read_npz(
    path: Path, options: Options, arrays: dict[str, np.ndarray] | None = None
) -> tuple[Dataset, bool]:
    """Return the dataset in an archive, or in `arrays` from it, and whether its rows have ids."""
    arrays = _load_arrays(path) if arrays is None else arrays
    label_column, groups, labelled = options.label_column, options.groups, options.own_labels
    if labelled and label_column not in arrays:
        raise InputError(
            f"{path} has no array {label_column!r}. Its arrays are {listed(arrays)}. "
            "Name the labels with --label-column, or give a label file with --labels.",
            option="label_column",
        )
    lacking = [name for name in options.outcomes if name not in _columns(arrays, options)]
    if lacking and options.labelled and not options.label_files:
        raise InputError(
            f"{path} has no array {lacking[0]!r} with one number per row. Its arrays are "
            f"{listed(arrays)}. Save each outcome as an array of its own, or give a table of them "
            "with --labels."
        )
    try:
        if _LAYOUT in arrays:
            views = _stored_views(arrays)
        else:
            views = _plain_views(
                path, arrays, {*_RESERVED, label_column, groups, *_columns(arrays, options)}
            )
    except _LAYOUT_ERRORS as error:
        raise InputError(f"{path} does not hold valid views. {error}") from None
    with zipfile.ZipFile(path) as archive:
        if archive.comment.startswith(_FINGERPRINT):
            views.fingerprint = archive.comment.removeprefix(_FINGERPRINT).decode(errors="replace")
    return dataset_of(path, views, arrays, options)


def dataset_of(
    path: Path, views: Views, arrays: Mapping[str, np.ndarray], options: Options
) -> tuple[Dataset, bool]:
    """Return `views` with the ids, labels and groups in `arrays`, and whether there are ids."""
    label_column, groups = options.label_column, options.groups

    def per_row(name: str) -> np.ndarray:
        if arrays[name].shape[:1] != (len(views),):
            raise InputError(
                f"{path}: {name!r} has shape {arrays[name].shape}, but the views have "
                f"{len(views)} rows. Give it one entry per row."
            )
        return arrays[name]

    key = next((name for name in ID_ARRAYS if name in arrays), None)
    items = _text(path, key, per_row(key)) if key else row_numbers(len(views))
    dataset = Dataset(items, views)
    if options.own_labels:
        dataset.y = _labels(path, label_column, per_row(label_column), arrays.get("concepts"))
    if groups and groups in arrays:
        dataset.groups = parse_groups(path, items, _text(path, groups, per_row(groups)))
    if columns := _columns(arrays, options):
        table = Table.from_text(path, {name: _text(path, name, per_row(name)) for name in columns})
        table = replace(table, na_values=options.na_values)
        dataset._tables.append(PairedTable(table, np.arange(len(views)), list(arrays)))
    return dataset, key is not None


def _columns(arrays: Mapping[str, np.ndarray], options: Options) -> list[str]:
    """Return the arrays that hold an outcome, a single covariate or the folds."""
    found = [name for name in options.named if name in arrays]
    return [name for name in found if arrays[name].shape[1:] in ((), (1,))]


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return all arrays of an archive, by name."""
    arrays: dict[str, np.ndarray] = {}
    file = path.open("rb")  # Opened here, as any later OSError means damage.
    try:
        with file, zipfile.ZipFile(file) as archive:
            unpacked_size(archive, path)
            for name in archive.namelist():
                with archive.open(name) as member:
                    size, held = (
                        archive.getinfo(name).file_size,
                        sum(a.nbytes for a in arrays.values()),
                    )
                    arrays[name.removesuffix(".npy")] = _read_member(path, member, size, held)
    except (*DAMAGE, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged or not an .npz archive ({error}). Write it with numpy.savez."
        ) from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{path}: {name!r} is not a plain array ({error}). Pickled objects can run code and "
            "are never loaded. Save text with .astype(str), and features as dense arrays."
        ) from None
    return arrays


def _read_member(path: Path, member: IO[bytes], size: int, held: int) -> np.ndarray:
    """Read an array beside `held` bytes of others. Many floats become float32 on the way."""
    shape, by_column, stored = read_header(member)
    n_values, step = math.prod(shape), f"Reading {path}"
    converts = stored.kind == "f" and len(shape) == 2 and n_values * stored.itemsize <= size
    if not converts or float_type(path, n_values, is_double=stored.itemsize > 4) == np.float64:
        require_memory(held + size, step)
        member.seek(0)
        return read_array(member, size)
    require_memory(held + 4 * n_values, step)
    values = np.empty(n_values, np.float32)
    for part in np.array_split(values, 1 + n_values // _CHUNK_VALUES):
        if len(data := member.read(len(part) * stored.itemsize)) < len(part) * stored.itemsize:
            raise EOFError("an array ends early")
        with np.errstate(over="ignore"):  # The fit refuses an infinity, and says where it is.
            part[:] = np.frombuffer(data, stored)
    return values.reshape(shape, order="F" if by_column else "C")


def _plain_views(path: Path, arrays: dict[str, np.ndarray], reserved: set[str | None]) -> Views:
    rest = [name for name in arrays if name not in reserved]
    blocks = {name: arrays[name] for name in rest if arrays[name].ndim >= 2}
    if not blocks:
        raise InputError("Save each view as an array of shape (n_rows, n_columns).")
    if skipped := [name for name in rest if name not in blocks]:
        warn(f"{path}: left out {listed(skipped)}, as a view must have two dimensions.")
    return Views(blocks)


def _stored_views(arrays: dict[str, np.ndarray]) -> Views:
    layout = json.loads(arrays[_LAYOUT].item())
    blocks: dict[str, Any] = {}
    for name, shape in layout["shapes"].items():
        if name in arrays:
            blocks[name] = arrays[name]
        else:
            data, indices, indptr = (arrays[f"{_PREFIX}{part}/{name}"] for part in _CSR_PARTS)
            blocks[name] = checked_csr(data, indices, indptr, shape)
    masks = {name: arrays.get(f"{_PREFIX}absent/{name}") for name in blocks}
    absent = {name: mask for name, mask in masks.items() if mask is not None}
    return Views(blocks, absent=absent, **{hint: layout[hint] for hint in _HINTS})


def _labels(path: Path, name: str, array: np.ndarray, concepts: np.ndarray | None) -> Labels:
    if array.ndim != 2 or (array.shape[1] == 1 and concepts is None):
        cells = _text(path, name, array)
        check_not_measurements(path, Counter(cells))
        return np.array(cells, dtype=str)
    if array.dtype.kind not in "biuf" or not np.isin(array[~np.isnan(array)], (0, 1)).all():
        raise InputError(
            f"{path}: as a matrix, {name!r} must hold 0, 1 or NaN (unknown) only. Save each "
            "measurement as an array of its own, and add --task regression."
        )
    names = _text(path, "concepts", np.arange(array.shape[1]) if concepts is None else concepts)
    if not len(set(names)) == len(names) == array.shape[1]:
        raise InputError(f"{path}: 'concepts' must hold {array.shape[1]} different names.")
    return pd.DataFrame(array.astype(float), columns=names)


def _text(path: Path, name: str, array: np.ndarray) -> list[str]:
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"{path}: {name!r} must have one dimension, not shape {array.shape}.")
    values = array.ravel().tolist()
    if array.dtype.kind == "f":  # Whole numbers are often stored as floats: 3.0 is class "3".
        return ["" if np.isnan(value) else str(value).removesuffix(".0") for value in values]
    return [v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v) for v in values]


class _Member:
    """An array in an archive, whose rows are read in order."""

    def __init__(self, file: IO[bytes], files: ExitStack) -> None:
        self.shape, self._by_column, self._dtype = read_header(file)
        self._file, self._done = file, 0
        if self._by_column:  # As pandas gives it. Compressed data does not allow seeking.
            self._file = files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            shutil.copyfileobj(file, self._file)

    def next_rows(self, n_rows: int) -> np.ndarray:
        length, *rest = self.shape or (1,)
        n_rows, size = min(n_rows, length - self._done), self._dtype.itemsize
        if self._by_column:
            data = bytearray()
            for column in range(math.prod(rest)):
                self._file.seek((column * length + self._done) * size)
                data += self._file.read(n_rows * size)
        else:
            data = bytearray(self._file.read(n_rows * math.prod(rest) * size))
        self._done += n_rows
        values = np.frombuffer(data, self._dtype)  # refuses pickled objects
        return values.reshape((n_rows, *rest), order="F" if self._by_column else "C")


def archive_batches(path: Path, n_rows: int) -> Iterator[dict[str, np.ndarray]]:
    """Yield, for each batch, the arrays of an archive that has only that batch's rows."""
    started = False
    try:
        with ExitStack() as files:
            archive = files.enter_context(zipfile.ZipFile(path))
            members = {
                name.removesuffix(".npy"): _Member(files.enter_context(archive.open(name)), files)
                for name in archive.namelist()
            }
            for part in _batches(members, n_rows):
                started = True
                yield part
    except (*DAMAGE, *_LAYOUT_ERRORS, OSError) as error:
        if started:
            raise InputError(f"{path} is damaged ({error}). Write it with numpy.savez.") from None
    if not started:
        yield _load_arrays(path)  # It fits in one batch, or is faulty and this says how.


def _batches(members: dict[str, _Member], n_rows: int) -> Iterator[dict[str, np.ndarray]]:
    layout = json.loads(members.pop(_LAYOUT).next_rows(1).item()) if _LAYOUT in members else {}
    shapes = layout.get("shapes", {})
    sparse = [view for view in shapes if view not in members]
    views = [member.shape for member in members.values() if len(member.shape) > 1]
    ids = [members[name].shape for name in ID_ARRAYS if name in members]
    (length,) = {shape[0] for shape in [*views, *shapes.values(), *ids] if shape}
    if length <= n_rows:
        return
    ends = {view: members[f"{_PREFIX}indptr/{view}"].next_rows(1) for view in sparse}
    for start in range(0, length, n_rows):
        size, part = min(n_rows, length - start), {}
        for view in sparse:
            pointers = np.r_[ends[view], members[f"{_PREFIX}indptr/{view}"].next_rows(size)]
            ends[view], part[f"{_PREFIX}indptr/{view}"] = pointers[-1:], pointers - pointers[0]
            for name in (f"{_PREFIX}data/{view}", f"{_PREFIX}indices/{view}"):
                part[name] = members[name].next_rows(int(pointers[-1] - pointers[0]))
        if layout:
            cut = {view: (size, width) for view, (_, width) in shapes.items()}
            part[_LAYOUT] = np.array(json.dumps(layout | {"shapes": cut}))
        yield part | {name: m.next_rows(size) for name, m in members.items() if name not in part}
