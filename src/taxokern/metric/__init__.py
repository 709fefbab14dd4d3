"""Large-margin metric learning: a single metric, one per class, or one per node of a taxonomy."""

from taxokern.metric._lmnn import LMNN, MultiMetricLMNN
from taxokern.metric.selector._selector import FeatureSelector
from taxokern.metric.tree._classifiers import TreeOfMetrics, TreeOfMetricsCV

__all__ = ["LMNN", "FeatureSelector", "MultiMetricLMNN", "TreeOfMetrics", "TreeOfMetricsCV"]
