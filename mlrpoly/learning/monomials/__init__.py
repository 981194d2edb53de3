"""The learners of expanded terms, which find monomials and then fit their coefficients.

`closed`, `fixed_size` and `growth` find monomials. `design` gives the likelihood of the rows under
them, and `masses` maximises it by EM or with one of three solvers. `learner` and `grown` join the
two stages. The support of a monomial is the total weight of the rows that show it.
"""
