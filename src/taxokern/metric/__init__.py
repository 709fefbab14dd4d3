"""Large-margin metric learning: one metric, one a class, or one a node of a taxonomy."""

from taxokern.metric._lmnn import LMNN, MultiMetricLMNN
from taxokern.metric._tree import TreeOfMetrics
from taxokern.metric._tree_cv import TreeOfMetricsCV

__all__ = ["LMNN", "MultiMetricLMNN", "TreeOfMetrics", "TreeOfMetricsCV"]
