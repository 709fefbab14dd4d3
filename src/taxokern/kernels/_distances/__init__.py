"""Distances and inner products between rows, dense or sparse."""
