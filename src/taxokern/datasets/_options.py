"""Interpret the arguments of `read_dataset`: its sources, its options and ``--split``."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taxokern._messages import listed, warn
from taxokern.datasets.images._annotations import read_label_file
from taxokern.datasets.images._folders import IMAGE_SUFFIXES
from taxokern.exceptions import InputError
from taxokern.files._internal import (
    Hints,
    Table,
    composed,
    expand_home,
    format_of,
    is_parquet_folder,
    read_names,
    read_table,
)
from taxokern.views._internal import source_column

Source = str | os.PathLike[str]
# Takes a file and the names in it, and returns each name's position in a dataset, or None.
Matcher = Callable[[Path, Sequence[str]], list[int | None]]
COVARIATES = "(covariates)"  # the view of the columns that `adjust` names
TASKS = ("classification", "regression", "survival")


@dataclass(frozen=True)
class Options:
    """The arguments of `read_dataset`, with the label files already read."""

    label_files: Sequence[Table]
    split: str | None
    label_column: str
    groups: str | None
    labelled: bool
    id_column: str | None
    drop: Sequence[str]
    transpose: bool
    columns: Mapping[str, Sequence[str]] | None
    label_separator: str | None = None
    single_label: bool = False
    match_ids: bool = False
    na_values: Sequence[str] = ()
    header: Sequence[str] = ()
    ignore_folder: Sequence[str] = ()
    pool_splits: bool = False  # whether folders such as train/ and test/ may be read together
    task: str = "classification"
    time: str | None = None
    event: str | None = None
    adjust: Sequence[str] = ()
    covariates: Sequence[str] = ()  # the features that `adjust` gave in training
    folds: str | None = None
    targets: Sequence[str] = ()  # for regression, the columns that `label_column` stands for

    @property
    def training(self) -> bool:
        """False if the options come from a model. New data may then lack columns they name."""
        return self.columns is None

    @property
    def own_labels(self) -> bool:
        """Whether classes are read from the sources themselves, not from a label file."""
        return self.labelled and not self.label_files and self.task == "classification"

    @property
    def outcomes(self) -> list[str]:
        """The columns of measurements, or of times and events. There are none for classes."""
        if self.time and self.event:
            return [self.time, self.event.partition("=")[0]]
        return list(self.targets)

    @property
    def named(self) -> list[str]:
        """The columns that any table may bring, and that are not among its features."""
        return [*self.outcomes, *self.adjust, *filter(None, [self.folds])]

    def named_in(self, table: Table) -> list[int]:
        """Return the positions of the `named` columns that `table` has."""
        return [j for j in map(table.find, self.named) if j is not None]

    def with_targets(self, tables: Sequence[Table]) -> "Options":
        """Return these options with `label_column` looked up in the label files or `tables`."""
        if self.task != "regression":
            return self
        name, files = self.label_column, [*self.label_files, *tables]
        if any(table.find(name) is not None for table in files):
            return replace(self, targets=[name])
        if files and self.labelled and name == "last":
            return replace(self, targets=files[0].columns[-1:])
        if self.label_files and name == "label" and len(files[0].columns) == 2:  # with the ids
            return replace(self, targets=files[0].columns[-1:])
        return self

    @property
    def needs_single_labels(self) -> str | None:
        """The option that asks for one label per row, if it was given."""
        return "--single-label" if self.single_label else None

    def read_table(self, path: Path) -> Table:
        """Read a table as these options say."""
        return read_table(path, self.hints_for(path))

    def hints_for(self, path: Path) -> Hints:
        """Return what these options say about the table in `path`."""
        entries = list(map(_header_entry, self.header))
        own = {lines for file, lines in entries if file and _is_file(file, path)}
        if len(given := own or {lines for file, lines in entries if not file}) > 1:
            message = f"--header is given twice for {path}. Write each as FILE=LINE."
            raise InputError(message, option="header")
        features = (source_column(name) for view in (self.columns or {}).values() for name in view)
        names = [
            "id",
            "item",
            self.id_column,
            self.label_column,
            self.groups,
            *self.named,
            *features,
        ]
        return Hints(
            next(iter(given), None),
            {name.casefold() for name in names if name},
            self.na_values,
            every_row=not self.labelled,
            empty_rows=not (self.labelled or self.id_column or self.transpose),
        )

    def check_header(self, paths: Sequence[Path]) -> None:
        """Check that --header names only files among `paths` and the label files."""
        paths = [*paths, *(table.path for table in self.label_files)]
        for file, _ in map(_header_entry, self.header):
            if file and not any(_is_file(file, path) for path in paths):
                message = f"--header names {file!r}, but the files are {listed(paths)}."
                raise InputError(message, option="header")


def _header_entry(entry: str) -> tuple[str, range]:
    """Split ``[FILE=]LINE`` into the file, if any, and the lines of its header."""
    file, _, value = str(entry).rpartition("=")
    if value.lower() == "none":
        return file, range(0)
    match = re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", value)
    if not (lines := match and range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise InputError(
            f"--header {entry}: give the line that names the columns, counted from 1, the lines of "
            "a longer header such as 1-3, or none.",
            option="header",
        )
    return file, lines


def _is_file(given: str, path: Path) -> bool:
    return given == path.name or expand_home(given).resolve() == path.resolve()


def options_of(
    *,
    labels: Source | Sequence[Source] | None = None,
    split: Source | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    labelled: bool = True,
    **others: Any,
) -> Options:
    """Build `Options` from the keyword arguments of `read_dataset`, and read the label files."""
    for name in "drop", "na_values", "header", "ignore_folder", "adjust":
        given = others.get(name) or []
        others[name] = [given] if isinstance(given, str) else list(given)
    others["na_values"] = [
        m.strip() for entry in others["na_values"] for m in str(entry).split(",")
    ]
    others["adjust"] = split_names(others["adjust"])
    others["task"] = task_of(others.get("task"), others.get("time"), others.get("event"))
    if others["task"] == "regression":
        others["targets"] = split_names([others["label_column"]])
    labels = [labels] if isinstance(labels, str | os.PathLike) else labels or []
    label_paths = dict.fromkeys(map(expand_home, labels if labelled or others["adjust"] else []))
    options = Options(
        label_files=[],
        split=None if split is None else os.fspath(split),
        columns=columns and {view: names for view, names in columns.items() if view != COVARIATES},
        covariates=(columns or {}).get(COVARIATES, ()),
        labelled=labelled,
        **others,
    )
    _check_roles(options)
    options = replace(options, label_files=[_read_labels(path, options) for path in label_paths])
    return options.with_targets([])


def split_names(entries: Sequence[str]) -> list[str]:
    """Return the different names in `entries`, each of which may list several with commas."""
    names = (composed(name.strip()) for entry in entries for name in entry.split(","))
    return list(dict.fromkeys(filter(None, names)))


def task_of(task: str | None, time: str | None, event: str | None) -> str:
    """Return the one of `TASKS` that these options ask for."""
    if task is not None and task not in TASKS:
        raise InputError(f"--task must be one of {listed(TASKS)}, not {task!r}.", option="task")
    if not (time or event or task == "survival"):
        return str(task or "classification")
    if task not in (None, "survival"):
        message = f"--time and --event give survival times, but --task is {task}. Leave it out."
        raise InputError(message, option="task")
    if not (time and event):
        raise InputError(
            "Survival needs both --time, the column of times, and --event, the column with 1 where "
            "the event happened and 0 where the time is censored.",
            option="event" if time else "time",
        )
    return "survival"


def _check_roles(options: Options) -> None:
    """Check that the options suit the task, and that the outcome's column has no other role."""
    if options.task != "classification":
        for_classes = {
            "--label-separator": options.label_separator,
            "--single-label": options.single_label,
            "--label-column": options.task == "survival" and options.label_column != "label",
        }
        for flag in filter(for_classes.get, for_classes):
            raise InputError(f"{flag} does not apply to {options.task}. Leave it out.", option=flag)
    outcomes = [name.casefold() for name in options.outcomes or [options.label_column]]
    if options.task == "survival" and outcomes[0] == outcomes[1]:
        raise InputError("--time and --event name the same column. Correct one.", option="event")
    for option, names in ("adjust", options.adjust), ("folds", filter(None, [options.folds])):
        for name in (name for name in names if name.casefold() in outcomes):
            message = f"--{option} names {name!r}, which is the outcome. Name another column."
            raise InputError(message, option=option)


