"""Whole jobs, such as reading files, fitting a model and saving it. Nothing here is public.

`_internal` offers the jobs. Their options are offered here instead, because ``taxokern --help``
needs them and must not wait for the libraries that the jobs import.
"""

from taxokern.workflows._options import Options, flag_of  # noqa: F401

__all__: list[str] = []
