"""Read the split and the class of each image from the folders that hold it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from taxokern._messages import count, listed, warn
from taxokern.datasets._dataset import NoLabelsError
from taxokern.datasets.images._folders import ImageFile, name_text
from taxokern.exceptions import InputError

_Folders = tuple[str, ...]

_STEP = " > "
# Each group is one kind of split. It must be a word of the name, as in seg_train or val2017.
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(?P<trainval>train[\W_]?val)|(?P<train>train(?:ing)?)|(?P<test>test(?:ing|s)?)"
    r"|(?P<val>val(?:id(?:ation|ate)?)?)|(?P<dev>dev(?:el(?:opment)?)?)|(?P<eval>eval(?:uation)?)"
    r"|(?P<holdout>h[eo]ld[\W_]?out))(?=(?:set|data|dataset|images)?(?![a-z]))"
)
_CONTAINER = re.compile(r"images?|imgs?|photos|pictures|pics|jpe?gs?|pngs?|tiff?s?", re.IGNORECASE)
_NO_CLASS = re.compile(
    r"[\W_]*(un(sorted|labell?ed|classified|categori[sz]ed)|to[\W_]?(sort|label|do)|inbox"
    r"|(new|untitled) folder)([\W_]*(images|photos))?[\W\d_]*",
    re.IGNORECASE,
)


def with_classes(images: Sequence[ImageFile], split: str | None) -> list[ImageFile]:
    """Return the images of one source, each with its `split` and its `steps` to a class.

    A folder is a split if its siblings are splits too, or if `split` names it or a sibling.
    """
    paths = {image.parts[:-1] for image in images}
    children = _children(paths)
    divided = {parent for parent in children if _is_divided(parent, children)}
    wanted = _split_name(split or "")
    named = {parent for parent, names in children.items() if wanted in map(str.casefold, names)}
    # With bus/train and train/train, the name means the inner folders.
    is_usual = any(_chosen(wanted, children[parent]) for parent in divided)
    rules = (divided, named) if is_usual else (named, divided)

    places = {}
    for path in paths:
        depths = [d for parents in rules for d in range(len(path)) if path[:d] in parents]
        if not depths:
            places[path] = "", path
            continue
        # The outermost one decides, so that test/train/1.jpg is a test image of the class train.
        inner = [d for d in depths if d > depths[0] and path[:d] in divided]
        steps = tuple(name for d, name in enumerate(path) if d != depths[0] and d not in inner)
        places[path] = path[depths[0]], steps
    short = _without_containers({steps for _, steps in places.values()})
    return [
        replace(image, split=places[image.parts[:-1]][0], steps=short[places[image.parts[:-1]][1]])
        for image in images
    ]


def in_split(root: Path, images: Sequence[ImageFile], split: str) -> list[ImageFile]:
    """Return the images in the folders of `split`, as in ``train/cat`` or ``cat/train``."""
    wanted, siblings = _split_name(split), defaultdict(set)
    for image in images:
        siblings[_above_split(image)].add(image.split)
    chosen = {parent: _chosen(wanted, names) for parent, names in siblings.items()}
    kept = [image for image in images if image.split in chosen[_above_split(image)]]
    if not kept:
        folders = _splits(images) or sorted({i.parts[0] for i in images if len(i.parts) > 1})
        raise InputError(
            f"--split {split} is neither a list file nor a folder of images in {root}. "
            + (f"Choose one of {listed(folders)}." if folders else "Leave --split out."),
            option="split",
        )
    taken = {image.split for image in kept}
    if respelled := sorted(name for name in taken if name.casefold() != wanted):
        warn(f"--split {split} selects the folder {listed(respelled)}.")
    # Beside train/ and test/, a folder such as extra/ may hold images that were meant to be read.
    if outside := [
        image.path
        for image in images
        if not image.split or (_split_word(wanted) and not _split_word(image.split))
    ]:
        warn(
            f"--split {split} leaves out {count(len(outside), 'image')} outside the folders of "
            f"splits, in {listed(dict.fromkeys(path.parent for path in outside), 3)}."
        )
    return kept


def require_one_split(root: Path, images: Sequence[ImageFile]) -> None:
    """Check that training and test images are not about to be pooled by accident."""
    if splits := _splits(images):
        raise InputError(
            f"{root} is divided into {listed(splits)}, which are not classes. "
            f"Choose one with --split, such as --split {splits[0]}, or rename it if it is a class.",
            option="split",
        )


def class_names(images: Sequence[ImageFile], all_images: Sequence[ImageFile]) -> np.ndarray:
    """Return the name of each image's class folder, or ``""`` if it is in none.

    If two folders share a name in any split of `all_images`, their paths are used in all splits.
    """
    if not (folders := class_paths(images)):
        raise NoLabelsError(
            f"The images in {images[0].path.parent} have no labels. Give a folder that has one "
            "subfolder per class, or a label file with --labels."
        )
    if any("JPEGImages" in steps for steps in folders):
        raise InputError(
            "JPEGImages is part of a VOC dataset, not a class. Give the folder that holds both "
            "JPEGImages and Annotations or ImageSets, or a label file with --labels."
        )
    if doubtful := sorted(
        {name for steps in folders for name in filter(_NO_CLASS.fullmatch, steps)}
    ):
        warn(
            f"The images in {listed(doubtful)} are read as labelled. If they have no class yet, "
            f"leave them out with --ignore-folder {listed(doubtful[:1])}."
        )
    places = {(image.split.casefold(), image.steps) for image in all_images}
    divided = any(part for part, _ in places)
    uses: Counter[tuple[str | None, str]]
    uses = Counter((part, steps[-1]) for part, steps in places if steps and (part or not divided))
    uses.update((None, steps[-1]) for steps in folders)
    shared = {name for (_, name), n_uses in uses.items() if n_uses > 1}
    names = {steps: _STEP.join(steps) if steps[-1] in shared else steps[-1] for steps in folders}
    if homonyms := [names[steps] for steps in folders if steps[-1] in shared]:
        warn(
            f"Folders that share a name stay separate classes: {listed(homonyms)}. If they are "
            "not classes, leave some out with --ignore-folder."
        )
    return np.array([names.get(image.steps, "") for image in images])


def class_paths(images: Sequence[ImageFile]) -> list[_Folders]:
    """Return the folders down to each class, without those of splits."""
    return sorted({image.steps for image in images} - {()})


def spelled_as(classes: Sequence[str], y: np.ndarray, paths: Sequence[Path]) -> np.ndarray:
    """Respell "crane" in `y` as "bird > crane" if `classes` has that and the image is there.

    Models of the first release know ``cat/images`` as "cat > images", which is found too.
    """
    known = set(classes)

    def spelling(label: str, path: Path) -> str:
        if label in known:
            return label
        folders = list(map(name_text, path.parent.parts))
        unsplit = [name for name in folders if name == label or not _is_plain_split(name)]
        bare = [name for name in unsplit if name == label or not _CONTAINER.fullmatch(name)]
        if bare[-1:] != [label]:
            return label
        tails = (s[start:] for s in (unsplit, bare, folders) for start in range(len(s)))
        return next((name for name in map(_STEP.join, tails) if name in known), label)

    return np.array([spelling(label, path) for label, path in zip(y.tolist(), paths, strict=True)])


def _children(paths: Iterable[_Folders]) -> dict[_Folders, set[str]]:
    children = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            children[path[:depth]].add(name)
    return dict(children)


def _is_divided(parent: _Folders, children: dict[_Folders, set[str]]) -> bool:
    """Return whether the folders in `parent` are splits.

    They are if all are named like splits, of at least two kinds. Other folders may lie beside a
    pair such as train/ and test/ only if that holds class folders, unlike the class train/.
    """
    words = {name: word for name in children[parent] if (word := _split_word(name))}
    if len(words) == len(children[parent]):
        return len({kind for kind, _ in words.values()}) > 1
    return any(
        kind != other_kind and rest == other_rest
        for name, (kind, rest) in words.items()
        if (*parent, name) in children and not _is_divided((*parent, name), children)
        for other_kind, other_rest in words.values()
    )


def _without_containers(paths: set[_Folders]) -> dict[_Folders, _Folders]:
    """Shorten each path by the folders that only wrap others, as images does in ``cat/images``."""
    children = _children(paths)
    all_end_in_splits = all(_is_plain_split(path[-1]) for path in paths if path)
    # With cat/images beside cat/masks, dog/images keeps its name too, so that a notice shows both.
    crowded = {path[-1] for path in paths if len(path) > 1 and len(children[path[:-1]]) > 1}

    def is_container(path: _Folders, depth: int) -> bool:
        name = path[depth]
        if len(children[path[:depth]]) > 1:
            return False
        if path[: depth + 1] in children:
            return _is_plain_split(name)
        return all_end_in_splits or (name not in crowded and bool(_CONTAINER.fullmatch(name)))

    return {
        path: tuple(name for depth, name in enumerate(path) if not is_container(path, depth))
        for path in paths
    }


@lru_cache(maxsize=4096)
def _split_word(name: str) -> tuple[str, str] | None:
    """Return the kind of split that `name` mentions last, and the rest of the name."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    if not (found := list(_SPLIT_WORD.finditer(words))):
        return None
    return str(found[-1].lastgroup), words[: found[-1].start()] + words[found[-1].end() :]


def _is_plain_split(name: str) -> bool:
    return _SPLIT_WORD.fullmatch(name.casefold()) is not None


def _chosen(wanted: str, names: set[str]) -> set[str]:
    """Return the folders called `wanted`, or else the only one of its kind, such as seg_train."""
    if exact := {name for name in names if name and name.casefold() == wanted}:
        return exact
    if not (_is_plain_split(wanted) and (own := _split_word(wanted))):
        return set()
    alike = {name for name in names if (word := _split_word(name)) and word[0] == own[0]}
    return alike if len(alike) == 1 else set()


def _above_split(image: ImageFile) -> _Folders:
    return image.parts[: image.parts.index(image.split)] if image.split else ()


def _splits(images: Sequence[ImageFile]) -> list[str]:
    names = {image.split for image in images} - {""}
    return sorted(names, key=lambda name: ("train" not in name.casefold(), name))


def _split_name(split: str) -> str:
    return name_text(split).strip("/\\").casefold()
