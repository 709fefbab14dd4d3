"""Any number of labels per row. Each is present, absent or unknown on its own."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn import model_selection

from taxokern._messages import listed, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection import _labels
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection._multilabel_decisions import MultilabelDecider, raise_ancestors
from taxokern.selection._performance import Performance
from taxokern.selection._policy import Policy
from taxokern.selection._splits import Fold, MultilabelKFold
from taxokern.selection._suspects import Suspects
from taxokern.selection.scores._average_precision import DEFINITIONS, average_precision
from taxokern.selection.scores._intervals import as_json
from taxokern.selection.scores._named import estimate_all
from taxokern.selection.scores._scored import Scored
from taxokern.selection.tasks._calibration import fit_sigmoids, sigmoid_losses
from taxokern.selection.tasks._task import (
    ClassTask,
    HeldOutScores,
    Problems,
    Readout,
    Targets,
    Task,
)
from taxokern.taxonomy._internal import fit_labels, lineage, node_text, warn_of_matches

_STRATIFIED_SPLITTERS = (
    model_selection.RepeatedStratifiedKFold,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
)


class Multilabel(ClassTask):
    multilabel = True
    score_name = "mean AP"
    options = ("min_confidence", "target_accuracy", "target_precision")

    def encode(self, y: Any, values: np.ndarray) -> Targets:
        matrix, classes = _labels.indicator_matrix(values), np.arange(values.shape[1])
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
        self, targets: Targets, row_weights: Any, class_weight: Any, taxonomy: Any, background: Any
    ) -> Problems:
        """The other inner nodes of the taxonomy are learned as further labels."""
        if _labels.label_list(background):
            raise InputError(
                "Multi-label data needs no background: label such rows 0 throughout.",
                option="background",
            )
        classes = targets.classes
        tree, class_nodes = fit_labels(taxonomy, classes)
        warn_of_matches(taxonomy, classes)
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
            costs=_costs(matrix, np.fromiter(names, object), row_weights, class_weight),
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

    def losses(self, held_out: HeldOutScores) -> tuple[np.ndarray, np.ndarray]:
        return sigmoid_losses(held_out)

    def calibrate(self, held_out: HeldOutScores, n_jobs: int | None) -> tuple[Readout, float]:
        slopes, offsets = fit_sigmoids(held_out, n_jobs)
        return Readout(sparse.diags_array(slopes).tocsr(), offsets), 0.0

    def fit_decider(
        self, held_out: HeldOutScores, readout: Readout
    ) -> tuple[MultilabelDecider, Suspects]:
        problems, k = held_out.problems, len(held_out.problems.classes)
        tested = np.isfinite(held_out.scores) & (held_out.costs > 0)
        truth = np.where(tested, held_out.labels, np.nan)
        probabilities = expit(raise_ancestors(readout.of_held_out(held_out.scores), problems.above))
        return (
            MultilabelDecider.learned(problems.names, problems.above, probabilities, truth),
            Suspects.of_multilabel(
                problems.classes, held_out.rows, truth[:, :k], probabilities[:, :k]
            ),
        )

    def performance(
        self, held_out: HeldOutScores, readout: Readout, group_of: np.ndarray
    ) -> Performance | None:
        problems, rows, k = held_out.problems, held_out.rows, len(held_out.problems.classes)
        tested = np.isfinite(held_out.scores) & (held_out.costs > 0)
        truth = np.where(tested, held_out.labels, np.nan)[:, :k]
        log_odds = raise_ancestors(readout.of_held_out(held_out.scores), problems.above)[:, :k]
        return Performance.of_multilabel(rows, group_of[rows], truth, expit(log_odds))

    def score(
        self, targets: Targets, scores: np.ndarray, ap_definition: str = "step"
    ) -> tuple[float, np.ndarray]:
        each = average_precision(targets.matrix, scores, definition=ap_definition)
        return np.nan if np.isnan(each).all() else float(np.nanmean(each)), each

    def answer(
        self, assessment: Assessment, summary: Summary, policy: Policy
    ) -> tuple[np.ndarray, None]:
        scores, probabilities, novelty_scores, lacks_views, _ = assessment
        if summary.decider is None:
            return scores > 0, None
        chosen = summary.decider.decide(probabilities, novelty_scores, policy, lacks_views)
        return chosen.to_numpy(), None

    def columns(self, predictions: Predictions, lists: bool) -> dict[str, Any]:
        def chosen(values: np.ndarray, cell: str) -> list[Any]:
            rows = np.broadcast_to(values, predictions.chosen.shape)
            kept = [row[mask].tolist() for row, mask in zip(rows, predictions.chosen, strict=True)]
            return kept if lists else [";".join(map(cell.format, row)) for row in kept]

        columns = {"label": chosen(predictions.classes, "{}")}
        if predictions.probabilities is not None:
            columns["probability"] = chosen(predictions.probabilities, "{:.4f}")
        return columns

    def read_truth(self, y: Any, summary: Summary) -> tuple[Task, pd.DataFrame]:
        if np.ndim(y) == 1:
            known = set(map(node_text, [*summary.classes, *summary.scored_nodes]))
            return self, _split_labels(np.asarray(y).astype(str).tolist(), known)
        matrix = _labels.indicator_matrix(y)
        names = y.columns if isinstance(y, pd.DataFrame) else summary.classes
        if len(names) != matrix.shape[1]:
            raise InputError(
                f"y has {matrix.shape[1]} columns, but the model has {len(names)} classes. "
                "Give one label per row, or a DataFrame whose columns name the labels."
            )
        return self, pd.DataFrame(matrix, columns=list(map(str, names)))

    def evaluate(
        self, predictions: Predictions, y: Any, ap_definition: str, groups: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Score each label's ranking, and the chosen labels, against the 0, 1 and NaN in `y`."""
        trained_on = predictions.classes[: len(predictions.summary.classes)].tolist()
        positives = (y == 1).sum()
        present = [name for name in y.columns if positives[name]]
        if not present:
            raise InputError("No row has a positive label, so average precision is undefined.")
        scores = dict(zip(predictions.classes.tolist(), predictions.scores.T, strict=True))
        if left_out := sorted({*trained_on, *y.columns} - {*present}):
            warn(f"No row is labelled {listed(left_out)}: left out of the mean.")

        def precision(name: str, definition: str) -> float:
            if name not in scores:
                return 0.0
            return float(average_precision(y[name].to_numpy(), scores[name], definition=definition))

        ap = {name: {d: precision(name, d) for d in DEFINITIONS} for name in present}
        means = {d: float(np.mean([ap[name][d] for name in present])) for d in DEFINITIONS}
        unseen = sorted(set(present) - set(scores))
        return {
            "rows": len(y),
            "mean_ap": means[ap_definition],
            "ap_definition": ap_definition,
            "mean_ap_by_definition": means,
            "classes": {name: {"rows": int(positives[name]), "ap": ap[name]} for name in present},
            "unseen_labels": unseen,
            "unseen_rows": int((y[unseen] == 1).any(axis=1).sum()),
            "decisions": _precision_and_recall(predictions, y),
            **as_json(estimate_all(self.scored(predictions, y), groups)),
        }

    def scored(self, predictions: Predictions, y: Any) -> Scored:
        truth = y.reindex(columns=predictions.classes).to_numpy(np.float32)
        return Scored("multilabel", truth, predictions.scores, predictions.chosen)


