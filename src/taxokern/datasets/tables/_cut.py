"""Cut tables into views: by patterns of column names, and by gene sets."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets.tables._gene_sets import GeneSets, read_gene_sets
from taxokern.datasets.tables._layout import pattern_matches
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, expand_home
from taxokern.views import Views
from taxokern.views._internal import source_column


@dataclass
class Cut:
    """Which columns of which table each view holds. Its fields are plain data, for a model's file.

    Attributes
    ----------
    tables : the names of each table's features
    sources, positions : each view's table, and the positions of its features there
    families : for the views that --sets made, the view that they replaced
    set_sizes : for the views that are gene sets, the number of genes in the file
    """

    tables: dict[str, list[str]]
    sources: dict[str, str] = field(default_factory=dict)
    positions: dict[str, list[int]] = field(default_factory=dict)
    families: dict[str, str] = field(default_factory=dict)
    set_sizes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def recorded_in(cls, metadata: Mapping[str, Any] | None) -> Self | None:
        """Return the cut that a model's metadata records, if any."""
        recorded = (metadata or {}).get("cut_into_views")
        return None if recorded is None else cls(**recorded)

    def as_metadata(self) -> dict[str, Any]:
        return {"cut_into_views": vars(self)}

    def apply(self, dataset: Dataset) -> Dataset:
        """Return `dataset` with its tables cut. Any other data are returned as they are."""
        X, aside = dataset.X, dataset._unlabelled
        if not isinstance(X, Views) or X.columns != self.tables:
            return dataset
        views = Views(
            {view: X[table][:, self.positions[view]] for view, table in self.sources.items()},
            absent={v: X.absent[table] for v, table in self.sources.items() if table in X.absent},
            columns={view: self.features(view) for view in self.sources},
            families=self.families,
        )
        return replace(dataset, X=views, _unlabelled=None if aside is None else self.apply(aside))

    def features(self, view: str) -> list[str]:
        return [self.tables[self.sources[view]][at] for at in self.positions[view]]

    def columns(self, view: str) -> list[str]:
        """Return the column of the table from which each feature of `view` was made."""
        return list(map(source_column, self.features(view)))

    def add(self, view: str, table: str, positions: Sequence[int], option: str) -> None:
        if view in self.sources:
            message = f"{option}: two views would be named {view!r}. Rename one."
            raise InputError(message, option=option)
        self.sources[view], self.positions[view] = table, list(positions)


def plan_cut(X: Views, views: Sequence[str], sets: Sequence[str]) -> tuple[Cut, list[str]]:
    """Return the cut that --view and --sets ask for, and sentences that describe it."""
    cut, patterns = Cut(dict(X.columns)), _by_name("--view", "NAME=PATTERN", views)
    for view, entries in patterns.items():
        cut.add(view, *_find_columns(cut.tables, view, entries), "--view")
    _warn_of_overlap(cut)
    notes = _add_unmatched(cut)
    for view, files in _by_name("--sets", "VIEW=FILE.gmt", sets).items():
        if view not in cut.sources:
            message = f"--sets names {view!r}, but the views are {listed(cut.sources)}."
            raise InputError(message, option="--sets")
        collections = [read_gene_sets(expand_home(file)) for file in files]
        notes += _replace_by_sets(cut, view, collections, patterns.get(view, []))
    return cut, notes


