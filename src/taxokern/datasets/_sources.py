"""Tell what the user named as data."""

import os
from collections.abc import Sequence
from pathlib import Path

from taxokern._messages import listed
from taxokern.datasets.images._folders import IMAGE_SUFFIXES
from taxokern.exceptions import InputError

Source = str | os.PathLike[str]


def expanded(path: Source) -> Path:
    """`path` with the home folder for ``~``. `Path.expanduser` fails on Excel's ``~$name.xlsx``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def name_and_path(source: Source) -> tuple[str | None, Path]:
    """The parts of ``[NAME=]FILE``. A file that exists may have "=" in its own name."""
    name, equals, file = os.fspath(source).partition("=")
    is_named = equals and name and not Path(source).exists()
    path = expanded(file if is_named else source)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    return (name if is_named else None), path


def kind_of(sources: Sequence[Source]) -> str:
    """What all `sources` are: "images", "tables" or "archives"."""
    named, kinds = list(map(name_and_path, sources)), {}
    for name, path in named:
        if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            kind = "images"
        else:
            kind = "archives" if path.suffix.lower() == ".npz" else "tables"
        if path.suffix.lower() in (".json", ".xml") and kind == "tables":
            raise InputError(
                f"{path} is no table. Annotations go after --labels, with their images as the data."
            )
        if path.suffix.lower() == ".npy":
            raise InputError(
                f"{path} is one array. If it is a kernel, fit it with --precomputed. If it holds "
                'features, save them with numpy.savez("data.npz", features=X, label=y).'
            )
        if name and kind != "tables":
            raise InputError(f"Only a table takes a view's name. Give {path} without '{name}='.")
        kinds[kind] = path
    if not kinds:
        raise InputError("There is nothing to read. Give a folder, a table or an .npz archive.")
    if len(kinds) > 1:
        raise InputError(
            f"{listed(kinds.values())} cannot be read together. Give only images, only tables or "
            "only .npz archives. A file of labels goes after --labels."
        )
    if len({path.resolve() for _, path in named}) < len(named):
        raise InputError(f"A source is given twice among {listed(p for _, p in named)}. Drop one.")
    return kind
