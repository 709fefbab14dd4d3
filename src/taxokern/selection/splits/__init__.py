"""Dividing rows into folds."""
