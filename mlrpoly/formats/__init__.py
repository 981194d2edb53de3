"""Polynomials as text, LaTeX and SymPy expressions, and the formats of files."""
