"""Variables, coefficients, and the two forms of terms."""
