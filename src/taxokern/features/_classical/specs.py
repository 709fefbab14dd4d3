"""Feature sets, declared as lists of specs."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, read_text

COLOUR_SETS = {
    "grey": ("grey",),
    "rgb": ("red", "green", "blue"),
    "normalised-rgb": ("red-normalised", "green-normalised", "blue-normalised"),
    "opponent": ("grey", "red-green", "yellow-blue"),
    "normalised-opponent": ("grey", "red-green-normalised", "yellow-blue-normalised"),
    "hue": ("hue",),
}
_MAX_TILES = 32  # along a side: the smallest working image has as many pixels


class _Family(NamedTuple):
    prefix: str
    tilings: tuple[tuple[int, int], ...]
    words: int = 0
    channel_length: int = 0
    dimensions: tuple[int, int] = (0, 0)  # searched for one channel, and for three


_FAMILIES = {
    "BoW-S": _Family("sift", ((1, 1), (2, 2), (3, 1)), 4000, 128, (48, 64)),
    "BoW-C": _Family("colour-words", ((1, 1), (3, 1)), 900, 15, (15, 24)),
    "HoG": _Family("hog", ((4, 4), (8, 8))),
    "HoC": _Family("hoc", ((3, 1), (2, 2), (4, 4))),
}


@dataclass(frozen=True)
class FeatureSpec:
    """One local feature on one colour set, counted under one or more tilings.

    Pass one, or a list of them, to `ImageFeatures`. The parameters from `words` to `seed` are
    for the two bags of words only.

    Parameters
    ----------
    family : {"BoW-S", "BoW-C", "HoG", "HoC"}
        Words of SIFT, words of colour patches, orientations at edges, or levels of pixels.
    colours : str, default="grey"
        "grey", "rgb", "normalised-rgb", "opponent" or "normalised-opponent"; BoW-C also takes
        "hue". Both opponent sets include grey.
    tilings : list of (rows, columns) or of str such as "3x1", optional
        Each gives a block. The default is the family's tilings in the set "paper".
    product : bool, default=False
        Whether the blocks are the factors of one view, rather than one view each.
    words : int, optional
        The most words in the codebook. The default is 4,000 for BoW-S and 900 for BoW-C.
    codebook : {"kmeans", "forest"}, default="kmeans"
        "forest" is an extremely randomised clustering forest, which needs labels.
    dimensions : int, optional
        The principal components in which k-means words are searched. The default is 48 for grey
        SIFT, 64 for colour SIFT and at most 24 for BoW-C, or all of them with `exact`.
    exact : bool, default=False
        Whether a descriptor is compared with every k-means word, rather than with a shortlist.
    seed : int, default=0
        Tells apart the codebooks of specs that are otherwise equal.
    name : str, optional
        What the names of the views start with, in place of a name such as "sift-grey".

    Examples
    --------
    >>> FeatureSpec("BoW-S", "rgb", ["1x1", "3x1"], words=500).view_names
    ['sift-rgb-1x1', 'sift-rgb-3x1']
    """

    family: str
    colours: str = "grey"
    tilings: Sequence[Any] = ()
    _: KW_ONLY
    product: bool = False
    words: int | None = None
    codebook: str = "kmeans"
    dimensions: int | None = None
    exact: bool = False
    seed: int = 0
    name: str | None = None

    def __post_init__(self) -> None:
        require_choice("family", self.family, _FAMILIES)
        require_choice("colours", self.colours, COLOUR_SETS)
        require_choice("codebook", self.codebook, ("kmeans", "forest"))
        for name in ("product", "exact"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be true or false; got {value!r}.")
        for name, least in (("words", 2), ("dimensions", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None or name == "seed":
                object.__setattr__(self, name, _whole_number(name, value, least))
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"name must be some text; got {self.name!r}.")
        tilings = self.tilings if isinstance(self.tilings, list | tuple) else [self.tilings]
        tilings = tuple(map(_tiling, tilings)) or _FAMILIES[self.family].tilings
        object.__setattr__(self, "tilings", tilings)
        self._check_combination()

    def _check_combination(self) -> None:
        if self.colours == "hue" and self.family != "BoW-C":
            raise InputError(f"Only BoW-C takes colours='hue'. Give {self.family} another set.")
        if not _FAMILIES[self.family].words:
            subject, unused = self.family, ["words", "codebook", "dimensions", "exact", "seed"]
        else:
            subject, unused = "a forest", ["dimensions", "exact"] * (self.codebook == "forest")
        for name in unused:
            if getattr(self, name) != getattr(FeatureSpec, name):
                raise InputError(f"{name} does not apply to {subject}. Leave it out.")
        if self._n_dimensions > self._length:
            raise InputError(
                f"dimensions must be at most {self._length}, the length of a descriptor of "
                f"{self.stem}; got {self.dimensions}."
            )

    @property
    def stem(self) -> str:
        """The prefix of the blocks' names."""
        forest = "-forest" if self.codebook == "forest" else ""
        seed = f"-seed{self.seed}" if self.seed else ""
        return self.name or f"{_FAMILIES[self.family].prefix}-{self.colours}{forest}{seed}"

    @property
    def _channels(self) -> tuple[str, ...]:
        """The channels of the colour set."""
        return COLOUR_SETS[self.colours]

    @property
    def n_words(self) -> int:
        """`words` or its default; 0 for a family without a codebook."""
        return self.words or _FAMILIES[self.family].words

    @property
    def _n_dimensions(self) -> int:
        """`dimensions` or its default."""
        reduced = _FAMILIES[self.family].dimensions[len(self._channels) > 1]
        return self.dimensions or (self._length if self.exact else reduced)

    @property
    def block_names(self) -> list[str]:
        """The names of the blocks, one per tiling."""
        return [f"{self.stem}-{rows}x{columns}" for rows, columns in self.tilings]

    @property
    def view_names(self) -> list[str]:
        """The names of the views, one per kernel."""
        return [self.stem] if self.product and len(self.tilings) > 1 else self.block_names

    @property
    def _length(self) -> int:
        return _FAMILIES[self.family].channel_length * len(self._channels)


