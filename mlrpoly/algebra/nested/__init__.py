"""The nested form: products of small tables, with hidden variables summed out."""
