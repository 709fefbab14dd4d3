"""Finding wild cells: values, such as typing errors, that a wide gap cuts off from their column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_NINES = 10.0 ** np.arange(3, 16) - 1
_CODES = np.r_[-99, -_NINES, _NINES]  # what tables often hold in place of a missing value
_SAMPLE_ROWS = 1024
_CHUNK_VALUES = 2**18
# A column with fewer distinct values is a flag or a small count. Only a code is wild there.
_FEWEST_VALUES = 20
_NARROWEST_GAP = 10  # as a ratio of distances from the column's centre
_TAIL_VALUES = 10
_FALSE_ALARM_RATE = 0.01
_FEW = 0.25  # the fraction of a column's distinct values, or of a row, that can be wild


@dataclass
class Bounds:
    """The lowest and highest value that is believed in each column. Zero always is.

    Both arrays are (2, n_columns). `of_codes` holds for values such as -9999, and is narrower.
    """

    of_values: np.ndarray
    of_codes: np.ndarray

    @classmethod
    def learned(cls, block: np.ndarray, rows: np.ndarray) -> Self:
        """Learn from these `rows` of `block`, which may hold NaN and wild cells."""
        sample = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
        shapes = _shapes(block, sample, np.arange(block.shape[1]))
        if len(sample) < len(rows):
            # The rows outside the sample may fill what looks like a gap.
            doubtful = cls._around(*shapes)._exceeded(block)
            shapes[:, doubtful] = _shapes(block, rows, doubtful)
        return cls._around(*shapes)

    def locate(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows and columns of the wild cells, and whether each holds a code."""
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, bool))]
        for columns in _chunks(self._exceeded(block), len(block)):
            values = block[:, columns]
            rows, at = np.nonzero(_outside(values, self.of_codes[:, columns]) & (values != 0))
            values, columns = values[rows, at], columns[at]
            is_code = np.isin(values, _CODES)
            wild = is_code | _outside(values, self.of_values[:, columns])
            found.append((rows[wild], columns[wild], is_code[wild]))
        rows, columns, is_code = map(np.concatenate, zip(*found, strict=True))
        return rows, columns, is_code

    def far_rows(self, rows: np.ndarray, n_rows: int) -> np.ndarray:
        """Return a mask of the rows that are far out as a whole, from the `rows` of wild cells."""
        bounded = np.isfinite(self.of_values[0])
        return np.bincount(rows, minlength=n_rows) > max(_FEW * bounded.sum(), len(bounded) > 1)

    @classmethod
    def _around(
        cls,
        centre: np.ndarray,
        reach: np.ndarray,
        tail: np.ndarray,
        signed: np.ndarray,
    ) -> Self:
        """Place the bounds beyond the widest gap that tails this heavy would leave by chance.

        In a Pareto tail, the logarithm of the last gap is exponential, with a mean of `tail`.
        """
        continuous, sides = ~np.isnan(tail), np.array([[-1], [1]])
        typical = np.median(tail[continuous]) if continuous.any() else 0
        log_gap = np.fmax(tail, typical) * np.log(len(tail) / _FALSE_ALARM_RATE)
        gap = np.exp(np.clip(log_gap, np.log(_NARROWEST_GAP), 100))
        of_values = centre + sides * np.where(continuous, gap * reach, np.inf)
        of_codes = centre + sides * np.sqrt(gap) * np.where(continuous, reach, reach + abs(centre))
        of_codes[0] = np.where(signed, of_codes[0], np.maximum(of_codes[0], 0))
        return cls(of_values, of_codes)

    def _exceeded(self, block: np.ndarray) -> np.ndarray:
        """Return the columns that may hold a wild cell."""
        if not len(block):
            return np.empty(0, np.intp)
        ends = np.array([np.fmin.reduce(block), np.fmax.reduce(block)])
        may_be_code = _outside(ends, self.of_codes) & (np.abs(ends, dtype=float) >= 99)
        return np.flatnonzero((may_be_code | _outside(ends, self.of_values)).any(axis=0))


def _outside(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (values < bounds[0]) | (values > bounds[1])


def _chunks(columns: np.ndarray, n_rows: int) -> list[np.ndarray]:
    step = max(1, _CHUNK_VALUES // max(n_rows, 1))
    return [columns[start : start + step] for start in range(0, len(columns), step)]


def _shapes(block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the four arguments of `Bounds._around` for these columns, (4, n_columns)."""
    parts = [
        _shape(np.array(block[np.ix_(rows, some)].T, np.float64, order="C"))
        for some in _chunks(columns, len(rows))
    ]
    return np.hstack([np.empty((4, 0)), *parts])


def _shape(values: np.ndarray) -> np.ndarray:
    """Describe the ordinary values in each row of `values`, which is overwritten.

    Returns their centre, their largest distance from it, Hill's estimate of the weight of their
    tail (NaN if they are few), and whether any is negative. Each distinct value counts once, and
    zeros and codes not at all, so it does not matter how much of a column they fill.
    """

    def at(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return np.take_along_axis(table, positions.clip(0), axis=1)

    values.sort()
    ignored, large = values == 0, np.abs(values) >= 99
    ignored[large] = np.isin(values[large], _CODES)
    ignored[:, 1:] |= values[:, 1:] == values[:, :-1]
    values[ignored] = np.nan
    values.sort()
    count = np.count_nonzero(values == values, axis=1, keepdims=True)
    centre, signed = np.nan_to_num(at(values, (count - 1) // 2)), values[:, :1] < 0
    distances = np.abs(values - centre, out=values)
    distances.sort()

    continuous = count >= _FEWEST_VALUES
    outer = count - 1 - np.arange(int(_FEW * count.max()) + 2)
    steps = at(distances, outer)
    is_gap = continuous & (steps[:, :-1] > _NARROWEST_GAP * steps[:, 1:])
    is_gap &= outer[:, :-1] >= (1 - _FEW) * count
    last = np.where(is_gap, outer[:, 1:], count - 1).min(axis=1, keepdims=True)
    top = at(distances, last - np.arange(_TAIL_VALUES + 1))
    logs = np.log(np.where(continuous, top, np.nan))
    tail = logs[:, :-1].mean(axis=1) - logs[:, -1]
    return np.array([centre[:, 0], np.nan_to_num(top[:, 0]), tail, signed[:, 0]])
