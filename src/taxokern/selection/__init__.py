"""Scores and splits for choosing and judging models, with unknown labels allowed."""

from taxokern.selection._scores import average_precision, mean_ap_scorer, mean_average_precision
from taxokern.selection._stratify import MultilabelKFold

__all__ = ["MultilabelKFold", "average_precision", "mean_ap_scorer", "mean_average_precision"]
