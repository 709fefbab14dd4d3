"""Which parts of a photo speak for a class, found by hiding parts and scoring what is left.

The heat is a smooth map whose sum over a hidden part predicts how far the score falls: a Bayesian
linear regression on the masks. The first masks are squares (Zeiler and Fergus, 2014). Further ones
are the hottest fifths of maps drawn from the posterior, which tries the likely parts together.
"""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import logsumexp

from taxokern.features._internal import masked_views
from taxokern.model._model import Model
from taxokern.model._named import NamedClassifier
from taxokern.selection._internal import assess

_SIDE, _SQUARE, _STRIDE, _BLUR = 24, 8, 4, 2.0  # in cells of the map
_ROUNDS, _DRAWS = 2, 8
_NOISE = 0.1  # the variance of a fall that no sum explains, over the variance that one does


def heat_map(model: Model, image: Any, column: int) -> np.ndarray:
    """Return how much each cell of a square grid over `image` adds to the score in `column`."""
    starts = np.arange(0, _SIDE - _SQUARE + 1, _STRIDE)[:, None]
    bands = (starts <= np.arange(_SIDE)) & (np.arange(_SIDE) < starts + _SQUARE)
    masks = np.array([np.outer(rows, columns) for rows in bands for columns in bands])
    scores = masked_scores(model, image, np.r_[np.zeros_like(masks[:1]), masks], column)
    whole, falls, rng = scores[0], scores[0] - scores[1:], np.random.default_rng(0)
    for _ in range(_ROUNDS):
        tried = np.array([hottest_fifth(heat) for heat in _regress(masks, falls, rng)[1]])
        masks = np.r_[masks, tried]
        falls = np.r_[falls, whole - masked_scores(model, image, tried, column)]
    return _regress(masks, falls, rng)[0]


def hottest_fifth(heat: np.ndarray) -> np.ndarray:
    """Return a mask of the fifth of the cells that have the most heat."""
    ranks = np.argsort(np.argsort(-heat, axis=None, kind="stable"))
    return ranks.reshape(heat.shape) < round(heat.size / 5)


def masked_scores(model: Model, image: Any, masks: np.ndarray, column: int) -> np.ndarray:
    """Return the score in `column` of `image` with each of the boolean grids `masks` hidden."""
    assert model.features_ is not None
    views = masked_views(model.features_, image, list(masks))
    scores = assess(model.learner_, model.inputs(views)).scores
    if isinstance(model.learner_, NamedClassifier):  # Its scores level off as it becomes sure.
        return scores[:, column] - logsumexp(np.delete(scores, column, axis=1), axis=1)
    return scores[:, column]


def _regress(
    masks: np.ndarray, falls: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior's mean map, and some drawn from it. The prior is blurred white noise."""
    design = _blurred(masks.astype(float))
    gram = np.tensordot(design, design, ((1, 2), (1, 2)))
    noise = _NOISE * gram.diagonal().mean()
    spread = np.sqrt(np.mean(falls**2) / gram.diagonal().mean())
    priors = rng.normal(0, spread, (_DRAWS, _SIDE, _SIDE))
    made_up = np.tensordot(priors, design, ((1, 2), (1, 2)))
    made_up += rng.normal(0, spread * np.sqrt(noise), made_up.shape)
    dual = np.linalg.solve(gram + noise * np.eye(len(gram)), np.c_[falls, made_up.T])
    mean, *corrections = np.tensordot(dual.T, design, 1)
    return _blurred(mean), _blurred(mean + priors - corrections)


def _blurred(maps: np.ndarray) -> np.ndarray:
    return gaussian_filter(maps, (0, _BLUR, _BLUR)[-maps.ndim :])
