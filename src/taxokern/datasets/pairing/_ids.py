"""Find the columns of ids on which two files are joined.

One rule serves feature tables and label files. Each file offers the columns that could hold ids,
and the most credible two that share values are joined. Row numbers come last, and the order of
the rows after them. A choice that other columns of ids contradict is an error.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import islice, product, takewhile
from pathlib import Path

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import row_numbers
from taxokern.datasets._options import Options
from taxokern.datasets.pairing._spelling import near_matches
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number, is_word, unescape_formula

ID_COLUMNS = ("id", "item")
ID_LIKE = re.compile(
    r"(.*[ _.-])?(id|ID|Id)|.*[a-z](ID|Id)|(?i:item|index)|Unnamed: \d+(\.\d+)?|\.\.\.\d+|"
)
# What pandas and R call the row names that they write first, also after reading them back.
_ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.\d|index|level_0|X(\.\d)?")
_INTEGERS = re.compile(r"[0-9]{1,18}(\n[0-9]{1,18})*")
_MAX_GUESSES = 8
_MIN_INTEGER_IDS = 5


class Kind(IntEnum):
    """Why a column may hold ids, from the weakest reason to the strongest."""

    POSITION = 0  # There is no column, and rows are numbered from 1.
    ROW_NUMBERS = 1
    INTEGERS = 2  # All different, but they may as well be a feature.
    TEXT = 3
    NAMED = 4  # Such as "sample_id".
    DECLARED = 5  # By --id-column, as "id" or "item", or as row names.


@dataclass(eq=False)
class Ids:
    """A column that may hold ids. As a `Matcher`, it finds each name's first row.

    `aliases` maps the ids that --match-ids found to be the same item to one name.
    """

    values: list[str]
    kind: Kind
    source: object
    name: str = ""
    column: int | None = None
    aliases: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.column is None:
            return f"the {'ids' if self.kind else 'row numbers'} of {self.source}"
        return f"column {repr(self.name) if self.name else self.column + 1} of {self.source}"

    def __call__(self, file: Path, names: Sequence[str]) -> list[int | None]:
        return list(map(self.first_row.get, names))

    @cached_property
    def first_row(self) -> dict[str, int]:
        """The first row of each id. An empty cell is not an id."""
        rows = dict(zip(reversed(self.values), reversed(range(len(self.values))), strict=True))
        rows.pop("", None)
        return rows

    @cached_property
    def repeats(self) -> bool:
        """Whether an id is on several rows."""
        return len(self.first_row) + self.values.count("") < len(self.values)

    @cached_property
    def counts(self) -> bool:
        """Whether the ids count up from 0 or 1, and so say no more than the order of the rows."""
        start = self.values[0] if self.values else ""
        return start in ("0", "1") and self.values == row_numbers(len(self.values), int(start) - 1)


Key = tuple[Ids, Ids]


def find_ids(table: Table, id_column: str | None) -> int | None:
    """Return the column that names a table's rows, unless a join on another column does."""
    if table.column_lines is not None:
        return 0
    column = table.find(*filter(None, [id_column]), *ID_COLUMNS)
    has_row_names = table.has_index or table.columns[0] in ("", "Unnamed: 0")
    return 0 if column is None and has_row_names else column


def own_ids(table: Table, id_column: str | None) -> Ids:
    """Return the column that `find_ids` finds, or else the rows' numbers."""
    if (j := find_ids(table, id_column)) is None:
        return Ids(row_numbers(len(table)), Kind.POSITION, table.path)
    ids = _column(table, j, Kind.DECLARED)
    if table.column_lines is None and ids.name != id_column and _are_row_numbers(ids):
        ids.kind = Kind.ROW_NUMBERS
    return ids


def row_number_columns(table: Table) -> list[Ids]:
    """Return the row numbers at the start of a table. Each saving may have added a column."""
    found: list[Ids] = []
    for j, name in enumerate(table.columns if table.column_lines is None else ()):
        if not _ROW_NAMES.fullmatch(name):
            break
        if not _are_row_numbers(ids := _column(table, j, Kind.ROW_NUMBERS)):
            break
        # R's name for them also suits a coordinate.
        if name[:1] == "X" and {*ids.values} != {*row_numbers(len(ids.values))}:
            break
        found.append(ids)
    return found


