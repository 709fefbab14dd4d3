"""Whole jobs, such as reading files, fitting a model and saving it. Nothing here is public."""

__all__: list[str] = []
