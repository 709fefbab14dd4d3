"""One block of features, a dense or CSR array, and the 0/1 columns that stand for text in it."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import TallyWarning, listed
from taxokern.exceptions import InputError

Block: TypeAlias = np.ndarray | sparse.csr_array

_NUMERIC_KINDS = "biuf"
_MARK = " == "


def view_error(view: str, fault: str, row: Any = None) -> InputError:
    """Return the error whose text is "View 'name'" followed by `fault`."""
    return InputError(f"View {view!r} {fault}", view=view, row=row)


def as_block(name: str, values: Any) -> Block:
    """Return `values` as a block, copying it or changing its dtype only if necessary."""
    if isinstance(values, pd.DataFrame):
        values = _frame_values(name, values)
    try:
        block = values if sparse.issparse(values) else np.asarray(values)
    except ValueError as error:
        raise view_error(name, "has rows of different lengths. Make them equal.") from error
    if block.ndim != 2 or block.shape[1] == 0:
        rule = "must be 2-D with at least one column: (rows, features)"
        fix = "Reshape a single feature with reshape(-1, 1)."
        raise view_error(name, f"has shape {block.shape}, but {rule}. {fix}")
    if block.dtype == object:
        try:
            block = block.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise view_error(name, f"must hold numbers only: {error}.") from error
    if block.dtype.kind not in _NUMERIC_KINDS:
        raise view_error(name, f"holds {block.dtype} values. Encode them as real numbers.")
    if sparse.issparse(block):
        block = sparse.csr_array(block)
        if not block.has_canonical_format:
            block = block.copy()
            block.sum_duplicates()
    return block


def _frame_values(name: str, frame: pd.DataFrame) -> np.ndarray:
    frame = frame.infer_objects()
    other = [column for column, dtype in frame.dtypes.items() if dtype.kind not in _NUMERIC_KINDS]
    if other:
        fix = "Drop them, or encode them with pandas.get_dummies."
        raise view_error(name, f"has columns that are not numbers: {listed(other)}. {fix}")
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes) and frame.dtypes.nunique() == 1:
        return frame.to_numpy()
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def match_columns(
    name: str, block: Block, found: Sequence[str] | None, expected: Sequence[str] | None
) -> Block:
    """Return `block` with its columns in the expected order, if both sides name them."""
    if found is None or expected is None or list(found) == list(expected):
        return block
    block, found = with_levels(name, block, found, expected)
    require_same_names(f"columns of view {name!r}", found, expected)
    repeated = [column for column, count in Counter([*found, *expected]).items() if count > 2]
    if repeated:
        raise InputError(
            f"The columns of view {name!r} cannot be matched by name, because {listed(repeated)} "
            "occur more than once. Give each column its own name.",
            view=name,
        )
    position = {column: index for index, column in enumerate(found)}
    return block[:, [position[column] for column in expected]]


def require_same_names(what: str, found: Sequence[str], expected: Sequence[str]) -> None:
    """Check that `found` and `expected` hold the same names, in any order."""
    missing, extra = sorted({*expected} - {*found}), sorted({*found} - {*expected})
    if missing or extra:
        raise InputError(
            f"The {what} are not the expected ones. Missing: {listed(missing)}. "
            f"Unexpected: {listed(extra)}. Use the same names throughout."
        )


def to_dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def size_in_bytes(block: Block) -> int:
    if isinstance(block, np.ndarray):
        return block.nbytes
    return block.data.nbytes + block.indices.nbytes + block.indptr.nbytes


def default_column_names(n_columns: int) -> list[str]:
    """Return x0, x1 and so on, as scikit-learn calls columns that have no names."""
    return [f"x{column}" for column in range(n_columns)]


def level_name(column: str, level: str) -> str:
    return f"{column}{_MARK}{level}"


def levels_of(names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return for each text column among `names`, the position of each of its levels."""
    levels: dict[str, dict[str, int]] = {}
    for position, name in enumerate(names):
        column, mark, level = name.partition(_MARK)
        if mark:
            levels.setdefault(column, {})[level] = position
    return levels


def source_column(name: str) -> str:
    """Return the column of the table from which the feature `name` was made."""
    return name.partition(_MARK)[0]


def with_levels(
    view: str, block: Block, found: Sequence[str], expected: Sequence[str]
) -> tuple[Block, list[str]]:
    """Return `block` and its names, with each text column encoded by the expected levels."""
    wanted, given = levels_of(expected), levels_of(found)
    if not wanted:
        return block, list(found)
    occurs = (block == 1).sum(axis=0) > 0
    # A text column without any text in these rows looks like an empty column of numbers.
    n_missing = (block != block).sum(axis=0)
    empty = {found[j]: j for j in np.flatnonzero(n_missing == block.shape[0]).tolist()}
    sources, names, is_given, replaced = [], [], [], set()
    for column, levels in wanted.items():
        at = given.get(column, {})
        if not at and column not in empty:
            continue
        positions = list(at.values()) or [empty[column]]
        warn_of_unseen(view, column, [v for v in at if v not in levels and occurs[at[v]]])
        sources += [at.get(level, positions[0]) for level in levels]
        is_given += [level in at for level in levels]
        names += [level_name(column, level) for level in levels]
        replaced.update(positions)
    kept = [j for j in range(len(found)) if j not in replaced]
    # A level that is not given is another one times 0, which stays NaN where the cell is missing.
    factors = np.array([True] * len(kept) + is_given)
    return as_block(view, block[:, kept + sources] * factors), [found[j] for j in kept] + names


def warn_of_unseen(view: str, column: str, unseen: Sequence[str]) -> None:
    if unseen:
        where = f"View {view!r}, column {column!r}: training never saw "
        effect = ". Such a row counts as having none of the known values."
        warnings.warn(TallyWarning(where, set(unseen), effect), stacklevel=2)
