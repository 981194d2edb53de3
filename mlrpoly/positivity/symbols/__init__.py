"""Positivity where the coefficients hold symbols."""
