"""Scores of a model, comparisons of methods, and analyses of views."""

from taxokern.evaluation._analyzing._analyze import Analysis, analyze
from taxokern.evaluation._comparing._compare import compare
from taxokern.evaluation._comparing._result import Comparison
from taxokern.evaluation._evaluate import Evaluation, evaluate

__all__ = ["Analysis", "Comparison", "Evaluation", "analyze", "compare", "evaluate"]
