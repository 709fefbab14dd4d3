"""A paragraph for the methods section of a paper, from what a fitted model holds."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from taxokern._messages import count
from taxokern.kernels._internal import ViewKernels
from taxokern.metric import TreeOfMetrics, TreeOfMetricsCV
from taxokern.metric._internal import SCREENED_ABOVE
from taxokern.mkl import MKLClassifier, MKLClassifierCV, MKLRegressorCV, MKLSurvivalCV
from taxokern.model import KernelForest, Model
from taxokern.model._internal import LEARN, PROMPT, NamedClassifier, learns_outcomes
from taxokern.selection._internal import background_of
from taxokern.views._internal import source_column
from taxokern.workflows._view_methods import (
    families_of,
    joined,
    kernel_sentences,
    quoted,
    reduction_sentences,
    view_sizes,
)

_REFERENCES = {
    "Binder et al., 2012": "Binder et al. (2012). Insights from classifying visual concepts with "
    "multiple kernel learning. PLoS ONE 7(8), e38897.",
    "Cox, 1972": "Cox (1972). Regression models and life-tables. Journal of the Royal Statistical "
    "Society B 34(2).",
    "Hwang et al., 2011": "Hwang, Grauman and Sha (2011). Learning a tree of metrics with "
    "disjoint visual features. NIPS.",
    "Hwang et al., 2012": "Hwang, Grauman and Sha (2012). Semantic kernel forests from multiple "
    "taxonomies. NIPS.",
    "Kloft et al., 2011": "Kloft, Brefeld, Sonnenburg and Zien (2011). lp-norm multiple kernel "
    "learning. Journal of Machine Learning Research 12.",
    "Zhai et al., 2023": "Zhai, Mustafa, Kolesnikov and Beyer (2023). Sigmoid loss for language "
    "image pre-training. ICCV.",
}
OutcomeMkl = MKLRegressorCV | MKLSurvivalCV
Mkl = MKLClassifier | MKLClassifierCV | OutcomeMkl
Tree = TreeOfMetrics | TreeOfMetricsCV


def describe_methods(model: Model) -> str:
    """Return one paragraph on how `model` was fitted, and below it the references that it cites.

    What an older model file does not record is left out.
    """
    check_is_fitted(model)
    learner, record = model.learner_, model._record or {}
    sentences = [*_data(model, record), *_taxonomy(model)]
    if isinstance(learner, NamedClassifier):
        sentences += _named(learner, record)
        learner = learner.learner_
    elif isinstance(learner, KernelForest):
        sentences += _forest(learner, record)
    elif isinstance(learner, Mkl):
        sentences += _mkl(learner, _families(learner), record)
    elif isinstance(learner, Tree):
        sentences += _tree(learner, record)
    else:
        noun = "regressor" if learns_outcomes(learner) else "classifier"
        sentences.append(f"The {noun} was {' '.join(repr(learner).split())}.")
    paragraph = " ".join([*sentences, *_software(learner, record)])
    cited = [reference for key, reference in _REFERENCES.items() if key in paragraph]
    return "\n\n".join(filter(None, [paragraph, "\n".join(cited)]))


def _data(model: Model, record: dict[str, Any]) -> list[str]:
    learner = model.learner_
    rows = count(len(model.items_), "row" if model.features_ is None else "image")
    sentences = [f"The model was fitted on {rows} {_outcome(learner, record)}."]
    if background := background_of(learner):
        sentences.append(f"Rows labelled {quoted(background)} served only as negatives.")
    if record.get("weighted"):
        sentences.append("The rows had weights.")
    weighed = learner.learner_ if isinstance(learner, NamedClassifier) else learner
    if isinstance(weights := getattr(weighed, "class_weight", None), dict):
        pairs = [f"{weight:g} for '{name}'" for name, weight in weights.items()]
        sentences.append(f"The class weights were {joined(pairs)}.")
    elif weights is not None:
        sentences.append("Classes were weighted in inverse proportion to their sizes.")
    if unlabelled := record.get("n_unlabelled"):
        sentences.append(f"{count(unlabelled, 'unlabelled row')} helped to learn the metrics.")
    sentences += map(_extractor, [] if model.features_ is None else model.features_.extractors_)
    if (attributes := model.attributes_) is not None:
        views = view_sizes(attributes.reducer_, families_of(attributes.reducer_))
        sentences.append(
            f"The classifier saw only {count(len(attributes.attributes_), 'attribute')}, which "
            f"linear models predicted from {views}."
        )
    return sentences


def _outcome(learner: Any, record: dict[str, Any]) -> str:
    if isinstance(learner, MKLSurvivalCV):
        return f"with survival times, of which {record['n_events']:,} ended in an event"
    if isinstance(learner, MKLRegressorCV):
        return f"to predict {quoted(learner.problem_names_)}"
    if learns_outcomes(learner):
        return "with measurements"
    if getattr(learner, "multilabel_", False):
        return f"with {count(len(learner.classes_), 'label')}, of which each may have several"
    return f"in {count(len(learner.classes_), 'class')}"


def _extractor(extractor: Any) -> str:
    if extractor.pretrained:
        quantized = " and was run with 8-bit integers" if extractor.precision == "int8" else ""
        return (
            f"Features came from the pretrained network {extractor.name} (revision "
            f"{extractor.revision}), which was not trained further{quantized}."
        )
    codebooks = {
        "images": ", with codebooks learned once from the training images",
        "labels": ", with codebooks learned once from the training images and their labels",
    }
    learned = codebooks.get(extractor.learns_from, "")
    return f"Classical image features were computed (Binder et al., 2012){learned}."


def _taxonomy(model: Model) -> list[str]:
    tree = getattr(model.learner_, "taxonomy_", None)
    if tree is None or len(tree.internal_nodes) < 2:
        return []
    first = model.taxonomy[0] if isinstance(model.taxonomy, list) else model.taxonomy
    is_learned = isinstance(first, str) and first == LEARN
    source = "learned by clustering the classes" if is_learned else "given beforehand"
    return [f"The taxonomy was {source}, and had {len(tree.internal_nodes):,} inner nodes."]


def _families(learner: Mkl) -> dict[str, str]:
    return dict(zip(learner.view_names_, learner.view_families_, strict=True))


def _mkl(learner: Mkl, families: dict[str, str], record: dict[str, Any]) -> list[str]:
    """`families` holds the views to describe one by one."""
    kernels = learner.kernels_
    if isinstance(kernels, ViewKernels):
        sentences = [f"The input had {view_sizes(kernels, families)}."]
        sentences += kernel_sentences(kernels, families) + _missing(learner)
    else:
        names = quoted(families)
        sentences = [f"The input was {count(len(families), 'precomputed kernel')}: {names}."]
    if learner.normalize:
        sentences.append("Each kernel was scaled to unit variance in its feature space.")
    if learner.n_landmarks_:
        landmarks = count(learner.n_landmarks_, "landmark row")
        sentences.append(f"Kernels were approximated from {landmarks} (the Nyström method).")

    machines = _machines(learner)
    if len(learner.view_names_) == 1:
        sentences.append(f"{machines} was fitted on that kernel.")
    else:
        sentences.append(
            f"{machines} weighted the kernels by lp-norm multiple kernel learning (Kloft et al., "
            "2011; Binder et al., 2012)."
        )
    if isinstance(learner, MKLClassifier):
        return [*sentences, f"It used p = {_number(learner.p)} and C = {_number(learner.C)}."]
    return sentences + _covariates(learner) + _search(learner, record)


def _machines(learner: Mkl) -> str:
    n_problems = len(learner.problem_names_)
    if isinstance(learner, MKLSurvivalCV):
        return "A proportional hazards model (Cox, 1972), with Efron's rule for ties,"
    if isinstance(learner, MKLRegressorCV):
        return "Kernel ridge regression" + " for each target" * (n_problems > 1)
    is_adjusted = getattr(learner, "_covariates", None) is not None
    machines = "A support vector machine" + " with the squared hinge loss" * is_adjusted
    if n_problems > 1:
        unit = "label" if learner.multilabel_ else "class"
        nodes = " and each inner node below the root" * (n_problems > len(learner.classes_))
        machines += f" for each {unit}{nodes}, against the rest,"
    return machines


def _covariates(learner: MKLClassifierCV | OutcomeMkl) -> list[str]:
    if (covariates := learner._covariates) is None:
        return []
    names = quoted(dict.fromkeys(map(source_column, covariates.names)))
    return [f"It was adjusted for {names}, which entered linearly and without a penalty."]


def _missing(learner: Any) -> list[str]:
    if learner.missing != "impute":
        return []
    return ["Missing values, if any, were replaced by training means."]


def _search(learner: MKLClassifierCV | OutcomeMkl, record: dict[str, Any]) -> list[str]:
    noun = "label" if isinstance(learner, MKLClassifierCV) else "target"
    chosen, grids = (
        [f"C = {_tally(learner.C_, noun)}"],
        [f"C in {_grid([*learner.Cs, *learner.C_])}"],
    )
    if len(learner.view_names_) > 1:  # one kernel has nothing to weigh
        chosen.insert(0, f"p = {_tally(learner.p_, noun)}")
        grids.insert(0, f"p in {_grid(learner.ps)}")
    result = ", and ".join(chosen) if "for" in "".join(chosen) else joined(chosen)
    if learner._n_folds == 0:
        return [f"No rows could be held out, so it used {result}, without calibration."]
    score, calibration = _use_of_held_out_rows(learner)
    outcome = f"chose {result} by {score}, from candidates that included {joined(grids)}"
    if len(learner.Cs) == 1 and (len(learner.ps) == 1 or len(learner.view_names_) == 1):
        outcome = f"gave held-out scores at the preset {result}"
    sentences = [f"{_folds(learner.cv, learner._n_folds, record)} {outcome}."]
    if outcome.startswith("chose") and not (learner.full_grid or learner.n_landmarks_):
        sentences.append("Candidates that trailed were dropped from later folds.")
    if learner.metric == "auto" and isinstance(learner.kernels_, ViewKernels):
        sentences.append("The views' metrics were chosen on held-out training rows too.")
    sentences.append(calibration)
    if isinstance(learner, MKLClassifierCV) and learner.blend_:
        sentences.append(f"A class's ancestors added to its score with weight {learner.blend_:g}.")
    return [*sentences, "The final model was fitted on all rows."]


def _use_of_held_out_rows(learner: MKLClassifierCV | OutcomeMkl) -> tuple[str, str]:
    """Return the score that chose p and C, and a sentence on what else those rows gave."""
    if isinstance(learner, MKLSurvivalCV):
        curves = (
            "Survival curves came from Breslow's estimator, on the recalibrated held-out risks."
        )
        return "partial likelihood", curves
    if isinstance(learner, MKLRegressorCV):
        return (
            "squared error",
            "Prediction intervals came from the quantiles of the held-out errors.",
        )
    score, method = (
        "log loss",
        "one temperature" if len(learner.problem_names_) > 1 else "Platt's sigmoid",
    )
    if learner.readout_.weights[:, : (k := len(learner.classes_))].nnz > k:
        method += ", after a softmax regression on other rows had mixed the classes' scores"
    if learner.multilabel_:
        score, method = "each label's average precision", "Platt's sigmoid for each label"
    return score, f"Probabilities were calibrated on the held-out scores, with {method}."


def _folds(cv: Any, n_folds: int | None, record: dict[str, Any]) -> str:
    """An older model knows only the number of folds that was asked for."""
    if not isinstance(cv, Integral):
        splitter = f" by {type(cv).__name__}" if hasattr(cv, "split") else ""
        return f"Validation on {count(n_folds, 'split') if n_folds else 'splits'}{splitter}"
    folds = f"{n_folds} folds" if n_folds else f"up to {cv} folds"
    return f"Stratified cross-validation with {folds}{_groups(record)}"


def _groups(record: dict[str, Any]) -> str:
    n_groups = record.get("n_groups")
    return f", which kept each of {count(n_groups, 'group')} whole," if n_groups else ""


def _forest(forest: KernelForest, record: dict[str, Any]) -> list[str]:
    learner, plain = forest.learner_, families_of(forest.sphering_.reducer)
    trees = "one taxonomy" if len(forest.trees_) == 1 else f"{len(forest.trees_)} taxonomies"
    opening = (
        "The classifier was a kernel forest (Hwang et al., 2012). Beside the kernels of the input, "
        f"it had {count(len(learner.view_names_) - len(plain), 'Gaussian kernel')} under the full "
        f"metrics that were learned for the inner nodes of {trees} (Hwang et al., 2011), on the "
        "views after reduction and whitening within classes."
    )
    return [opening, *_mkl(learner, plain, record)]


def _named(named: NamedClassifier, record: dict[str, Any]) -> list[str]:
    matching = (
        f"Each image was scored by its cosine with the text '{PROMPT.format('DESCRIPTION')}' for "
        f"each of {count(len(named.named_), 'class')}, in SigLIP's embedding (Zhai et al., 2023)."
    )
    if (mkl := named.learner_) is None:
        return [matching, "No label was used, and the probabilities were not calibrated."]
    source = "was preset" if named._performance is None else "held-out log loss chose"
    weight = f"a weight of {named.name_weight_:.2g}, which {source}"
    return [
        *_mkl(mkl, _families(mkl), record),
        matching,
        f"These scores were added to the log-odds with {weight}.",
    ]


def _tree(tree: Tree, record: dict[str, Any]) -> list[str]:
    assert tree.reducer_ is not None, "A model gives its learner views."
    sentences = [f"The input had {view_sizes(tree.reducer_, families_of(tree.reducer_))}."]
    sentences += reduction_sentences(tree.reducer_) + _missing(tree)
    if tree.reducer_.keep_columns:
        sentences.append(
            "The columns of each view were scaled to a mean variance of 1. Where a node had more "
            f"than {SCREENED_ABOVE:,} columns, an F test on its training rows screened them first."
        )
    elif len(tree.reducer_.view_blocks_) > 1:
        sentences.append("Each view was scaled to a total variance of 1.")
    metric = "the Euclidean" if tree.metric == "euclidean" else f"a learned {tree.metric}"
    rule = {
        "soft": "A class's probability was the product of the vote fractions along its path.",
        "paper": "Each row followed the majority from the root to a leaf.",
    }
    sentences += [
        "The classifier was a tree of metrics (Hwang et al., 2011): at each inner node, nearest "
        f"neighbours under {metric} metric voted among the node's children.",
        rule[tree.rule],
    ]
    if tree.metric == "euclidean":
        return sentences
    if isinstance(tree, TreeOfMetrics):
        sparsity = "its default" if tree.sparsity is None else tree.sparsity
        penalties = f"The sparsity penalty was {sparsity}, and the disjointness penalty"
        return [*sentences, f"{penalties} {tree.disjoint}."]
    chosen = (
        f"the sparsity penalty {_tally(tree.sparsity_.values(), 'node')}, and the disjointness "
        f"penalty {_tally(tree.disjoint_.values(), 'node')}"
    )
    if np.isnan(list(tree.validation_accuracy_.values())).all():
        return [*sentences, f"No rows could be held out, so it used {chosen}."]
    rows = f" of {count(tree._performance.n_rows, 'row')}" if tree._performance else ""
    return [
        *sentences,
        f"One validation set{rows}{_groups(record)} chose {chosen}, from "
        f"{_grid(tree.sparsities)} and {_grid(tree.disjoints)} respectively.",
        "The final model was fitted on all rows.",
    ]


def _software(learner: Any, record: dict[str, Any]) -> list[str]:
    seed = getattr(learner, "random_state", None)
    sentences = [f"The random seed was {seed}."] * isinstance(seed, Integral)
    if "versions" not in record:
        return [*sentences, "The software was taxokern; the model does not record its version."]
    own, *others = (f"{name} {version}" for name, version in record["versions"].items())
    return [*sentences, f"The software was {own}, with {joined(others)}."]


def _number(value: float) -> str:
    if value == np.inf:
        return "infinity"
    fraction = Fraction(float(value)).limit_denominator(3)
    if fraction.denominator == 3 and np.isclose(float(fraction), value):
        return str(fraction)
    return f"{float(f'{value:.4g}'):g}"


def _grid(values: Iterable[float]) -> str:
    return "{" + ", ".join(dict.fromkeys(map(_number, sorted(values)))) + "}"


def _tally(values: Iterable[float], noun: str = "label") -> str:
    """Return "2" if all values are 2, and otherwise "1 for 3 labels and 2 for 1 label"."""
    counts = Counter(map(_number, sorted(values)))
    if len(counts) == 1:
        return next(iter(counts))
    return joined([f"{value} for {count(n, noun)}" for value, n in counts.items()])
