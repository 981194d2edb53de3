"""Proofs, bounds and searches that work on a form's own terms, without expanding them."""