def _read_labels(path: Path, options: Options) -> Table:
    """Read a label file. Without a header, it holds labels, or else ids and labels."""
    table = read_label_file(path, options.groups, options.hints_for(path))
    if not table.headerless or table.find(options.label_column) is not None:
        return table
    if len(table.columns) == 1:
        return replace(table, columns=["label"])
    if len(table.columns) == 2 and (table.columns[0] == "id" or len({*table.text(0)}) > 2):
        return replace(table, columns=["id", "label"])
    return table


def list_file(split: str | None, folder: Path) -> Path | None:
    """Return the file that `split` names, here or in `folder`, unless it names a subfolder."""
    if not split or (folder / split).is_dir():
        return None
    return next((file for file in (Path(split), folder / split) if file.is_file()), None)


def listed_items(file: Path, match: Matcher) -> list[int]:
    """Return the positions of the items that `file` names, one per line."""
    names = read_names(file)
    positions = match(file, names)
    extra = [name for name, position in zip(names, positions, strict=True) if position is None]
    if len(extra) == len(names):
        raise InputError(
            f"{file} names none of the items. List one image or id per line.", option="split"
        )
    if extra:
        warn(f"{file}: left out {len(extra)} lines that name no item: {listed(extra, 3)}.")
    return list(dict.fromkeys(position for position in positions if position is not None))


def name_and_path(source: Source) -> tuple[str | None, Path]:
    """Split ``[NAME=]FILE``. A file that exists may have "=" in its own name."""
    name, equals, file = os.fspath(source).partition("=")
    is_named = equals and name and not Path(source).exists()
    path = expand_home(file if is_named else source)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    return (name if is_named else None), path


def kind_of(sources: Sequence[Source]) -> str:
    """Return the kind that all `sources` share: "images", "tables", "archives" or "matlab"."""
    named, kinds = list(map(name_and_path, sources)), {}
    for name, path in named:
        if is_parquet_folder(path):
            kind = "tables"
        elif path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            kind = "images"
        elif path.suffix.lower() == ".mat":
            kind = "matlab"
        else:
            kind = "archives" if path.suffix.lower() == ".npz" else "tables"
        if format_of(path) in (".json", ".xml") and kind == "tables":
            raise InputError(
                f"{path} is not a table. Annotations go after --labels, and images are the data."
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
            "only .npz or .mat files. Give a label file with --labels."
        )
    if len({path.resolve() for _, path in named}) < len(named):
        raise InputError(f"A source is given twice among {listed(p for _, p in named)}. Drop one.")
    return kind
