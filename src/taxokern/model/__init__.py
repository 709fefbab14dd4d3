"""Whole recipes, from images or tables to labels, and the file that keeps them."""

from taxokern.model._file import load, save
from taxokern.model._model import Model

__all__ = ["Model", "load", "save"]
