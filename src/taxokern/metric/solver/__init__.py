"""The large-margin solver that LMNN and the tree of metrics share. It works on arrays."""
