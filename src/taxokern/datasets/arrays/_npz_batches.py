"""Split an ``.npz`` archive of views into batches of rows, without loading its arrays whole."""

import json
import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from taxokern.datasets.arrays._npz import LAYOUT, LAYOUT_ERRORS, PREFIX, load_arrays
from taxokern.exceptions import InputError
from taxokern.files._internal import DAMAGE, read_header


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
    except (*DAMAGE, *LAYOUT_ERRORS, OSError) as error:
        if started:
            raise InputError(f"{path} is damaged ({error}). Write it with numpy.savez.") from None
    if not started:
        yield load_arrays(path)  # It fits in one batch, or is faulty and this says how.


def _batches(members: dict[str, _Member], n_rows: int) -> Iterator[dict[str, np.ndarray]]:
    layout = json.loads(members.pop(LAYOUT).next_rows(1).item()) if LAYOUT in members else {}
    shapes = layout.get("shapes", {})
    sparse = [view for view in shapes if view not in members]
    views = [member.shape for member in members.values() if len(member.shape) > 1]
    ids = [members[name].shape for name in ("item", "id") if name in members]
    (length,) = {shape[0] for shape in [*views, *shapes.values(), *ids] if shape}
    if length <= n_rows:
        return
    ends = {view: members[f"{PREFIX}indptr/{view}"].next_rows(1) for view in sparse}
    for start in range(0, length, n_rows):
        size, part = min(n_rows, length - start), {}
        for view in sparse:
            pointers = np.r_[ends[view], members[f"{PREFIX}indptr/{view}"].next_rows(size)]
            ends[view], part[f"{PREFIX}indptr/{view}"] = pointers[-1:], pointers - pointers[0]
            for name in (f"{PREFIX}data/{view}", f"{PREFIX}indices/{view}"):
                part[name] = members[name].next_rows(int(pointers[-1] - pointers[0]))
        if layout:
            cut = {view: (size, width) for view, (_, width) in shapes.items()}
            part[LAYOUT] = np.array(json.dumps(layout | {"shapes": cut}))
        yield part | {name: m.next_rows(size) for name, m in members.items() if name not in part}
