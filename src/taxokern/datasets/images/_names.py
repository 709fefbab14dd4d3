"""Tell which image a name in a file means."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from taxokern._messages import listed
from taxokern.datasets.images._folders import Found
from taxokern.exceptions import InputError
from taxokern.files._internal import composed

_Key = tuple[str, ...]


def match_images(file: Path, names: Sequence[str], images: Sequence[Found]) -> list[int | None]:
    """The position in `images` of each name in `file`, or None where there is no such image.

    A name is the end of an image's path, with or without the extension. It may also start
    above the user's folder, as a path from another machine does.
    """
    index: dict[_Key, list[int]] = defaultdict(list)
    for position, image in enumerate(images):
        root = image.path.absolute().parents[len(image.parts) - 1]
        *folders, name = _key("/".join((root.name or "root", *image.parts)))
        for start in range(len(folders) + 1):
            index[(*folders[start:], name)].append(position)
            index[(*folders[start:], name.rpartition(".")[0])].append(position)

    matches: list[int | None] = []
    foreign, root_is_named = [], False
    for row, name in enumerate(names):
        key = _key(name)
        tail = next((key[start:] for start in range(len(key)) if key[start:] in index), ())
        candidates = index.get(tail, [])
        if tail != key:  # With the start cut off, the rest must spell the whole way down.
            candidates = [i for i in candidates if len(images[i].parts) <= len(tail)]
        match = _choose(file, name, len(tail), candidates, images) if candidates else None
        matches.append(match)
        if match is not None and len(tail) > len(images[match].parts):
            root_is_named = True
        elif tail != key:
            foreign.append(row)
    # Where rows name the user's folder, "test/1.jpg" is not the "1.jpg" in "train".
    for row in foreign if root_is_named else ():
        matches[row] = None
    return matches


def _choose(
    file: Path, name: str, depth: int, candidates: list[int], images: Sequence[Found]
) -> int:
    candidates = [i for i in candidates if len(images[i].parts) == depth] or candidates
    if len(candidates) > 1:
        spelling = composed(name).replace("\\", "/").rpartition("/")[2]
        candidates = [i for i in candidates if images[i].parts[-1] == spelling] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"{file}: '{name}' could be {listed((images[i].path for i in candidates), 3)}. "
            "Write the name with its folder and extension."
        )
    return candidates[0]


def _key(name: str) -> _Key:
    parts = composed(name).casefold().replace("\\", "/").replace("\xa0", " ").split("/")
    return tuple(part for part in parts if part not in ("", "."))
