"""Feature sets, declared as lists of specs."""

from dataclasses import dataclass

COLOUR_SETS = {
    "grey": ("grey",),
    "opponent": ("grey", "red-green", "yellow-blue"),
}
_PREFIXES = {"BoW-S": "sift", "BoW-C": "colour-words", "HoG": "hog", "HoC": "hoc"}


@dataclass(frozen=True)
class Spec:
    """One local feature on one colour set, counted under one or more tilings.

    Each tiling, as (rows, columns), gives a block. The blocks are a view each, or with `product`
    the factors of one view. Bags of words also give the most `words` of their codebook, and the
    principal components (`dimensions`) in which it is searched.
    """

    family: str
    colours: str
    tilings: tuple[tuple[int, int], ...]
    words: int = 0
    dimensions: int = 0
    product: bool = False

    @property
    def name(self) -> str:
        return f"{_PREFIXES[self.family]}-{self.colours}"

    @property
    def channels(self) -> tuple[str, ...]:
        return COLOUR_SETS[self.colours]

    @property
    def block_names(self) -> list[str]:
        return [f"{self.name}-{rows}x{columns}" for rows, columns in self.tilings]

    @property
    def view_names(self) -> list[str]:
        return [self.name] if self.product else self.block_names


FEATURE_SETS = {
    "fast": (
        Spec("BoW-S", "grey", ((1, 1), (2, 2)), words=2000, dimensions=48),
        Spec("BoW-S", "opponent", ((1, 1), (3, 1)), words=2000, dimensions=64),
        Spec("BoW-C", "opponent", ((3, 1),), words=900, dimensions=24),
        Spec("HoG", "grey", ((4, 4), (8, 8)), product=True),
        Spec("HoC", "opponent", ((3, 1), (2, 2), (4, 4)), product=True),
    ),
}
