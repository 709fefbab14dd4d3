"""Choose the reader for the given sources, and read them whole or in batches."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from taxokern._messages import listed
from taxokern.datasets import _options
from taxokern.datasets._dataset import Dataset, row_numbers
from taxokern.datasets._options import Options, Source, kind_of, name_and_path
from taxokern.datasets.arrays._matlab import read_matlab
from taxokern.datasets.arrays._npz import archive_batches, read_archives, read_npz
from taxokern.datasets.images._read import read_images
from taxokern.datasets.labels._cells import DEFAULT_LABEL_COLUMN, missing_column
from taxokern.datasets.pairing._ids import Ids, Kind
from taxokern.datasets.pairing._named_columns import with_folds
from taxokern.datasets.tables._batches import joined_batches, table_batches
from taxokern.datasets.tables._covariates import with_covariates
from taxokern.datasets.tables._layout import check_dropped, without_dropped
from taxokern.datasets.tables._read import paths_by_view, read_tables
from taxokern.exceptions import InputError
from taxokern.files._internal import read_names


def read_dataset(
    sources: Source | Sequence[Source],
    *,
    labels: Source | Sequence[Source] | None = None,
    split: Source | None = None,
    label_column: str = DEFAULT_LABEL_COLUMN,
    groups: str | None = None,
    id_column: str | None = None,
    drop: str | Sequence[str] | None = None,
    transpose: bool = False,
    columns: Mapping[str, Sequence[str]] | None = None,
    labelled: bool = True,
    label_separator: str | None = None,
    single_label: bool = False,
    match_ids: bool = False,
    na_values: str | Sequence[str] | None = None,
    header: str | Sequence[str] | None = None,
    ignore_folder: str | Sequence[str] | None = None,
    task: str | None = None,
    time: str | None = None,
    event: str | None = None,
    adjust: str | Sequence[str] | None = None,
    folds: str | None = None,
) -> Dataset:
    """Read images or features, with their labels.

    Items without a label are left out and counted in a warning. Images are found, not opened.
    Rows with the same id are put in one group.

    Parameters
    ----------
    sources : path or list of paths
        Folders of class folders, VOC folders, images, ``.npz`` or ``.mat`` files: each adds rows.
        Or feature tables, written as ``file`` or ``name=file``, each of which adds a view.
    labels : path or list of paths, optional
        A table with a label or a list of labels per row, or a 0/1 column per label. Or a folder of
        VOC XML files, a COCO JSON file, or ImageCLEF's annotations beside their concept list.
        Several files are all read, and must not contradict each other.
    split : str or path, optional
        A VOC image set, a subfolder such as ``train``, or a file that lists one item per line.
    label_column : str, default="label"
        The column or array that holds the labels. ``"last"`` is a table's last column. For
        regression, commas separate several columns.
    groups : str, optional
        The column or array that says which items belong together, such as a patient's.
    id_column : str, optional
        The column on which tables and `labels` are joined, if it is not ``id`` or ``item``.
    match_ids : bool, default=False
        Whether to match ids that differ between the files only in case, punctuation, leading
        zeros, a prefix or a suffix.
    drop : str or list of str, optional
        Columns to ignore. ``*`` matches any text.
    transpose : bool, default=False
        Whether some tables have one row per feature, such as a gene. Labels and ids show which.
    columns : dict of str to list of str, optional
        A model's ``columns_``. Tables are then read into exactly these views, columns and
        categories. A view without a table is absent in every row.
    labelled : bool, default=True
        If False, labels are ignored and every item is kept.
    ignore_folder : str or list of str, optional
        Folders of images to leave out, at any depth: a name such as ``unsorted``, or the end of a
        path such as ``train/masks``.
    label_separator : str, optional
        What separates several labels in a cell, such as ``";"`` or ``" "``. With ``"none"``, a cell
        is one label. By default ``|``, ``;`` and ``,`` are tried, with a warning.
    single_label : bool, default=False
        Return one label per item even from a multi-label form, such as COCO or 0/1 columns. An
        item with several labels is then an error.
    na_values : str or list of str, optional
        Further cell values that mean missing in a table, such as ``"-9999"``. Commas separate them.
    header : str or list of str, optional
        The line that names a table's columns, counted from 1, as ``"3"`` for every table or
        ``"file=3"`` for one. ``"1-3"`` is a header of three lines, and ``"none"`` is none. Every
        row below it is data. By default, titles, comments, units and totals are found and skipped.
    task : {"classification", "regression", "survival"}, optional
        With "regression", `label_column` holds measurements. `time` implies "survival".
    time, event : str, optional
        The columns of survival times, and of 1 for an event and 0 for a censored time. For another
        coding, give the event's value, as in ``"status=Dead"``.
    adjust : str or list of str, optional
        Columns of any table, `labels` too, to gather in the view "(covariates)". Give the same
        names to the estimator's `adjust`.
    folds : str, optional
        A column of any table to return as `folds`, and not among the features.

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
    options = _options.options_of(
        labels=labels,
        split=split,
        label_column=label_column,
        groups=groups,
        labelled=labelled,
        id_column=id_column,
        drop=drop,
        transpose=transpose,
        columns=columns,
        label_separator=label_separator,
        single_label=single_label,
        match_ids=match_ids,
        na_values=na_values,
        header=header,
        ignore_folder=ignore_folder,
        task=task,
        time=time,
        event=event,
        adjust=adjust,
        folds=folds,
    )
    options.check_header(paths)
    if options.ignore_folder and kind != "images":
        message = "--ignore-folder applies only to folders of images. Leave it out."
        raise InputError(message, option="ignore_folder")
    if kind == "tables":
        dataset = read_tables(named, options)
    elif kind == "matlab":
        dataset = read_matlab(paths, options)
    else:
        read = read_images if kind == "images" else read_archives
        dataset = read(paths, _for_label_file(options))
    if groups and labelled and dataset.groups is None:
        raise InputError(
            f"There is no column {groups!r} in {listed(paths)}. --groups names a column of a "
            "feature table or of the --labels file, or an array of an .npz archive.",
            option="groups",
        )
    return with_folds(with_covariates(dataset, options) if adjust else dataset, options)


