"""Whole models, from images or tables to labels, and the file that stores them."""

from taxokern.model._forest import KernelForest
from taxokern.model._model import Model
from taxokern.model._taxonomies import learn_taxonomy
from taxokern.model.format._container import load, save

__all__ = ["KernelForest", "Model", "learn_taxonomy", "load", "save"]
