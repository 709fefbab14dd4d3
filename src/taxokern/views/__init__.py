"""Named feature sets that describe the same rows."""

from taxokern.views._views import Views

__all__ = ["Views"]
