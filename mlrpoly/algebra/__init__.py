"""The algebra of polynomials: scopes, coefficients, and the expanded, factored and nested forms."""
