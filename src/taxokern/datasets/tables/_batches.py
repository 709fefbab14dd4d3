"""Read new rows from tables in batches, with the results and messages of reading them whole.

One table is read from top to bottom. Several are read twice. First comes each table's *outline*,
which has the whole header but only the cells that can pair rows. The outlines go through the usual
join. Then the features go to a temporary file, from which each batch takes its rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
import pyarrow as pa

from taxokern.datasets._dataset import Dataset, row_numbers
from taxokern.datasets._options import Options
from taxokern.datasets.pairing._ids import columns_for_ids, find_ids
from taxokern.datasets.tables import _layout
from taxokern.datasets.tables._columns import Features, TrainedFeatures, placed
from taxokern.datasets.tables._covariates import with_covariates
from taxokern.datasets.tables._read import dataset_from_tables
from taxokern.datasets.tables._spill import SpilledBlock
from taxokern.exceptions import InputError
from taxokern.files._internal import DecimalMarks, Table, read_table_batches
from taxokern.views import Views
from taxokern.views._internal import Block, levels_of, source_column


def table_batches(view: str, path: Path, options: Options, n_rows: int) -> Iterator[Dataset]:
    """Yield one table's batches, or nothing if it can be read only as a whole."""
    ignored = [*options.drop, *filter(None, [options.groups])]
    per_batch, done = replace(options, groups=None, drop=ignored, transpose=False), 0
    for table, repeated in read_table_batches(path, n_rows, options.hints_for(path)):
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


def joined_batches(paths: Mapping[str, Path], options: Options, n_rows: int) -> Iterator[Dataset]:
    """Yield the batches of tables, by view name, for a model that knows its `options.columns`."""
    versions = {path: _version(path) for path in paths.values()}
    outlines = {view: _outline(path, options, n_rows) for view, path in paths.items()}
    tables = {view: outlines[view] or options.read_table(path) for view, path in paths.items()}
    left = {view: _layout.without_dropped(table, options) for view, table in tables.items()}
    for view in _layout.to_transpose(left, options):
        if outlines[view]:  # Its first column names features, as its header does.
            outlines[view], tables[view] = None, options.read_table(paths[view])
    with ExitStack() as files:
        outlined = {table.path: table for table in outlines.values() if table}
        features = _SpilledFeatures(outlined, options, n_rows, files)
        try:
            dataset = dataset_from_tables(tables, options, features)
        except InputError:
            if options.groups is None:
                raise
            # New data need not have the groups.
            dataset = dataset_from_tables(tables, replace(options, groups=None), features)
        if changed := [path for path in outlined if _version(path) != versions[path]]:
            raise InputError(f"{changed[0]} changed while it was read. Run the command again.")
        dataset = with_covariates(dataset, options) if options.adjust else dataset
        assert isinstance(dataset.X, Views)
        for start in range(0, len(dataset), n_rows):
            rows = slice(start, start + n_rows)
            yield Dataset(dataset.items[rows], features.filled(dataset.X[rows]))


def _has_feature_columns(table: Table, options: Options) -> bool:
    """Return whether the header names the features of one of the model's views."""
    if options.transpose and not {*table.columns}.isdisjoint(table.text(0)):
        return False
    views = (options.columns or {}).values()
    return not views or any({*table.columns}.issuperset(map(source_column, v)) for v in views)


def _outline(path: Path, options: Options, n_rows: int) -> Table | None:
    """Return the table with empty cells for its features, or None if it must be read whole."""
    first, lines, kept = None, list[int](), dict[int, list[pa.Array]]()
    for table, repeated in read_table_batches(path, n_rows, options.hints_for(path)):
        if first is None:
            if not _has_feature_columns(first := table, options):
                return None
            kept = {column: [] for column in _columns_for_pairing(table, options)}
        elif table.columns != first.columns:  # A column without a name was blank until now.
            return None
        lines += table.lines[repeated:]
        new = np.arange(repeated, len(table))
        for column, chunks in kept.items():
            chunks += table.arrays[column].take(new).chunks  # A slice would hold on to all cells.
    if first is None:
        return None
    empty = pa.chunked_array([pa.nulls(len(lines), pa.float32())])
    arrays = [pa.chunked_array(kept[j]) if j in kept else empty for j in range(len(first.columns))]
    return replace(first, arrays=arrays, lines=lines, marks=DecimalMarks())


def _columns_for_pairing(table: Table, options: Options) -> list[int]:
    """Return the columns whose cells may be needed as ids, groups or covariates."""
    left = _layout.without_dropped(table, options)
    found = {0, *columns_for_ids(left, options), *options.named_in(left)}
    found.add(left.find(*filter(None, [options.groups])) or 0)
    names = {left.columns[column] for column in found}
    return [column for column, name in enumerate(table.columns) if name in names]


class _SpilledFeatures(TrainedFeatures):
    """Writes features to temporary files. In their place, a view gets one column of row numbers."""

    def __init__(
        self, outlines: Mapping[Path, Table], options: Options, n_rows: int, files: ExitStack
    ) -> None:
        self._outlines, self._options, self._n_rows, self._files = outlines, options, n_rows, files
        self._views: dict[str, tuple[SpilledBlock, list[str]]] = {}

    def read(
        self,
        view: str,
        table: Table,
        trained: Sequence[str],
        candidates: Sequence[int],
        label: int | None,
    ) -> Features:
        outline = self._outlines.get(table.path)
        assert not (outline and table.column_lines)
        # An outline's first row is enough to check its header.
        checked = table.take([0]) if outline else table
        values, names = super().read(view, checked, trained, candidates, label)
        block = self._start(view, values, names)
        for part in self._blocks(view, outline, trained) if outline else [values]:
            try:
                block.append(part)
            except OSError as error:
                raise OSError(
                    f"Cannot keep the features of {table.path} in {gettempdir()} "
                    f"({error.strerror}). Set TMPDIR to a folder with more room."
                ) from error
        return np.arange(len(table), dtype=np.float64)[:, None], ["row"]

    def absent(self, view: str, n_rows: int, trained: Sequence[str]) -> Features:
        self._start(view, *super().absent(view, 0, trained))
        return np.full((n_rows, 1), np.nan), ["row"]

    def filled(self, X: Views) -> Views:
        """Return `X` with features in place of the row numbers."""
        blocks, columns = dict(X.blocks), dict(X.columns)
        for view, (block, names) in self._views.items():
            rows = np.ravel(X[view])
            present = np.flatnonzero(~np.isnan(rows))
            blocks[view] = placed(block.take(rows[present].astype(int)), present, len(X))
            columns[view] = names
        return Views(blocks, absent=X.absent, columns=columns)

    def _start(self, view: str, like: Block, names: list[str]) -> SpilledBlock:
        file = self._files.enter_context(TemporaryFile())  # noqa: SIM115
        self._views[view] = SpilledBlock(like, file), names
        return self._views[view][0]

    def _blocks(self, view: str, outline: Table, trained: Sequence[str]) -> Iterator[Block]:
        hints = self._options.hints_for(outline.path)
        for table, repeated in read_table_batches(outline.path, self._n_rows, hints):
            outline.marks.complete = table.marks.complete  # Its covariates have the same mark.
            table = replace(table, marks=outline.marks)
            yield TrainedFeatures.read(self, view, table, trained, (), None)[0][repeated:]


def _version(path: Path) -> list[tuple[int, int]]:
    """Return what changes when a file, or a file in a folder, is written."""
    states = map(Path.stat, sorted(path.rglob("*")) if path.is_dir() else [path])
    return [(state.st_size, state.st_mtime_ns) for state in states]
