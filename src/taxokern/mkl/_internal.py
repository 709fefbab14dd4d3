"""What other packages may import beside the public names. It can change in any release."""

from taxokern.mkl._absent_views import HeldOutViews
from taxokern.mkl._by_task import MKL_BY_TASK
from taxokern.mkl._covariates import COVARIATES, Covariates, split_covariates
from taxokern.mkl._importances import FeatureImportances
from taxokern.mkl._neighbours import ExtraRows, KernelNeighbours
from taxokern.mkl._novelty import Novelty, Reference
from taxokern.mkl.engine._folds import best_cells, preference
from taxokern.mkl.engine._held_out import CrossValidated
from taxokern.mkl.engine._plan import Plan, Sizes, plan_fit
from taxokern.mkl.engine._refit import Expansion, refit, relative_weights
from taxokern.mkl.engine._search import Search, search
from taxokern.mkl.engine._source import KernelSource, as_seed
from taxokern.mkl.engine._training import Cell, Training
from taxokern.mkl.solvers._settings import DEFAULT_CS, DEFAULT_PS, SolverSettings
