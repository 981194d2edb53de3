"""The numbers that can be coefficients: exact ones, floats of any range, and formulas."""
