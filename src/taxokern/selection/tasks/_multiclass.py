"""One label per row. The classes compete for it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.utils import check_random_state, column_or_1d

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.selection import _labels
from taxokern.selection._decisions import Decider
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection._performance import Performance
from taxokern.selection._policy import Policy
from taxokern.selection._priors import reweighted
from taxokern.selection._splits import Fold, deal_groups, index_pairs
from taxokern.selection._suspects import Suspects
from taxokern.selection.scores._accuracy import Truth, taxonomy_scores
from taxokern.selection.scores._scored import Scored, positive_class
from taxokern.selection.tasks._calibration import (
    fit_sigmoid,
    fit_sigmoids,
    fit_temperature,
    log_loss,
    sigmoid_losses,
)
from taxokern.selection.tasks._multilabel import MULTILABEL
from taxokern.selection.tasks._task import (
    ClassTask,
    HeldOutScores,
    Problems,
    Readout,
    Targets,
    Task,
)
from taxokern.taxonomy._internal import (
    fit_labels,
    lineage,
    node_text,
    warn_of_matches,
    warn_of_merges,
)
from taxokern.views._internal import count_down

_BLENDS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
# In fewer rows than this, numbers can all differ without being measurements.
_ROWS_TO_JUDGE_UNIQUENESS = 21
_USE_REGRESSION = "To predict a number, use MKLRegressorCV, or --task regression."
_SLIGHT_TILT = 0.05  # the change in a class's share that is not worth undoing


class Multiclass(ClassTask):
    multilabel = False
    score_name = "accuracy"
    options = (*MULTILABEL.options, "choose", "prior", "top", "unknown_rate")

    def encode(self, y: Any, values: np.ndarray) -> Targets:
        classes, codes = _encode_classes(column_or_1d(values, warn=True))
        matrix = np.zeros((len(codes), len(classes)), np.float32)
        matrix[np.arange(len(codes)), codes] = 1
        return Targets(self, classes, matrix[:, 1:].copy() if len(classes) == 2 else matrix, codes)

    def make_problems(
        self, targets: Targets, row_weights: Any, class_weight: Any, taxonomy: Any, background: Any
    ) -> Problems:
        """A row labelled with an inner node is unknown below it. A background row is a negative."""
        labels, codes = targets.classes, targets.class_codes()
        inside = ~_is_background(labels.tolist(), background)
        tree, nodes = fit_labels(taxonomy, labels[inside])
        leaves = set(tree.leaves)
        is_class = np.array([label in leaves for label in labels[inside].tolist()])
        classes, class_nodes = labels[inside][is_class], nodes[is_class]
        if len(classes) < 2:
            raise InputError(
                f"Of the labels {listed(labels.tolist())}, fewer than two are leaves of the "
                "taxonomy outside the background, so there is nothing to tell apart. Add another "
                "class."
            )
        warn_of_matches(taxonomy, labels[inside])
        warn_of_merges(tree, labels[inside], nodes)
        inner = np.setdiff1d(np.arange(1, len(tree.nodes)), class_nodes)
        names = [*classes.tolist(), *(tree.nodes[node] for node in inner)]
        own, ancestry = np.r_[class_nodes, inner], lineage(tree.parents)
        above = ancestry[own][:, own]

        by_label = np.zeros((len(labels), len(own)), np.float32)
        lies_in, contains = ancestry[nodes][:, own].toarray(), ancestry[own][:, nodes].T.toarray()
        by_label[inside] = np.where(contains > lies_in, np.nan, lies_in)
        if len(own) == 2 and inside.all():
            by_label, names, above = by_label[:, 1:], names[1:], above[1:, 1:]
        code_of, node_of = np.full((2, len(labels)), -1)
        code_of[np.flatnonzero(inside)[is_class]], node_of[inside] = range(len(classes)), nodes

        matrix, weights = by_label[codes], _row_weights(targets, row_weights, class_weight)
        costs = np.broadcast_to(weights[:, None], matrix.shape)
        return Problems(
            self,
            classes,
            matrix,
            code_of[codes],
            names=names,
            costs=costs * ~np.isnan(matrix) if np.isnan(by_label).any() else costs,
            above=above,
            tree=tree,
            class_nodes=class_nodes,
            row_nodes=node_of[codes[inside[codes]]],
            excluded=~(by_label[np.unique(codes[weights > 0])] == 1).any(axis=0),
            compete=len(names) > 1,
        )

    def make_folds(
        self, targets: Targets, n_folds: int, group_of: np.ndarray, random_state: Any
    ) -> list[Fold]:
        codes, sizes = targets.class_codes(), np.bincount(group_of)
        counts = sparse.csr_array((np.ones(len(codes)), (group_of, codes)))
        # Holding a group out tests nothing unless one of its classes also occurs in another group.
        spread = np.bincount(counts.indices) > 1
        order = check_random_state(random_state).permutation(np.unique(group_of[spread[codes]]))
        if len(sizes) < len(codes):
            return index_pairs(deal_groups(counts, sizes, order, n_folds)[group_of])
        fold_of = np.full(len(codes), -1)
        fold_of[order[np.argsort(codes[order], kind="stable")]] = np.arange(len(order)) % n_folds
        return index_pairs(fold_of)

    def strata(self, targets: Targets, splitter: Any) -> np.ndarray:
        return targets.class_codes()

    def cv_scores(self, held_out: HeldOutScores) -> np.ndarray:
        """The negative log loss after calibration. It is the same for all problems."""
        if held_out.problems.compete:
            scores, codes, weights = _rows_of_classes(held_out)
            _, loss = fit_temperature(scores[:, : len(held_out.problems.classes)], codes, weights)
            return np.full(scores.shape[1], -loss)
        positions, scores, labels, costs = held_out.of_problem(0)
        if not len(positions):
            return np.array([np.nan])
        slope, offset = fit_sigmoid(scores, labels, costs)
        return np.array([-log_loss(slope * scores + offset, labels, costs)])

    def losses(self, held_out: HeldOutScores) -> tuple[np.ndarray, np.ndarray]:
        """Log losses. The blind guess knows how common each class is."""
        problems = held_out.problems
        if not problems.compete:
            return sigmoid_losses(held_out)
        codes, weights = problems.class_codes()[held_out.rows], held_out.costs[:, 0]
        scores = held_out.scores[:, : len(problems.classes)].astype(np.float64)
        rows = (codes >= 0) & (weights > 0) & np.isfinite(scores[np.arange(len(codes)), codes])
        scores, codes, weights = scores[rows], codes[rows], weights[rows].astype(np.float64)
        sharpness, _ = fit_temperature(scores, codes, weights)
        losses, blind = np.zeros((2, len(rows)))
        losses[rows] = -weights * log_softmax(sharpness * scores, 1)[np.arange(len(codes)), codes]
        blind[rows] = -weights * np.log(np.bincount(codes, weights)[codes] / weights.sum())
        return losses, blind

    def calibrate(self, held_out: HeldOutScores, n_jobs: int | None) -> tuple[Readout, float]:
        """All classes get one temperature, because a sigmoid per class would bury the rare ones."""
        problems = held_out.problems
        if not problems.compete:
            (slopes, offsets), halves = fit_sigmoids(held_out, n_jobs), np.array([-0.5, 0.5])
            return Readout(sparse.csr_array(halves[:, None] * slopes), halves * offsets), 0.0
        scores, codes, weights = _rows_of_classes(held_out)
        has_inner_nodes = len(problems.names) > len(problems.classes)
        fits = {}
        for blend in _BLENDS if has_inner_nodes else _BLENDS[:1]:
            blended = Readout.blending(problems, blend).of_held_out(scores)
            fits[blend] = fit_temperature(blended, codes, weights)
        blend = min(fits, key=lambda blend: fits[blend][1])
        readout, sharpness = Readout.blending(problems, blend), fits[blend][0]
        return Readout(readout.weights * sharpness, readout.offsets * sharpness), blend

    def fit_decider(
        self, held_out: HeldOutScores, readout: Readout, totals: np.ndarray | None = None
    ) -> tuple[Decider, Suspects]:
        """`totals` are the classes' weights in the scores' prior, if not those of their rows."""
        problems, all_codes = held_out.problems, held_out.problems.class_codes()
        tested, codes, probabilities = _tested(held_out, readout)
        novelty = novelty_score(tested.scores, len(problems.classes))
        decider = Decider.of(problems.tree, problems.class_nodes, problems.row_nodes)
        # Calibration weighs rows as the fit does, so the weights are part of its prior.
        of_a_class = all_codes >= 0
        of_rows = np.bincount(
            all_codes[of_a_class], problems.costs[of_a_class, 0], len(problems.classes)
        )
        decider.class_totals = of_rows if totals is None else totals
        decider.learn(probabilities, novelty, problems.class_nodes[codes])
        evidence = _without_weights(probabilities, codes, tested.costs[:, 0])
        return decider, Suspects.of_multiclass(problems.classes, tested.rows, all_codes, evidence)

    def performance(
        self, held_out: HeldOutScores, readout: Readout, group_of: np.ndarray
    ) -> Performance | None:
        tested, codes, probabilities = _tested(held_out, readout)
        rows, evidence = tested.rows, _without_weights(probabilities, codes, tested.costs[:, 0])
        positive = positive_class(held_out.problems.classes)
        return Performance.of_multiclass(
            rows, group_of[rows], codes, probabilities, evidence, positive
        )

    def score(
        self, targets: Targets, scores: np.ndarray, ap_definition: str = "step"
    ) -> tuple[float, np.ndarray]:
        """Accuracy, and each class's recall."""
        codes, n_classes = targets.class_codes(), len(targets.classes)
        right, sizes = best_class(scores) == codes, np.bincount(codes, minlength=n_classes)
        recalls = np.bincount(codes, right, n_classes) / np.where(sizes, sizes, np.nan)
        return float(right.mean()), recalls

    def answer(
        self, assessment: Assessment, summary: Summary, policy: Policy
    ) -> tuple[np.ndarray, pd.DataFrame | None]:
        scores, probabilities, novelty_scores, lacks_views, _ = assessment
        if summary.decider is None or not summary.has_probabilities:
            return np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None], None
        answers = summary.decider.decide(probabilities, novelty_scores, policy, lacks_views)
        return answers["leaf"].to_numpy()[:, None] == summary.classes.astype(object), answers

    def columns(self, predictions: Predictions, lists: bool) -> dict[str, Any]:
        if predictions.answers is None:
            columns = {"label": predictions.classes[predictions.chosen.argmax(axis=1)]}
            if predictions.probabilities is not None:
                columns["probability"] = predictions.probabilities[predictions.chosen]
            return columns
        answers = predictions.answers.astype({"training_rows": "Int64"})  # whole beside empty cells
        for name in answers.filter(regex=r"^(label|leaf|leaf_\d+)$"):
            answers[name] = answers[name].map(node_text)
        return {str(name): column.array for name, column in answers.items()}

    def read_truth(self, y: Any, summary: Summary) -> tuple[Task, Any]:
        """Against a matrix of labels, the classes' scores are judged as rankings."""
        if np.ndim(y) == 1:
            return self, np.asarray(y).astype(str)
        return MULTILABEL.read_truth(y, summary)

    def evaluate(
        self, predictions: Predictions, y: Any, ap_definition: str, groups: np.ndarray | None = None
    ) -> dict[str, Any]:
        truth = Truth(predictions, y)
        return truth.scores(groups) | taxonomy_scores(predictions, y, truth.known)

    def scored(self, predictions: Predictions, y: Any) -> Scored:
        return Truth(predictions, y).scored()


