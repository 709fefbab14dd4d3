"""Scores of a model, comparisons of methods, and analyses of views."""

from taxokern.evaluation._analysis import Analysis, analyze

__all__ = ["Analysis", "analyze"]
