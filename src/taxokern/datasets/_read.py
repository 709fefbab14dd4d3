"""Choose the reader for what the user named."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, Labels, stack_labels
from taxokern.datasets._options import (
    Options,
    list_file,
    listed_items,
    options_of,
    select_rows,
    with_labels,
)
from taxokern.datasets._sources import Source, kind_of, name_and_path
from taxokern.datasets.arrays._npz import read_npz
from taxokern.datasets.images import _folders, _voc
from taxokern.datasets.images._folders import Found
from taxokern.datasets.images._names import match_images
from taxokern.datasets.labels._cells import DEFAULT_LABEL_COLUMN, missing_column
from taxokern.datasets.tables._layout import check_dropped, without_dropped
from taxokern.datasets.tables._read import read_feature_tables
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, composed, read_table
from taxokern.views import Views


def read_dataset(
    sources: Source | Sequence[Source],
    *,
    labels: Source | None = None,
    split: Source | None = None,
    label_column: str = DEFAULT_LABEL_COLUMN,
    groups: str | None = None,
    id_column: str | None = None,
    drop: str | Sequence[str] | None = None,
    transpose: bool = False,
    columns: Mapping[str, Sequence[str]] | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read images or features, with their labels.

    Items without a label are left out and counted in a warning. Images are found, not opened.

    Parameters
    ----------
    sources : path or list of paths
        Folders of class folders, VOC folders, images or ``.npz`` archives, which add rows; or
        feature tables, each as ``file`` or ``name=file``, which add views.
    labels : path, optional
        A table with a label or a list of labels a row, or a 0/1 column a concept. Or a folder of
        VOC XML files, a COCO JSON file, or ImageCLEF's annotations beside their concept list.
    split : str or path, optional
        A VOC image set, a subfolder such as ``train``, or a file that lists one item a line.
    label_column : str, default="label"
        The column or array that holds the labels. ``"last"`` is a table's last column.
    groups : str, optional
        The column or array that says which items belong together, such as a patient's.
    id_column : str, optional
        The column on which tables and `labels` are joined, where it is not ``id`` or ``item``.
    drop : str or list of str, optional
        Columns that are no features. ``*`` stands for any text.
    transpose : bool, default=False
        Some tables have a row a feature, such as a gene. Labels and ids tell which ones.
    columns : dict of str to list of str, optional
        A model's ``columns_``. Tables are then read into just these views, columns and levels,
        whichever rows they hold. A view without a table is absent in every row.
    labelled : bool, default=True
        If False, labels are ignored and every item is kept.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> data = read_dataset("VOC2007", split="train")  # doctest: +SKIP
    >>> X = ImageFeatures().fit_transform(data.X)  # doctest: +SKIP
    >>> model = MKLClassifierCV().fit(X, data.y)  # doctest: +SKIP
    """
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    named = [name_and_path(source) for source in sources]
    paths = [path for _, path in named]
    kind = kind_of(sources)
    options = options_of(
        labels=labels,
        split=split,
        label_column=label_column,
        groups=groups,
        labelled=labelled,
        id_column=id_column,
        drop=drop,
        transpose=transpose,
        columns=columns,
    )
    if kind != "tables":
        options = _for_label_file(options)
    if kind == "images":
        dataset = _read_images(paths, options)
    elif kind == "tables":
        dataset = _read_tables(named, options)
    else:
        dataset = _read_archives(paths, options)
    if groups and labelled and dataset.groups is None:
        raise InputError(
            f"There is no column {groups!r} in {listed(paths)}. --groups names a column of a "
            "feature table or of the --labels file, or an array of an .npz archive."
        )
    return dataset


def _for_label_file(options: Options) -> Options:
    """Beside images and archives, the options for tables can only mean the file of labels."""
    file = options.label_file
    if options.training and options.transpose:
        raise InputError("--transpose applies only to tables of features. Leave it out.")
    if file is None:
        if options.training and (options.drop or options.id_column):
            raise InputError("--drop and --id-column apply only to tables. Leave them out.")
        return options
    if options.training and options.id_column and file.find(options.id_column) is None:
        raise missing_column(file, options.id_column, "--id-column")
    check_dropped(file.columns, options)
    return replace(options, label_file=without_dropped(file, options))


def _read_images(paths: Sequence[Path], options: Options) -> Dataset:
    below = [_images_below(path) for path in paths]
    found = [_chosen(path, part, options) for path, part in zip(paths, below, strict=True)]
    everything = [image for part in below for image in part]
    images = [image for part in found for image in part]
    dataset = Dataset([str(image.path) for image in images], [image.path for image in images])
    vocs = [_voc.is_voc(path) for path in paths]
    if all(vocs):
        dataset.ap_definition = "11-point"
    if options.own_labels and any(vocs):
        parts: list[Labels] = [
            _voc.voc_labels(path, options.split, part)
            if voc
            else _folders.class_names(part, options.split, everything)
            for path, part, voc in zip(paths, found, vocs, strict=True)
        ]
        dataset.y = stack_labels(parts)
    elif options.own_labels:
        dataset.y = _folders.class_names(images, options.split, everything)
        dataset.class_paths = _folders.class_paths(images, options.split)
    return with_labels(dataset, partial(match_images, images=images), options)


def _images_below(source: Path) -> list[Found]:
    if not source.is_dir():
        return [Found(source, (composed(source.name),))]
    return _folders.find_images(source / "JPEGImages" if _voc.is_voc(source) else source)


def _chosen(source: Path, images: list[Found], options: Options) -> list[Found]:
    if not source.is_dir():
        return images
    split, voc = options.split, _voc.is_voc(source)
    if voc and split in _voc.image_sets(source):
        listing: Path | None = _voc.image_set(source, split)
    else:
        listing = list_file(split, source)
    if voc and listing is None and (split or (options.own_labels and _voc.image_sets(source))):
        listing = _voc.image_set(source, split)

    if listing is not None:
        images = [images[i] for i in listed_items(listing, partial(match_images, images=images))]
    if voc and options.own_labels:
        return _voc.annotated(source, split, images)
    if listing is not None:
        return images
    if split:
        return _folders.in_subfolder(source, images, split)
    if options.own_labels:
        _folders.require_one_split(source, images)
    return images


def _read_tables(named: Sequence[tuple[str | None, Path]], options: Options) -> Dataset:
    tables: dict[str, Table] = {}
    for name, path in named:
        if (view := composed(name or path.stem)) in tables:
            raise InputError(f"Two tables would be the view {view!r}. Write one as name={path}.")
        tables[view] = read_table(path)
    return read_feature_tables(tables, options)


def _read_archives(paths: Sequence[Path], options: Options) -> Dataset:
    read = partial(
        read_npz,
        label_column=options.label_column,
        groups=options.groups,
        labelled=options.own_labels,
    )
    parts, named = zip(*map(read, paths), strict=True)
    dataset = parts[0]
    if len(parts) > 1:
        groups = [part.groups for part in parts if part.groups is not None]
        dataset = Dataset(
            [item for part in parts for item in part.items],
            Views.concatenate([part.X for part in parts]),
            stack_labels([part.y for part in parts]),
            np.concatenate(groups) if len(groups) == len(parts) else None,
        )
    return select_rows(dataset, all(named), options)
