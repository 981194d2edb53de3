"""Arithmetic circuits: one class, its passes and its kernels. Nothing here knows a polynomial."""
