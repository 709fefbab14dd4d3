"""Scores and splits for choosing and judging models, with taxonomies and unknown labels."""

from taxokern.selection._splits import MultilabelKFold
from taxokern.selection.scores._average_precision import (
    average_precision,
    mean_ap_scorer,
    mean_average_precision,
)
from taxokern.selection.scores._hierarchical import (
    accuracy_depth_curve,
    calibration_error,
    depth_at_accuracy,
    hierarchical_f1,
    hierarchical_precision,
    hierarchical_recall,
    hierarchical_scorer,
    mistake_height,
    semantic_similarity,
)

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