def _for_label_file(options: Options) -> Options:
    """Apply the options for tables to the label file, as the sources are not tables."""
    files = options.label_files
    if options.training and options.transpose:
        raise InputError(
            "--transpose applies only to feature tables. Leave it out.", option="transpose"
        )
    if not files:
        if options.training and (options.drop or options.id_column):
            message = "--drop and --id-column apply only to tables. Leave them out."
            raise InputError(message, option="drop" if options.drop else "id_column")
        return options
    id_column = options.id_column
    if options.training and id_column and all(file.find(id_column) is None for file in files):
        raise missing_column(files[0], id_column, "id_column")
    check_dropped([name for file in files for name in file.columns], options)
    return replace(options, label_files=[without_dropped(file, options) for file in files])


def read_batches(
    sources: Sequence[Source], options: Options, n_rows: int, read_whole: Callable[[], Dataset]
) -> Iterator[Dataset]:
    """Yield unlabelled batches of archives or tables, or else just `read_whole()`."""
    kind, named = kind_of(sources), [name_and_path(source) for source in sources]
    listing, unsplit = _options.list_file(options.split, Path()), replace(options, split=None)
    batches: Iterator[Dataset] = iter(())
    options.check_header([path for _, path in named])
    if options.ignore_folder or (options.split and not listing):
        pass  # These are for images.
    elif kind == "archives" and not options.adjust:
        batches = chain.from_iterable(_npz_batches(path, unsplit, n_rows) for _, path in named)
    elif kind == "tables" and len(named) == 1 and not options.adjust:
        batches = table_batches(*paths_by_view(named).popitem(), unsplit, n_rows)
    elif kind == "tables" and options.columns:  # Covariates may be in any file, as views are.
        batches, listing = joined_batches(paths_by_view(named), options, n_rows), None
    if (first := next(batches, None)) is None:
        yield read_whole()
    else:
        batches = chain([first], batches)
        yield from _listed_rows(batches, listing) if listing else batches


def _listed_rows(batches: Iterable[Dataset], listing: Path) -> Iterator[Dataset]:
    """Yield the rows that the list file names."""
    wanted, found = set(read_names(listing)), []
    for batch in batches:
        if rows := [row for row, item in enumerate(batch.items) if item in wanted]:
            found += (batch := batch.take(rows)).items
            yield batch
    # This reports the lines that name no row.
    _options.listed_items(listing, Ids(found, Kind.DECLARED, "the features"))


def _npz_batches(path: Path, options: Options, n_rows: int) -> Iterator[Dataset]:
    done = 0
    for arrays in archive_batches(path, n_rows):
        arrays.pop(options.groups or "", None)
        batch, named = read_npz(path, replace(options, groups=None, labelled=False), arrays)
        if not named:
            batch.items = row_numbers(len(batch), done)
        done += len(batch)
        yield batch
