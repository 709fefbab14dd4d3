"""The tree of metrics: one learned metric per inner node of a taxonomy."""
