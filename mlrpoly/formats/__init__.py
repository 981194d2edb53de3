"""Polynomials as text and as files."""
