"""How nodes are spelled, and which spellings mean the same."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from taxokern.files._internal import composed

# A name, which may be a label of any type, or a tuple of names where a name is taken twice.
Node: TypeAlias = Any

STEP = " > "
_STEPS = re.compile(r"\s+>(?:\s+|$)")
_GAPS = re.compile(r"[\s_+]+(?=[^\s_+])")


def node_text(node: Node) -> str:
    """A node as it is written in a file or a flag, such as ``bird > crane``."""
    if not isinstance(node, tuple):
        return str(node)
    # The mark tells a path of one step from the leaf that goes by the bare name.
    return STEP.join(map(str, node)) if len(node) > 1 else f"{node[0]} >"


def parse_node(text: str) -> Node:
    """The name, or the tuple of names, that `node_text` turned into `text`."""
    steps = _STEPS.split(text.strip())
    return tuple(filter(None, steps)) if len(steps) > 1 else steps[0]


def name_key(name: object) -> str:
    """What is left of a name without its case, its Unicode form and its kind of spaces."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return _GAPS.sub(" ", composed(str(name)).strip().casefold())


def plain(name: Node) -> Node:
    """Python's own text or number for numpy's."""
    return name.item() if isinstance(name, np.str_ | np.number | np.bool_) else name


def new_root(names: Iterable[object]) -> str:
    """A name for an added root that none of `names` has."""
    taken, root = set(map(name_key, names)), "root"
    while root in taken:
        root = f"({root})"
    return root


def is_added_root(name: object) -> bool:
    """Whether `name` is one that `new_root` gives."""
    return isinstance(name, str) and name.strip("()") == "root"
