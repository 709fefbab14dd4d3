"""Write a file so that readers see the old content or the new, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block ends without an error."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not path.is_file():
        # A pipe or a device such as /dev/null must not be replaced by a file.
        with path.open("wb") as stream:
            yield stream
        return

    target = path.resolve()  # Writes through a symbolic link.
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(
            f"Cannot write {path}: {error.strerror}. "
            f"Check that the folder {path.parent} exists and can be written to."
        ) from error
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
