"""Cutting one wide table into views."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.views._blocks import as_block, view_error
from taxokern.views._views import Views, count_columns


def check_table(estimator: Any, X: Any, **options: Any) -> Any:
    """Run scikit-learn's `validate_data` on a dense or sparse table, with an `InputError`."""
    from sklearn.utils.validation import validate_data  # slow to import, and readers need none

    try:
        return validate_data(estimator, X, accept_sparse="csr", **options)
    except ValueError as error:
        raise InputError(str(error)) from None


def estimator_views(estimator: Any, X: Any, views: Any, *, reset: bool) -> Views:
    """Return `X` as `Views`, cutting a table by `views`. `reset` records its columns."""
    if isinstance(X, Views):
        if reset:
            if views is not None:
                raise InputError(
                    "X is a Views, which names its own views. Leave views=None.", option="views"
                )
            estimator.n_features_in_ = count_columns(X)
        return X
    # The views check a DataFrame's types, and the kernels look for NaN: they can say where.
    skip = isinstance(X, pd.DataFrame)
    table = check_table(estimator, X, reset=reset, skip_check_array=skip, ensure_all_finite=False)
    return split_columns(table, views, getattr(estimator, "feature_names_in_", None))


def split_columns(
    table: Any, views: Mapping[str, Any] | None, column_names: Sequence[str] | None = None
) -> Views:
    """Cut a dense or sparse `table` into views; without `views`, it is one view called "all".

    A view is given by column names, positions, a mask or a slice. As in pandas, a slice of
    names includes its end.
    """
    # Only the chosen columns of a DataFrame need be numbers.
    whole = table if isinstance(table, pd.DataFrame) else as_block("all", table)
    names = None if column_names is None else [str(name) for name in column_names]
    if views is None:
        return Views({"all": whole}, columns=None if names is None else {"all": names})
    if not isinstance(views, Mapping):
        message = f'views must be a dict such as {{"rna": columns}}, not {views!r}.'
        raise InputError(message, option="views")
    chosen = {view: _positions(view, key, whole.shape[1], names) for view, key in views.items()}
    columns = None if names is None else {v: [names[i] for i in at] for v, at in chosen.items()}
    cells = getattr(whole, "iloc", whole)
    return Views({view: cells[:, at] for view, at in chosen.items()}, columns=columns)


def _positions(view: str, key: Any, n_columns: int, names: list[str] | None) -> np.ndarray:
    if isinstance(key, slice):
        start, stop = key.start, key.stop
        if isinstance(start, str):
            start = _look_up(view, [start], names)[0]
        if isinstance(stop, str):
            stop = _look_up(view, [stop], names)[0] + 1
        key = slice(start, stop, key.step)
    else:
        key = np.atleast_1d(key).tolist()
        if key and all(isinstance(column, str) for column in key):
            key = _look_up(view, key, names)
    try:
        positions = np.arange(n_columns)[key]
    except (IndexError, TypeError) as error:
        rule = f"must be names, positions, a slice or a mask of the {n_columns} columns of X"
        raise view_error(view, f"{rule}: {error}.") from error
    if positions.ndim != 1 or positions.size == 0:
        raise view_error(view, f"selects none of the {n_columns} columns of X.")
    return positions


def _look_up(view: str, wanted: list[str], names: list[str] | None) -> list[int]:
    if names is None:
        fix = "Pass a DataFrame, or give positions."
        raise view_error(view, f"names its columns, but X has no column names. {fix}")
    counts = Counter(names)
    unclear = [column for column in wanted if counts[column] != 1]
    if unclear:
        fault = f"asks for {listed(unclear)}, but X has no such column, or has it twice"
        raise view_error(view, f"{fault}. Its columns are {listed(names)}.")
    position = {name: index for index, name in enumerate(names)}
    return [position[column] for column in wanted]
