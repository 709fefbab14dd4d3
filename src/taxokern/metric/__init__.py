"""Large-margin metric learning: a single metric, one per class, or one per node of a taxonomy."""

from taxokern.metric._lmnn import LMNN, MultiMetricLMNN
from taxokern.metric.tree._classifier import TreeOfMetrics
from taxokern.metric.tree._classifier_cv import TreeOfMetricsCV

__all__ = ["LMNN", "MultiMetricLMNN", "TreeOfMetrics", "TreeOfMetricsCV"]
