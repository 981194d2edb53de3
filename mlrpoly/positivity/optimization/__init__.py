"""Exact minimization of a pseudo-Boolean objective, which is a sum of weighted monomials."""
