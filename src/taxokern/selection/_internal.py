"""What other packages may import beside the public names. It can change in any release."""

from taxokern.selection._calibration import fit_sigmoid, fit_temperature
from taxokern.selection._concepts import ConceptDecider, lifted, node_index
from taxokern.selection._decider import Decider, Policy
from taxokern.selection._deciding import DecidingMixin
from taxokern.selection._learner import Assessment, Summary, assess, summary_of
from taxokern.selection._scores import DEFINITIONS
from taxokern.selection._splits import Fold, make_folds, thinned
from taxokern.selection._stages import split_stages
from taxokern.selection._stratify import check_fold_count, group_codes
from taxokern.selection._suspects import Suspects
from taxokern.selection.tasks._encode import encode_targets
from taxokern.selection.tasks._labels import (
    background_of,
    check_sample_weight,
    indicator_matrix,
    label_array,
)
from taxokern.selection.tasks._multiclass import MULTICLASS, best_class, novelty_score
from taxokern.selection.tasks._multilabel import MULTILABEL
from taxokern.selection.tasks._sigmoids import fit_sigmoids, log_loss
from taxokern.selection.tasks._task import HeldOutScores, Problems, Readout, Targets, Task
