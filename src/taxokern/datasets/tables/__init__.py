"""Reading feature tables as views."""
