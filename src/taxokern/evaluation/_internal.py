"""What other packages may import beside the public names. It can change in any release."""

from taxokern.evaluation._comparing._compare import score_for, targets_for
from taxokern.evaluation._comparing._methods import (
    FIT,
    PER_CLASS,
    is_variant,
    label_of,
    method_names,
    p_name,
)
from taxokern.evaluation._comparing._result import TABLES
from taxokern.evaluation._comparing._wording import Unit, best_baseline, describe_splits, p_text
from taxokern.evaluation._evaluate import score_model
