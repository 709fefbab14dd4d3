"""One version of a label file. It is read as `fit` reads it, and edits leave the rest as it is."""

import codecs
import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from taxokern._messages import listed
from taxokern.datasets import Dataset
from taxokern.datasets import _internal as datasets
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, escape_formula, find_format, unescape_formula
from taxokern.labelling._photos import Photos

RANDOM, RECHECKED = "random", "rechecked"


class Answer(NamedTuple):
    """A photo's sorted labels, and how they were checked: as `RANDOM`, as `RECHECKED`, or both."""

    labels: tuple[str, ...] = ()
    marks: frozenset[str] = frozenset()

    @property
    def is_rechecked(self) -> bool:
        return RECHECKED in self.marks


class Line(NamedTuple):
    """A row's text in the file, its cells, and the photo that it names.

    `is_data` is False for the header, titles, comments and blank lines.
    """

    text: str
    cells: list[str]
    photo: int | None = None
    is_data: bool = False

    def cell(self, column: int | None) -> str:
        return self.cells[column].strip() if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """The lines of a label file, and the `answers` in them for the photos that have a row."""

    path: Path
    lines: list[Line]
    answers: dict[int, Answer]
    header: int = 0
    name_column: int = 0
    label_column: int = 1
    mark_column: int | None = None
    delimiter: str = ","
    separator: str | None = None
    byte_order_mark: bytes = b""

    @classmethod
    def new(cls, path: Path, label_heading: str) -> Self:
        """Return the sheet of a file that is yet to be written."""
        delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        cells = ["file", label_heading]
        header = Line(_joined(cells, delimiter) + "\n", cells)
        return cls(path, [header], {}, delimiter=delimiter)

    @classmethod
    def read(cls, path: Path, content: bytes, photos: Photos, label_heading: str) -> Self:
        """Read the file at `path`, whose bytes are `content`."""
        delimiter, _ = find_format(path)  # refuses what is not UTF-8
        numbered = dict(_split(path, content.decode("utf-8-sig"), delimiter))
        lines, find_label = list(numbered.values()), datasets.find_label_column
        headings = (_headings(path, line) for line in lines)
        header, heads = next(
            ((n, heads) for n, heads in enumerate(headings) if find_label(heads, label_heading)
             is not None and len(heads.columns) > 1), (0, None)
        )  # fmt: skip
        if heads is None or (label_column := find_label(heads, label_heading)) is None:
            raise InputError(
                f"{path} needs a column that names the photos, and one headed {label_heading!r}. "
                "Add it, or name the column of labels with --label-column."
            )
        name_column = heads.find(*datasets.IMAGE_COLUMNS)
        sheet = cls(
            path,
            lines,
            {},
            header,
            int(label_column == 0) if name_column is None else name_column,
            label_column,
            heads.find(datasets.MARK_COLUMN),
            delimiter,
            byte_order_mark=codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8),
        )
        if not any(cell.strip() for line in lines[header + 1 :] for cell in line.cells):
            if name_column is None and len(heads.columns) > 2 + (sheet.mark_column is not None):
                raise InputError(f"{path}: head the column that is to name the photos 'file'.")
            return sheet
        return sheet._with_photos(numbered, photos, label_heading)

    @property
    def content(self) -> bytes:
        """The bytes of the file."""
        return self.byte_order_mark + "".join(line.text for line in self.lines).encode()

    def edited(self, changes: Mapping[int, Answer | None], names: Sequence[str]) -> Self:
        """Return the sheet with these answers. None removes a row, unless it holds other cells."""
        given = {photo: answer or Answer() for photo, answer in changes.items()}
        cells = {photo: (self.separator or "|").join(a.labels) for photo, a in given.items()}
        is_escaped = any(escape_formula(cell) != cell for cell in cells.values())
        # Among lists, `fit` takes an empty cell for "none of them" unless the column is there.
        sizes = {len(a.labels) for a in (self.answers | given).values()}
        is_ambiguous = 0 in sizes and max(sizes) > 1
        needs_marks = is_escaped or is_ambiguous or any(a.marks for a in given.values())
        sheet = self._with_mark_column() if needs_marks and self.mark_column is None else self

        def filled(line: Line, photo: int) -> Iterator[Line]:
            new = {sheet.label_column: escape_formula(cells[photo])}
            if sheet.mark_column is not None:
                new[sheet.mark_column] = " ".join(sorted(given[photo].marks))
            others = (j for j in range(len(line.cells)) if j not in (*new, sheet.name_column))
            if changes[photo] is not None or any(map(line.cell, others)):
                yield sheet._rewritten(line, new)

        lines: list[Line] = []
        for line in sheet.lines:
            photo = line.photo
            lines += filled(line, photo) if photo is not None and photo in changes else [line]
        end = 1 + max((n for n, line in enumerate(lines) if line.is_data), default=sheet.header)
        if not lines[end - 1].text.endswith(("\n", "\r")):
            lines[end - 1] = lines[end - 1]._replace(text=lines[end - 1].text + sheet._line_end)
        for photo in sorted(changes.keys() - self.answers.keys(), reverse=True):
            name = [""] * sheet.name_column + [_name_cell(names[photo])]
            lines[end:end] = filled(Line("", name, photo, is_data=True), photo)
        answers = self.answers | given
        answers = {line.photo: answers[line.photo] for line in lines if line.photo is not None}
        return replace(sheet, lines=lines, answers=answers)._as_fit_reads_it(changes)

    def _with_photos(self, numbered: dict[int, Line], photos: Photos, label_heading: str) -> Self:
        """Pair the rows with photos and parse their labels, with the functions that `fit` uses."""
        options = _options(label_heading, self.path)
        [table] = options.label_files
        label = datasets.find_label_column(table, label_heading)
        rows = [numbered.get(number, Line("", [])) for number in table.lines]
        own = [row.cell(self.label_column) for row in rows]
        if label is None or Table.from_text(self.path, {"": own}).text(0) != table.text(label):
            raise InputError(f"{self.path} must be a plain table, with a heading for each column.")
        pairs = datasets.pair_label_file(
            Dataset(photos.names, photos.paths),
            table,
            [j for j in range(len(table.columns)) if j != label],
            partial(datasets.match_images, images=photos.files),
            options,
        )
        pairs.row_of_each_item(np.array(own), "labels")  # a photo's rows must agree
        for number, photo in zip(table.lines, pairs.positions, strict=True):
            numbered[number] = numbered[number]._replace(photo=photo, is_data=True)
        paired = [table.columns[j] for j in pairs.columns]
        heading = next((h for h in paired if h.casefold() in datasets.IMAGE_COLUMNS), paired[0])
        name_column = _headings(self.path, self.lines[self.header]).find(heading) or 0
        sheet = replace(self, lines=list(numbered.values()), name_column=name_column)
        return sheet._as_fit_reads_it({})

    def _as_fit_reads_it(self, changes: Mapping[int, object]) -> Self:
        """Parse the labels, and check that the `changes` mean to `fit` what they were meant to."""
        if not (rows := [line for line in self.lines if line.is_data]):
            return replace(self, separator=None)
        table = Table.from_text(self.path, {"": [row.cell(self.label_column) for row in rows]})
        cells, headings = table.text(0), _headings(self.path, self.lines[self.header])
        if datasets.has_escaped_labels(headings):
            cells = list(map(unescape_formula, cells))
        parsed, answers = datasets.parse_labels(table, cells, _options()), {}
        for row, cell, marks in zip(rows, cells, parsed.rows, strict=True):
            if row.photo is None:
                continue
            labels, meant = tuple(sorted(marks.present)), self.answers.get(row.photo)
            # A list with ";" is known as one only once a label recurs, so its reading may change.
            if meant and meant.labels != labels and (row.photo in changes or ";" not in cell):
                raise InputError(
                    f"Not saved: {cell!r} would be read from {self.path.name} as "
                    f"{listed(labels) if labels else 'no label'}, not as {listed(meant.labels)}. "
                    "Choose another name, without | ; or a comma."
                )
            answers[row.photo] = Answer(labels, frozenset(row.cell(self.mark_column).split()))
        return replace(self, answers=answers, separator=parsed.separator)

    def _with_mark_column(self) -> Self:
        column = max(len(line.cells) for line in self.lines[self.header :])
        width = len(self.lines[self.header].cells)  # A row of totals must keep the table's width.
        lines = [
            self._rewritten(row, {column: ""}) if row.is_data or len(row.cells) == width else row
            for row in self.lines
        ]
        lines[self.header] = self._rewritten(lines[self.header], {column: datasets.MARK_COLUMN})
        return replace(self, lines=lines, mark_column=column)

    def _rewritten(self, line: Line, new: Mapping[int, str]) -> Line:
        width = max(len(line.cells), len(self.lines[self.header].cells), max(new) + 1)
        old = line.cells + [""] * (width - len(line.cells))
        cells = [new.get(j, cell) for j, cell in enumerate(old)]
        return line._replace(text=_joined(cells, self.delimiter) + self._line_end, cells=cells)

    @property
    def _line_end(self) -> str:
        text = self.lines[self.header].text
        return text[len(text.rstrip("\r\n")) :] or "\n"


def _options(label_heading: str = "label", path: Path | None = None) -> datasets.Options:
    return datasets.options_of(
        labels=path, label_column=label_heading, groups=None, id_column=None, transpose=False
    )


def _name_cell(name: str) -> str:
    """Return a cell that names the photo, although readers drop a leading space or apostrophe."""
    return escape_formula(name) if unescape_formula(name).strip() == name else f"./{name}"


def _headings(path: Path, line: Line) -> Table:
    return Table(path, [cell.strip() for cell in line.cells] or [""], [], [])


def _split(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, Line]]:
    """Yield each row with the number of the line on which it starts."""
    texts, start = io.StringIO(text, newline="").readlines(), 0
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield start + 1, Line("".join(texts[start : reader.line_num]), cells)
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1}: a quote is left open ({error}).") from None


def _joined(cells: Sequence[str], delimiter: str) -> str:
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