def possible_ids(
    table: Table,
    options: Options,
    skip: Collection[int | None] = (),
    *,
    is_label_file: bool = False,
) -> list[Ids]:
    """Return the columns that may hold a table's ids, starting with `own_ids`."""
    own = own_ids(table, options.id_column)
    if table.column_lines or (options.id_column and table.find(options.id_column) is not None):
        return [own]
    numbers = row_number_columns(table)
    found = [own, *(ids for ids in numbers if ids.column != own.column)]
    taken = {*skip, *options.named_in(table), *(ids.column for ids in found)}
    others = [j for j in range(len(table.columns)) if j not in taken]
    named, text, integers = _likely_ids(table, others, _MAX_GUESSES)
    found += [_column(table, j, Kind.NAMED) for j in named]
    guesses = [_column(table, j, Kind.TEXT) for j in text]
    guesses += [_column(table, j, Kind.INTEGERS) for j in integers]
    for ids in guesses:
        if is_label_file and ids.column == others[0] and not ids.first_row.keys() <= {"0", "1"}:
            ids.kind = Kind.TEXT
            found.append(ids)
        elif _hardly_repeats(ids):
            found.append(ids)
    return found


def columns_for_ids(table: Table, options: Options) -> set[int]:
    """Return all columns that `possible_ids` can read below the first row, whatever follows it."""
    found = {
        *takewhile(lambda j: _ROW_NAMES.fullmatch(table.columns[j]), range(len(table.columns)))
    }
    found |= {own for own in [find_ids(table, options.id_column)] if own is not None}
    others = sorted({*range(len(table.columns))} - found - {*options.named_in(table)})
    return found.union(*_likely_ids(table, others, _MAX_GUESSES + 1))  # One may be the labels.


def _likely_ids(table: Table, columns: Sequence[int], most: int) -> tuple[list[int], ...]:
    """Return the first columns that are named as ids, start with a word, and with an integer."""
    cells = table.cells(0)
    named = [j for j in columns if ID_LIKE.fullmatch(table.columns[j])][:most]
    text = (j for j in columns if j not in named and not is_number(cells[j]) and is_word(cells[j]))
    integers = (j for j in columns if j not in named and cells[j].isdigit())
    integers = (j for j in integers if not is_number(table.columns[j]))
    return named, list(islice(text, most)), list(islice(integers, most))


def _hardly_repeats(ids: Ids) -> bool:
    """Return whether most values differ. Integers must all differ, as many features nearly do."""
    if ids.kind == Kind.INTEGERS:
        return not ids.repeats and _are_integers(ids)
    return 2 * len(ids.first_row) > len(ids.values)


def _column(table: Table, column: int, kind: Kind) -> Ids:
    name, values = table.columns[column], table.text(column)
    if name == "item":  # As `predict` writes it.
        values = list(map(unescape_formula, values))
    return Ids(values, kind, table.path, name, column)


def _are_row_numbers(ids: Ids) -> bool:
    return bool(_ROW_NAMES.fullmatch(ids.name)) and _are_integers(ids)


def _are_integers(ids: Ids) -> bool:
    return bool(_INTEGERS.fullmatch("\n".join(ids.values)))


def choose_key(left: Sequence[Ids], right: Sequence[Ids], options: Options) -> Key | None:
    """Return the columns on which two files are joined, or None if their rows pair by position."""
    ranks = {key: rank for key in product(left, right) if (rank := _rank(*key)) is not None}
    shared = {key: _n_shared(*key) for key in ranks}
    # Ids that share nothing are still the key, and so an error, unless other ids do match.
    best = max(
        (key for key in ranks if shared[key] or ranks[key] > 1),
        key=lambda key: (ranks[key] > 0, shared[key] > 0, ranks[key], shared[key]),
        default=None,
    )
    if best is None or ranks[best] == 0:
        rivals = [key for key in product(left, right) if _are_alike(*key, by_position=not best)]
    else:
        rivals = [k for k in ranks if ranks[k] == ranks[best] and 2 * shared[k] > shared[best]]
        rivals = [(a, b) for a, b in rivals if not (a.repeats or b.repeats)]
    for rival in sorted(rivals, key=lambda key: -min(ids.kind for ids in key)):
        if rival != best and _disagree(rival, best):
            raise _contradiction(rival, best, options)
    return best


def _rank(a: Ids, b: Ids) -> int | None:
    """Return how credible a join on two columns is, or None if it would be a mere guess."""
    weak, strong = sorted((a, b), key=lambda ids: ids.kind)
    if weak.kind <= Kind.ROW_NUMBERS:
        if not _numbers_fit(weak, strong):
            return None
        return 1 if strong.name == "item" else 0
    if weak.kind == Kind.DECLARED:
        return 2 if a.counts and b.counts else 3
    if strong.kind < Kind.DECLARED and a.repeats and b.repeats:
        return None
    if weak.kind == Kind.NAMED and _plain(a.name) == _plain(b.name):
        return 2
    return 1 if strong.kind == Kind.DECLARED and weak.kind > Kind.INTEGERS else None


