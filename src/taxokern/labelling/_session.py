"""One run of `taxokern label`: what the page's requests read and change."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from taxokern._messages import count, listed, require_choice
from taxokern.exceptions import InputError
from taxokern.files._internal import path_text
from taxokern.labelling._background import Background
from taxokern.labelling._checklist import Checklist
from taxokern.labelling._checks import accuracy
from taxokern.labelling._fitting import Fitter
from taxokern.labelling._label_file import Changes, LabelFile
from taxokern.labelling._pile import Extract, growing_piles
from taxokern.labelling._queues import QUEUES, Deal, Queues
from taxokern.labelling._sheet import RANDOM, RECHECKED, Answer
from taxokern.workflows._internal import Options

Json = dict[str, Any]

GRID_SIZE = 24
_PATIENCE_SECONDS = 0.3  # after which a grid comes from the model before the last answers
_TICKED = ("likely", "alike")


@dataclass(frozen=True)
class _Batch:
    """One reply of the person's, with all that it takes to undo it."""

    queue: str
    label: str | None
    before: Changes
    after: Changes
    passed_over: list[int]


class Session:
    """Joins the label file, the quick model and the queues. Any thread may call its methods.

    `extract` gives the views of some photos, and `name_embeddings` has a row for each of the
    checklist's descriptions. `options` are those for the real model.
    """

    def __init__(
        self,
        file: LabelFile,
        extract: Extract,
        checklist: Checklist,
        name_embeddings: np.ndarray | None = None,
        options: Options | None = None,
    ) -> None:
        options, self.photos = options or Options(), file.photos
        self._file, self._checklist, self._lock = file, checklist, threading.RLock()
        self._batches: list[_Batch] = []
        self._learned: Mapping[int, Answer] | None = None
        self._fitter = Fitter(self.photos.folder, file.path, options, checklist)
        rng = np.random.default_rng(options.run.seed)
        self._queues = Queues(self.photos.paths, rng.permutation(len(self.photos)))
        # Labelled photos come first, and the others at random, so that early grids are varied.
        order = rng.permutation(len(self.photos))
        order = order[np.argsort(~np.isin(order, list(self._labels())), kind="stable")]
        self._names = [] if name_embeddings is None else list(checklist.descriptions)
        self._background = Background(
            growing_piles(self.photos.paths, order, extract, name_embeddings)
        )
        self._teach()

    def close(self) -> None:
        """Stop the background work, and release the label file."""
        self._fitter.close()
        self._background.close()
        with self._lock:
            try:
                self._file.reload()  # a spreadsheet may have saved an old copy since the last look
            finally:
                self._file.close()

    def state(self) -> Json:
        """Return the progress, the counts per class, the accuracy and any notices."""
        background, notices = self._background, list(self.photos.notices)
        with self._lock:
            try:
                self._reload()
            except (InputError, OSError) as error:
                notices.append(str(error))
            answers, sizes, skipped = self._file.answers, self._sizes(), set(self._queues.skipped)
        extracting, refreshing = background.extracting, background.refreshing
        model = background.model
        if model and (unreadable := [self.photos.names[photo] for photo in model.pile.unreadable]):
            notices.append(
                f"Cannot read {count(len(unreadable), 'photo')}: {listed(sorted(unreadable), 3)}."
            )
        labelled = {photo for photo, answer in answers.items() if answer.labels}
        return {
            "folder": path_text(self.photos.folder),
            "labels_file": path_text(self._file.path),
            "photos": len(self.photos),
            "ready": background.n_extracted,
            "extracting": extracting,
            "refreshing": refreshing,
            "labelled": len(labelled),
            "skipped": len(skipped - labelled),
            "can_undo": bool(self._batches),
            "classes": [{"name": name, "count": n} for name, n in sizes.most_common()],
            "accuracy": model and accuracy(model, answers, self._checklist),
            "fit": self._fitter.status,
            "notices": list(
                filter(None, [*notices, self._file.notice, *background.errors.values()])
            ),
        }

    def checklist(self) -> Json:
        """Return the names to choose from."""
        return {"names": self._checklist.entries(self._sizes())}

    def grid(
        self,
        queue: str = "label",
        size: int = GRID_SIZE,
        photo: str | None = None,
        label: str | None = None,
    ) -> Json:
        """Return the next photos of a queue."""
        require_choice("The queue", queue, QUEUES)
        with self._lock:
            self._reload()
        self._background.wait(_PATIENCE_SECONDS)
        model, answers, queues = self._background.model, self._file.answers, self._queues
        if queue == "labelled":
            deal = queues.labelled(answers, size, label)
        elif model is None:
            deal = Deal()
        elif queue == "duplicates":  # It may take long, so answers must not wait for it.
            deal = queues.duplicates(model, answers)
        else:
            with self._lock:
                if queue == "label":
                    deal = queues.to_label(model, answers, size, label)
                elif queue == "similar":
                    deal = queues.similar(model, answers, size, self.photos.row_of(photo))
                else:
                    deal = (queues.random if queue == "random" else queues.doubtful)(
                        model, answers, size
                    )
        return self._shown(queue, deal)

    def answer(self, reply: Json) -> Json:
        """Save a batch of answers, except for photos whose labels changed since they were shown."""
        queue, label = reply.get("queue", "label"), reply.get("label")
        require_choice("The queue", queue, QUEUES)
        rejected, skipped = (
            list(map(self.photos.row_of, _list(reply, key, str))) for key in ("rejected", "skipped")
        )
        with self._lock:
            self._reload()
            in_use, changes, conflicts = set(self._sizes()), dict[int, Answer | None](), []
            [label] = self._checklist.labels([label], in_use) if label else [None]
            for given in _list(reply, "answers", dict):
                photo = self.photos.row_of(given.get("id"))
                old = self._file.answers.get(photo, Answer())
                labels = self._checklist.labels(given.get("labels"), in_use)
                in_use.update(labels)
                if old.labels not in (labels, tuple(sorted(_list(given, "was", str)))):
                    conflicts.append(photo)
                else:
                    changes[photo] = (
                        Answer(labels, self._marks(queue, photo, old)) if labels else None
                    )
            before = self._save(changes)
            if label:
                for photo in rejected:
                    self._queues.rejected[photo].add(label)
            self._queues.skip(skipped if label else rejected + skipped)
            if changes or rejected or skipped:
                after = {photo: self._file.answers.get(photo) for photo in changes}
                self._batches.append(_Batch(queue, label, before, after, rejected + skipped))
            return {
                "saved": len(changes),
                "conflicts": self._held(conflicts),
                "state": self.state(),
            }

    def undo(self) -> Json:
        """Take back the last batch, but for photos that have changed since, and show it again."""
        with self._lock:
            self._reload()
            if not self._batches:
                return {"undone": [], "conflicts": [], "grid": None, "state": self.state()}
            batch, answers = self._batches[-1], self._file.answers
            conflicts = [p for p, after in batch.after.items() if answers.get(p) != after]
            undone = {p: before for p, before in batch.before.items() if p not in conflicts}
            self._save(undone)
            self._batches.pop()
            for photo in batch.passed_over:
                self._queues.skipped.pop(photo, None)
                self._queues.rejected[photo] -= {batch.label}
            usual = {"duplicates": "duplicate", "label": "uncertain", "similar": "near"}
            reasons = dict.fromkeys(
                [*undone, *batch.passed_over], usual.get(batch.queue, batch.queue)
            )
            if batch.queue in ("label", "similar"):
                accepted = (
                    p for p in undone if (batch.after[p] or Answer()).labels == (batch.label,)
                )
                reasons |= dict.fromkeys(accepted, "likely")
            return {
                "undone": [self.photos.names[photo] for photo in undone],
                "conflicts": self._held(conflicts),
                "grid": self._shown(batch.queue, Deal(batch.label, reasons, len(reasons))),
                "state": self.state(),
            }

    def fit(self) -> Json:
        """Start fitting the real model to the label file."""
        with self._lock:
            self._reload()
            if not (labels := self._labels()):
                raise InputError("There are no labels to train on yet.")
            self._fitter.start(labels, has_unlabelled=len(labels) < len(self.photos))
            return self.state()

    def _labels(self) -> dict[int, tuple[str, ...]]:
        return {photo: a.labels for photo, a in self._file.answers.items() if a.labels}

    def _sizes(self) -> Counter[str]:
        return Counter(label for labels in self._labels().values() for label in labels)

    def _reload(self) -> None:
        self._file.reload()
        self._teach()

    def _save(self, changes: Changes) -> Changes:
        """Write `changes`, and return what they replaced."""
        before = {photo: self._file.answers.get(photo) for photo in changes}
        if changes != before:
            self._file.save(changes)
            self._teach()
        return before

    def _teach(self) -> None:
        """Pass new answers to the quick model, which learns only from those that name a class."""
        if self._learned is not self._file.answers:
            self._learned, in_use = self._file.answers, self._sizes()
            coarse = set(filter(self._checklist.is_coarse, in_use))
            labels = {
                p: [n for n in names if n not in coarse] for p, names in self._labels().items()
            }
            self._background.learn(labels, self._checklist.spelled(self._names, in_use))

    def _marks(self, queue: str, photo: int, old: Answer) -> frozenset[str]:
        if queue == "random" and photo in self._queues.drawn and not old.labels:
            return frozenset([RANDOM])
        is_second_look = queue in ("doubtful", "duplicates") and old.labels
        return old.marks | {RECHECKED} if is_second_look else old.marks - {RECHECKED}

    def _held(self, photos: Iterable[int]) -> list[Json]:
        answers = self._file.answers
        return [
            {"id": self.photos.names[p], "labels": answers.get(p, Answer()).labels} for p in photos
        ]

    def _shown(self, queue: str, deal: Deal) -> Json:
        model, tiles = self._background.model, self._held(deal.reasons)
        for tile, (photo, why) in zip(tiles, deal.reasons.items(), strict=True):
            rows = np.flatnonzero(model.pile.photos == photo).tolist() if model else []
            guesses = model.guesses(rows[0]) if model and len(rows) else []
            guesses = [name for name in guesses if name not in self._queues.rejected.get(photo, ())]
            tile |= {"guesses": guesses, "why": why, "ticked": why in (*_TICKED, "duplicate")}
        return {"queue": queue, "label": deal.label, "remaining": deal.remaining, "photos": tiles}


def _list(request: Json, key: str, kind: type) -> list[Any]:
    values = request.get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
        raise InputError(f"The request's {key!r} is not a list of the right kind.")
    return values
