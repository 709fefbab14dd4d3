"""The stored classes of `taxokern.selection`."""

from taxokern.model.format._schema import Schema
from taxokern.selection import MultilabelKFold
from taxokern.selection._internal import Decider, MultilabelDecider, Readout, Suspects

SCHEMAS = [
    Schema(
        "Decider", Decider, "tree class_nodes rows_below accuracies strangeness->novelty_quantiles"
    ),
    Schema("ConceptDecider", MultilabelDecider, "names above thresholds precisions"),
    Schema("Readout", Readout, "weights offsets"),
    Schema("Suspects", Suspects, "names rows labels label_probabilities predicted probabilities"),
    Schema("MultilabelKFold", MultilabelKFold, "n_splits shuffle random_state"),
]
