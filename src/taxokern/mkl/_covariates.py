"""Covariates: the columns that are taken out of the kernels, and enter the scores linearly."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from taxokern.exceptions import InputError
from taxokern.kernels._internal import BlockValidator, make_validators
from taxokern.views import Views
from taxokern.views._internal import covariate_masks, levels_of, require_same_names, to_dense

COVARIATES = "covariates"


def with_loose_columns(X: Views, table: Any, names: list[str]) -> Views:
    """Add to `X` those of the named columns of `table` that it left out of its views."""
    if not names or not isinstance(table, pd.DataFrame):
        return X
    known = {*X.view_names, *(name for columns in X.columns.values() for name in columns)}
    loose = [name for name in dict.fromkeys(names) if name in table and name not in known]
    return Views.join([X, Views({name: table[[name]] for name in loose})]) if loose else X


def split_covariates(X: Views, adjust: Any) -> tuple[Views, Views]:
    """Return `X` without the views and columns that `adjust` names, and those on their own."""
    taken = covariate_masks(X, adjust)
    gone = {block for block, mask in taken.items() if mask.all()}
    left = [view for view in X.view_names if not gone & {*X.products.get(view, [view])}]
    if not left:
        raise InputError(
            "Every column is a covariate, so none is left for the kernels. Adjust for fewer.",
            option="adjust",
        )
    blocks = {block for view in left for block in X.products.get(view, [view])}
    rest = X.select(left, columns={block: ~taken[block] for block in blocks & {*taken}})
    return rest, X.select(list(taken), columns=taken)


@dataclass(frozen=True)
class Covariates:
    """Reads the covariates of any rows as one table, less the means of the training rows."""

    adjust: list[str]
    validators: dict[str, BlockValidator]
    means: np.ndarray

    @classmethod
    def fit_split(
        cls, X: Views, adjust: list[str], missing: str, weights: np.ndarray
    ) -> tuple[Self, Views, np.ndarray]:
        """Learn from the training rows. Return the result, and that of `split`."""
        rest, own = split_covariates(X, adjust)
        if 2 * own.shape[1] >= np.count_nonzero(weights):
            raise InputError(
                f"{own.shape[1]:,} covariates are too many for {np.count_nonzero(weights):,} rows, "
                "as they have no penalty. Adjust for a few columns, such as age and sex.",
                option="adjust",
            )
        validators = make_validators(own, missing)
        table = _read(own, validators, weights)
        means = weights @ np.nan_to_num(table) / np.maximum(weights @ ~np.isnan(table), 1e-300)
        return cls(adjust, validators, means), rest, np.nan_to_num(table - means)

    @property
    def names(self) -> list[str]:
        """The columns' names, with the view's where that is needed to tell them apart."""
        pairs = [(b, name) for b, one in self.validators.items() for name in one.column_names]
        counts = Counter(name for _, name in pairs)
        return [
            name if counts[name] == 1 and self.validators[block].columns else f"{block}:{name}"
            for block, name in pairs
        ]

    def split(self, X: Views) -> tuple[Views, np.ndarray]:
        """Return `X` without the covariates, and their (n, c) table.

        A gap is at the mean. So is a new category, of which the coefficients say nothing.
        """
        rest, own = split_covariates(X, self.adjust)
        table = _read(own, self.validators)
        for columns in self._categories():
            table[np.ix_(~table[:, columns].any(axis=1), columns)] = np.nan
        return rest, np.nan_to_num(table - self.means)

    def contrasts(self, coef: np.ndarray) -> np.ndarray:
        """Return (k, c) coefficients with each category set against its column's commonest one."""
        coef = coef.copy()
        for columns in self._categories():
            coef[:, columns] -= coef[:, [columns[self.means[columns].argmax()]]]
        return coef

    def _categories(self) -> list[np.ndarray]:
        """Return the 0/1 columns of each text column. Only their coefficients' gaps are known."""
        found = (np.array([*levels.values()]) for levels in levels_of(self.names).values())
        return [columns for columns in found if np.isclose(self.means[columns].sum(), 1)]


def _read(
    X: Views, validators: dict[str, BlockValidator], weights: np.ndarray | None = None
) -> np.ndarray:
    require_same_names("views with covariates", X.names, list(validators))
    parts = (validator.read(X, weights) for validator in validators.values())
    return np.hstack(
        [np.where(gone[:, None], np.nan, to_dense(b)) for b, gone in parts], dtype=float
    )