MULTILABEL = Multilabel()


def _split_labels(cells: list[str], known: set[str]) -> pd.DataFrame:
    """Return a 0/1 column per label. A cell that is not a `known` label may be a list of them."""
    marks = "".join(sorted({*";,|"} - {*"".join(known)}))
    lists = {
        cell: {cell} if cell in known or not marks else {*re.split(rf"\s*[{marks}]\s*", cell)}
        for cell in cells
    }
    if split := [cell for cell, names in lists.items() if len(names) > 1]:
        warn(
            f"Labels such as {split[0]!r} are read as lists, as the model is multi-label. To keep "
            "them whole, give 0/1 columns or --label-separator none."
        )
    names = sorted(set().union(*lists.values()) - {""})
    return pd.DataFrame({name: [int(name in lists[cell]) for cell in cells] for name in names})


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
    weights = _labels.check_sample_weight(sample_weight, len(matrix))[:, None]
    positive, negative = (matrix == 1) * weights, (matrix == 0) * weights
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = _labels.balancing_factors(np.stack([positive.sum(axis=0), negative.sum(axis=0)]))
        return positive * factors[0] + negative * factors[1]
    return positive * _labels.named_weights(class_weight, names) + negative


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


def _precision_and_recall(predictions: Predictions, y: pd.DataFrame) -> dict[str, float | None]:
    """Count over all the cells of `y` that are known."""
    chosen = pd.DataFrame(predictions.chosen, columns=predictions.classes)
    truth = y.to_numpy(float)
    given = chosen.reindex(columns=y.columns, fill_value=False).to_numpy() & ~np.isnan(truth)
    return {
        "precision": float(truth[given].mean()) if given.any() else None,
        "recall": float(given[truth == 1].mean()),
    }
