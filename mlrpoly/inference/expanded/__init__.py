"""The scorers of the expanded form, which is a sum of monomials."""
