"""The two displays of progress: bars for a terminal, and lines for a log."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from taxokern._progress import Loop

_SECONDS_BETWEEN_LINES = 30
_WAKE_SECONDS = 1.0


class Bars:
    """A bar for each running loop."""

    def __init__(self, console: Console) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
        )

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def track(self, items: Iterable[Any], loop: Loop) -> Iterator[Any]:
        progress = self._progress
        task = progress.add_task(loop.description, total=loop.total)
        progress.start()
        try:
            for item in items:
                yield item
                progress.advance(task)
        finally:
            progress.remove_task(task)
            if not progress.tasks:
                progress.stop()


class Log:
    """A line for each new kind of loop, and then one now and then on all that are running.

    A thread writes the latter, so that they also come while one slow step holds a loop up.
    """

    def __init__(
        self, write: Callable[[str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._write, self._clock = write, clock
        self._announced: set[str] = set()
        self._running: list[_Run] = []  # the outermost first
        self._last_line = clock()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()

    def track(self, items: Iterable[Any], loop: Loop) -> Iterator[Any]:
        if not loop.minor and loop.description not in self._announced:
            self._announced.add(loop.description)
            self._write(f"{loop.description}...")
            if not self._running:  # an outer loop's line must not be put off by inner ones
                self._last_line = self._clock()
        return self._counted(items, loop)

    def write_if_due(self) -> None:
        """Say how far the running loops are, if that has not been said for a while."""
        running, now = [*self._running], self._clock()
        if running and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            self._write("; ".join(run.describe(now) for run in running))

    def _counted(self, items: Iterable[Any], loop: Loop) -> Iterator[Any]:
        self._running.append(run := _Run(loop, self._clock()))
        try:
            for item in items:
                yield item
                run.done, run.seconds = run.done + 1, self._clock() - run.start
        finally:
            self._running.remove(run)

    def _watch(self) -> None:
        while not self._closed.wait(_WAKE_SECONDS):
            self.write_if_due()


@dataclass(eq=False)
class _Run:
    """A loop that began at `start`, and whose first `done` steps took so many `seconds`."""

    loop: Loop
    start: float
    done: int = 0
    seconds: float = 0.0

    def describe(self, now: float) -> str:
        description, total, unit, _ = self.loop
        done, elapsed, unit = self.done, now - self.start, f" {unit}".rstrip()
        text = f"{description}: {done:,}{'' if total is None else f' of {total:,}'}{unit}"
        if not done or elapsed <= 0:
            return f"{text} after {_duration(elapsed)}"
        # The step in progress counts only once it is slower than the earlier ones.
        pace = max(self.seconds / done, elapsed / (done + 1))
        if pace > 1 and not unit:
            text += f", {_duration(pace)} each"
        else:
            text += f", {1 / pace:,.{(pace > 0.1) + (pace > 1)}f}{unit} a second"
        return text if total is None else f"{text}, {_duration(pace * total - elapsed)} left"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 0):.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
