"""Finding the views and columns that an estimator's `adjust` names."""

from typing import Any

import numpy as np

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.views._blocks import source_column
from taxokern.views._views import Views


def adjusted_names(adjust: Any) -> list[str]:
    """Return the parameter `adjust` as a list."""
    names = [] if adjust is None else np.atleast_1d(np.array(adjust, object)).tolist()
    if not all(isinstance(name, str) for name in names):
        message = f"adjust takes the names of views or columns, such as ['age']; got {adjust!r}."
        raise InputError(message, option="adjust")
    return names


def covariate_masks(X: Views, adjust: Any) -> dict[str, np.ndarray]:
    """Return a mask of the named columns, for each block that has any.

    A view's name comes before a column's. A column is taken from every view that has it.
    """
    names, views = adjusted_names(adjust), {*X.view_names, *X.names}
    whole = {b for name in names if name in views for b in X.products.get(name, [name])}
    wanted, taken = set(names) - views, {}
    unknown = set(wanted)
    for block in X.names:
        mask = np.full(X[block].shape[1], block in whole)
        for position, column in enumerate(X.columns.get(block, []) if wanted else []):
            if found := wanted & {column, source_column(column)}:
                mask[position], unknown = True, unknown - found
        if mask.any():
            taken[block] = mask
    if unknown:
        raise InputError(
            f"There is no view or column {listed(sorted(unknown))} to adjust for. "
            f"The views are {listed(X.view_names)}.",
            option="adjust",
        )
    return taken
