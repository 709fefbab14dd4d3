"""The only classes that a model file can hold, in one module per package that owns them."""

from . import features, kernels, metric, mkl, model, selection, splitters, taxonomy

_MODULES = (features, kernels, metric, mkl, model, selection, splitters, taxonomy)
SCHEMAS = [schema for module in _MODULES for schema in module.SCHEMAS]