MULTICLASS = Multiclass()


def best_class(scores: np.ndarray) -> np.ndarray:
    """Return each row's class from (n, k) scores. A single column is the second class's score."""
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)


def novelty_score(scores: np.ndarray, n_classes: int) -> np.ndarray:
    """Return minus the best raw score. Probabilities sum to 1 even when every class scores low."""
    return -(np.abs(scores) if scores.shape[1] == 1 else scores[:, :n_classes]).max(axis=1)


def _rows_of_classes(held_out: HeldOutScores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scores, codes and weights of the held-out rows that are labelled with a class."""
    codes = held_out.problems.class_codes()[held_out.rows]
    rows = codes >= 0
    return held_out.scores[rows], codes[rows], held_out.problems.costs[held_out.rows[rows], 0]


def _tested(
    held_out: HeldOutScores, readout: Readout
) -> tuple[HeldOutScores, np.ndarray, np.ndarray]:
    """Return the held-out rows whose class their fold learned, their codes and probabilities."""
    log_odds = readout.of_held_out(held_out.scores)
    codes = held_out.problems.class_codes()[held_out.rows]
    usable = (codes >= 0) & (held_out.costs[:, 0] > 0)
    usable &= np.isfinite(log_odds[np.arange(len(codes)), codes])
    return held_out.take(usable), codes[usable], softmax(log_odds[usable], axis=1)


def _without_weights(
    probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Undo the tilt toward classes with more weight, which is no evidence against a label."""
    if not len(codes):
        return probabilities
    k, weights = probabilities.shape[1], weights / weights.mean()
    counts = np.bincount(codes, minlength=k)
    if np.allclose(np.bincount(codes, weights, k), counts, rtol=_SLIGHT_TILT):
        return probabilities
    return reweighted(probabilities, (counts + 1) / (weights @ probabilities + 1))


def _is_background(labels: list[Any], background: Any) -> np.ndarray:
    named = _labels.label_list(background)
    if absent := [label for label in named if label not in labels]:
        raise InputError(
            f"No row has the background label {listed(absent)}. The labels are {listed(labels)}.",
            option="background",
        )
    return np.array([label in named for label in labels])


def _row_weights(targets: Targets, sample_weight: Any, class_weight: Any) -> np.ndarray:
    """Return each row's own weight times that of its class."""
    codes = targets.class_codes()
    weights = _labels.check_sample_weight(sample_weight, len(codes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        weights *= _labels.balancing_factors(np.bincount(codes, weights))[codes]
    else:
        weights *= _labels.named_weights(class_weight, targets.classes)[codes]
    if len(np.unique(codes[weights > 0])) < 2:
        raise InputError(
            "Fewer than 2 classes have any weight. Give the rows of at least 2 classes a "
            "sample_weight and a class_weight above zero."
        )
    return weights


def _encode_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = np.flatnonzero(pd.isna(labels))
    if missing.size:
        raise InputError(
            f"y has no label (NaN or None) in {missing.size} of {len(labels)} rows, first at row "
            "{row}. Label those rows or leave them out.",
            row=missing[0],
        )
    if labels.dtype == object:
        kind = pd.api.types.infer_dtype(labels)
        if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
            labels = np.array(labels.tolist())
        elif kind != "string":
            raise InputError(
                f"Unknown label type: y holds {kind} values. Use only strings or only whole "
                "numbers, or a 0/1 matrix for several labels per row."
            )
    if labels.dtype.kind == "f":
        wrong = np.flatnonzero(np.isinf(labels) | (labels != np.floor(labels)))
        if wrong.size:
            raise InputError(
                f"Unknown label type: continuous. y holds {labels[wrong[0]]} at row {{row}}, "
                "but classes are names or whole numbers. " + _USE_REGRESSION,
                row=wrong[0],
            )

    classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) == 1:
        raise InputError(
            f"y has only 1 class, {classes.item(0)!r}. Add rows of at least one other class."
        )
    if _looks_measured(classes, sizes):
        raise InputError(
            f"y holds {len(classes)} different numbers in {len(labels)} rows, so it looks like a "
            "continuous measurement or an id. " + _USE_REGRESSION + " If they really "
            "are classes, give them names that are not numbers, such as 'class 7'."
        )
    return classes, codes


def _looks_measured(classes: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the labels are numbers, even as text, that mostly occur once or count down."""
    rows, numbers = sizes.sum(), pd.to_numeric(pd.Series(classes), errors="coerce")
    if rows < _ROWS_TO_JUDGE_UNIQUENESS or numbers.isna().any():
        return False
    mostly_unique = 2 * len(classes) > rows and np.median(sizes) <= 1
    return bool(mostly_unique) or count_down(numbers.to_numpy(float), sizes)
