"""Explain answers by example: the nearest training rows, and the parts of a photo that counted."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern._messages import count, warn
from taxokern._progress import track
from taxokern.datasets import Dataset
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.files._internal import path_from_text, path_text
from taxokern.model import Model
from taxokern.model._internal import (
    NamedClassifier,
    NeighbourSearch,
    batches,
    heat_map,
    learns_outcomes,
    short_hashes,
    why_no_neighbours,
)
from taxokern.selection._internal import Policy, assess, summary_of
from taxokern.taxonomy._internal import node_text
from taxokern.views import Views
from taxokern.workflows._explain import explain_rows, has_features
from taxokern.workflows._images import counting_unreadable
from taxokern.workflows._options import Options
from taxokern.workflows._outputs import check_report, check_table_output
from taxokern.workflows._predict import read_for_model
from taxokern.workflows._reading import image_paths, input_files

_ROLES = "answer", "rival"
_PAGE_ITEMS = 50  # each heat map takes seconds
_BATCH_ROWS = 128  # each is ranked against all training rows


@dataclass
class Neighbour:
    """A training row. `for_page` sets `image` if the photo is still there."""

    item: str
    distance: float
    outcome: str | None = None  # its measurement or time
    image: Path | None = None


@dataclass
class Candidate:
    """A class that an item may have, with its nearest training rows."""

    role: str
    label: str
    column: int  # among the model's classes
    probability: float | None
    neighbours: list[Neighbour] = field(default_factory=list)


@dataclass
class Answer:
    """An item's best class, followed by its rival if the model has one."""

    item: str
    row: int
    candidates: list[Candidate]
    is_unknown: bool
    image: Path | None = None
    heat: np.ndarray | None = None
    contributions: pd.DataFrame | None = None  # as from `explain_rows`


@dataclass
class Explanation:
    """The answers to some of `n_items` items, and sentences on what could not be shown."""

    answers: list[Answer]
    n_items: int
    notices: list[str]

    def table(self) -> pd.DataFrame:
        """Return a line per neighbour. A class without any has one line with empty cells."""
        lines = []
        for answer in self.answers:
            for one in answer.candidates:
                found: list[tuple] = [
                    (k, n.item, n.distance, n.outcome) for k, n in enumerate(one.neighbours, 1)
                ]
                about = answer.item, one.role, one.label, one.probability
                lines += [(*about, *cells) for cells in found or [(None,) * 4]]
        columns = ["item", "role", "label", "probability", "rank", "neighbour", "distance"]
        table = pd.DataFrame(lines, columns=[*columns, "outcome"])
        if table["outcome"].isna().all():
            del table["outcome"]
        return table.astype({"rank": "Int64"}).round(6)


def read_items(
    model: Model, data: list[str], options: Options, output: Path | None, report: Path | None
) -> Dataset:
    """Read the items to explain, and check that no output would replace one."""
    dataset = read_for_model(model, data, options.reading, labelled=False)
    check_table_output(output, inputs := input_files(data, options, dataset))
    check_report(report, inputs)
    return dataset


def explain_answers(model: Model, dataset: Dataset, n: int) -> Explanation:
    """Find each item's answer and its rival, with the `n` nearest training rows of both."""
    search, limits = None, why_no_neighbours(model)
    if limits and isinstance(model.learner_, NamedClassifier):
        warn(limits, FallbackWarning)
    else:
        search = NeighbourSearch(model)
        limits = search.limits
    answers = []
    with counting_unreadable():
        for rows, inputs in _small_batches(model, dataset):
            found = _answers(model, dataset, rows, inputs)
            if search is not None:
                _add_neighbours(model, search, found, inputs, n)
            answers += found
    if not answers:
        raise InputError("None of the images can be read.")
    return Explanation(answers, len(answers), [limits] if limits else [])


def for_page(
    model: Model, dataset: Dataset, n_neighbours: int, n_features: int, known: Explanation | None
) -> Explanation:
    """Explain the first items in full: with any features, photos and heat maps.

    `known` is the result of `explain_answers`, if it has been called.
    """
    if known is None:
        first = explain_answers(model, dataset.take(slice(_PAGE_ITEMS)), n_neighbours)
        known = replace(first, n_items=len(dataset))
    explanation = replace(known, answers=known.answers[:_PAGE_ITEMS])
    if has_features(model):
        shown = dataset.take([answer.row for answer in explanation.answers])
        lines = pd.concat(explain_rows(model, shown, n_features))
        for row, answer in enumerate(explanation.answers):
            answer.contributions = lines[lines.index == row]
    if images := image_paths(dataset):
        _add_pictures(model, images, explanation)
    return explanation


