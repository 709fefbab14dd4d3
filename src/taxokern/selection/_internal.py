"""What other packages may import beside the public names. It can change in any release."""

from taxokern.selection._adapter import assess, summary_of
from taxokern.selection._labels import (
    background_of,
    check_sample_weight,
    indicator_matrix,
    label_array,
    node_index,
)
from taxokern.selection._learner import Assessment, Predictions, Summary
from taxokern.selection.decisions._mixin import DecidingMixin
from taxokern.selection.decisions._multiclass import Decider
from taxokern.selection.decisions._multilabel import MultilabelDecider
from taxokern.selection.decisions._policy import Policy
from taxokern.selection.decisions._suspects import Suspects
from taxokern.selection.scores._accuracy import Truth
from taxokern.selection.scores._average_precision import DEFINITIONS
from taxokern.selection.splits._folds import Fold, make_folds, thinned
from taxokern.selection.splits._stages import split_stages
from taxokern.selection.splits._stratify import check_fold_count, group_codes
from taxokern.selection.tasks._encode import encode_targets
from taxokern.selection.tasks._multiclass import MULTICLASS, best_class, novelty_score
from taxokern.selection.tasks._multilabel import MULTILABEL
from taxokern.selection.tasks._sigmoids import fit_sigmoids, log_loss
from taxokern.selection.tasks._task import HeldOutScores, Problems, Readout, Targets, Task
