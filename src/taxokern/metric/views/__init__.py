"""The metrics that go under a view's kernel, and choosing among them on held-out rows."""
