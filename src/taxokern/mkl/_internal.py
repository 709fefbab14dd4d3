"""What other packages may import beside the public names. It can change in any release."""

from taxokern.mkl._base import BaseMKL
from taxokern.mkl._choice import best_cells, grid_scores, sigmoids, view_importances
from taxokern.mkl._grid import GridSolver
from taxokern.mkl._held_out import HeldOut, hold_out
from taxokern.mkl._path import (
    DEFAULT_CS,
    DEFAULT_PS,
    checked_grid,
    scaled_costs,
    warn_unless_converged,
)
from taxokern.mkl._plan import Sizes
from taxokern.mkl._problems import Problems, make_binary_problems
from taxokern.mkl._readout import Readout
from taxokern.mkl._training import Cell, Task, Training
