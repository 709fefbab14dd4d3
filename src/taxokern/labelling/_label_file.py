"""Keep a label file and the answers in memory alike, while other programs may write to it."""

import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from taxokern._messages import count
from taxokern.exceptions import InputError, InputWarning
from taxokern.files._internal import atomic_write
from taxokern.labelling._photos import Photos
from taxokern.labelling._sheet import Answer, Sheet

Changes = Mapping[int, Answer | None]  # by photo; None is a photo without a row

_SETTLE_SECONDS = 0.2  # for another program to finish its write
_TOP_LINES = 30  # cover the rows from which the reader of tables tells which one is the header


class ChangedMeanwhileError(InputError):
    """Another program wrote the file after it was last read, so nothing was saved."""


class LabelFile:
    """The only state of a labelling session. One process may hold it, and one thread at a time.

    Attributes
    ----------
    answers : dict of int to Answer
        By photo. It is replaced and never changed, so other threads may read it.
    notice : str
        What was last done about another program's edit, if anything.
    """

    def __init__(self, path: Path, photos: Photos, label_heading: str = "label") -> None:
        if path.suffix.lower() not in (".csv", ".tsv") or path.is_dir():
            message = f"Labels are kept in a CSV file, not in {path}. Give a name ending in .csv."
            raise InputError(message, option="--labels")
        if not (target := path.resolve()).parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist.", option="--labels")
        self.path, self.notice = path, ""
        self.photos, self._label_heading = photos, label_heading
        self._sheet, self._content = Sheet.new(path, label_heading), b""
        self._history: list[tuple[Changes, Changes]] = []  # each write's before and after
        # The system releases this lock when its process dies.
        self._lock = FileLock(target.with_name(f".{target.name}.lock"), thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another `taxokern label` is writing to {path}. Use its page, in as many tabs as "
                "you like, or stop it first."
            ) from None
        try:
            self.reload()
        except BaseException:
            self.close()
            raise

    @property
    def answers(self) -> dict[int, Answer]:
        return self._sheet.answers

    def close(self) -> None:
        self._lock.release()

    def reload(self) -> None:
        """Take in another program's edits. If it saved an old copy, put back what that lacks."""
        while (content := self._read()) != self._content:
            if self._content:
                time.sleep(_SETTLE_SECONDS)
            if content != self._read():
                continue
            if content.decode(errors="replace").strip("\ufeff \r\n"):
                sheet = Sheet.read(self.path, content, self.photos, self._label_heading)
            elif self.answers:
                raise InputError(
                    f"{self.path} is gone or empty, so nothing can be saved. Put it back, or start "
                    "`taxokern label` again for a new file."
                )
            else:
                sheet = Sheet.new(self.path, self._label_heading)
            if content != self._read():
                continue
            if lost := self._lost_in(sheet.answers):
                self._write(sheet.edited(lost, self.photos.names), over=content)
                self.notice = (
                    f"Another program saved an older copy of {self.path.name}. Its edits were "
                    f"kept, and {count(len(lost), 'answer')} that it lacked put back."
                )
            else:
                self._sheet, self._content = sheet, content

    def save(self, changes: Changes) -> None:
        """Write `changes` to disk, unless the file is no longer as `reload` last found it."""
        before = {photo: self.answers.get(photo) for photo in changes}
        self._write(self._sheet.edited(changes, self.photos.names), over=self._content)
        self._history.append((before, {photo: self.answers.get(photo) for photo in changes}))

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""

    def _write(self, sheet: Sheet, over: bytes) -> None:
        content = sheet.content
        top = slice(sheet.header + _TOP_LINES)
        if sheet.lines[top] != self._sheet.lines[top] and not self._reads_back(sheet):
            raise InputError(
                f"Not saved: with this answer, {self.path.name} would be misread. Make it a plain "
                "table, with one row of headings and a row per photo."
            )
        try:
            with atomic_write(self.path, before_replacing=lambda: self._require(over)) as file:
                file.write(content)
        except PermissionError as error:  # on Windows, also while Excel has it open
            message = f"Cannot save to {self.path}. If a spreadsheet has it open, close it there."
            raise PermissionError(message) from error
        self._sheet, self._content = sheet, content

    def _reads_back(self, sheet: Sheet) -> bool:
        """Return whether the next start, and `fit`, would find the answers of `sheet`."""
        with TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # They were given for the file itself.
            (copy := Path(folder, self.path.name)).write_bytes(sheet.content)
            try:
                found = Sheet.read(copy, sheet.content, self.photos, self._label_heading)
            except InputError:
                return False
        return found.answers == sheet.answers

    def _require(self, content: bytes) -> None:
        if self._read() != content:
            message = f"Another program is writing to {self.path}. Try again in a moment."
            raise ChangedMeanwhileError(message)

    def _lost_in(self, theirs: Changes) -> Changes:
        """Return our answers that `theirs` lacks because it was made from an earlier version.

        That version is the one most like `theirs`, so a row deleted on purpose stays deleted.
        """
        gain, best_gain, base = 0, 0, len(self._history)
        for n, (before, after) in reversed(list(enumerate(self._history))):
            gain += sum((theirs.get(p) == before[p]) - (theirs.get(p) == after[p]) for p in before)
            if gain > best_gain:
                best_gain, base = gain, n
        old = {p: was for before, _ in self._history[base:][::-1] for p, was in before.items()}
        ours = self.answers
        return {p: ours.get(p) for p, was in old.items() if theirs.get(p) == was != ours.get(p)}
