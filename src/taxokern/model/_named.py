"""Classes from their names, which labelled photos outweigh as they come.

Among the classes that have photos, the log-odds are MKL's plus a weight times the names'. A class
without photos is weighed against all of those together, by its name and by how new the photo
looks to MKL.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.mkl import MKLClassifierCV
from taxokern.model._name_scores import embed_names, name_scores
from taxokern.selection import _internal as selection
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels, lineage, name_key
from taxokern.views import Views

# The first three were chosen on the training photos of benchmarks/butterflies.py.
_USUAL_WEIGHT = 0.7  # of the names, beside calibrated log-odds
_MARGIN_SCALE = 12.0  # from the SVMs' scores to log-odds, if no row could be held out
_NOVELTY_POWER = 3  # a new class's novelty u, from 0 to 1, has the density 3 u^2
_USUAL_SPREAD = 2.0  # of the best name's score, among the photos of one class

_WEIGHTS = _USUAL_WEIGHT * 2 ** np.arange(-7, 4.5, 0.5)


@dataclass(eq=False, repr=False)
class NamedClassifier(selection.DecidingMixin, ClassifierMixin, BaseEstimator):
    """Classifies the SigLIP views of photos by the names of the classes, and by any labels.

    Parameters
    ----------
    names : dict
        The description of each class. A labelled class need not have one.
    learner : MKLClassifierCV, optional
        Learns from the labels, if they are of two classes or more.
    taxonomy : Taxonomy, optional
        It must hold the named classes and the labels.
    n_jobs : int or None, default=-1

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The named and the labelled classes.
    named_, learned_ : ndarray of int
        The positions in `classes_` of the rows of `embeddings_`, and of the classes of `learner_`.
    embeddings_ : ndarray of shape (n_named, n_dimensions)
    learner_ : MKLClassifierCV or None
    name_weight_ : float
        The weight of the names' log-odds, where those of `learner_` have 1.
    sharpness_ : float
        The inverse temperature of their sum.
    """

    multilabel_ = False

    names: Mapping[str, str]
    learner: MKLClassifierCV | None = None
    _: KW_ONLY
    taxonomy: Taxonomy | None = None
    n_jobs: int | None = -1

    @property
    def background(self) -> list[Any]:
        return selection.background_of(self.learner)

    def fit(
        self,
        X: Views,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit to one label per row, or to none. The rest is as in `MKLClassifierCV.fit`."""
        labels = np.empty(0, str) if y is None else selection.label_array(y).astype(str)
        if labels.ndim > 1:
            raise InputError("Names need one label per row, but the data are multi-label.")
        names = names_as_labelled(self.names, labels, self.taxonomy, self.background)
        problems = self._problems(labels, list(names), sample_weight)
        self.classes_, self.taxonomy_ = problems.classes, problems.tree
        self.named_ = np.flatnonzero(np.isin(self.classes_, list(names)))
        if groups_named := sorted(names.keys() - set(self.classes_.tolist())):
            warn(f"Ignored the names {listed(groups_named)}, which are not leaves of the taxonomy.")
        if not len(self.named_):
            raise InputError("None of the names is that of a class.", option="--names")
        self.embeddings_ = embed_names([names[c] for c in self.classes_[self.named_]], self.n_jobs)

        codes = problems.class_codes()
        self._ceilings = np.full(len(self.classes_), np.inf)
        best = _best_match(name_scores(X, self.embeddings_))[: len(labels)]
        for unnamed in np.setdiff1d(codes[codes >= 0], self.named_):
            self._ceilings[unnamed] = best[codes == unnamed].mean() + _USUAL_SPREAD
        by_name = self._name_scores(X)[: len(labels)]

        self.learned_ = np.unique(codes[codes >= 0])
        self.learner_: Any = None
        self._untaught = np.empty(0, int)
        self.name_weight_, self.sharpness_ = 1 / _MARGIN_SCALE, _MARGIN_SCALE
        totals = np.bincount(codes[codes >= 0], problems.costs[codes >= 0, 0], len(self.classes_))
        if len(self.learned_) > 1:
            # A class without photos is taken to be as common as the rarest one with photos.
            self._totals = np.full(len(totals), totals[totals > 0].min())
            self._totals[self.learned_] = totals[self.learned_]
            rows = np.flatnonzero(self._teaches(problems, labels))
            self._untaught = np.delete(np.arange(len(labels)), rows)
            tested, novelty = self._fit_learner(X, labels, rows, sample_weight, groups, unlabelled)
            tested = replace(tested, problems=problems, rows=rows[tested.rows])
            self._weigh_names(tested, by_name[tested.rows])
            held_out = replace(
                tested, scores=self._log_odds(by_name[tested.rows], tested.scores, novelty)
            )
        else:
            self._do_without_labels(len(labels))
            nothing = np.empty(0, int)
            held_out = selection.HeldOutScores(problems, nothing, nothing, by_name[:0])
        self._fit_decider(held_out, selection.group_codes(groups, len(labels)))
        return self

    def predict(self, X: Views) -> np.ndarray:
        """Return one of `classes_` per row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Views) -> np.ndarray:
        """Return (n, n_classes) probabilities. They are calibrated only if rows were held out."""
        return self._assess(X).probabilities

    def decision_function(self, X: Views) -> np.ndarray:
        """Return log-odds, (n, n_classes); with two classes, (n,) in favour of ``classes_[1]``."""
        scores = self._assess(X).scores
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def suspects(self, top: int = 50) -> Any:
        """Return the training rows whose label looks wrong, as `MKLClassifierCV.suspects` does."""
        check_is_fitted(self)
        return self.suspects_.frame(top)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "decider_")

    def _problems(self, labels: np.ndarray, names: list[str], weights: Any) -> selection.Problems:
        """Return the problems of the labelled rows, with a class for each name too."""
        n_rows = len(labels)
        classes, codes = np.unique(np.r_[labels, names], return_inverse=True)
        targets = selection.Targets(selection.MULTICLASS, classes, np.empty((len(codes), 0)), codes)
        weights = selection.check_sample_weight(weights, n_rows)
        class_weight = getattr(self.learner, "class_weight", None)
        if class_weight == "balanced":  # over the labelled rows alone
            own = codes[:n_rows]
            weights *= selection.balancing_factors(np.bincount(own, weights))[own]
            class_weight = None
        problems = targets.task.make_problems(
            targets,
            np.r_[weights, np.ones(len(names))],
            class_weight,
            self.taxonomy,
            self.background,
        )
        return replace(
            problems.take(np.arange(n_rows)), row_nodes=problems.row_nodes[: -len(names)]
        )

    def _teaches(self, problems: selection.Problems, labels: np.ndarray) -> np.ndarray:
        """Return a mask of the rows for MKL: all but those of a group with no labelled class."""
        is_background = np.isin(labels, self.background)
        above = lineage(problems.tree.parents)[problems.class_nodes[self.learned_]].sum(axis=0)
        teaches = is_background.copy()
        teaches[~is_background] = above[problems.row_nodes] > 0
        return teaches

    def _fit_learner(
        self, X: Views, y: np.ndarray, rows: np.ndarray, weights: Any, groups: Any, unlabelled: Any
    ) -> tuple[selection.HeldOutScores, np.ndarray]:
        """Fit MKL to `rows`. Return the log-odds and the novelty of those that it held out."""
        weights, groups = (v if v is None else np.asarray(v)[rows] for v in (weights, groups))
        learner = MKLClassifierCV(missing="impute") if self.learner is None else clone(self.learner)
        learner.set_params(taxonomy=self.taxonomy, n_jobs=self.n_jobs)
        found: list[Any] = []
        self.learner_ = learner._fit(
            X[rows], y[rows], weights, groups, unlabelled, report=found.extend
        )
        held_out, novelty_scores = found
        held_out = replace(held_out, scores=learner.readout_.of_held_out(held_out.scores))
        return held_out, self.learner_.decider_.novelty(novelty_scores[held_out.rows])

    def _do_without_labels(self, n_rows: int) -> None:
        if len(self.named_) < len(self.classes_):
            raise InputError(
                f"{listed(np.delete(self.classes_, self.named_))} has no name, and is the only "
                "labelled class. Name it, or label a second class.",
                option="--names",
            )
        if n_rows:
            warn("The labels are not used, as it takes two labelled classes to learn from them.")
        self.learned_, self._totals = np.empty(0, int), np.ones(len(self.classes_))

    def _weigh_names(self, held_out: selection.HeldOutScores, by_name: np.ndarray) -> None:
        """Choose the names' weight by held-out log loss. Few rows leave it near the usual one."""
        codes = held_out.problems.class_codes()[held_out.rows]
        if not (rows := codes >= 0).any():
            return
        codes, costs = np.searchsorted(self.learned_, codes[rows]), held_out.costs[rows, 0]
        by_label, by_name = held_out.scores[rows], by_name[np.ix_(rows, self.learned_)]
        fits = [selection.fit_temperature(by_label + w * by_name, codes, costs) for w in _WEIGHTS]
        sharpnesses, losses = np.transpose(fits)
        best = np.argmin(len(codes) * losses + np.log(_WEIGHTS / _USUAL_WEIGHT) ** 2 / 2)
        self.name_weight_, self.sharpness_ = float(_WEIGHTS[best]), float(sharpnesses[best])

    def _fit_decider(self, held_out: selection.HeldOutScores, group_of: np.ndarray) -> None:
        task, k = selection.MULTICLASS, len(self.classes_)
        as_they_are = selection.Readout(sparse.eye_array(k, format="csr"), np.zeros(k))
        decider, self.suspects_ = task.fit_decider(held_out, as_they_are, self._totals)
        self._performance = task.performance(held_out, as_they_are, group_of)
        if self.learner_ is not None:
            decider.novelty_quantiles = self.learner_.decider_.novelty_quantiles
        self.decider_ = decider

    def _name_scores(self, X: Views) -> np.ndarray:
        """Return (n, n_classes) scores, of which the best are near 0.

        A class without a name ties with the best name, unless that matches far better than any
        name did for the class's own photos.
        """
        found = name_scores(X, self.embeddings_)
        best = _best_match(found)[:, None]
        scores = np.minimum(best, self._ceilings)
        scores[:, self.named_] = found
        return scores - best

    def _log_odds(self, by_name: np.ndarray, by_label: np.ndarray, novelty: Any) -> np.ndarray:
        """Join the names' scores, MKL's log-odds, and its novelty from 0 to 1 or NaN."""
        learned, totals = self.learned_, self._totals
        own = by_name[:, learned]
        among_learned = log_softmax(self.sharpness_ * (by_label + self.name_weight_ * own), axis=1)
        if len(learned) == len(totals):
            return among_learned
        # Held-out rows are all of learned classes, so they cannot weigh the other classes' names.
        claim = logsumexp(log_softmax(self.sharpness_ * by_label, axis=1) + own, 1, keepdims=True)
        looks_new = np.nan_to_num(np.log(_NOVELTY_POWER * novelty ** (_NOVELTY_POWER - 1)))
        log_odds = by_name + looks_new[:, None]
        log_odds += np.log(totals[totals > 0].min() / totals[learned].sum())
        log_odds[:, learned] = among_learned + claim
        return log_softmax(log_odds, axis=1)

    def _assess(self, X: Views) -> selection.Assessment:
        check_is_fitted(self)
        log_odds = self._name_scores(X)
        found = selection.Assessment.of_scores(log_odds)
        if self.learner_ is not None:
            self.learner_.n_jobs = self.n_jobs  # it may have been set since the fit
            found = self.learner_._assess(X)
            by_label = found.scores / 2 if len(self.learned_) == 2 else found.scores
            novelty = self.learner_.decider_.novelty(found.novelty_scores)
            log_odds = self._log_odds(log_odds, by_label, novelty)
        # A photo of a class without photos is bound to look new, so it cannot be checked.
        is_checked = np.isin(log_odds.argmax(axis=1), self.learned_)
        novelty_scores = np.where(is_checked, found.novelty_scores, np.nan)
        scores, probabilities = self.decider_.calibrated(log_odds)
        return selection.Assessment(scores, probabilities, novelty_scores, found.lacks_views)

    def _summarize(self) -> selection.Summary:
        summary = selection.Summary("the classes' names", selection.MULTICLASS, self.classes_)
        if self.learner_ is not None:
            of_mkl = self.learner_._summarize()
            method = f"{summary.method} and {of_mkl.method}"
            summary = replace(of_mkl, method=method, n_weighed=len(self.learned_))
        return replace(
            summary,
            classes=self.classes_,
            has_probabilities=True,
            has_suspects=self._performance is not None,
            has_feature_importances=False,
            decider=self.decider_,
            taxonomy=self.taxonomy_,
            performance=self._performance,
        )


def _best_match(scores: np.ndarray) -> np.ndarray:
    """Return the score that each row's right name is expected to have."""
    return np.sum(softmax(scores, axis=1) * scores, axis=1)


def names_as_labelled(
    names: Mapping[str, str], labels: np.ndarray, taxonomy: Taxonomy | None, background: list[Any]
) -> dict[str, str]:
    """Return `names` without the background, and spelled as the `labels` that mean the same."""
    given = [name for name in names if name not in background]
    if not given:
        raise InputError("Give the name of at least one class.", option="--names")
    known = [label for label in np.unique(labels).tolist() if label not in background]
    keys: Any = list(map(name_key, [*known, *given]))
    if taxonomy is not None:
        keys = fit_labels(taxonomy, known, given)[1].tolist()
    spelling = dict(zip(keys, known, strict=False))
    return {
        name if name in known else spelling.get(key, name): names[name]
        for name, key in zip(given, keys[len(known) :], strict=True)
    }
