"""How a nested term is summed: its junction tree, and variable elimination along that tree."""
