"""Scores of a model, comparisons of methods, and analyses of views."""

from taxokern.evaluation._analysis import Analysis, analyze
from taxokern.evaluation._compare import compare
from taxokern.evaluation._comparison import Comparison
from taxokern.evaluation._evaluate import Evaluation, evaluate

__all__ = ["Analysis", "Comparison", "Evaluation", "analyze", "compare", "evaluate"]
