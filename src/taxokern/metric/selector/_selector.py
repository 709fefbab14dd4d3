"""The scikit-learn transformer, and the three searches whose finds it joins."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import check_number, warn
from taxokern._progress import track
from taxokern._threads import serial_blas
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.metric.selector._pairs import pair_scores
from taxokern.metric.selector._samples import Sample, covariate_terms, make_samples, tamed_columns
from taxokern.metric.selector._stepwise import stepwise_scores
from taxokern.metric.selector._targets import as_real_numbers, encode, searched_together
from taxokern.metric.selector._trees import forest_scores
from taxokern.selection._internal import group_codes, warn_of_confounding
from taxokern.views import Views
from taxokern.views._internal import (
    covariate_masks,
    default_column_names,
    estimator_views,
    match_columns,
    require_same_names,
    source_column,
    view_error,
)

_FEW_ROWS = 20


class FeatureSelector(SelectorMixin, BaseEstimator):
    """Keep the features that say something about the target, at a false discovery rate.

    It searches for additive effects, for pairs that matter only together, and with forests for
    effects of any shape. Each search is compared with itself on shuffled targets. `X` is a table
    or a `Views`, and may be sparse or have missing values. The 0/1 columns of a text column, named
    "column == value", are kept or dropped together.

    Parameters
    ----------
    fdr : float, default=0.1
        If no feature is related to the target, the chance of selecting any is at most this.
        Otherwise it is the share of false selections that is aimed at, where a close correlate of
        a true feature counts as true. From 0.001 to 1; the time grows as 1 / fdr.
    task : {"auto", "classification", "regression", "survival"}, default="auto"
        "auto" takes `time` and `event` as survival. Numbers are measurements if some have decimals,
        or if there are over 20 different ones that are not the class numbers 0, 1, 2, and so on.
    adjust : str or list of str, optional
        Views or columns, such as age, beyond which a feature must say something. They are not
        tested, and `transform` keeps them.
    random_state : int, RandomState or None, default=0
        Seeds the shuffles and the forests.
    n_jobs : int or None, default=-1
        The number of threads. It does not change the result.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features_in_,)
        Each column's evidence, as a multiple of what it needed. Those above 1 are selected.
        It is NaN for a covariate.
    task_ : str
        The task that `y` was taken for.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` is a DataFrame with text as its column names.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 30))
    >>> FeatureSelector().fit(X, X[:, 3] * X[:, 7] > 0).get_support(indices=True)
    array([3, 7])
    """

    def __init__(
        self,
        fdr: float = 0.1,
        *,
        task: str = "auto",
        adjust: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ):
        self.fdr = fdr
        self.task = task
        self.adjust = adjust
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Find the features to keep.

        Parameters
        ----------
        X : Views, or array, sparse matrix or DataFrame of shape (n, d)
        y : array-like of shape (n,) or (n, k)
            Classes, 0/1 labels, measurements or survival times, as the estimators take them.
        groups : array-like of shape (n,), optional
            Rows of one group, such as a patient, are not independent evidence.
        """
        check_number(self.fdr, "fdr", Real, min_val=0.001, max_val=1)
        if np.isnan(self.fdr):
            raise InputError("fdr must be a number from 0.001 to 1, not NaN.", option="fdr")
        self.__dict__.pop("feature_names_in_", None)  # of an earlier fit, if X is now a Views
        views, targets = estimator_views(self, X, None, reset=True), encode(y, self.task)
        if len(targets.matrix) != len(views):
            raise InputError(f"X has {len(views)} rows, but y has {len(targets.matrix)}.")
        self.task_ = targets.task.name
        self._view_widths = {name: block.shape[1] for name, block in views.blocks.items()}
        self._view_columns = dict(views.columns)
        feature_of = self._columns().groupby(["view", "feature"], sort=False).ngroup().to_numpy()
        masks = covariate_masks(views, self.adjust)
        covariates = views.select(list(masks), columns=masks) if masks else None
        warn_of_confounding(targets, groups, covariates)
        terms = _terms(covariates, len(views))
        adjusted = np.concatenate(
            [masks.get(name, np.zeros(width, bool)) for name, width in self._view_widths.items()]
        )

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        group_of = group_codes(groups, len(views))
        columns, values = tamed_columns(views, rng), as_real_numbers(targets, terms)
        columns[:, adjusted] = 0
        samples = []
        for rows, some in searched_together(targets):
            codes = np.unique(group_of[rows], return_inverse=True)[1]
            samples += make_samples(
                columns[rows], values[rows][:, some], codes, feature_of, terms[rows]
            )
        if sum(len(sample.X) for sample in samples) < _FEW_ROWS:
            what = "rows" if groups is None else "groups of like size"
            warn(
                f"Too few {what} differ in their labels to tell a feature from chance, so even "
                "one that matters is unlikely to be selected.",
                ReliabilityWarning,
            )
        scores = np.zeros(feature_of.max() + 1)
        with serial_blas():
            for sample in track(samples, "Selecting features", len(samples), minor=True):
                found = _search(sample, self.fdr / len(samples), rng, self.n_jobs)
                np.maximum.at(scores, feature_of, found)
        self.scores_ = np.where(adjusted, np.nan, scores[feature_of])
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns. A `Views` loses the views in which none was selected."""
        check_is_fitted(self)
        if not isinstance(X, Views):
            return super().transform(X)
        require_same_names("views", X.names, list(self._view_widths))
        blocks = {}
        for name, width in self._view_widths.items():
            expected = self._view_columns.get(name)
            blocks[name] = match_columns(name, X[name], X.columns.get(name), expected)
            if (found := blocks[name].shape[1]) != width:
                fault = f"has {found} features, but had {width} in training"
                raise view_error(name, f"{fault}. Pass the same columns.")
        X = X._replace(blocks=blocks, columns=X.columns | self._view_columns)
        masks = np.split(self.get_support(), np.cumsum(list(self._view_widths.values()))[:-1])
        kept = {name: mask for name, mask in zip(blocks, masks, strict=True) if mask.any()}
        if not kept:
            raise InputError(
                f"No feature was selected at fdr={self.fdr}, and a Views cannot be empty. Check "
                "get_support().any() before transform, or raise fdr."
            )
        names = []
        for view in X.view_names:  # a product that lost a factor falls apart into the others
            factors = X.products.get(view, [view])
            left = [name for name in factors if name in kept]
            names += [view] if left == factors else left
        return X.select(names, columns=kept)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the selected columns; those of a `Views` as "view__column"."""
        check_is_fitted(self)
        if input_features is None and not hasattr(self, "feature_names_in_"):
            columns = self._columns()
            several = list(self._view_widths) != ["all"]
            input_features = (
                columns["view"] + "__" + columns["name"] if several else columns["name"]
            )
        return super().get_feature_names_out(input_features)

    def _table(self) -> pd.DataFrame:
        """Return a row for each feature, the best first: what `taxokern select` writes."""
        table = self._columns().assign(score=self.scores_, selected=self.get_support())
        table = table.dropna().drop(columns="name").drop_duplicates(["view", "feature"])
        return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def _columns(self) -> pd.DataFrame:
        """Return each column's view and name, and the feature that it is or comes from."""
        rows = [
            (view, name, source_column(name))
            for view, width in self._view_widths.items()
            for name in self._view_columns.get(view) or default_column_names(width)
        ]
        return pd.DataFrame(rows, columns=["view", "name", "feature"])

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return (self.scores_ > 1) | np.isnan(self.scores_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _terms(covariates: Views | None, n_rows: int) -> np.ndarray:
    if covariates is None:
        return np.empty((n_rows, 0))
    table = covariates.to_table().astype(np.float64)
    if np.isinf(table).any():
        row = int(np.isinf(table).any(axis=1).argmax())
        raise InputError("A covariate is infinite in row {row}. Replace it.", row=row)
    if 2 * table.shape[1] >= n_rows:
        message = (
            f"{table.shape[1]:,} covariates are too many for {n_rows:,} rows. Adjust for fewer."
        )
        raise InputError(message, option="adjust")
    return covariate_terms(table)


def _search(sample: Sample, fdr: float, rng: np.random.Generator, n_jobs: int | None) -> np.ndarray:
    """Return each column's best score. Interactions must add to the additive effects."""
    scores, residuals = stepwise_scores(sample, fdr, rng)
    if residuals.any():
        for search in (pair_scores, forest_scores):
            scores = np.maximum(scores, search(sample, residuals, fdr, rng, n_jobs))
    return scores
