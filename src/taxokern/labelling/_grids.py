"""Choose the photos to show next. Rows here are those of the model's pile."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taxokern.labelling._quick_model import QuickModel

# These were chosen within the pile of benchmarks/labelling.py.
_LIKELY = 0.2  # the probability from which a photo comes ticked
_SINGLES = 1 / 2  # of a grid while exploring: the uncertain and unfamiliar photos
_LATER_SINGLES = 1 / 8
_ESTABLISHED, _FEW_CLASSES = 3, 0.35  # explore while this share of classes has fewer labels
_FIRST_LIKELY = 4  # the most likely photos in a grid while exploring
_UNCERTAIN = 1 / 3  # of the singles
_WORTH_A_GRID = 4
_ALIKE = 0.25  # the cosine from which two whitened photos are probably of one class
_CANDIDATES = 500


class Grid(NamedTuple):
    """The class that is proposed, if any, and why each row is shown."""

    label: str | None
    reasons: dict[int, str]


@dataclass(frozen=True)
class Chooser:
    """Makes grids of the `unlabelled` rows. `rejected` has the classes that a row is not of."""

    model: QuickModel
    unlabelled: np.ndarray
    rejected: Mapping[int, Collection[str]]
    size: int

    def next_grid(self, label: str | None = None) -> Grid:
        """Return likely photos of `label` or of a class that is due, and others worth asking."""
        model, rows = self.model, self.unlabelled
        if not len(rows):
            return Grid(label, {})
        if label is None and len(model.classes) < 2:
            return self._cluster()
        probabilities = self._probabilities()
        best, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        is_likely = confidence >= _LIKELY
        singles = self._singles(rows[~is_likely], confidence[~is_likely])
        room = self.size - len(singles)
        if label is None:
            room = min(room, _FIRST_LIKELY) if self._is_exploring else room
            waiting = np.bincount(best[is_likely], minlength=len(model.classes))
            if (column := self._due(waiting, has_singles=bool(singles))) is None:
                return Grid(None, singles) if singles else Grid(None, self._leftovers())
            label = model.classes[column]
        elif label not in model.classes:
            return Grid(label, {})
        own = np.flatnonzero(is_likely & (best == model.classes.index(label)))
        likely = rows[own[np.argsort(-confidence[own], kind="stable")]]
        return Grid(label, dict.fromkeys(likely[:room].tolist(), "likely") | singles)

    def neighbours(self, row: int) -> dict[int, str]:
        """Return the rows that are most like `row`. Only the close ones are "alike"."""
        rows = self.model.pile.rows
        cosines = (rows @ rows[row])[self.unlabelled]
        nearest = np.argsort(-cosines, kind="stable")[: self.size]
        return {
            int(self.unlabelled[i]): "alike" if cosines[i] >= _ALIKE else "near" for i in nearest
        }

    @property
    def _is_exploring(self) -> bool:
        """Whether labels are still so few that classes may be missing."""
        sizes = self.model.sizes
        return bool(np.mean(sizes < _ESTABLISHED) > _FEW_CLASSES)

    def _probabilities(self) -> np.ndarray:
        probabilities = self.model.probabilities[self.unlabelled]
        columns = {name: j for j, name in enumerate(self.model.classes)}
        for i in np.flatnonzero(np.isin(self.unlabelled, list(self.rejected))):
            names = self.rejected[self.unlabelled[i]]
            probabilities[i, [columns[name] for name in names if name in columns]] = 0
        return probabilities

    def _due(self, waiting: np.ndarray, has_singles: bool) -> int | None:
        """Return the class with the most photos `waiting`, or while exploring the fewest labels."""
        if not len(ready := np.flatnonzero(waiting >= (_WORTH_A_GRID if has_singles else 1))):
            return None
        sizes = self.model.sizes * self._is_exploring
        return int(min(ready, key=lambda j: (sizes[j], -waiting[j])))

    def _singles(self, rows: np.ndarray, confidence: np.ndarray) -> dict[int, str]:
        """Return the least familiar and the least certain of `rows`, no two of them alike."""
        total = int((_SINGLES if self._is_exploring else _LATER_SINGLES) * self.size)
        picked: dict[int, str] = {}
        features, familiarity = self.model.pile.rows, self.model.familiarity[rows]
        n_unfamiliar = total - int(_UNCERTAIN * total)
        for why, values, end in (
            ("unfamiliar", familiarity, n_unfamiliar),
            ("uncertain", confidence, total),
        ):
            for row in rows[np.argsort(values, kind="stable")[:_CANDIDATES]].tolist():
                if len(picked) >= end:
                    break
                if (features[list(picked)] @ features[row] < _ALIKE).all():
                    picked[row] = why
        return picked

    def _leftovers(self) -> dict[int, str]:
        return dict.fromkeys(self.unlabelled[: self.size].tolist(), "uncertain")

    def _cluster(self) -> Grid:
        """Return the tightest group among the less familiar rows."""
        order = np.argsort(self.model.familiarity[self.unlabelled], kind="stable")
        rows = self.unlabelled[order[: min(_CANDIDATES, 1 + len(order) // 2)]]
        features = self.model.pile.rows[rows]
        centre = rows[(features @ features.T >= _ALIKE).sum(axis=1).argmax()]
        alike = [row for row, why in self.neighbours(centre).items() if why == "alike"]
        return Grid(None, dict.fromkeys(alike or [int(centre)], "alike"))
