"""Parse outcomes that are not classes: measurements, and survival times with their events."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from taxokern._messages import listed, warn
from taxokern.datasets._dataset import Dataset
from taxokern.datasets._options import Options
from taxokern.datasets.labels._cells import indicator
from taxokern.datasets.pairing._named_columns import gather
from taxokern.exceptions import InputError
from taxokern.files._internal import Table, is_number, is_word

# In such a column, 1 means the event in some studies and its absence in others.
_NAMED_FOR_NO_EVENT = re.compile(r"(?i).*(censor|alive|living|survived).*|(.*[ _.])?(cens|cnsr)")
_CODED_EVENT = re.compile(r"([01]):\D.*")  # cBioPortal writes "1:DECEASED"
_EVENT_WORDS = re.compile(r"(?i)2([.,]0+)?|dead|deceased|died|death|event|relapsed?|progressed")


def with_outcomes(dataset: Dataset, options: Options) -> Dataset:
    """Return `dataset` with a column of `y` per outcome, which is NaN where it is unknown."""
    if options.task == "survival":
        assert options.time
        assert options.event
        name, _, value = options.event.partition("=")
        events = partial(_events, value=value.strip(), training=options.training)
        columns = {
            "time": gather(dataset, options.time, "time", _times),
            "event": gather(dataset, name, "event", events),
        }
        y = pd.DataFrame({role: column.values for role, column in columns.items()})
        y[y.isna().any(axis=1)] = np.nan
        notes = [f"{role.capitalize()}: {column}." for role, column in columns.items()]
    else:
        found = [gather(dataset, name, "label_column", _measurements) for name in options.outcomes]
        y = pd.DataFrame({column.name: column.values for column in found})
        notes = [f"Target: {column}." for column in found]
    return replace(dataset, y=y, _task=options.task, _notes=[*dataset._notes, *notes])


def _measurements(table: Table, column: int) -> np.ndarray:
    """Return a column of finite numbers and NaN."""
    if table.text_columns([column]):
        cells = table.text(column)
        row = next(
            i for i, cell in enumerate(cells) if is_word(cell) and cell not in table.na_values
        )
        fix = "Name a column of numbers"
        if any(map(is_number, cells)):
            fix = (
                "Write it without bounds, units or thousands separators. If it means missing, add "
                f"--na-values {cells[row]!r}"
            )
        raise InputError(f"{table.where(row, column)}: {cells[row]!r} is not a number. {fix}.")
    values = table.numbers([column])[:, 0]
    for row in np.flatnonzero(np.isinf(values))[:1]:
        place, cell = table.where(row, column), table.cell(row, column)
        raise InputError(f"{place}: {cell!r} is not finite. Correct it, or empty the cell.")
    return values


def _times(table: Table, column: int) -> np.ndarray:
    times = _measurements(table, column)
    if len(negative := np.flatnonzero(times < 0)):
        cell = table.cell(negative[0], column)
        more = f", as are {len(negative) - 1} more" if len(negative) > 1 else ""
        raise InputError(
            f"{table.where(negative[0], column)}: the time {cell} is negative{more}. A time runs "
            "from the start of follow-up to the event or the last contact. Correct it or, if it "
            f"means missing, add --na-values={cell}.",
            option="time",
        )
    return times


def _events(table: Table, column: int, value: str, training: bool) -> np.ndarray:
    """Return 1 for an event, 0 for a censored time, and NaN. `value` is the event's own code."""
    cells, name = table.text(column), table.columns[column]
    known = [cell for cell in dict.fromkeys(cells) if not (table.is_missing(cell) or cell == "?")]
    if value:
        marks = {cell: float(_code(table, cell) == _code(table, value)) for cell in known}
        _check_named_event(table, column, value, marks, training)
    elif _NAMED_FOR_NO_EVENT.fullmatch(name):
        raise InputError(
            f"{table.path}: the name of the column {name!r} suggests that 1 means no event, but "
            f"--event takes 1 for the event. Say which value is the event: --event {name}=0 or "
            f"--event {name}=1.",
            option="event",
        )
    else:
        codes = {cell: _code(table, cell) for cell in known}
        if wrong := [cell for cell, code in codes.items() if code not in (0, 1)]:
            example = next(filter(_EVENT_WORDS.fullmatch, known), "VALUE")
            raise InputError(
                f"{table.where(cells.index(wrong[0]), column)}: the event {wrong[0]!r} is not 0 "
                f"(censored) or 1 (happened). The column holds {listed(sorted(known), 5)}. Correct "
                f"it, or say which value is the event, as in --event {name}={example}.",
                option="event",
            )
        marks = {cell: float(code) for cell, code in codes.items()}
    return np.array([marks.get(cell, np.nan) for cell in cells])


def _code(table: Table, cell: str) -> float | str:
    """Return one value for all spellings of a code, such as 1, 1.0 and TRUE."""
    if coded := _CODED_EVENT.fullmatch(cell):
        return float(coded[1])
    if (mark := indicator(table, cell)) is not None:
        return mark
    return float(cell.replace(",", ".")) if is_number(cell) else cell.casefold()


def _check_named_event(
    table: Table, column: int, value: str, marks: dict[str, float], training: bool
) -> None:
    others = sorted(cell for cell, mark in marks.items() if not mark)
    place = f"{table.path}, column {table.columns[column]!r}"
    are_several = len({_code(table, cell) for cell in others}) > 1
    if others and len(others) == len(marks) and (training or are_several):
        message = f"{place} holds {listed(others, 5)}, but not {value!r}. Correct --event."
        raise InputError(message, option="event")
    if are_several:
        warn(
            f"{place}: {value!r} is the event, and {listed(others, 5)} all count as censored. If "
            "one means unknown, name it with --na-values."
        )
