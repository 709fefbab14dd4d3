"""Plots. Matplotlib is imported on first use, so that writing a page does not wait for it."""
