"""Count how often the automatic choice of WordNet senses is right, against WordNet's first sense.

    python benchmarks/wordnet.py DATA

DATA holds awa/, imagenet-animals/ and formats/taxonomies/. The right senses of the VOC, COCO and
CIFAR-100 names are model-labelled, in wordnet_senses.csv beside this script.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import pandas as pd

from taxokern.taxonomy.wordnet._database import load_wordnet, matching_words, normalised
from taxokern.taxonomy.wordnet._paths import wordnet_paths
from taxokern.taxonomy.wordnet._senses import choose_senses


def report(title, right):
    """Print the accuracy. `right` maps each name to its acceptable synsets, if it has any."""
    wordnet = load_wordnet()
    senses = choose_senses(right)
    guessed = [s.name for s in senses if s.synset and not right[s.name]]
    known = [s for s in senses if right[s.name]]
    wrong = [s for s in known if wordnet.from_id(s.synset or "") not in right[s.name]]
    first = sum(
        next(iter(wordnet.senses(matching_words(s.name)[0]))) in right[s.name] for s in known
    )
    print(
        f"{title}: {len(known) - len(wrong)} of {len(known)} right "
        f"({1 - len(wrong) / len(known):.1%}); first sense {first} ({first / len(known):.1%}); "
        f"{sum(s.doubtful for s in known)} doubtful; {len(guessed)} missing names guessed"
    )
    for sense in wrong:
        print(f"  {sense.name}: {sense.synset}, {'' if sense.doubtful else 'not '}doubtful")


def groups(paths):
    """Map the set of leaves below each inner node of the compact tree to that node's name."""
    below = defaultdict(set)
    for *above, leaf in paths:
        for node in above:
            below[node].add(normalised(leaf))
    return {frozenset(leaves): node for node, leaves in below.items() if len(leaves) > 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    taxonomies = data / "formats" / "taxonomies"
    start = time.process_time()
    wordnet = load_wordnet()
    print(f"Loading the table: {time.process_time() - start:.2f} s of CPU")

    lines = (taxonomies / "ilsvrc-parent-child.txt").read_text().splitlines()
    edges = [tuple(map(wordnet.from_id, line.split())) for line in lines]
    found = sum(child is not None and parent in child.parents for parent, child in edges)
    print(f"ILSVRC: {found} of {len(edges)} edges are in the table")

    names = (data / "awa" / "classes.txt").read_text().split()[1::2]
    ours = groups(wordnet_paths(choose_senses(names)))
    parent = pd.read_csv(data / "awa" / "taxonomy.csv").set_index("child")["parent"].to_dict()
    paths = [[leaf] for leaf in parent.keys() - parent.values()]
    for path in paths:
        while path[0] in parent:
            path.insert(0, parent[path[0]])
    paper = groups(paths)
    shared = ours.keys() & paper.keys()
    print(f"AWA: {len(ours)} inner nodes; {len(shared)} of the paper's {len(paper)}, by leaves")
    print("  named otherwise:", {paper[g]: ours[g] for g in shared if paper[g] != ours[g]})
    names = (taxonomies / "vehicle-20-names.txt").read_text().strip().splitlines()
    ours = groups(wordnet_paths(choose_senses(names)))
    print(f"VEHICLE-20: {len(ours)} inner nodes:", ", ".join(ours.values()))

    labels = pd.read_csv(Path(__file__).with_name("wordnet_senses.csv"), keep_default_na=False)
    for title, rows in labels.groupby("list", sort=False):
        pairs = zip(rows["name"], rows["right"], strict=True)
        report(title, {name: set(map(wordnet.from_id, ids.split())) for name, ids in pairs})

    animals = sorted(folder.name for folder in (data / "imagenet-animals" / "train").iterdir())
    report("ImageNet animals", {s.words[0]: {s} for s in map(wordnet.from_id, animals)})
    parents = {parent for parent, _ in edges}
    right = defaultdict(set)
    for leaf in (child for _, child in edges if child not in parents):
        right[leaf.words[0]].add(leaf)
    start = time.process_time()
    wordnet_paths(choose_senses(right))
    print(f"The tree of {len(right)} names: {time.process_time() - start:.2f} s of CPU")
    report("ILSVRC", right)


if __name__ == "__main__":
    main()
