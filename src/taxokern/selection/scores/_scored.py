"""Test rows, with what is true of them and what a model said."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from taxokern._messages import listed
from taxokern.exceptions import InputError

if TYPE_CHECKING:
    from taxokern.selection.tasks._task import Targets

_NEGATIVE_NAME = re.compile(
    r"(no|non|not|none|neg|negative|false|absent|control|controls|ctrl|normal|healthy|benign|other"
    r"|unaffected|ctl|nc|cn|hc|wt|wild.?type)([\W_].*)?",
    re.IGNORECASE,
)


def positive_class(classes: Sequence[Any] | np.ndarray, asked: Any = None) -> int | None:
    """Return which of two classes is the positive one, or None if there are not two.

    Unless one is `asked` for, it is the second, as in scikit-learn; or the first, if only the
    second has a name like "control" or "no".
    """
    if asked is not None:
        names = list(map(str, classes))
        if len(names) != 2 or str(asked) not in names:
            raise InputError(
                f"positive names one of exactly two classes, but is {asked!r} and the model "
                f"predicts {listed(names)}.",
                option="positive",
            )
        return names.index(str(asked))
    if len(classes) != 2:
        return None
    first, second = (bool(_NEGATIVE_NAME.fullmatch(str(name))) for name in classes)
    return int(first or not second)


@dataclass(frozen=True)
class Scored:
    """The truth and the predictions of n rows.

    Attributes
    ----------
    kind : {"multiclass", "multilabel", "regression", "survival"}
    truth : ndarray of shape (n, k)
        0 or 1 for each class, or the measurements, with NaN for unknown. For survival, the two
        columns are the time and the event.
    scores : ndarray of shape (n, k)
        Higher for a likelier class; or the predicted measurements; or one column of risks.
    chosen : ndarray of shape (n, k), optional
        The mask of the predicted classes.
    positive : int, optional
        Of two classes, the one that is scored. Otherwise a score is the mean over the columns.
    folds : ndarray of shape (n,), optional
        The model that gave each row its risk. Only one model's risks can be compared.
    survival : callable, optional
        Gives the (n, t) probabilities of surviving t times.
    """

    kind: str
    truth: np.ndarray
    scores: np.ndarray
    chosen: np.ndarray | None = None
    positive: int | None = None
    folds: np.ndarray | None = None
    survival: Callable[[np.ndarray], np.ndarray] | None = None

    @classmethod
    def of(
        cls,
        targets: "Targets",
        scores: np.ndarray,
        folds: np.ndarray | None = None,
        survival: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Self:
        """Pair the rows' `targets` with a method's (n, k) scores.

        A label, or the second of two classes with one column, is predicted by a score above 0.
        """
        if (outcomes := targets.outcomes) is not None:
            kind = "survival" if outcomes.ndim == 3 else "regression"
            truth = outcomes.reshape(len(outcomes), -1)
            return cls(kind, truth, scores, folds=folds, survival=survival)
        if targets.codes is None:
            return cls("multilabel", targets.matrix, scores, scores > 0)
        scores = np.c_[-scores, scores] if scores.shape[1] == 1 else scores
        return cls.of_classes(targets.codes, scores, positive_class(targets.classes))

    @classmethod
    def of_classes(cls, codes: np.ndarray, scores: np.ndarray, positive: int | None) -> Self:
        """Each row has one of the k classes, and is predicted to have that of its best score."""
        classes = np.arange(scores.shape[1])[:, None]  # each column lies in one piece of memory
        truth, chosen = (classes == codes).T, (classes == scores.argmax(axis=1)).T
        return cls("multiclass", truth, scores, chosen, positive)

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows, without their survival curves."""
        chosen, folds = (None if x is None else x[rows] for x in (self.chosen, self.folds))
        return type(self)(
            self.kind, self.truth[rows], self.scores[rows], chosen, self.positive, folds
        )

    def column(self, k: int) -> Self:
        """Return one class against the rest, or one target."""
        return replace(self, positive=k)

    def columns(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each column to be scored, its truth with 0 for unknown, and the mask of known."""
        for k in range(self.truth.shape[1]) if self.positive is None else [self.positive]:
            truth = self.truth[:, k].astype(np.float64)
            known = ~np.isnan(truth)
            yield k, np.where(known, truth, 0), known
