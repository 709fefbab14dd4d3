"""What the names of image views, their families and principal components mean, in plain words."""

import re
from collections.abc import Iterable, Mapping

# A family's meaning, then the first word of its views' names and what they describe.
_CLASSICAL = {
    "BoW-S": (
        "Bag of words of SIFT. The edges in each small patch of an image are matched to the "
        "nearest of many typical patterns, called words, and the words are counted.",
        "sift",
        "Texture and small shapes",
    ),
    "BoW-C": (
        "Bag of words of colour. Each small patch of an image is matched to the nearest of many "
        "typical mixes of colours, called words, and the words are counted.",
        "colour-words",
        "The mix of colours in small patches",
    ),
    "HoG": (
        "Histogram of oriented gradients. It counts how many edges run in each direction.",
        "hog",
        "The directions of edges",
    ),
    "HoC": (
        "Histogram of colours. It counts how many pixels have each level of each colour.",
        "hoc",
        "The amounts of each colour",
    ),
}
_COLOURS = {
    "grey": "brightness alone",
    "rgb": "red, green and blue",
    "normalised-rgb": "red, green and blue, with brightness taken out",
    "opponent": "brightness, red against green, and yellow against blue",
    "normalised-opponent": "brightness, and two colour contrasts that do not depend on it",
    "hue": "the hue alone",
}
_POOLINGS = {
    "class": "The network's own summary of the whole image.",
    "pooled": "The summary of the whole image that the network compares with texts.",
    "mean": "What the network sees in each patch, averaged over the image.",
    "max": "The strongest response of any one patch, which keeps small details.",
    "regions": "The strongest response of any of 16 regions of the image.",
    "earlier": "A summary from the layers before the network's last.",
}
_COMPONENTS = (
    "Principal components. A view with many columns is reduced to a few weighted sums of them. "
    "pc1 is the sum that varies most between rows, pc10 is the tenth, and so on. None is a single "
    "thing that you can see or measure."
)
_METRIC = (
    "Distances that were learned to tell apart the branches of one group of the taxonomy. Each "
    "view in this family is named after its group."
)


def explain_names(families: Mapping[str, str], features: Iterable[str] = ()) -> dict[str, str]:
    """Return a meaning for each name that taxokern gave. Users' own names get none."""
    meanings = {}
    for view, family in families.items():
        if family in _CLASSICAL:
            meanings[family] = _CLASSICAL[family][0]
            meanings |= _classical_view(view, *_CLASSICAL[family][1:])
        elif f"{family}-regions" in families or f"{family}-earlier" in families:
            meanings[family] = "A neural network that was trained beforehand on other images."
            if pooling := _POOLINGS.get(view.removeprefix(f"{family}-")):
                meanings[view] = pooling
        elif re.fullmatch(r"metric( \d+)?", family) and view.startswith(f"{family}: "):
            meanings[family] = _METRIC
    if any(re.search(r"\bpc\d+$", str(name)) for name in features):
        meanings["pc1, pc2, ..."] = _COMPONENTS
    return meanings


def _classical_view(view: str, prefix: str, subject: str) -> dict[str, str]:
    pattern = rf"{prefix}-({'|'.join(_COLOURS)})(-forest)?(?:-seed\d+)?(?:-(\d+)x(\d+))?"
    if not (match := re.fullmatch(pattern, view)):
        return {}
    colours, forest, rows, columns = match.groups()
    if rows is None:
        where = "on several grids at once"
    elif columns == "1":
        where = "over the whole image" if rows == "1" else f"in each of {rows} horizontal bands"
    else:
        where = f"in each cell of a {rows} by {columns} grid"
    words = " The words were learned from the labels." if forest else ""
    return {view: f"{subject}, seen in {_COLOURS[colours]}. Counted {where}.{words}"}
