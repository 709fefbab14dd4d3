"""Read images as a dataset: find them, choose a split, and give them their labels."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from taxokern._messages import listed
from taxokern.datasets._dataset import Dataset, Labels, stack_labels
from taxokern.datasets._options import Options, list_file, listed_items
from taxokern.datasets.images import _annotations, _classes
from taxokern.datasets.images._folders import ImageFile, find_images
from taxokern.datasets.labels._label_file import with_labels
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, path_text

_Key = tuple[str, ...]


def read_images(paths: Sequence[Path], options: Options) -> Dataset:
    """Return the images at or below `paths`, without opening them."""
    vocs = [_annotations.is_voc(path) for path in paths]
    roots = [path / "JPEGImages" if voc else path for path, voc in zip(paths, vocs, strict=True)]
    below = find_images(roots, options.ignore_folder, must_match=options.training)
    below = [_classes.with_classes(part, options.split) for part in below]
    found = [_in_split(path, part, options) for path, part in zip(paths, below, strict=True)]
    all_images = [image for part in below for image in part]
    images = [image for part in found for image in part]
    dataset = Dataset([path_text(image.path) for image in images], [image.path for image in images])
    if all(vocs):
        dataset.ap_definition = _annotations.voc_ap_definition(paths)
    if options.own_labels and any(vocs):
        parts: list[Labels] = [
            _annotations.voc_labels(path, options.split, part)
            if voc
            else _classes.class_names(part, all_images)
            for path, part, voc in zip(paths, found, vocs, strict=True)
        ]
        dataset.y = stack_labels(parts)
    elif options.own_labels:
        dataset.y = _classes.class_names(images, all_images)
        dataset.class_paths = _classes.class_paths(images)
    return with_labels(dataset, partial(match_images, images=images), options)


def _in_split(source: Path, images: list[ImageFile], options: Options) -> list[ImageFile]:
    if not source.is_dir():
        return images
    split, voc = options.split, _annotations.is_voc(source)
    sets = _annotations.image_sets(source) if voc else {}
    listing = sets.get(split or "") or list_file(split, source)
    if voc and listing is None and (split or (options.own_labels and sets)):
        listing = _annotations.image_set(source, split)

    if listing is not None:
        images = [images[i] for i in listed_items(listing, partial(match_images, images=images))]
    if voc and options.own_labels:
        return _annotations.annotated(source, split, images)
    if listing is not None:
        return images
    if split:
        return _classes.in_split(source, images, split)
    if options.own_labels and not options.pool_splits:
        _classes.require_one_split(source, images)
    return images


def match_images(file: Path, names: Sequence[str], images: Sequence[ImageFile]) -> list[int | None]:
    """Return the position in `images` of each name in `file`, or None if there is none.

    A name is the end of an image's path, with or without the extension. It may also start
    above the user's folder, as a path from another machine does.
    """
    index: dict[_Key, list[int]] = defaultdict(list)
    for position, image in enumerate(images):
        root = image.path.absolute().parents[len(image.parts) - 1]
        *folders, name = _key("/".join((path_text(root.name) or "root", *image.parts)))
        for start in range(len(folders) + 1):
            index[(*folders[start:], name)].append(position)
            index[(*folders[start:], name.rpartition(".")[0])].append(position)

    matches: list[int | None] = []
    foreign, root_is_named = [], False
    for row, name in enumerate(names):
        key = _key(name)
        tail = next((key[start:] for start in range(len(key)) if key[start:] in index), ())
        candidates = index.get(tail, [])
        if tail != key:  # If its start was cut off, the rest must be a whole relative path.
            candidates = [i for i in candidates if len(images[i].parts) <= len(tail)]
        match = _best_match(file, name, len(tail), candidates, images) if candidates else None
        matches.append(match)
        if match is not None and len(tail) > len(images[match].parts):
            root_is_named = True
        elif tail != key:
            foreign.append(row)
    # If rows name the user's folder, "test/1.jpg" is not the "1.jpg" in "train".
    for row in foreign if root_is_named else ():
        matches[row] = None
    return matches


def _best_match(
    file: Path, name: str, depth: int, candidates: list[int], images: Sequence[ImageFile]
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
