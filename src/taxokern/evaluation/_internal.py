"""What other packages may import beside the public names. It can change in any release."""

from taxokern.evaluation._comparing._compare import method_names
from taxokern.evaluation._comparing._result import PER_CLASS, TABLES, p_name
from taxokern.evaluation._evaluate import score_model
