"""Any number of labels per row. Each is present, absent or unknown on its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn import model_selection

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._concepts import ConceptDecider, lifted
from taxokern.selection._scores import average_precision
from taxokern.selection._splits import Fold
from taxokern.selection._stratify import MultilabelKFold
from taxokern.selection._suspects import Suspects
from taxokern.selection.tasks._labels import (
    balancing_factors,
    check_sample_weight,
    indicator_matrix,
    label_list,
    named_weights,
)
from taxokern.selection.tasks._sigmoids import fit_sigmoids
from taxokern.selection.tasks._task import HeldOutScores, Problems, Readout, Targets, Task
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels, lineage

_STRATIFIED_SPLITTERS = (
    model_selection.RepeatedStratifiedKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
)


class Multilabel(Task):
    multilabel = True
    score_name = "mean AP"

    def encode(self, y: Any, values: np.ndarray) -> Targets:
        matrix, classes = indicator_matrix(values), np.arange(values.shape[1])
        if isinstance(y, pd.DataFrame):
            if y.columns.has_duplicates:
                repeated = y.columns[y.columns.duplicated()].unique().to_numpy()
                raise InputError(f"y repeats the columns {listed(repeated)}. Name each label once.")
            classes = y.columns.to_numpy(copy=True)
        if np.isnan(matrix).all():
            raise InputError("Every label in y is NaN (unknown). Mark some as 1 and some as 0.")
        for value, side in ((1, "positive"), (0, "negative")):
            if (lacking := classes[~(matrix == value).any(axis=0)]).size:
                warn(
                    f"No {side} rows for {listed(lacking)}: a label cannot be learned without "
                    f"them. Add rows labelled {value}, or drop the label.",
                    ReliabilityWarning,
                )
        return Targets(self, classes, matrix, None)

    def make_problems(
        self,
        targets: Targets,
        sample_weight: Any = None,
        class_weight: Any = None,
        taxonomy: Taxonomy | None = None,
        background: Any = None,
    ) -> Problems:
        """The other inner nodes of the taxonomy are learned as further labels."""
        if label_list(background):
            raise InputError(
                "Multi-label data needs no background: label such rows 0 throughout.",
                option="background",
            )
        classes = targets.classes
        tree, class_nodes = fit_labels(taxonomy, classes)
        inner = np.setdiff1d(np.arange(1, len(tree.nodes)), class_nodes)
        names = [*classes.tolist(), *(tree.nodes[node] for node in inner)]
        own = np.r_[class_nodes, inner]
        # Labels on one chain have the same node, but only the upper one contains the lower.
        steps = np.array([len(tree.path(name)) for name in names])
        above = lineage(tree.parents)[own][:, own].multiply(steps <= steps[:, None])
        above = sparse.csr_array(above)
        above.eliminate_zeros()
        matrix = _with_ancestors(targets.matrix, above[: len(classes)])
        return Problems(
            self,
            classes,
            matrix,
            None,
            names=names,
            costs=_costs(matrix, np.fromiter(names, object), sample_weight, class_weight),
            above=above,
            tree=tree,
            class_nodes=class_nodes,
            row_nodes=inner[:0],
            excluded=np.zeros(len(names), bool),
            compete=False,
        )

    def make_folds(
        self, targets: Targets, n_folds: int, group_of: np.ndarray, random_state: Any
    ) -> list[Fold]:
        n_folds = min(n_folds, group_of.max() + 1)
        splitter = MultilabelKFold(n_folds, shuffle=True, random_state=random_state)
        return list(splitter.split(targets.matrix, targets.matrix, group_of))

    def strata(self, targets: Targets, splitter: Any) -> np.ndarray:
        if isinstance(splitter, MultilabelKFold):
            return targets.matrix
        positive = targets.matrix == 1
        if not isinstance(splitter, _STRATIFIED_SPLITTERS):
            return positive.astype(int)
        # A row's stratum is its rarest label. Splitters refuse a stratum of one row, so that joins
        # the largest.
        by_rarity = positive[:, np.argsort(positive.sum(axis=0), kind="stable")]
        strata = np.where(by_rarity.any(axis=1), by_rarity.argmax(axis=1) + 1, 0)
        sizes = np.bincount(strata)
        return np.where(sizes[strata] > 1, strata, sizes.argmax())

    def cv_scores(self, held_out: HeldOutScores) -> np.ndarray:
        """Each label's average precision, within each fold as their scores may differ in scale."""
        scores = _mean_fold_ap(held_out)
        if np.isnan(scores).any():  # no fold has both sides, as with leave-one-out: pool them
            pooled = _mean_fold_ap(replace(held_out, fold_of=np.zeros_like(held_out.fold_of)))
            return np.where(np.isnan(scores), pooled, scores)
        return scores

    def calibrate(self, held_out: HeldOutScores, n_jobs: int | None) -> tuple[Readout, float]:
        slopes, offsets = fit_sigmoids(held_out, n_jobs)
        return Readout(sparse.diags_array(slopes).tocsr(), offsets), 0.0

    def fit_decider(
        self, held_out: HeldOutScores, readout: Readout
    ) -> tuple[ConceptDecider, Suspects]:
        problems, k = held_out.problems, len(held_out.problems.classes)
        tested = np.isfinite(held_out.scores) & (held_out.costs > 0)
        truth = np.where(tested, held_out.labels, np.nan)
        probabilities = expit(lifted(readout.of_held_out(held_out.scores), problems.above))
        return (
            ConceptDecider.learned(problems.names, problems.above, probabilities, truth),
            Suspects.of_concepts(
                problems.classes, held_out.rows, truth[:, :k], probabilities[:, :k]
            ),
        )

    def score(
        self, targets: Targets, scores: np.ndarray, ap_definition: str = "step"
    ) -> tuple[float, np.ndarray]:
        each = average_precision(targets.matrix, scores, definition=ap_definition)
        return np.nan if np.isnan(each).all() else float(np.nanmean(each)), each


MULTILABEL = Multilabel()


def _with_ancestors(given: np.ndarray, above: sparse.csr_array) -> np.ndarray:
    """A label is present if one below it is. An added node is absent if all below it are."""
    matrix = np.where(np.isnan(given) @ above > 0, np.nan, 0.0)
    matrix[:, : given.shape[1]] = given
    matrix[(given == 1) @ above > 0] = 1
    return matrix


def _costs(
    matrix: np.ndarray, names: np.ndarray, sample_weight: Any, class_weight: Any
) -> np.ndarray:
    """A dict weighs a label's positives. "balanced" gives both sides the same total weight."""
    weights = check_sample_weight(sample_weight, len(matrix))[:, None]
    positive, negative = (matrix == 1) * weights, (matrix == 0) * weights
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = balancing_factors(np.stack([positive.sum(axis=0), negative.sum(axis=0)]))
        return positive * factors[0] + negative * factors[1]
    return positive * named_weights(class_weight, names) + negative


def _mean_fold_ap(held_out: HeldOutScores) -> np.ndarray:
    total, count = np.zeros((2, held_out.scores.shape[1]))
    for fold in np.unique(held_out.fold_of):
        of_fold = held_out.take(held_out.fold_of == fold)
        for k in range(len(total)):
            positions, scores, labels, costs = of_fold.of_problem(k)
            if len(positions):
                total[k] += average_precision(labels, scores, sample_weight=costs)
                count[k] += 1
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
