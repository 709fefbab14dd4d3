"""Distances and kernels between rows."""

from taxokern.kernels._distances.histograms import chi2_distances

__all__ = ["chi2_distances"]
