"""What `fit` prints about the gene sets of --sets."""

import shlex
from typing import TYPE_CHECKING

from taxokern.cli._console import percent, say, show_table

if TYPE_CHECKING:
    from taxokern.model import Model

_GENES_SHOWN = 3


def show_top_sets(model: "Model") -> None:
    """Print the most used sets with their leading genes, and name a gene that leads several."""
    from taxokern.workflows._internal import shared_leaders, top_sets

    if not (sets := top_sets(model)):
        return
    rows = []
    for one in sets:
        shares = (one.genes / one.genes.sum()).iloc[:_GENES_SHOWN]
        genes = ", ".join(f"{gene} {percent(share)}" for gene, share in shares.items())
        rows.append([one.view, f"{one.n_measured:,} of {one.n_listed:,}", genes])
    say()
    show_table(
        ["most used sets", "measured", "genes, by share of the set's importance"], rows, "lrl"
    )
    for gene, views in shared_leaders(sets).items():
        say(
            f"{gene} leads {len(views)} of these sets, so they may owe their place to "
            f"that one gene. To see which hold up, fit again with --drop {shlex.quote(gene)}."
        )
