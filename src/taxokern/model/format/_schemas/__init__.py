"""The only classes that a model file can hold, in one module per package that owns them."""

from taxokern.model.format._schemas import (
    features,
    kernels,
    metric,
    mkl,
    model,
    selection,
    splitters,
    taxonomy,
)

SCHEMAS = [
    schema
    for module in (features, kernels, metric, mkl, model, selection, splitters, taxonomy)
    for schema in module.SCHEMAS
]
