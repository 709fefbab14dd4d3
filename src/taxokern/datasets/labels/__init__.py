"""Reading labels from the cells of tables, and attaching them to items."""
