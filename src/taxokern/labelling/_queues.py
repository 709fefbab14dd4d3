"""The queues of photos that the page can ask for, and what the person has passed over."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from taxokern.labelling._checks import doubtful_rows, duplicate_groups
from taxokern.labelling._grids import Chooser
from taxokern.labelling._quick_model import QuickModel
from taxokern.labelling._sheet import Answer

QUEUES = ("label", "random", "similar", "doubtful", "duplicates", "labelled")


@dataclass(frozen=True)
class Deal:
    """One grid: the class that it proposes, why each photo is in it, and how many are queued."""

    label: str | None = None
    reasons: dict[int, str] = field(default_factory=dict)
    remaining: int = 0


class Queues:
    """Deals photos. What it remembers only orders them, and is gone after a restart.

    Attributes
    ----------
    rejected : dict of int to set of str
        The classes that the person said a photo is not of.
    skipped : dict of int to int
        When each photo was last skipped, by a counter.
    drawn : set of int
        The photos that were dealt as the random sample.
    """

    def __init__(self, paths: Sequence[Path], random_order: np.ndarray) -> None:
        self.rejected: dict[int, set[str]] = defaultdict(set)
        self.skipped: dict[int, int] = {}
        self.drawn: set[int] = set()
        self._random_order, self._clock = random_order, count(1)
        self._duplicates = lru_cache(maxsize=1)(partial(duplicate_groups, paths=paths))

    def skip(self, photos: Iterable[int]) -> None:
        self.skipped |= dict.fromkeys(photos, next(self._clock))

    def to_label(
        self, model: QuickModel, answers: Mapping[int, Answer], size: int, label: str | None
    ) -> Deal:
        """Deal the next grid, or that of `label`. Skipped photos come once no others are left."""
        photos, rows = model.pile.photos, _unlabelled_rows(model, answers)
        times = np.array([self.skipped.get(photo, 0) for photo in photos[rows].tolist()], int)
        due = rows if label or not len(rows) else rows[times == times.min()]
        grid = self._chooser(model, due, size).next_grid(label)
        return Deal(grid.label, {int(photos[r]): why for r, why in grid.reasons.items()}, len(rows))

    def similar(
        self, model: QuickModel, answers: Mapping[int, Answer], size: int, photo: int
    ) -> Deal:
        """Deal the unlabelled photos that are most like `photo`."""
        photos, rows = model.pile.photos, _unlabelled_rows(model, answers)
        if not len(own := np.flatnonzero(photos == photo)):
            return Deal()
        found = self._chooser(model, rows, size).neighbours(own[0])
        reasons = {int(photos[row]): why for row, why in found.items()}
        return Deal(_only_label([photo], answers), reasons, len(rows))

    def random(self, model: QuickModel, answers: Mapping[int, Answer], size: int) -> Deal:
        """Deal unlabelled photos in an order that no model has a say in."""
        done = {*model.pile.unreadable, *(p for p, answer in answers.items() if answer.labels)}
        photos = self._skipped_last(p for p in self._random_order.tolist() if p not in done)
        self.drawn.update(photos[:size])
        return Deal(None, dict.fromkeys(photos[:size], "random"), len(photos))

    def doubtful(self, model: QuickModel, answers: Mapping[int, Answer], size: int) -> Deal:
        """Deal the labels that look wrong."""
        photos = self._skipped_last(model.pile.photos[doubtful_rows(model, answers)].tolist())
        return Deal(None, dict.fromkeys(photos[:size], "doubtful"), len(photos))

    def duplicates(self, model: QuickModel, answers: Mapping[int, Answer]) -> Deal:
        """Deal a group of copies that do not yet have the same labels, nor were all rechecked."""

        def is_settled(group: list[int]) -> bool:
            given = [answers.get(photo, Answer()) for photo in group]
            labels = {answer.labels for answer in given}
            return all(labels) and (len(labels) == 1 or all(a.is_rechecked for a in given))

        if not (groups := [g for g in self._duplicates(model.pile) if not is_settled(g)]):
            return Deal()
        group = min(groups, key=lambda group: max(self.skipped.get(photo, 0) for photo in group))
        return Deal(_only_label(group, answers), dict.fromkeys(group, "duplicate"), len(groups))

    def labelled(self, answers: Mapping[int, Answer], size: int, label: str | None) -> Deal:
        """Deal the photos that have `label`."""
        photos = sorted(photo for photo, answer in answers.items() if label in answer.labels)
        return Deal(label, dict.fromkeys(photos[:size], "labelled"), len(photos))

    def _chooser(self, model: QuickModel, rows: np.ndarray, size: int) -> Chooser:
        photos = model.pile.photos
        refused = np.flatnonzero(np.isin(photos, list(self.rejected))).tolist()
        return Chooser(model, rows, {row: self.rejected[photos[row]] for row in refused}, size)

    def _skipped_last(self, photos: Iterable[int]) -> list[int]:
        return sorted(photos, key=lambda photo: self.skipped.get(photo, 0))


def _unlabelled_rows(model: QuickModel, answers: Mapping[int, Answer]) -> np.ndarray:
    labelled = [photo for photo, answer in answers.items() if answer.labels]
    return np.flatnonzero(~np.isin(model.pile.photos, labelled))


def _only_label(photos: Iterable[int], answers: Mapping[int, Answer]) -> str | None:
    labels = {label for photo in photos for label in answers.get(photo, Answer()).labels}
    return labels.pop() if len(labels) == 1 else None
