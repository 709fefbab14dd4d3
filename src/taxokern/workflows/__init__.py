"""Whole jobs, such as reading files, fitting a model and saving it. Nothing here is public.

`_internal` offers the jobs. Their options are offered here instead, because ``taxokern --help``
needs them and must not wait for the libraries that the jobs import.
"""

from taxokern.workflows._options import (  # noqa: F401
    ComparisonOptions,
    DecisionOptions,
    ImageOptions,
    LearnerOptions,
    Method,
    MKLOptions,
    ReadingOptions,
    RunOptions,
    TaxonomyOptions,
    flag_of,
)

__all__: list[str] = []
