"""A class-balanced ridge regression on the whitened pile, which refits in a moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import softmax

from taxokern.labelling._pile import Pile

# These were chosen within the pile of benchmarks/labelling.py.
_RIDGE = 0.3
_SHARPNESS = 16.0  # from the ridge's scores to log-odds
_NAME_WEIGHT = 0.5
_UNSEEN_SCORE = 0.1  # stands for the ridge's score of a class that has only a name
_UNNAMED_DISCOUNT = 2.0  # below the best name's log-odds, for a class that has only photos
_FAMILIAR_SCORE = 0.1  # a photo whose best score is lower is more likely of no known class


@dataclass(frozen=True, eq=False)
class QuickModel:
    """What the labels and the names say about each row of `pile`.

    A labelled row has the answers of the model that was fitted without it.

    Attributes
    ----------
    classes : list of str
    names : sequence of str
        Those of `classes` that are also known by name.
    sizes : ndarray of int of shape (n_classes,)
        The number of labelled rows of each class.
    probabilities : ndarray of shape (n, n_classes)
        A row adds up to less than 1, as it may be of none of the classes.
    familiarity : ndarray of shape (n,)
        The best of the ridge's scores. It is low for photos unlike all the labelled ones.
    """

    pile: Pile
    classes: list[str]
    names: Sequence[str]
    sizes: np.ndarray
    probabilities: np.ndarray
    familiarity: np.ndarray

    @classmethod
    def fit(cls, pile: Pile, labels: Mapping[int, Sequence[str]], names: Sequence[str]) -> Self:
        """Fit to the `labels` of photos. `names` are the columns of ``pile.name_scores``."""
        known = [row for row, photo in enumerate(pile.photos.tolist()) if labels.get(photo)]
        given = [labels[photo] for photo in pile.photos[known].tolist()]
        classes = sorted({*names, *(label for each in given for label in each)})
        column = {name: j for j, name in enumerate(classes)}
        targets = np.zeros((len(known), len(classes)), np.float32)
        for row, each in zip(targets, given, strict=True):
            row[[column[label] for label in each]] = 1
        sizes = targets.sum(axis=0).astype(int)

        scores = np.zeros((len(pile.rows), len(classes)), np.float32)
        if known:
            weights = (targets / sizes.clip(min=1)).max(axis=1)
            coef, held_out = ridge(pile.rows[known], targets, _RIDGE * weights.mean() / weights)
            scores = pile.rows @ coef
            scores[known] = held_out
        log_odds = _SHARPNESS * np.where(sizes > 0, scores, _UNSEEN_SCORE)
        if names and len(scores):
            by_name = np.full_like(log_odds, -_UNNAMED_DISCOUNT)
            best = pile.name_scores.max(axis=1, keepdims=True)
            by_name[:, [column[name] for name in names]] = pile.name_scores - best
            log_odds += _NAME_WEIGHT * by_name
        stranger = np.full((len(scores), 1), 0 if names else _SHARPNESS * _FAMILIAR_SCORE)
        probabilities = softmax(np.hstack([log_odds, stranger]), axis=1)[:, :-1]
        return cls(pile, classes, names, sizes, probabilities, scores.max(axis=1, initial=0))

    def guesses(self, row: int, top: int = 3) -> list[str]:
        """Return the most probable classes of a row, the best first."""
        return [self.classes[j] for j in np.argsort(-self.probabilities[row], kind="stable")[:top]]


def ridge(
    rows: np.ndarray, targets: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``sum_i |targets[i] - rows[i] @ coef|^2 / penalties[i] + |coef|^2``.

    Return `coef`, and each row's prediction by the fit to all other rows.
    """
    roots = np.sqrt(penalties, dtype=np.float32)[:, None]
    scaled, (n_rows, n_columns) = rows / roots, rows.shape
    if n_rows <= n_columns:
        inverse = _inverse_plus_identity(scaled @ scaled.T)
        coef, slack = scaled.T @ (inverse @ (targets / roots)), inverse.diagonal()
    else:
        spread = scaled @ _inverse_plus_identity(scaled.T @ scaled)
        coef, slack = spread.T @ (targets / roots), 1 - np.einsum("ij,ij->i", spread, scaled)
    return coef, targets - (targets - rows @ coef) / slack[:, None]


def _inverse_plus_identity(products: np.ndarray) -> np.ndarray:
    identity = np.eye(len(products), dtype=products.dtype)
    return linalg.cho_solve(linalg.cho_factor(products + identity), identity, overwrite_b=True)
