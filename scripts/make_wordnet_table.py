"""Make the table of WordNet 3.0's nouns that ships with taxokern.

    apt-get install wordnet-base wordnet-sense-index
    python scripts/make_wordnet_table.py /usr/share/wordnet

The table is a zip of four tab-separated files:

    synsets.tsv   offset, lexicographer file, synsets at or below, parents' offsets, words
    glosses.txt   each synset's definition, in the same order; apart, they compress better
    words.tsv     word, then its senses in WordNet's order as offset[:times seen in tagged text]
    plurals.tsv   irregular plural, singular
"""

import argparse
import re
import zipfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

TARGET = Path(__file__).parents[1] / "src" / "taxokern" / "taxonomy" / "wordnet"
# A synset's id is its byte offset, so an edit to the file moves every later id.
# These are ImageNet's ids from the start, the middle and the very end of the file.
LANDMARKS = {"01440764": "tench", "09835506": "ballplayer", "15075141": "toilet_tissue"}


def synset_rows(lines):
    for line in lines:
        head, gloss = line.split(" | ", 1)
        offset, lexicographer_file, _, n_words, *rest = head.split()
        end = 2 * int(n_words, 16)
        words, pointers = rest[:end:2], rest[end + 1 :]
        kinds, targets = pointers[::4], pointers[1::4]
        parents = [to for kind, to in zip(kinds, targets, strict=True) if kind in ("@", "@i")]
        definition = re.split(r'[;:] *"', gloss)[0].strip(" ;")  # Examples follow in quotes.
        yield offset, lexicographer_file, " ".join(parents), " ".join(words), definition


def with_sizes(rows):
    parents = {row[0]: row[2].split() for row in rows}

    @cache
    def lineage(offset):
        return {offset}.union(*map(lineage, parents[offset]))

    sizes = Counter(ancestor for offset in parents for ancestor in lineage(offset))
    return [(offset, file, str(sizes[offset]), *rest) for offset, file, *rest in rows]


def word_rows(lines):
    senses = defaultdict(list)
    for line in lines:
        key, offset, number, count = line.split()
        word, kind = key.split("%")
        if kind.startswith("1"):  # A noun.
            senses[word].append((int(number), f"{offset}:{count}".removesuffix(":0")))
    for word in sorted(senses):
        yield word, " ".join(sense for _, sense in sorted(senses[word]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data.noun, index.sense and noun.exc")
    folder = parser.parse_args().folder
    data, senses, plurals = (
        (folder / name).read_text(encoding="ascii").splitlines()
        for name in ("data.noun", "index.sense", "noun.exc")
    )
    licence = [line.strip().partition(" ")[2] for line in data if line.startswith(" ")]
    synsets = list(synset_rows(data[len(licence) :]))
    first_words = {row[0]: row[3].split()[0] for row in synsets}
    if any(first_words.get(offset) != word for offset, word in LANDMARKS.items()):
        raise SystemExit(f"The offsets in {folder} are not those of WordNet 3.0 and ImageNet.")

    tables = {
        "synsets.tsv": with_sizes([row[:-1] for row in synsets]),
        "glosses.txt": (row[-1:] for row in synsets),
        "words.tsv": word_rows(senses),
        "plurals.tsv": (line.split()[:2] for line in plurals),
    }
    TARGET.mkdir(exist_ok=True)
    (TARGET / "LICENSE").write_text("\n".join(licence) + "\n")
    with zipfile.ZipFile(TARGET / "nouns.zip", "w") as archive:
        for name, rows in tables.items():
            text = "\n".join(map("\t".join, rows))
            # LZMA is slow to load, so it packs only as much as keeps the table under 4 MB.
            method = zipfile.ZIP_LZMA if name == "words.tsv" else zipfile.ZIP_DEFLATED
            # A bare ZipInfo has a fixed date, so the same input gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), text, method, compresslevel=9)


if __name__ == "__main__":
    main()
