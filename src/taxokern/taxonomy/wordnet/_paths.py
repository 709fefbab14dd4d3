"""Find each class's path from the root of WordNet."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from taxokern._messages import require_choice
from taxokern.exceptions import InputError
from taxokern.taxonomy.wordnet._database import Synset, load_wordnet, normalised
from taxokern.taxonomy.wordnet._senses import Sense

_Route = tuple[Synset, ...]


def wordnet_paths(senses: Sequence[Sense], unmatched: str = "error") -> list[list[str]]:
    """Return, for each class, the names from WordNet's root down to the class's own name.

    A class that shares its synset, or has other classes below it, becomes a leaf under that
    synset. With ``unmatched="root"``, a name without a synset becomes a child of the root.
    """
    require_choice("unmatched", unmatched, ("error", "root"))
    missing = [sense for sense in senses if sense.synset is None]
    if missing and unmatched == "error":
        raise InputError(_missing_message(missing), option="senses")

    wordnet = load_wordnet()
    synsets = [wordnet.from_id(sense.synset or "") or wordnet.root for sense in senses]
    routes = _routes(synsets)
    visits = Counter(node for route in routes for node in route)
    above = [route[:-1] if visits[route[-1]] == 1 and route[1:] else route for route in routes]
    names = _inner_names(above, visits, [sense.name for sense in senses])
    return [
        [*(names[node] for node in route), sense.name]
        for route, sense in zip(above, senses, strict=True)
    ]


def _routes(synsets: Sequence[Synset]) -> list[_Route]:
    """Return each synset's path from the root, by the parents shared most with other classes."""
    below = Counter(node for synset in synsets for node in synset.lineage)
    routes: dict[Synset, _Route] = {}
    for node, own in below.items():  # Parents come first. One route per node gives a tree.
        options = [routes[parent] for parent in node.parents] or [()]
        overlaps = [sum(below[step] - own for step in route) for route in options]
        routes[node] = (*options[overlaps.index(max(overlaps))], node)
    return [routes[synset] for synset in synsets]


def _inner_names(
    routes: Sequence[_Route], visits: Counter[Synset], classes: Iterable[str]
) -> dict[Synset, str]:
    """Name each inner node by the first of its words that no class or other node has."""
    nodes = {node for route in routes for node in route}
    chains = {
        upper
        for route in routes
        for upper, lower in pairwise(route)
        if visits[upper] == visits[lower]
    }
    taken = {normalised(str(name)) for name in classes}
    names = {}
    # Nodes that branch choose first: they are the ones that stay in the compact tree.
    for node in sorted(nodes, key=lambda n: (n in chains, -visits[n], n.offset)):
        words = [word.replace("_", " ") for word in node.words]
        options = [*words, f"{words[0]} group", f"{words[0]} (n{node.offset})"]
        names[node] = next((o for o in options if normalised(o) not in taken), options[-1])
        taken.add(normalised(names[node]))
    return names


def _missing_message(missing: Sequence[Sense]) -> str:
    lines = "".join(
        f"\n  {s.name}" + (f": perhaps {', '.join(s.suggestions)}" if s.suggestions else "")
        for s in missing
    )
    example = (missing[0].suggestions or ("dog.n.01",))[0].partition(" ")[0]
    return (
        f"WordNet has no noun for these class names:{lines}\n"
        f"Map each to a synset with senses={{{str(missing[0].name)!r}: {example!r}}} "
        "(--senses FILE, a table of name and synset), or put them under the root with "
        "unmatched='root' (--unmatched root)."
    )
