"""Decide which rows of several files describe the same item."""
