"""Make the learner that the options ask for, fit a model on labelled data, and save it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from taxokern._memory import budget_bytes, memory_budget
from taxokern._messages import count, listed, warn
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.features import AttributeFeatures
from taxokern.features._internal import attributes_of
from taxokern.metric import TreeOfMetricsCV
from taxokern.mkl import MKLClassifierCV
from taxokern.mkl._internal import MKL_BY_TASK
from taxokern.model import KernelForest, Model, save
from taxokern.model._internal import NamedClassifier, rows_with_features
from taxokern.selection._internal import encode_targets
from taxokern.views import Views
from taxokern.views._internal import KERNELS, SCALES
from taxokern.workflows import _reading
from taxokern.workflows._images import counting_unreadable, make_extractor
from taxokern.workflows._names import classes_with_names, names_of, read_with_names
from taxokern.workflows._options import LearnerOptions, Method, Metric, Options
from taxokern.workflows._outputs import check_output
from taxokern.workflows._taxonomies import TaxonomyBuilder


@dataclass(frozen=True)
class MethodSpec:
    """A learner, the options that it takes and not every method does, and the input it takes."""

    learner: Callable[..., Any]
    options: tuple[str, ...]
    multilabel: bool = False
    precomputed: bool = False
    several_taxonomies: bool = False


_SVM = ("p", "C", "full_grid", "memory", "landmarks", "background", "class_weight")
METHODS = {
    Method.mkl: MethodSpec(
        MKLClassifierCV,
        (*_SVM, "kernel", "scale", "metric", "use_unlabelled", "names"),
        multilabel=True,
        precomputed=True,
    ),
    Method.tom: MethodSpec(TreeOfMetricsCV, ("metric", "rule", "memory")),
    Method.forest: MethodSpec(KernelForest, _SVM, several_taxonomies=True),
}
_FOR_CLASSES = ("background", "attributes", "rule", "class_weight", "names")


def make_learner(options: Options) -> Any:
    """Return the unfitted learner. An option that its method does not take is an error."""
    learner, precomputed = options.learner, options.reading.precomputed
    method, task = METHODS[learner.method], _reading.task_name(options.reading)
    if task != "classification":
        reason = f"applies only to classes, not to {task}"
        options.taxonomy.refuse(reason)
        learner.refuse(reason, *_FOR_CLASSES)
        if learner.method != Method.mkl:
            raise InputError(
                f"--method {learner.method} {reason}. Leave it out.", option="--method"
            )
    if learner.method != Method.mkl:
        options.reading.refuse("applies only to --method mkl", "adjust")
    for name in {"attributes", "names"} & learner.given().keys():
        options.reading.refuse(f"cannot be combined with --{name}", "adjust")
    if precomputed:
        learner.refuse(_reading.NEEDS_FEATURES, "attributes", "use_unlabelled")
        if learner.metric in (Metric.diagonal, Metric.full):
            learner.refuse(_reading.NEEDS_FEATURES, "metric")
        if not method.precomputed:
            raise InputError(
                f"--method {learner.method} {_reading.NEEDS_FEATURES}.", option="--method"
            )
    for group in learner, options.mkl:
        for name in group.given():
            takers = [key for key, other in METHODS.items() if name in other.options]
            if takers and learner.method not in takers:
                group.refuse(f"applies only to --method {' or '.join(takers)}", name)
    if learner.metric == Metric.none:
        learner.refuse("shapes the metrics, but --metric none learns none", "use_unlabelled")
    parameters = {
        "cv": learner.cv,
        "background": learner.background,
        "metric": _metric(learner),
        "class_weight": _class_weight(learner.class_weight or []),
        "rule": learner.rule and learner.rule.value,
        "adjust": _reading.covariates_of(options.reading) or None,
        "views": "precomputed" if precomputed else None,
    }
    given = {name: value for name, value in parameters.items() if value is not None}
    make = method.learner if task == "classification" else MKL_BY_TASK[task]
    return make(**given, **learning_parameters(options))


def takes_unlabelled(options: Options) -> bool:
    """Return whether --use-unlabelled goes with the other options."""
    learner = options.learner
    is_offered = "use_unlabelled" in METHODS[learner.method].options
    return is_offered and learner.metric != Metric.none and not options.reading.precomputed


def _metric(learner: LearnerOptions) -> str | None:
    if learner.method == Method.tom and learner.metric == Metric.none:
        message = "--method tom always learns metrics. Give --metric full or diagonal."
        raise InputError(message, option="--metric")
    return None if learner.metric in (None, Metric.auto) else str(learner.metric)


def _class_weight(values: list[str]) -> str | dict[str, float] | None:
    if set(values) <= {"balanced"}:
        return "balanced" if values else None
    weights: dict[str, float] = {}
    for value in values:
        name, _, number = value.rpartition("=")
        try:
            weight = float(Fraction(number))
        except (ValueError, ArithmeticError):
            weight = -1
        if not name or weight < 0 or weights.setdefault(name, weight) != weight:
            raise InputError(
                f"--class-weight {value}: give either balanced, or CLASS=WEIGHT once for each "
                "class that you weigh, with a number of 0 or more, such as rare=5.",
                option="--class-weight",
            )
    return weights


def learning_parameters(options: Options) -> dict[str, Any]:
    """Return checked arguments for a learner, `compare` or `analyze`."""
    mkl, run = options.mkl, options.run
    if options.reading.precomputed:
        mkl.refuse(_reading.NEEDS_FEATURES, "kernel", "scale", "landmarks")
    parameters: dict[str, Any] = {"missing": "impute", "random_state": run.seed, "n_jobs": run.jobs}
    if mkl.p:
        parameters["ps"] = _numbers("-p", mkl.p)
        if min(parameters["ps"]) < 1:
            raise InputError("-p must be at least 1, such as 1, 4/3, 2 or inf.", option="-p")
    if mkl.C:
        parameters["Cs"] = _numbers("-C", mkl.C)
        if not all(0 < C < math.inf for C in parameters["Cs"]):
            raise InputError("-C must be positive and finite, such as 0.1, 1 or 10.", option="-C")
    if mkl.kernel:
        parameters["kernel"] = _for_all_or_per_view("--kernel", mkl.kernel, KERNELS)
    if mkl.scale:
        parameters["scale"] = _for_all_or_per_view("--scale", mkl.scale, SCALES)
    if mkl.memory is not None:
        budget_bytes(mkl.memory)  # a wrong size fails before the data are read
        parameters["max_memory"] = mkl.memory
    if mkl.full_grid:
        parameters["full_grid"] = True
    if mkl.landmarks:
        parameters["landmarks"] = mkl.landmarks
    return parameters


def _numbers(flag: str, values: list[str]) -> list[float]:
    text = ",".join(values)
    try:
        return sorted({math.inf if x == "inf" else float(Fraction(x)) for x in text.split(",")})
    except (ValueError, ArithmeticError):
        raise InputError(
            f"{flag} takes numbers separated by commas, such as 1,4/3,2, not {text!r}.", option=flag
        ) from None


def _for_all_or_per_view(
    flag: str, values: list[str], choices: tuple[str, ...]
) -> str | dict[str, str]:
    per_view: dict[str, str] = {}
    for view, _, choice in (value.rpartition("=") for value in values):
        if choice not in choices:
            message = f"{flag} must be one of {', '.join(sorted(choices))}, not {choice!r}."
            raise InputError(message, option=flag)
        if per_view.setdefault(view, choice) != choice:
            views = f"view {view!r}" if view else "all views"
            message = f"{flag} gives {views} both {per_view[view]!r} and {choice!r}. Keep one."
            raise InputError(message, option=flag)
    if "" not in per_view:
        return per_view
    if len(per_view) > 1:
        raise InputError(f"Give {flag} once for all views, or as VIEW=NAME each time.", option=flag)
    return per_view[""]


def fit_model(
    data: list[str], output: Path, options: Options, on_read: Callable[[Dataset], None]
) -> Model:
    """Return the model fitted on `data` and saved to `output`.

    `on_read` is called with the dataset before the long work starts.
    """
    with memory_budget(options.mkl.memory):
        return _fit_model(data, output, options, on_read)


def _fit_model(
    data: list[str], output: Path, options: Options, on_read: Callable[[Dataset], None]
) -> Model:
    learner = make_learner(options)
    builder = TaxonomyBuilder(options.taxonomy, beside=output)
    if len(builder.sources) > 1 and not METHODS[options.learner.method].several_taxonomies:
        message = "Only --method forest takes several taxonomies. Give --taxonomy once."
        raise InputError(message, option="--taxonomy")
    extractor = make_extractor(options)
    if names := names_of(options) if options.learner.names else None:
        learner = NamedClassifier(names, learner, n_jobs=options.run.jobs)

    wanted = options.learner.use_unlabelled
    with _reading.noting_unlabelled(used=wanted, usable=takes_unlabelled(options)):
        if names:
            dataset, metadata = read_with_names(data, options, names)
        else:
            dataset, metadata = _reading.read_data(data, options.reading)
        check_output(output, _reading.input_files(data, options, dataset))
        needed_by = _needs_single_labels(options.learner, builder.sources)
        dataset = _reading.with_background(dataset, options.learner.background or [])
        dataset = _reading.with_labels_for(dataset, needed_by)
    classes = classes_with_names(dataset, options, names) if names else None
    unlabelled = _unlabelled_rows(dataset) if wanted else None
    on_read(dataset)
    dataset._unlabelled = None  # they may be many more than the labelled rows
    if dataset._task == "classification":
        _check_labels(dataset, options.learner)
    attributes = None
    if path := options.learner.attributes:
        attributes_of(
            path, _reading.classes_of(dataset)
        )  # a missing class fails before the long work
        seed, jobs = options.run.seed, options.run.jobs
        attributes = AttributeFeatures(path, missing="impute", random_state=seed, n_jobs=jobs)
    trees = builder.for_dataset(dataset, options.learner.background or [], classes)

    model = Model(
        learner,
        features=extractor if _reading.image_paths(dataset) else None,
        attributes=attributes,
        taxonomy=trees if len(trees) > 1 else next(iter(trees), None),
        metadata=metadata,
    )
    y, groups = _reading.targets_of(dataset), _reading.named_groups(dataset, options.reading)
    with counting_unreadable():
        model.fit(dataset.X, y, items=dataset.items, groups=groups, unlabelled=unlabelled)
    if model.features_ is not None:
        # Whoever loads the model must not get a guess for an image that was never read.
        model.features_.set_params(on_error="raise")
    save(model, output)
    return model


def _unlabelled_rows(dataset: Dataset) -> list[Path] | Views | None:
    """Return the images or features that the labels left out, and note how many there are."""
    aside, noun = dataset._unlabelled, _reading.row_noun(dataset)
    X = [] if aside is None else aside.X
    if isinstance(X, Views):
        X = X[rows_with_features(X)]
    if not len(X):
        warn(f"--use-unlabelled has no effect, as every {noun} that was read has a label.")
        return None
    dataset._notes.append(f"Unlabelled: {count(len(X), noun)}, used only to learn the metrics.")
    return X


def _needs_single_labels(options: LearnerOptions, taxonomies: list[str]) -> str | None:
    """Return the first of the given options that needs one label per row, if any does."""
    needs = {
        f"--method {options.method}": not METHODS[options.method].multilabel,
        "--taxonomy learn": "learn" in taxonomies,
        "--background": options.background,
        "--attributes": options.attributes,
        "--names": options.names,
    }
    return next(filter(needs.get, needs), None)


def _check_labels(dataset: Dataset, options: LearnerOptions) -> None:
    """Check that the labels can be learned from, and that they suit the options."""
    classes, background = _reading.classes_of(dataset).tolist(), options.background or []
    if len(classes) < 2 and options.names:
        return
    if len(classes) < 2 and isinstance(dataset.y, np.ndarray):
        raise InputError(
            "Training needs at least two classes. Add rows of another class, or give the labels "
            "with --labels."
        )
    weights = _class_weight(options.class_weight or [])
    if isinstance(weights, dict) and (absent := [name for name in weights if name not in classes]):
        raise InputError(
            f"--class-weight: no row is labelled {listed(absent)}. "
            f"The labels are {listed(classes)}.",
            option="--class-weight",
        )
    if encode_targets(dataset.y).task.multilabel:
        return
    if len(classes) == len(dataset) and not options.names:
        warn(f"Every {_reading.row_noun(dataset)} has a label of its own. Are the labels ids?")
    if absent := [label for label in background if label not in classes]:
        raise InputError(
            f"--background: no row is labelled {listed(absent)}. The labels are {listed(classes)}.",
            option="--background",
        )
    if len(set(classes) - set(background)) < 2:
        raise InputError("Training needs two classes besides the background. Add another class.")
