"""What the expanded and the factored form share: a dict of coefficients."""
