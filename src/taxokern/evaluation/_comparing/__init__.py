"""`compare`: a table of methods, scored on the same repeated splits."""
