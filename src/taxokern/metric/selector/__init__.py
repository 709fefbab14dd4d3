"""Selecting features at a false discovery rate."""
