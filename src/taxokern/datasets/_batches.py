"""Read new rows of features in batches, with the same results as reading them at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from taxokern.datasets._dataset import Dataset, row_numbers
from taxokern.datasets._options import (
    Options,
    Source,
    kind_of,
    list_file,
    listed_items,
    name_and_path,
)
from taxokern.datasets.arrays._npz import read_npz
from taxokern.datasets.arrays._npz_batches import archive_batches
from taxokern.datasets.labels._label_file import match_ids
from taxokern.datasets.tables._joining import find_ids
from taxokern.datasets.tables._read import dataset_from_tables
from taxokern.files._internal import Table, composed, read_names, read_table_batches
from taxokern.views import Views
from taxokern.views._internal import levels_of, source_column

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")


def read_batches(
    sources: Sequence[Source], options: Options, n_rows: int, read_whole: Callable[[], Dataset]
) -> Iterator[Dataset]:
    """Yield unlabelled batches of archives or of one table, or else just `read_whole()`."""
    kind, named = kind_of(sources), [name_and_path(source) for source in sources]
    (name, path), listing = named[0], list_file(options.split, Path())
    batches: Iterator[Dataset] = iter(())
    if listing or not options.split:
        options = replace(options, split=None)
        if kind == "archives":
            batches = chain.from_iterable(_npz_batches(path, options, n_rows) for _, path in named)
        elif len(named) == 1 and path.is_file() and path.suffix.lower() in _TEXT_SUFFIXES:
            batches = _table_batches(composed(name or path.stem), path, options, n_rows)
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
    listed_items(listing, match_ids(found))  # reports lines that name no row, or two


def _table_batches(view: str, path: Path, options: Options, n_rows: int) -> Iterator[Dataset]:
    """Yield a table's batches, or nothing if it can be read only as a whole."""
    ignored = [*options.drop, *filter(None, [options.groups])]
    per_batch, done = replace(options, groups=None, drop=ignored, transpose=False), 0
    for table, repeated in read_table_batches(path, n_rows):
        if not (done or _has_feature_columns(table, options)):
            return
        batch = dataset_from_tables({view: table}, per_batch).take(slice(repeated, None))
        assert isinstance(batch.X, Views)
        if not (done or options.columns) and levels_of(batch.X.columns[batch.X.names[0]]):
            return  # neither the model nor a batch knows all categories
        if find_ids(table, options.id_column) is None:
            batch.items = row_numbers(len(batch), done)
        done += len(batch)
        yield batch


def _has_feature_columns(table: Table, options: Options) -> bool:
    """Return whether the header names the features of one of the model's views."""
    if options.transpose and not {*table.columns}.isdisjoint(table.text(0)):
        return False
    views = (options.columns or {}).values()
    return not views or any({*table.columns}.issuperset(map(source_column, v)) for v in views)


def _npz_batches(path: Path, options: Options, n_rows: int) -> Iterator[Dataset]:
    done = 0
    for arrays in archive_batches(path, n_rows):
        arrays.pop(options.groups or "", None)
        batch, named = read_npz(path, replace(options, groups=None, labelled=False), arrays)
        if not named:
            batch.items = row_numbers(len(batch), done)
        done += len(batch)
        yield batch
