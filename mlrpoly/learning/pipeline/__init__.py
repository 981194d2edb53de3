"""Choosing the settings of the families on held-out rows, and mixing their fits."""
