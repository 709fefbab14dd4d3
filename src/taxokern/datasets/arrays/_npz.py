"""Read and write views as an ``.npz`` archive of plain arrays. Nothing is ever pickled."""

import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, Labels, notify
from taxokern.datasets.labels._cells import parse_groups, reject_measurements
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    DAMAGE,
    TooLargeError,
    atomic_write,
    checked_csr,
    read_array,
    unpacked_size,
)
from taxokern.views import Views

# Hints, absent rows and the parts of sparse blocks are stored under names with this prefix.
OURS = "taxokern/"
LAYOUT = f"{OURS}layout"
_HINTS = ("kernels", "scales", "products", "families", "columns")
_CSR_PARTS = ("data", "indices", "indptr")
# The zip comment, which NumPy ignores, holds this and then the fingerprint of the codebooks.
_FINGERPRINT = b"taxokern codebooks "
_RESERVED = ("label", "concepts", "item", "id")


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
        if name in _RESERVED or name in arrays or name.startswith(OURS):
            raise InputError(f"{path}: a view cannot be stored as {name!r}. Rename it.", view=name)
        if isinstance(block, np.ndarray):
            arrays[name] = block
        else:
            arrays |= {f"{OURS}{part}/{name}": getattr(block, part) for part in _CSR_PARTS}
    arrays |= {f"{OURS}absent/{name}": mask for name, mask in views.absent.items()}
    layout = {hint: getattr(views, hint) for hint in _HINTS}
    layout["shapes"] = {name: block.shape for name, block in views.blocks.items()}
    arrays[LAYOUT] = np.array(json.dumps(layout))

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


def read_npz(
    path: Path, *, label_column: str, groups: str | None, labelled: bool
) -> tuple[Dataset, bool]:
    """Return an archive's dataset, with labels if `labelled`, and whether its rows have ids."""
    return dataset_in(path, load_arrays(path), label_column, groups, labelled=labelled)


def dataset_in(
    path: Path,
    arrays: dict[str, np.ndarray],
    label_column: str,
    groups: str | None,
    *,
    labelled: bool,
) -> tuple[Dataset, bool]:
    """Return what `read_npz` does, for arrays that were already loaded from `path`."""
    if labelled and label_column not in arrays:
        raise InputError(
            f"{path} has no array {label_column!r}. Its arrays are {listed(arrays)}. "
            "Name the labels with --label-column, or give a file of them with --labels.",
            option="label_column",
        )
    try:
        if LAYOUT in arrays:
            views = _stored_views(arrays)
        else:
            views = _plain_views(path, arrays, {*_RESERVED, label_column, groups})
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold valid views. {error}") from None
    views.fingerprint = _fingerprint(path)

    def per_row(name: str) -> np.ndarray:
        if arrays[name].shape[:1] != (len(views),):
            raise InputError(
                f"{path}: {name!r} has shape {arrays[name].shape}, but the views have "
                f"{len(views)} rows. Give it one entry per row."
            )
        return arrays[name]

    key = next((name for name in ("item", "id") if name in arrays), None)
    items = _text(path, key, per_row(key)) if key else [str(i + 1) for i in range(len(views))]
    dataset = Dataset(items, views)
    if labelled:
        dataset.y = _labels(path, label_column, per_row(label_column), arrays.get("concepts"))
    if groups and groups in arrays:
        dataset.groups = parse_groups(path, items, _text(path, groups, per_row(groups)))
    return dataset, key is not None


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return all arrays of an archive, by name."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_size(archive, path)
            for name in archive.namelist():
                with archive.open(name) as member:
                    array = read_array(member, archive.getinfo(name).file_size)
                arrays[name.removesuffix(".npy")] = array
    except (*DAMAGE, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged or not an .npz archive ({error}). Write it with numpy.savez."
        ) from None
    except TooLargeError:
        raise
    except ValueError as error:
        raise InputError(
            f"{path}: {name!r} is not a plain array ({error}). Pickled objects can run code and "
            "are never loaded. Save text with .astype(str), and features as dense arrays."
        ) from None
    return arrays


def _fingerprint(path: Path) -> str | None:
    with zipfile.ZipFile(path) as archive:
        if not archive.comment.startswith(_FINGERPRINT):
            return None
        return archive.comment.removeprefix(_FINGERPRINT).decode(errors="replace")


def _plain_views(path: Path, arrays: dict[str, np.ndarray], reserved: set[str | None]) -> Views:
    rest = [name for name in arrays if name not in reserved]
    blocks = {name: arrays[name] for name in rest if arrays[name].ndim >= 2}
    if not blocks:
        raise InputError("Save each view as an array of shape (n_rows, n_columns).")
    if skipped := [name for name in rest if name not in blocks]:
        notify(f"{path}: left out {listed(skipped)}, as a view has shape (n_rows, n_columns).")
    return Views(blocks)


def _stored_views(arrays: dict[str, np.ndarray]) -> Views:
    layout = json.loads(arrays[LAYOUT].item())
    blocks: dict[str, Any] = {}
    for name, shape in layout["shapes"].items():
        if name in arrays:
            blocks[name] = arrays[name]
        else:
            data, indices, indptr = (arrays[f"{OURS}{part}/{name}"] for part in _CSR_PARTS)
            blocks[name] = checked_csr(data, indices, indptr, shape)
    masks = {name: arrays.get(f"{OURS}absent/{name}") for name in blocks}
    absent = {name: mask for name, mask in masks.items() if mask is not None}
    return Views(blocks, absent=absent, **{hint: layout[hint] for hint in _HINTS})


def _labels(path: Path, name: str, array: np.ndarray, concepts: np.ndarray | None) -> Labels:
    if array.ndim != 2 or (array.shape[1] == 1 and concepts is None):
        cells = _text(path, name, array)
        reject_measurements(path, cells)
        return np.array(cells, dtype=str)
    if array.dtype.kind not in "biuf" or not np.isin(array[~np.isnan(array)], (0, 1)).all():
        raise InputError(f"{path}: as a matrix, {name!r} must hold 0, 1 or NaN (unknown) only.")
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
