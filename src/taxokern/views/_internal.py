"""What other packages may import beside the public names. It can change in any release."""

from taxokern.views._blocks import (
    Block,
    as_block,
    default_column_names,
    level_name,
    levels_of,
    match_columns,
    require_same_names,
    size_in_bytes,
    source_column,
    to_dense,
    view_error,
    warn_of_unseen,
)
from taxokern.views._columns import check_table, estimator_views, split_columns
from taxokern.views._covariates import adjusted_names, covariate_masks
from taxokern.views._kernel_types import (
    KERNEL_TYPES,
    KERNELS,
    SCALES,
    KernelType,
    check_kernel_and_scale,
    needs_histograms,
)
from taxokern.views._measured import count_down, lie_close
from taxokern.views._views import count_columns, has_no_rows, require_known, views_in_bytes
