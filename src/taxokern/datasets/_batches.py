"""Read new rows of features a batch at a time, with the results of reading them whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options, list_file, listed_items
from taxokern.datasets._sources import Source, kind_of, name_and_path
from taxokern.datasets.arrays._npz import dataset_in
from taxokern.datasets.arrays._npz_batches import archive_parts
from taxokern.datasets.labels._label_file import match_ids
from taxokern.datasets.tables._joining import find_ids
from taxokern.datasets.tables._read import read_feature_tables
from taxokern.files._internal import Table, composed, read_names, table_parts
from taxokern.views import Views
from taxokern.views._internal import levels_of, source_column

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")


def read_batches(
    sources: Sequence[Source], options: Options, n_rows: int, read_whole: Callable[[], Dataset]
) -> Iterator[Dataset]:
    """Unlabelled batches of archives or of one table; of anything else, only `read_whole()`."""
    kind, named = kind_of(sources), [name_and_path(source) for source in sources]
    (name, path), listing = named[0], list_file(options.split, Path())
    batches: Iterator[Dataset] = iter(())
    if listing or not options.split:
        options = replace(options, split=None)
        if kind == "archives":
            batches = chain.from_iterable(_of_archive(path, options, n_rows) for _, path in named)
        elif len(named) == 1 and path.is_file() and path.suffix.lower() in _TEXT_SUFFIXES:
            batches = _of_table(composed(name or path.stem), path, options, n_rows)
    if (first := next(batches, None)) is None:
        yield read_whole()
    else:
        batches = chain([first], batches)
        yield from _listed(batches, listing) if listing else batches


def _listed(batches: Iterable[Dataset], listing: Path) -> Iterator[Dataset]:
    """The rows that the list file names."""
    wanted, found = set(read_names(listing)), []
    for batch in batches:
        if rows := [row for row, item in enumerate(batch.items) if item in wanted]:
            found += (batch := batch.take(rows)).items
            yield batch
    listed_items(listing, match_ids(found))  # tells of the lines that named no row, or two


def _of_table(view: str, path: Path, options: Options, n_rows: int) -> Iterator[Dataset]:
    """Nothing if the table cannot be understood without all of its rows."""
    unread = [*options.drop, *filter(None, [options.groups])]
    upright, done = replace(options, groups=None, drop=unread, transpose=False), 0
    for table, repeated in table_parts(path, n_rows):
        if not (done or _is_upright(table, options)):
            return
        batch = read_feature_tables({view: table}, upright).take(slice(repeated, None))
        assert isinstance(batch.X, Views)
        if not (done or options.columns) and levels_of(batch.X.columns[batch.X.names[0]]):
            return  # neither the model nor a batch knows all categories
        if find_ids(table, options.id_column) is None:
            batch.items = _numbers(done, len(batch))
        done += len(batch)
        yield batch


def _is_upright(table: Table, options: Options) -> bool:
    """Whether the header names the features of one of the model's views."""
    if options.transpose and not {*table.columns}.isdisjoint(table.text(0)):
        return False
    views = (options.columns or {}).values()
    return not views or any({*table.columns}.issuperset(map(source_column, v)) for v in views)


def _of_archive(path: Path, options: Options, n_rows: int) -> Iterator[Dataset]:
    done = 0
    for arrays in archive_parts(path, n_rows):
        arrays.pop(options.groups or "", None)
        batch, named = dataset_in(path, arrays, options.label_column, None, labelled=False)
        if not named:
            batch.items = _numbers(done, len(batch))
        done += len(batch)
        yield batch


def _numbers(done: int, n_rows: int) -> list[str]:
    return [str(done + row + 1) for row in range(n_rows)]
