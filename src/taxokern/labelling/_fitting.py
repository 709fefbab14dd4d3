"""Fit the real model by running `taxokern fit`, which then neither slows nor ends the server."""

import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from taxokern._messages import count, listed
from taxokern.labelling._checklist import Checklist
from taxokern.taxonomy import Taxonomy
from taxokern.workflows._internal import Options


class Fitter:
    """Saves a model beside the label file, under a name that no earlier file has.

    Attributes
    ----------
    status : dict
        The `state` (idle, running, done or failed), a `message`, and the model's `path`.
    """

    def __init__(self, folder: Path, labels: Path, options: Options, checklist: Checklist) -> None:
        self._labels, self._output, self._has_saved = labels, _free_path(labels), False
        self._words = [str(folder.absolute()), "--labels", str(labels.absolute())]
        self._options, self._checklist = options, checklist
        self._process: subprocess.Popen[str] | None = None
        self._thread: threading.Thread | None = None
        self._report("idle")

    def start(self, labels: Mapping[int, Collection[str]], has_unlabelled: bool) -> None:
        """Start a fit to the file, whose `labels` are given by photo, unless one is running."""
        if self.status["state"] == "running":
            return
        if not self._has_saved:  # someone may have taken the name meanwhile
            self._output = _free_path(self._labels)
        options, scratch = self._options, TemporaryDirectory()
        words = [*self._words, "-o", str(self._output), "--features", options.images.features]
        words += options.images.words("precision", "pixel_range", "device", "cache", "no_cache")
        words += [*options.reading.words(), *options.run.words()]
        words += ["--use-unlabelled"] * has_unlabelled
        classes, remarks = {name for each in labels.values() for name in each}, []
        if options.learner.names and any(len(each) > 1 for each in labels.values()):
            remarks.append("The names were not used, as some photos have several labels.")
        elif options.learner.names:
            words += options.learner.words("names")
            classes |= self._checklist.descriptions.keys()
        tree = self._checklist.taxonomy
        if tree and (new := sorted(c for c in classes if self._checklist.node_of(c) is None)):
            extended = Path(scratch.name, "taxonomy.json")
            top = tree.path(tree.root)
            paths = [*map(tree.path, tree.leaves), *((*top, c) for c in new)]
            Taxonomy.from_paths(paths).write(extended)
            words += ["--taxonomy", str(extended)]
            remarks.append(f"The taxonomy lacks {listed(new, 3)}, which were put below its root.")
        else:
            words += options.taxonomy.words()

        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "taxokern", "fit", *words],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        )
        self._report("running", f"Training on {count(len(labels), 'photo')}.")
        done = " ".join([f"Trained on {count(len(labels), 'photo')}.", *remarks])
        self._thread = threading.Thread(target=self._finish, args=[self._process, scratch, done])
        self._thread.start()

    def close(self) -> None:
        """End a fit that is running. It leaves any earlier model as it was."""
        if self._process and self._thread:
            self._process.terminate()
            self._thread.join()

    def _finish(
        self, process: "subprocess.Popen[str]", scratch: TemporaryDirectory, done: str
    ) -> None:
        with scratch:
            _, printed = process.communicate()
        if process.returncode == 0:
            self._has_saved = True
            self._report("done", done)
        else:
            _, has_error, error = printed.rpartition("Error: ")
            stopped = f"Training was stopped, with the status {process.returncode}."
            self._report("failed", error.strip() if has_error else stopped)

    def _report(self, state: str, message: str = "") -> None:
        self.status = {"state": state, "message": message, "path": str(self._output)}


def _free_path(labels: Path) -> Path:
    numbers = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
    paths = (labels.absolute().with_name(f"{labels.stem}{n}.tk") for n in numbers)
    return next(path for path in paths if not os.path.lexists(path))
