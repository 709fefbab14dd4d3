"""Writing, parsing and comparing the names of nodes."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from taxokern.files._internal import composed

# A name, which may be a label of any type, or a path (a tuple) if the name is ambiguous.
Node: TypeAlias = Any

STEP = " > "
_STEPS = re.compile(r"\s+>(?:\s+|$)")
_SPACES = re.compile(r"[\s_+]+(?=[^\s_+])")


def node_text(node: Node) -> str:
    """Format a node for a file or a flag, as in ``bird > crane``."""
    if not isinstance(node, tuple):
        return str(node)
    # The trailing ">" tells a path of one step from a leaf of the same name.
    return STEP.join(map(str, node)) if len(node) > 1 else f"{node[0]} >"


def parse_node(text: str) -> Node:
    """Parse the output of `node_text` into a name or a tuple of names."""
    steps = _STEPS.split(text.strip())
    return tuple(filter(None, steps)) if len(steps) > 1 else steps[0]


def last_step(node: Node) -> Node:
    """Return the name of a node that may be given by its path."""
    return node[-1] if isinstance(node, tuple) else node


def name_key(name: object) -> str:
    """Return a key for comparing names that ignores case, Unicode form and the kind of space."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return _SPACES.sub(" ", composed(str(name)).strip().casefold())


def plain(name: Node) -> Node:
    """Convert a NumPy scalar to Python's own str, number or bool."""
    return name.item() if isinstance(name, np.str_ | np.number | np.bool_) else name


def new_root(names: Iterable[object]) -> str:
    """Return a name for an added root that differs from all `names`."""
    taken, root = set(map(name_key, names)), "root"
    while root in taken:
        root = f"({root})"
    return root
