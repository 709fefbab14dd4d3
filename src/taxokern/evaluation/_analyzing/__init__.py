"""`analyze`: what each view knows, and where views overlap."""
