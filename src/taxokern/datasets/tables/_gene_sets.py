"""Read gene sets from a .gmt file, and find their genes among a view's columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from taxokern._messages import count, listed, warn
from taxokern.exceptions import InputError
from taxokern.files._internal import composed, read_text

_FORMAT = "Each line needs a set's name, a description and its genes, separated by tabs."


@dataclass(frozen=True)
class GeneSets:
    """The genes and the description of each set in the file `path`."""

    path: Path
    genes: dict[str, set[str]]
    descriptions: dict[str, str]

    @property
    def all_genes(self) -> set[str]:
        return set().union(*self.genes.values())

    def positions_in(self, view: str, measured: Sequence[str]) -> dict[str, list[int]]:
        """Return where each set's genes are in `measured`. Sets without any are left out."""
        places = defaultdict(list)  # a gene may have several columns
        for position, gene in enumerate(measured):
            places[gene].append(position)
        self._check_spelling(view, places)
        found = {
            name: sorted(position for gene in genes for position in places.get(gene, ()))
            for name, genes in self.genes.items()
        }
        if empty := [name for name, positions in found.items() if not positions]:
            warn(
                f"{self.path}: left out {count(len(empty), 'set')} without a gene in view "
                f"{view!r}: {listed(empty, 3)}."
            )
        return {name: positions for name, positions in found.items() if positions}

    def describe(self, view: str, measured: Sequence[str]) -> str:
        """Return a sentence on how many of the sets' genes are among `measured`."""
        present, everything = set(measured), self.all_genes
        sizes = [size for genes in self.genes.values() if (size := len(genes & present))]
        return (
            f"Sets: {len(sizes):,} of the {len(self.genes):,} in {self.path}. View {view!r} has "
            f"{len(everything & present):,} of their {count(len(everything), 'gene')}: "
            f"{min(sizes):,} to {max(sizes):,} per set, with a median of {median_low(sizes):,}."
        )

    def _check_spelling(self, view: str, measured: Mapping[str, object]) -> None:
        genes = self.all_genes
        unfound = {gene.casefold(): gene for gene in sorted(genes.difference(measured))}
        twins = [name for name in measured if name not in genes and name.casefold() in unfound]
        if genes.isdisjoint(measured):
            raise InputError(
                f"No gene of {self.path} ({listed(sorted(genes), 3)}) is a column of view {view!r} "
                f"({listed(measured, 3)}). Both must use the same kind of gene id, in the same "
                "case. If the columns have a prefix or a suffix, name it in a pattern, as in "
                f"--view '{view}=rna_*'.",
                option="--sets",
            )
        if twins:
            warn(
                f"View {view!r}: {listed(twins, 3)} did not match {self.path}, which has another "
                f"case, as in {unfound[twins[0].casefold()]!r}. To match them, spell them alike."
            )
        like_genes = {name: text for name, text in self.descriptions.items() if text in measured}
        if lost := [n for n, text in like_genes.items() if text not in {n, *self.genes[n]}]:
            warn(
                f"{self.path}: the second field of a line is a description, so the gene "
                f"{self.descriptions[lost[0]]!r} is not in {lost[0]!r}. {_FORMAT}"
            )


def read_gene_sets(path: Path) -> GeneSets:
    """Read a .gmt file: on each line a set's name, a description and its genes."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    sets = GeneSets(path, {}, {})
    for number, line in enumerate(composed(read_text(path)).split("\n"), 1):
        # Spreadsheets pad short lines with tabs, and may quote the cells.
        cells = [cell.strip().strip('"').strip() for cell in line.split("\t")]
        if not any(cells) or cells[0].startswith("#"):
            continue
        if len(cells) < 2 or not cells[0]:
            fault = "has no tab" if cells[0] else "starts without a name"
            raise InputError(f"{path}, line {number} {fault}. {_FORMAT}", option="--sets")
        name, description, *members = cells
        genes = set(filter(None, members))
        if sets.genes.setdefault(name, genes) != genes:
            message = f"{path}, line {number}: an earlier set is also called {name!r}. Rename one."
            raise InputError(message, option="--sets")
        sets.descriptions[name] = description
    if not sets.all_genes:
        raise InputError(f"{path} lists no genes. {_FORMAT}", option="--sets")
    return sets