def _whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def _tiling(value: Any) -> tuple[int, int]:
    sides = value
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+)x(\d+)", value)):
        sides = [int(side) for side in match.groups()]
    is_pair = isinstance(sides, list | tuple) and len(sides) == 2
    if not (is_pair and all(isinstance(n, Integral) and 1 <= int(n) <= _MAX_TILES for n in sides)):
        raise InputError(
            f'tilings must be a list such as ["1x1", "3x1"], of rows x columns from 1 to '
            f"{_MAX_TILES}; got {value!r} in it."
        )
    return int(sides[0]), int(sides[1])


FAST = (
    FeatureSpec("BoW-S", "grey", ["1x1", "2x2"], words=2000),
    FeatureSpec("BoW-S", "opponent", ["1x1", "3x1"], words=2000),
    FeatureSpec("BoW-C", "opponent", ["3x1"]),
    FeatureSpec("HoG", "grey", product=True),
    FeatureSpec("HoC", "opponent", product=True),
)
PAPER = (
    *(FeatureSpec("BoW-S", colours) for colours in COLOUR_SETS if colours != "hue"),
    *(FeatureSpec("BoW-C", colours) for colours in ("grey", "rgb", "opponent", "hue")),
    *(
        FeatureSpec(family, colours, product=colours != "grey")
        for family in ("HoG", "HoC")
        for colours in ("grey", "rgb", "opponent")
    ),
)


def read_specs(source: Path) -> tuple[FeatureSpec, ...]:
    """Return the specs of a TOML file, which has one [[features]] table per spec."""
    text = composed(read_text(source))
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not TOML: {error}.") from error
    except RecursionError:
        raise InputError(f"{source} is nested too deeply to hold feature specs.") from None
    tables = document.pop("features", None)
    if document or not (isinstance(tables, list) and tables):
        raise InputError(f"{source} must hold one or more [[features]] tables, and nothing else.")
    specs = []
    for number, table in enumerate(tables, 1):
        try:
            specs.append(_from_table(table))
        except InputError as error:
            raise InputError(f"{source}, [[features]] table {number}: {error}") from error
    return tuple(specs)


def _from_table(table: Any) -> FeatureSpec:
    if not isinstance(table, dict) or "family" not in table:
        raise InputError('it needs a family, such as family = "BoW-S".')
    for key in table:
        require_choice("each key", key, [field.name for field in fields(FeatureSpec)])
    return FeatureSpec(**table)


def require_distinct_names(specs: Sequence[FeatureSpec]) -> None:
    """Check that no two specs give a block, a view or a codebook the same name."""
    names: Counter[str] = Counter()
    for spec in specs:
        names.update([spec.stem] * bool(spec.n_words or spec.product) + spec.block_names)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(
            f"The features have the name {repeated[0]!r} twice. Leave one out, or give a spec its "
            "own name. The sets fast and paper share names, so they cannot be joined."
        )
