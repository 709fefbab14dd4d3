"""Copy photos into a folder per answer."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from taxokern._messages import count, listed, warn
from taxokern._progress import track
from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.files._internal import copy_into, folder_names, path_text, prepare_folder
from taxokern.selection._internal import Summary
from taxokern.workflows._piles import NAMED, UNNAMED, possible_answers
from taxokern.workflows._reading import image_paths


class Sorter:
    """Copies batches of photos into `root`. It never moves, replaces or deletes a file."""

    def __init__(self, root: Path, summary: Summary) -> None:
        self.root, self.n_made = root, 0
        self.copies: dict[Path, set[str]] = {}  # the names in each folder that has been used
        self._folders = {(kind, ""): root / f"_{kind}" for kind in UNNAMED}
        taken = [folder.name for folder in self._folders.values()]
        for name, folder in folder_names(possible_answers(summary), taken).items():
            self._folders[NAMED, name] = root / folder
        self._unopened: list[str] = []
        self._make_root()

    def _make_root(self) -> None:
        if os.path.lexists(self.root) and not self.root.is_dir():
            message = f"{self.root} is not a folder. Give --sort-into a folder, which may be new."
            raise InputError(message, option="--sort-into")
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            raise OSError(f"Cannot sort into {self.root}: {error.strerror}.") from error
        for folder in self._folders.values():
            if folder.is_symlink() or folder.is_file():
                raise InputError(
                    f"{folder} is a file or a link, where the folder of an answer belongs. "
                    "Rename it, or sort into another folder.",
                    option="--sort-into",
                )

    def without_copies(self, dataset: Dataset) -> Dataset:
        """Return `dataset` without the photos in the answers' folders, which a rerun would find."""
        ours, paths = {folder.resolve() for folder in self._folders.values()}, image_paths(dataset)
        inside = {folder for folder in {path.parent for path in paths} if folder.resolve() in ours}
        kept = [row for row, path in enumerate(paths) if path.parent not in inside]
        if not kept:
            raise InputError(
                f"All the photos are in the answers' folders of {self.root} already. "
                "Give --sort-into another folder.",
                option="--sort-into",
            )
        if inside:
            warn(
                f"Left out {count(len(paths) - len(kept), 'photo')} already sorted in {self.root}."
            )
        return dataset.take(kept)

    def add(self, piles: pd.DataFrame, images: Sequence[Path]) -> list[list[str]]:
        """Copy a batch, and return the copies of each image as paths below `root`."""
        copies: list[list[str]] = [[] for _ in images]
        jobs = piles[["row", "kind", "name"]].itertuples(False, None)
        for row, kind, name in track(jobs, "Copying photos", len(piles), minor=True):
            if not (images[row].is_file() and os.access(images[row], os.R_OK)):
                self._unopened.append(path_text(images[row]))
                continue
            if (folder := self._folders[kind, name]) not in self.copies:
                prepare_folder(folder)
            copy, is_new = copy_into(images[row], folder)
            self.n_made += is_new
            self.copies.setdefault(folder, set()).add(copy.name)
            copies[row].append(path_text(f"{folder.name}/{copy.name}"))
        return copies

    def finish(self) -> None:
        """Warn of photos that are not in the folders, and of others that are."""
        if unopened := self._unopened:
            warn(
                f"Cannot open, so did not copy, {count(len(unopened), 'file')}: {listed(unopened)}."
            )
        others = [
            path_text(path)
            for folder in self._folders.values()
            for path in sorted(folder.glob("[!.]*"))
            if path.name not in self.copies.get(folder, ())
        ]
        if others:
            warn(
                f"{self.root} also holds {count(len(others), 'earlier file')}, such as "
                f"'{others[0]}'. Nothing is removed, so a photo whose answer has changed is now in "
                "two folders. Sort into a new folder to avoid that."
            )
