"""What other packages may import beside the public names. It can change in any release."""

from taxokern.selection._adapter import assess, summary_of
from taxokern.selection._confounding import warn_of_confounding
from taxokern.selection._counts import MAX_COUNTED_CLASSES, estimate_counts
from taxokern.selection._decisions import Decider
from taxokern.selection._forecasts import BaselineHazard, Intervals
from taxokern.selection._held_out import HeldOutSample
from taxokern.selection._importance_lines import (
    direction_in_words,
    one_line_per_group,
    others_in_group,
)
from taxokern.selection._labels import (
    background_of,
    balancing_factors,
    check_sample_weight,
    find_nodes,
    indicator_matrix,
    label_array,
    node_index,
)
from taxokern.selection._learner import Assessment, DecidingMixin, Predictions, Summary
from taxokern.selection._losses import CoxLoss, Loss
from taxokern.selection._multilabel_decisions import MultilabelDecider
from taxokern.selection._needs import ViewNeeds, rise_in_loss
from taxokern.selection._performance import Performance
from taxokern.selection._policy import Policy
from taxokern.selection._priors import NAMED_PRIORS
from taxokern.selection._repeats import first_equal_rows, groups_of_repeats, merge_groups
from taxokern.selection._splits import (
    Fold,
    check_fold_count,
    group_codes,
    make_folds,
    thinned,
)
from taxokern.selection._suspects import Suspects
from taxokern.selection.scores._accuracy import Truth
from taxokern.selection.scores._average_precision import DEFINITIONS
from taxokern.selection.scores._censored import KaplanMeier, scored_times
from taxokern.selection.scores._named import SCORES, Score, find_score, scores_for
from taxokern.selection.scores._scored import Scored, positive_class
from taxokern.selection.scores._words import score_texts
from taxokern.selection.tasks._calibration import fit_sigmoids, fit_temperature, log_loss
from taxokern.selection.tasks._encode import TASKS, encode_targets
from taxokern.selection.tasks._mixing import fit_mixing
from taxokern.selection.tasks._multiclass import MULTICLASS, novelty_score
from taxokern.selection.tasks._multilabel import MULTILABEL
from taxokern.selection.tasks._outcomes import OutcomeTask
from taxokern.selection.tasks._regression import REGRESSION
from taxokern.selection.tasks._survival import SURVIVAL, holds_survival, warn_of_few_events
from taxokern.selection.tasks._task import (
    ClassTask,
    HeldOutScores,
    Problems,
    Readout,
    Targets,
    Task,
)
