"""Select features at a false discovery rate. This job saves no model."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from taxokern.datasets import Dataset
from taxokern.exceptions import InputError
from taxokern.metric import FeatureSelector
from taxokern.views import Views
from taxokern.workflows._options import Options
from taxokern.workflows._outputs import check_table_output
from taxokern.workflows._reading import covariates_of, input_files, named_groups, read_data


def select_features(
    data: list[str],
    options: Options,
    fdr: float,
    output: Path | None,
    on_read: Callable[[Dataset], None],
) -> pd.DataFrame:
    """Return each feature's view, name, score and whether it is selected, the best first."""
    dataset, _ = read_data(data, options.reading)
    check_table_output(output, input_files(data, options, dataset))
    if not isinstance(dataset.X, Views):
        raise InputError(
            "select needs tables of features, but DATA are images. To select among their "
            "features, write those to a file first, with `taxokern features`."
        )
    on_read(dataset)
    selector = FeatureSelector(
        fdr,
        task=dataset._task,
        adjust=covariates_of(options.reading),
        random_state=options.run.seed,
        n_jobs=options.run.jobs,
    )
    return selector.fit(dataset.X, dataset.y, named_groups(dataset, options.reading))._table()
