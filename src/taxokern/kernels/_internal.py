"""What other packages may import beside the public names. It can change in any release."""

from taxokern.kernels._alignment import (
    conditional_deviations,
    information_split,
    kernel_alignment,
    target_alignment,
)
from taxokern.kernels._block_kernel import HISTOGRAM_KERNELS, BlockKernel, Pairs
from taxokern.kernels._histograms import HistogramPairs, Histograms
from taxokern.kernels._intake import BlockValidator
from taxokern.kernels._nystrom import Nystrom
from taxokern.kernels._precomputed import PrecomputedKernels, as_coordinates
from taxokern.kernels._rows import (
    column_moments,
    has_negatives,
    row_factors,
    stored,
    times_columns,
    times_rows,
    with_values,
)
from taxokern.kernels._tiles import fill_symmetric, interleave, map_strips
from taxokern.kernels._view_kernel import ViewKernel
from taxokern.kernels._view_kernels import ViewKernels
