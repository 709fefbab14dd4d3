"""Lay out nodes by the ranks above them, such as family and genus."""

from collections.abc import Sequence

from taxokern.taxonomy._names import Node
from taxokern.taxonomy._taxonomy import Taxonomy


def names_by_rank(taxonomy: Taxonomy, nodes: Sequence[Node]) -> dict[str, list[list[str]]]:
    """Return, for each rank from the top down, the names of that rank on each node's path.

    A tree without ranks gets level_1, level_2 and so on.

    >>> names_by_rank(Taxonomy.from_paths(["pet > cat", "car"]), ["cat", "pet"])
    {'level_1': [['pet'], ['pet']], 'level_2': [['cat'], []]}
    """
    paths = [_ranked_path(taxonomy, at) for at in taxonomy._locate(nodes)]
    if not any(rank for path in paths for rank, _ in path):
        paths = [
            [(f"level_{level}", str(name)) for level, name in enumerate(taxonomy.path(node), 1)]
            for node in nodes
        ]
    order: list[str] = []
    for path in sorted(paths, key=len, reverse=True):  # a path may skip ranks
        place = 0
        for rank in filter(None, (rank for rank, _ in path)):
            if rank not in order:
                order.insert(place, rank)
            place = order.index(rank) + 1
    return {rank: [[name for r, name in path if r == rank] for path in paths] for rank in order}


def _ranked_path(taxonomy: Taxonomy, at: int) -> list[tuple[str | None, str]]:
    tree, steps = taxonomy._tree, []
    while at >= 0:
        steps.append((tree.ranks[at], str(tree.names[at])))
        at = tree.parents[at]
    return steps[::-1]