def _add_pictures(model: Model, images: list[Path], explanation: Explanation) -> None:
    answers = explanation.answers
    neighbours = [n for answer in answers for one in answer.candidates for n in one.neighbours]
    items = sorted({neighbour.item for neighbour in neighbours})
    photos = _training_photos(model, items)
    for neighbour in neighbours:
        neighbour.image = photos.get(neighbour.item)
    if lost := [item for item in items if item not in photos]:
        notice = (
            f"The page has only the names of {count(len(lost), 'training image')} that moved or "
            f"changed since the fit, such as {Path(lost[0]).name}."
        )
        warn(notice, FallbackWarning)
        explanation.notices.append(notice)
    has_scores = summary_of(model).has_scores
    for answer in track(answers, "Making heat maps", len(answers)):
        answer.image = images[answer.row]
        if has_scores:
            answer.heat = heat_map(model, answer.image, answer.candidates[0].column)


def _small_batches(model: Model, dataset: Dataset) -> Iterator[tuple[np.ndarray, Views]]:
    for rows, inputs in batches(model, dataset.X, {}):
        for start in range(0, len(rows), _BATCH_ROWS):
            yield rows[start : start + _BATCH_ROWS], inputs[start : start + _BATCH_ROWS]


def _answers(model: Model, dataset: Dataset, rows: np.ndarray, inputs: Views) -> list[Answer]:
    summary, assessment = summary_of(model), assess(model.learner_, inputs)
    names = [*map(node_text, summary.classes.tolist())]
    if learns_outcomes(model.learner_):
        return [
            Answer(dataset.items[row], row, [_predicted(names, scores)], False)
            for row, scores in zip(rows.tolist(), assessment.scores, strict=True)
        ]
    decided = summary.task.answer(assessment, summary, summary.settle(Policy()))[1]
    unknown = [False] * len(rows)
    if decided is not None and not summary.task.multilabel:
        unknown = (decided["status"] == "unknown").tolist()
    ranked = np.argsort(-assessment.scores[:, : len(names)], axis=1, kind="stable")
    answers = []
    for at, (row, columns) in enumerate(zip(rows.tolist(), ranked.tolist(), strict=True)):
        chances = assessment.probabilities[at].tolist()
        candidates = [
            Candidate(role, names[k], k, chances[k] if summary.has_probabilities else None)
            for role, k in zip(_ROLES[: 1 + summary.has_scores], columns, strict=False)
        ]
        answers.append(Answer(dataset.items[row], row, candidates, unknown[at]))
    return answers


def _predicted(names: list[str], scores: np.ndarray) -> Candidate:
    """Return predictions or a risk as the one answer. Its heat map is that of the first."""
    label = ", ".join(f"{name} = {score:.4g}" for name, score in zip(names, scores, strict=True))
    return Candidate(_ROLES[0], label, 0, None)


def _add_neighbours(
    model: Model, search: NeighbourSearch, answers: list[Answer], inputs: Views, n: int
) -> None:
    if learns_outcomes(model.learner_):
        for answer, nearest in zip(answers, search.nearest(inputs, n), strict=True):
            answer.candidates[0].neighbours = [
                Neighbour(path_text(model.items_[i]), far, search.labels.text(i))
                for i, far in nearest
            ]
        return
    labels = [[one.label for one in answer.candidates] for answer in answers]
    for answer, by_label in zip(answers, search.nearest_with(labels, inputs, n), strict=True):
        for one, nearest in zip(answer.candidates, by_label, strict=True):
            one.neighbours = [Neighbour(path_text(model.items_[i]), far) for i, far in nearest]


def _training_photos(model: Model, items: list[str]) -> dict[str, Path]:
    """Return the path of each of `items` whose file is still one that the model was fitted on."""
    found: dict[str, Path] = {}
    if model.features_ is None or model.image_hashes_ is None:  # as with names alone
        return found
    for folder in dict.fromkeys([model.folder_ or "", ""]):
        paths = {item: path_from_text(item, folder) for item in items if item not in found}
        paths = {item: path for item, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113
        hashes = short_hashes([*paths.values()], model.features_.n_jobs)
        found |= compress(paths.items(), np.isin(hashes, model.image_hashes_))
    return found
