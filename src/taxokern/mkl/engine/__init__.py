"""The one way to fit MKL, which the estimators, `compare` and `analyze` all use.

A `Training` joins a source of kernels with a solver. `search` tests the solver's grid of p and C
on folds, and `refit` solves the chosen grid points on all rows.
"""
