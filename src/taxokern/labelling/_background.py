"""The work that goes on while a person labels: extracting features, and refitting the model."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from taxokern._messages import warn
from taxokern._progress import Loop, shown_by
from taxokern.exceptions import FallbackWarning
from taxokern.labelling._pile import Pile
from taxokern.labelling._quick_model import QuickModel

_CLOSING_SECONDS = 10


class Background:
    """Keeps `model` up to date with the growing pile and with the labels given to `learn`.

    Attributes
    ----------
    model : QuickModel or None
        None until the first features are ready.
    n_extracted : int
        The number of photos that have features, also those that the model has yet to take in.
    errors : dict
        What stopped a job, by the job's name.
    """

    def __init__(self, piles: Iterator[Pile]) -> None:
        self.model: QuickModel | None = None
        self.n_extracted, self.errors = 0, dict[str, str]()
        self._pile: Pile | None = None
        self._lesson: tuple[Mapping[int, Sequence[str]], Sequence[str]] | None = None
        self._has_all = self._is_closed = False
        self._changed, self._wanted, self._fitted = threading.Condition(), 0, 0
        self._threads = [
            threading.Thread(target=self._extract, args=[piles], daemon=True),
            threading.Thread(target=self._refit, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def extracting(self) -> bool:
        """Whether photos are still to come into the model."""
        is_behind = self._pile is not (self.model and self.model.pile) and self.refreshing
        return not self._has_all or is_behind

    @property
    def refreshing(self) -> bool:
        """Whether the model is behind the labels or the features."""
        return self._fitted < self._wanted

    def learn(self, labels: Mapping[int, Sequence[str]], names: Sequence[str]) -> None:
        """Have the model refitted with these arguments of `QuickModel.fit`. Return at once."""
        with self._changed:
            self._lesson, self._wanted = (labels, names), self._wanted + 1
            self._changed.notify_all()

    def wait(self, seconds: float) -> None:
        """Give the model this long to catch up."""
        with self._changed:
            self._changed.wait_for(lambda: not self.refreshing, seconds)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(_CLOSING_SECONDS)

    def _extract(self, piles: Iterator[Pile]) -> None:
        def take_in() -> None:
            for pile in piles:
                with self._changed:
                    self._pile, self.n_extracted = pile, len(pile.photos)
                    self._wanted += 1
                    self._changed.notify_all()
                    if self._is_closed:
                        return

        with shown_by(self._counted):
            self._attempt("Extracting features", take_in)
        self._has_all = True

    def _counted(self, items: Iterable[Any], loop: Loop) -> Iterator[Any]:
        """Count the photos of a batch as they are extracted, and stop between two of them."""
        start = self.n_extracted
        for n, item in enumerate(items, start=1):
            if self._is_closed:
                raise CancelledError
            if not loop.minor:
                self.n_extracted = start + n
            yield item

    def _refit(self) -> None:
        def fit() -> None:
            if self._pile and self._lesson:
                self.model = QuickModel.fit(self._pile, *self._lesson)

        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.refreshing or self._is_closed)
                if self._is_closed:
                    return
                wanted = self._wanted
            self._attempt("Updating the suggestions", fit)
            with self._changed:
                self._fitted = wanted
                self._changed.notify_all()

    def _attempt(self, job: str, run: Callable[[], None]) -> None:
        """A failure must reach the page, and must not end the labelling."""
        try:
            with suppress(CancelledError):
                run()
            self.errors.pop(job, None)
        except Exception as error:
            self.errors[job] = f"{job} failed: {type(error).__name__}: {error}"
            warn(self.errors[job], FallbackWarning)
