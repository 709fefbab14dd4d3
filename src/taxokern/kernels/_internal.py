"""What other packages may import beside the public names. It can change in any release."""

from taxokern.kernels import _block_ops as block_ops
from taxokern.kernels._alignment import (
    conditional_deviations,
    information_split,
    kernel_alignment,
    target_alignment,
)
from taxokern.kernels._distances.histograms import Histograms
from taxokern.kernels._from_views.block import BlockKernel, choose_kernel
from taxokern.kernels._from_views.distance_cache import CachedRows, DistanceCache
from taxokern.kernels._from_views.gradients import view_gradients
from taxokern.kernels._from_views.row_distances import RowDistances
from taxokern.kernels._from_views.stack import TrainingRows, ViewKernel, ViewKernels
from taxokern.kernels._metric import Metric
from taxokern.kernels._nystrom import Nystrom, as_float
from taxokern.kernels._precomputed import PrecomputedKernels, as_coordinates
from taxokern.kernels._strips import strips
from taxokern.kernels._validation import BlockValidator, make_validators, read_blocks
from taxokern.kernels._wild_cells import Bounds
