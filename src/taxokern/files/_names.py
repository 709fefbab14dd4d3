"""Write file names that are not UTF-8 as text, and find their files again."""

import os
import re
from pathlib import Path

# Python stands in for a byte that is not UTF-8 by a surrogate, which no table or page can hold.
_SURROGATE_OFFSET = 0xDC00
_SURROGATE = re.compile("[\udc80-\udcff]")
_ESCAPE = re.compile("%([89A-F][0-9A-F])")


def path_text(path: str | os.PathLike[str]) -> str:
    """Return `path` with each byte that is not UTF-8 written as in a URL: ``caf%E9.jpg``."""
    return _SURROGATE.sub(lambda byte: f"%{ord(byte[0]) - _SURROGATE_OFFSET:X}", os.fspath(path))


def path_from_text(text: str, folder: str = "") -> Path:
    """Return the path in `folder` that `path_text` wrote as `text`."""
    if os.path.exists(path := Path(folder, text)):  # noqa: PTH110 (never raises)
        return path
    return Path(folder, _ESCAPE.sub(lambda byte: chr(_SURROGATE_OFFSET + int(byte[1], 16)), text))
