"""Reading text, tables and archives, and writing files atomically."""

__all__: list[str] = []
