"""Named attributes, such as "furry", learned from a class-by-attribute table."""

import os
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import check_number, listed, warn
from taxokern._threads import thread_map
from taxokern.exceptions import InputError
from taxokern.features._reduction import ViewReducer
from taxokern.files._internal import is_remarks, read_table
from taxokern.selection._internal import Fold, Targets, encode_targets, group_codes, make_folds
from taxokern.taxonomy._internal import name_key
from taxokern.views import Views
from taxokern.views._internal import check_table

_CS = np.logspace(-6, 2, 17)
# All views together get this many columns, which bounds the size of the Gram matrix.
_MAX_COLUMNS = 2048
_COMPONENTS = (32, 256)
_EXTRA_FOLDS = 5


@dataclass(eq=False, repr=False)
class AttributeFeatures(TransformerMixin, BaseEstimator):
    """Turn features into scores of named attributes, with one linear model per attribute.

    Every row takes its class's attributes as targets. The models are least-squares SVMs, that is,
    ridge regressions. Each output has mean 0 and variance 1 over held-out training rows.

    `fit_transform` gives each row the output of a model that never saw it, so it differs from
    ``fit(X, y).transform(X)``, which would make a later learner overconfident.

    Parameters
    ----------
    table : DataFrame or path
        One row per class and one column per attribute, binary or continuous. Class names are the
        index, or the first column.
    C : float or None
        The weight of the squared errors against ``|w|^2 / 2``, where the columns have a mean
        variance of 1. None takes the value with the least held-out error.
    cv : int, splitter or iterable of (train, test), default=5
    missing : {"error", "impute"}, default="error"
    random_state : int or None, default=0
        Seeds the folds, and the reduction of wide views.
    n_jobs : int, default=-1
        Threads; -1 is every core.

    Attributes
    ----------
    attributes_ : list of str
    C_ : float
    correlations_ : Series
        For each attribute, the correlation of held-out outputs with the table: how well X shows it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> table = pd.DataFrame({"small": [1, 0, 0], "showy": [0.1, 0.5, 0.9]})
    >>> AttributeFeatures(table).fit_transform(X, y).shape
    (150, 2)
    """

    table: pd.DataFrame | str | os.PathLike[str]
    _: KW_ONLY
    C: float | None = None
    cv: Any = 5
    missing: str = "error"
    random_state: int | None = 0
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn the attributes from one label per row. Rows of a group stay in one fold."""
        self._fit(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> Any:
        """Fit, and return the (n, n_attributes) held-out outputs."""
        return self._wrap_output(X, self._fit(X, y, groups))

    def transform(self, X: Any) -> Any:
        """Return the (n, n_attributes) outputs; for `Views`, as the one block "attributes"."""
        check_is_fitted(self, "coef_")
        table = self.reducer_.transform(self._as_views(X, reset=False)).to_table()
        return self._wrap_output(X, table @ self.coef_.T + self.intercept_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the attributes' names, whatever the input features are called."""
        check_is_fitted(self, "coef_")
        return np.array(self.attributes_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _fit(self, X: Any, y: Any, groups: Any) -> np.ndarray:
        if self.C is not None:
            check_number(self.C, "C", Real, min_val=0, include_boundaries="neither")
        views, targets = self._as_views(X, reset=True), encode_targets(y)
        Y = self._attribute_targets(targets)
        if len(views) != len(Y):
            raise InputError(f"X has {len(views)} rows, but y has {len(Y)} labels.")
        folds = _covering_folds(self.cv, targets, groups, self.random_state)
        width = max(_MAX_COLUMNS // len(views.view_names), _COMPONENTS[0])
        self.reducer_ = ViewReducer(
            max_width=width,
            n_components=min(width, _COMPONENTS[1]),
            missing=self.missing,
            random_state=self.random_state,
        )
        table = self.reducer_.fit_transform(views).to_table()
        centre, unit = table.mean(axis=0), np.sqrt(table.var(axis=0).mean()) or 1.0
        table -= centre
        table /= unit

        Cs = _CS if self.C is None else np.array([self.C])
        self.C_, weights, held_out = _cross_fit(table, Y, folds, Cs, self.n_jobs)
        mean, spread = held_out.mean(axis=0), held_out.std(axis=0)
        spread[spread < 1e-12] = np.inf
        held_out = (held_out - mean) / spread
        self.coef_ = (weights / spread / unit).T
        self.intercept_ = -self.coef_ @ centre - mean / spread
        self.correlations_ = pd.Series(np.mean(held_out * Y, axis=0), self.attributes_)
        return held_out

    def _attribute_targets(self, targets: Targets) -> np.ndarray:
        """Return each row's attributes, standardised so that all count alike in choosing C."""
        codes = targets.class_codes("Learning attributes")
        self.attributes_, values = attributes_of(self.table, targets.classes)
        constant = np.ptp(values, axis=0) == 0
        if constant.all():
            raise InputError("No attribute differs between the classes in y. Add some that do.")
        if constant.any():
            warn(
                f"The attributes {listed(np.array(self.attributes_)[constant])} are the same for "
                "every training class, so they cannot be learned and their outputs are 0."
            )
        Y = values[codes]
        return (Y - Y.mean(axis=0)) / np.where(constant, np.inf, Y.std(axis=0))

    def _as_views(self, X: Any, *, reset: bool) -> Views:
        if isinstance(X, Views):
            return X
        finite = "allow-nan" if self.missing == "impute" else True
        return Views({"all": check_table(self, X, reset=reset, ensure_all_finite=finite)})

    def _wrap_output(self, X: Any, outputs: np.ndarray) -> np.ndarray | Views:
        """Return `outputs` as `Views` if `X` is one, unless `set_output` asks for a data frame."""
        setting = getattr(self, "_sklearn_output_config", {})
        container = setting.get("transform", get_config()["transform_output"])
        if isinstance(X, Views) and container == "default":
            return Views({"attributes": outputs}, columns={"attributes": self.attributes_})
        return outputs


def _covering_folds(cv: Any, targets: Targets, groups: Any, random_state: Any) -> list[Fold]:
    """Return the folds of `cv`, and more for rows that it never holds out, as in a class of one."""
    folds = make_folds(cv, targets, groups, random_state)
    group_of = group_codes(groups, len(targets.matrix))
    left = np.ones(len(group_of), bool)
    for _, test in folds:
        left[test] = False
    left_groups = np.unique(group_of[left])
    for first in range(min(_EXTRA_FOLDS, len(left_groups))):
        held = np.isin(group_of, left_groups[first::_EXTRA_FOLDS])
        folds.append((np.flatnonzero(~held), np.flatnonzero(held & left)))
    return folds


def _cross_fit(
    X: np.ndarray, Y: np.ndarray, folds: list[Fold], Cs: np.ndarray, n_jobs: int | None
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the best C, the (d, k) weights from all rows, and the (n, k) held-out outputs.

    X and Y are centred. A fold's Gram matrix is the whole one minus the rows left out, and
    one eigendecomposition of it serves every attribute and every C.
    """
    if len(X) < X.shape[1]:
        # The weights lie in the span of the rows, which is the smaller space.
        basis = linalg.qr(X.T, mode="economic")[0]
        C, weights, held_out = _cross_fit(X @ basis, Y, folds, Cs, n_jobs)
        return C, basis @ weights, held_out
    gram, moments = X.T @ X, X.T @ Y

    def decompose(fold: Fold) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        train, test = fold
        out = np.setdiff1d(np.arange(len(X)), train)
        rows, Y_out = X[out], Y[out]
        total, n_train = rows.sum(axis=0), len(X) - len(out)
        values, vectors = np.linalg.eigh(gram - rows.T @ rows - np.outer(total, total) / n_train)
        own = moments - rows.T @ Y_out - np.outer(total, Y_out.sum(axis=0)) / n_train
        # No intercept: a fold's mean target falls as the held-out rows' rises, which would leak.
        rotated, own = X[test] @ vectors, vectors.T @ own
        shrunk = values.clip(0)[:, None] + 0.5 / Cs
        errors = [np.sum((rotated @ (own / s[:, None]) - Y[test]) ** 2) for s in shrunk.T]
        return rotated, own, shrunk, np.array(errors)

    parts = list(thread_map(decompose, folds, n_jobs))
    best = np.sum([errors for *_, errors in parts], axis=0).argmin()
    held_out = np.empty_like(Y)
    for (_, test), (rotated, own, shrunk, _) in zip(folds, parts, strict=True):
        held_out[test] = rotated @ (own / shrunk[:, [best]])
    weights = np.linalg.solve(gram + 0.5 / Cs[best] * np.eye(len(gram)), moments)
    return float(Cs[best]), weights, held_out


def attributes_of(table: Any, classes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the attributes' names, and their (n_classes, n_attributes) values."""
    source = "The attribute table" if isinstance(table, pd.DataFrame) else str(table)
    frame = _as_frame(table)
    names = [str(column) for column in frame.columns]
    if not names:
        raise InputError(f"{source} has no attributes. Give a column for each, after the class.")
    for kind, found in ("attributes", names), ("classes", frame.index):
        repeated = [name for name, count in Counter(found).items() if count > 1]
        if repeated:
            raise InputError(f"{source} repeats the {kind} {listed(repeated)}. Keep one of each.")
    non_numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    if non_numeric:
        raise InputError(
            f"{source} has text under {listed(non_numeric)}. Write 0, 1 or other numbers."
        )
    rows = _rows_of(classes.tolist(), frame.index.tolist(), source)
    values = frame.iloc[rows].to_numpy(dtype=np.float64, na_value=np.nan)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"{source} has no finite value of {names[column]!r} for {classes.item(row)!r}. "
            "Fill it in, or drop that attribute."
        )
    return names, values


def _as_frame(table: Any) -> pd.DataFrame:
    """Return the table with the classes as its index."""
    if isinstance(table, str | os.PathLike):
        cells = read_table(table)
        remarks = [j for j in range(1, len(cells.columns)) if is_remarks(cells, j)]
        if remarks:
            warn(
                f"{table}: ignored {listed(cells.columns[j] for j in remarks)} as remarks. "
                "An attribute is a column of numbers."
            )
        columns = [j for j in range(1, len(cells.columns)) if j not in remarks]
        values = cells.numbers(columns) if columns else None
        return pd.DataFrame(values, cells.text(0), [cells.columns[j] for j in columns])
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"table must be a DataFrame or a path, not {type(table).__name__}.")
    frame = table.infer_objects()
    if frame.shape[1] and frame.index.dtype.kind == "i" and frame.dtypes.iloc[0].kind not in "biuf":
        return frame.iloc[:, 1:].set_axis(frame.iloc[:, 0])
    return frame


def _rows_of(labels: list[Any], names: list[Any], source: str) -> list[int]:
    """Return each label's row: the one with the same name, or else the only one named like it."""
    exact = {name: row for row, name in enumerate(names)}
    alike: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        alike.setdefault(name_key(name), []).append(row)
    found = [[exact[x]] if x in exact else alike.get(name_key(x), []) for x in labels]
    unclear = [label for label, rows in zip(labels, found, strict=True) if len(rows) != 1]
    if unclear:
        keys = get_close_matches(name_key(unclear[0]), alike, cutoff=0)
        raise InputError(
            f"{source} has no row, or several, for the classes {listed(unclear)}. The names "
            f"nearest to the first are {listed(names[row] for key in keys for row in alike[key])}. "
            "Give every class one row, named in the index or the first column."
        )
    return [rows[0] for rows in found]
