"""Polynomials as text, LaTeX and SymPy expressions, and the files that the library reads and
writes.
"""
