"""The stored classes of `taxokern.kernels`."""

from typing import Any

import numpy as np

from taxokern.kernels._internal import (
    BlockKernel,
    BlockValidator,
    Histograms,
    PrecomputedKernels,
    ViewKernel,
    ViewKernels,
)
from taxokern.model.format._checks import is_array, is_partition
from taxokern.model.format._schema import Schema


def _check_histograms(rows: Histograms) -> bool:
    n_rows, n_values = len(rows.factors), len(rows.values)
    return (
        is_array(rows.factors, "f", n_rows)
        and is_array(rows.masses, "f", n_rows)
        and is_array(rows.values, "iuf", n_values)
        and is_array(rows.steps, "u", n_values)
        and is_partition(rows.starts, n_rows, n_values, empty_parts=True)
        and bool(np.all(rows.steps.cumsum(dtype=rows.steps.dtype) < rows.n_bins))
    )


def _check_view_kernels(kernels: ViewKernels) -> bool:
    for view in kernels.views_:
        for name, factor in view.factors.items():
            rows: Any = factor.rows
            n_columns, scaling = kernels.validators_[name].n_columns, factor.column_factors
            shape = (len(rows), rows.n_bins) if isinstance(rows, Histograms) else rows.shape
            if shape != (len(view.row_weights), n_columns):
                return False
            if scaling is not None and not is_array(scaling, "f", n_columns):
                return False
    return True


SCHEMAS = [
    Schema(
        "ViewKernels",
        ViewKernels,
        parameters="kernel scale width normalize missing n_jobs",
        attributes="""names_ families_ parts_->view_blocks_ automatic_ intakes_->validators_
            n_kept_ views_ constant_""",
        check=_check_view_kernels,
    ),
    Schema("ViewKernel", ViewKernel, "factors shares->row_weights absent multiplier columns means"),
    Schema("BlockKernel", BlockKernel, "kernel scale width magnitude column_factors centre rows"),
    Schema(
        "Histograms",
        Histograms,
        parameters="n_bins starts steps values factors masses",
        check=_check_histograms,
    ),
    Schema("Intake", BlockValidator, "name n_columns columns impute means"),
    Schema(
        "PrecomputedKernels",
        PrecomputedKernels,
        parameters="normalize",
        attributes="ids_ names_ families_ n_train_ kept_ constant_ spreads_ multipliers_ offsets_",
    ),
]
