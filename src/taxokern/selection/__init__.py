"""Scores and splits for choosing and judging models, with taxonomies and unknown labels."""

from taxokern.selection._confidence import (
    accuracy_depth_curve,
    calibration_error,
    depth_at_accuracy,
)
from taxokern.selection._hierarchical import (
    hierarchical_f1,
    hierarchical_precision,
    hierarchical_recall,
    mistake_height,
    semantic_similarity,
)
from taxokern.selection._scorer import hierarchical_scorer
from taxokern.selection._scores import average_precision, mean_ap_scorer, mean_average_precision
from taxokern.selection._stratify import MultilabelKFold

__all__ = [
    "MultilabelKFold",
    "accuracy_depth_curve",
    "average_precision",
    "calibration_error",
    "depth_at_accuracy",
    "hierarchical_f1",
    "hierarchical_precision",
    "hierarchical_recall",
    "hierarchical_scorer",
    "mean_ap_scorer",
    "mean_average_precision",
    "mistake_height",
    "semantic_similarity",
]
