"""The local page on which a person labels photos, and its server."""

__all__: list[str] = []
