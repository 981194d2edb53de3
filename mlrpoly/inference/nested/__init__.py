"""The compiled side of the nested form."""
