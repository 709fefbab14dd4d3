"""Kernels computed from features: per block, per view, and stacked."""
