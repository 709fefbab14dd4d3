"""Scores of a model, comparisons of methods, and analyses of views."""
