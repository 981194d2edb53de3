"""Decides exactly whether a polynomial is ever negative, and finds its optima and modes.

The public classes call `verdicts`, which hands numeric terms to `checker` and symbolic ones to
`symbols`. The checker first tries the steps in `terms`, which need no expansion. It then minimizes
an integer objective with `optimization`, whose last resort is the SAT solvers in `cnf`.
"""
