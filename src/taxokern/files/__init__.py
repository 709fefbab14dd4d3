"""Reading text, tables and archives, and writing files that are never left half done."""

__all__: list[str] = []
