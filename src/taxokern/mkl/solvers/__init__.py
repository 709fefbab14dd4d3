"""Solvers of binary MKL problems. They work on arrays, and know nothing of estimators."""