def _numbers_fit(numbers: Ids, other: Ids) -> bool:
    """Return whether `other` can refer to row numbers, which either file may have renewed."""
    if numbers.kind == Kind.POSITION and other.name != "item":
        return False
    if numbers.repeats or (other.kind == Kind.ROW_NUMBERS and other.repeats):
        return False
    if other.kind not in (Kind.ROW_NUMBERS, Kind.DECLARED):
        return other.kind >= Kind.TEXT and not _may_be_positions(numbers)
    if other.kind == Kind.ROW_NUMBERS and numbers.counts and other.counts:
        return False
    if numbers.counts or (other.counts and other.kind == Kind.ROW_NUMBERS):
        whole, part = (numbers, other) if numbers.counts else (other, numbers)
        return part.first_row.keys() <= whole.first_row.keys()
    return True


def _may_be_positions(numbers: Ids) -> bool:
    return min(map(int, numbers.values)) <= len(numbers.values)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _n_shared(a: Ids, b: Ids) -> int:
    """Count the ids in both columns or, if there are none, those that nearly match."""
    exact = len(a.first_row.keys() & b.first_row.keys())
    if exact or min(a.kind, b.kind) <= Kind.ROW_NUMBERS:
        return exact
    return len(dict(near_matches(a.first_row, b.first_row)))


def _are_alike(a: Ids, b: Ids, *, by_position: bool) -> bool:
    """Return whether two columns look enough like the same ids to check a weak pairing."""
    weak = min(a.kind, b.kind)
    if weak == Kind.POSITION or (a.counts and b.counts):
        return False
    if weak == Kind.ROW_NUMBERS and not by_position:
        return False
    if Kind.INTEGERS in (a.kind, b.kind):
        # Two features can have a name or some values in common, but hardly most values.
        needed = 0.5 if _plain(a.name) == _plain(b.name) else 0.9
        n_shared, n_ids = len(a.first_row.keys() & b.values), min(len(a.values), len(b.values))
        return weak > Kind.ROW_NUMBERS and n_shared >= max(_MIN_INTEGER_IDS, needed * n_ids)
    return _hardly_repeats(a) and _hardly_repeats(b) and _n_shared(a, b) > 0


def _disagree(rival: Key, key: Key | None) -> bool:
    """Return whether rows that `key`, or else their order, pairs have different `rival` ids."""
    a, b = rival
    rows = key[1](Path(), key[0].values) if key else range(len(b.values))
    is_exact = min(a.kind, b.kind) <= Kind.ROW_NUMBERS
    alike = set() if is_exact else {*near_matches(a.first_row, b.first_row)}
    pairs = ((x, b.values[row]) for x, row in zip(a.values, rows, strict=False) if row is not None)
    return any(x and y and x != y and (x, y) not in alike for x, y in pairs)


def _contradiction(rival: Key, key: Key | None, options: Options) -> InputError:
    a, b = rival
    names = [ids.name for ids in rival if ids.kind > Kind.ROW_NUMBERS]
    if not names:
        fix = "Row numbers are not safe to join on, so give both files a column 'id'"
    elif options.id_column:
        fix = f"To join on them, name both {options.id_column!r}"
    elif Kind.INTEGERS in (a.kind, b.kind) and a.name != b.name:
        fix = "To join on them, name both 'id'"
    else:
        fix = f"To join on them, add --id-column {names[0]}"
    paired = f"a join on {key[0]} and {key[1]}" if key else "their order"
    return InputError(
        f"The ids in {a} ({listed(a.values, 2)}) and in {b} ({listed(b.values, 2)}) do not pair "
        f"the rows as {paired} does. {fix}.",
        option="id_column",
    )


def warn_of_reordered_rows(offers: Sequence[Ids]) -> None:
    """Announce that a file, about to be paired by position, was sorted after it was numbered."""
    for ids in offers:
        if ids.kind == Kind.ROW_NUMBERS and ids.values != sorted(ids.values, key=int):
            warn(
                f"The row numbers in {ids} ({listed(ids.values, 3)}) are out of order, and are "
                "not used. Unless all files were sorted alike, pairing by position is wrong: "
                "give each a column 'id'."
            )
            return


def warn_of_row_numbers(key: Key) -> None:
    """Announce a join on numbers that a program may have given to each file's rows anew."""
    numbers = [ids for ids in key if ids.kind <= Kind.ROW_NUMBERS]
    if any(map(_may_be_positions, numbers)):
        warn(
            f"Joined on row numbers: {key[0]} and {key[1]}. If the files were numbered "
            "separately, give both a column 'id'."
        )
