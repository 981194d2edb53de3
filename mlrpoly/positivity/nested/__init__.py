"""Optima and proofs for the nested form."""
