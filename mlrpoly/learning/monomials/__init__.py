"""The learners of expanded terms: finding monomials, and fitting their coefficients."""
