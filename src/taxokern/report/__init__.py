"""Pages and plots of models, comparisons and analyses."""

from taxokern.report.pages._write import write_report
from taxokern.report.plots._models import plot_metric, plot_taxonomy, plot_view_weights
from taxokern.report.plots._results import (
    plot_alignment,
    plot_comparison,
    plot_confusion,
    plot_diversity,
    plot_precision_recall,
)
from taxokern.report.plots._scores import plot_kaplan_meier, plot_residuals, plot_roc

__all__ = [
    "plot_alignment",
    "plot_comparison",
    "plot_confusion",
    "plot_diversity",
    "plot_kaplan_meier",
    "plot_metric",
    "plot_precision_recall",
    "plot_residuals",
    "plot_roc",
    "plot_taxonomy",
    "plot_view_weights",
    "write_report",
]