def _by_name(option: str, form: str, entries: Sequence[str]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for entry in dict.fromkeys(entries):
        name, _, value = entry.partition("=")
        if not (name.strip() and value.strip()):
            raise InputError(f"{option} {entry}: write it as {form}.", option=option)
        values[composed(name.strip())].append(value)
    return dict(values)


def _find_columns(
    tables: Mapping[str, list[str]], view: str, entries: Sequence[str]
) -> tuple[str, list[int]]:
    """Return the one table whose columns `entries` match, and the positions of their features."""
    found = defaultdict[str, set[int]](set)
    for entry in entries:
        only, pattern = _table_and_pattern(tables, entry)
        columns = {t: [*map(source_column, tables[t])] for t in ([only] if only else tables)}
        everything = [(t, at) for t, names in columns.items() for at in range(len(names))]
        names = [columns[table][at] for table, at in everything]
        for part, matches in pattern_matches(names, [pattern], ignore_case=False).items():
            if not matches:
                raise InputError(
                    f"--view {view}: no feature matches {part!r}. In a pattern, * matches any "
                    f"text, and case matters. The features are {listed(dict.fromkeys(names))}.",
                    option="--view",
                )
            for table, at in map(everything.__getitem__, matches):
                found[table].add(at)
    if len(found) != 1:
        raise InputError(
            f"--view {view} must match columns of one table, but matches those of "
            f"{listed(found)}. Name the table, as in {view}={next(iter(found or tables))}:PATTERN.",
            option="--view",
        )
    ((table, positions),) = found.items()
    return table, sorted(positions)


def _table_and_pattern(tables: Mapping[str, list[str]], entry: str) -> tuple[str | None, str]:
    """Split ``[TABLE:]PATTERN``. With one table, a colon belongs to the columns' names."""
    table, colon, pattern = composed(entry).partition(":")
    return (table, pattern) if colon and len(tables) > 1 and table in tables else (None, entry)


def _warn_of_overlap(cut: Cut) -> None:
    uses = Counter((table, at) for v, table in cut.sources.items() for at in cut.positions[v])
    if shared := [source_column(cut.tables[table][at]) for (table, at), n in uses.items() if n > 1]:
        warn(f"Several --view patterns match {listed(dict.fromkeys(shared))}. Each view gets them.")


def _add_unmatched(cut: Cut) -> list[str]:
    """Leave the columns that no pattern matched in a view of their table's name."""
    notes, by_pattern = [], dict(cut.sources)
    for table, names in cut.tables.items():
        taken = {
            at for v, source in by_pattern.items() if source == table for at in cut.positions[v]
        }
        if rest := [at for at in range(len(names)) if at not in taken]:
            view = f"{table} (rest)" if taken and table in by_pattern else table
            cut.add(view, table, rest, "--view")
            if taken:
                columns = dict.fromkeys(cut.columns(view))
                notes.append(f"No --view matches {listed(columns, 5)}: kept as the view {view!r}.")
    return notes


def _replace_by_sets(
    cut: Cut, view: str, collections: Sequence[GeneSets], entries: Sequence[str]
) -> list[str]:
    """Replace `view` by a view per set, and one of the columns that are in no set."""
    notes, columns = [], cut.columns(view)
    genes = columns
    if entries and all(sets.all_genes.isdisjoint(columns) for sets in collections):
        genes = _starred_parts(columns, [_table_and_pattern(cut.tables, e)[1] for e in entries])
        example = f"{genes[0]!r} in {columns[0]!r}"
        notes.append(f"Genes of view {view!r}: the text that * matches, such as {example}.")
    table, positions = cut.sources.pop(view), cut.positions.pop(view)
    parts, unused = [], set(range(len(genes)))
    for sets in collections:
        for name, found in sets.positions_in(view, genes).items():
            parts.append((f"{view}:{name}", found))
            cut.set_sizes[f"{view}:{name}"] = len(sets.genes[name])
            unused.difference_update(found)
        notes.append(sets.describe(view, genes))
    if unused:
        parts.append((rest := f"{view} (in no set)", sorted(unused)))
        notes.append(f"In no set: {count(len(unused), 'column')}, kept as the view {rest!r}.")
    for name, found in parts:
        cut.add(name, table, [positions[at] for at in found], "--sets")
        cut.families[name] = view
    return notes


def _starred_parts(columns: Sequence[str], entries: Sequence[str]) -> list[str]:
    """Return what the first * of its pattern stands for in each column, or else its whole name."""
    parts = [part.strip() for entry in entries for part in composed(entry).split(",")]
    patterns = [re.compile("(.*?)".join(map(re.escape, p.split("*")))) for p in parts if "*" in p]
    return [
        next((match[1] for pattern in patterns if (match := pattern.fullmatch(name))), name)
        for name in columns
    ]
