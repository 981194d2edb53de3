"""Exact answers to "is this ever negative?", optima, and rewriting without negative terms."""
