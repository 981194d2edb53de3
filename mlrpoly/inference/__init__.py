"""Queries on term data: evidence, exact passes, and the compiled engine."""
