"""From the binary problems' scores to log-odds and decisions, fitted on held-out scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from taxokern.mkl._held_out import HeldOut
from taxokern.mkl._problems import Problems
from taxokern.selection._internal import ConceptDecider, Decider, Suspects, fit_temperature, lifted

BLENDS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_UNLEARNED = -1.0  # what an SVM gives a row that it is sure is a negative


@dataclass(frozen=True)
class Readout:
    """One output a class; for multi-label data, one a problem."""

    weights: sparse.csr_array
    offsets: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.weights.T + self.offsets

    def scaled(self, factor: float) -> "Readout":
        return Readout(self.weights * factor, self.offsets * factor)


def fit_readout(
    held_out: HeldOut, scores: np.ndarray, slopes: np.ndarray, offsets: np.ndarray
) -> tuple[Readout, float]:
    """The readout, and the weight in it of the ancestors' scores.

    Concepts keep their own sigmoids. Classes share one temperature, as a sigmoid each would bury
    the rare ones.
    """
    problems = held_out.training.problems
    if problems.codes is None:
        return Readout(sparse.diags_array(slopes).tocsr(), offsets), 0.0
    if len(problems.names) == 1:
        halves = np.array([-0.5, 0.5])
        return Readout(sparse.csr_array(halves[:, None] * slopes), halves * offsets), 0.0

    codes = problems.codes[held_out.rows]
    scores, codes, weights = scores[codes >= 0], codes[codes >= 0], held_out.costs[codes >= 0, 0]
    has_inner = len(problems.names) > len(problems.classes)
    fits = {
        blend: fit_temperature(_apply_held_out(_blending(problems, blend), scores), codes, weights)
        for blend in (BLENDS if has_inner else BLENDS[:1])
    }
    blend = min(fits, key=lambda blend: fits[blend][1])
    return _blending(problems, blend).scaled(fits[blend][0]), blend


def _apply_held_out(readout: Readout, scores: np.ndarray) -> np.ndarray:
    """As `readout(scores)`, where a class that a fold could not learn stays at -inf."""
    learned = np.isfinite(scores)
    outputs = readout(np.where(learned, scores, _UNLEARNED))
    return np.where(learned[:, : outputs.shape[1]], outputs, -np.inf)


def strangeness(scores: np.ndarray, n_classes: int) -> np.ndarray:
    """A softmax hides that no class wants a row. The best raw score shows it."""
    return -(np.abs(scores) if scores.shape[1] == 1 else scores[:, :n_classes]).max(axis=1)


def fit_decider(
    held_out: HeldOut, scores: np.ndarray, readout: Readout
) -> tuple[Decider | ConceptDecider, Suspects]:
    """Thresholds, the gate on novelty and doubtful labels, from learnable held-out rows."""
    problems, log_odds = held_out.training.problems, _apply_held_out(readout, scores)
    classes, k = problems.classes, len(problems.classes)
    if problems.codes is None:
        truth = np.where(np.isfinite(scores) & (held_out.costs > 0), held_out.labels, np.nan)
        probabilities = expit(lifted(log_odds, problems.above))
        return (
            ConceptDecider.learned(problems.names, problems.above, probabilities, truth),
            Suspects.of_concepts(classes, held_out.rows, truth[:, :k], probabilities[:, :k]),
        )
    codes = problems.codes[held_out.rows]
    tested = (codes >= 0) & (held_out.costs[:, 0] > 0)
    tested &= np.isfinite(log_odds[np.arange(len(codes)), codes])
    probabilities, nodes = softmax(log_odds[tested], axis=1), problems.class_nodes[codes[tested]]
    decider = Decider.of(problems.tree, problems.class_nodes, problems.row_nodes)
    decider.learn(probabilities, strangeness(scores[tested], k), nodes)
    rows = held_out.rows[tested]
    return decider, Suspects.of_classes(classes, rows, problems.codes, probabilities)


def _blending(problems: Problems, blend: float) -> Readout:
    """A leaf's score, plus `blend` times how far its ancestors' are above a sure negative's.

    Measuring from there keeps a leaf from losing by its depth alone.
    """
    own = sparse.eye_array(len(problems.classes), len(problems.names))
    ancestors = blend * (problems.above[: len(problems.classes)] - own)
    return Readout((own + ancestors).tocsr(), -_UNLEARNED * ancestors.sum(axis=1))
