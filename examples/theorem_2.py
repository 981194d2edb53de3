"""Theorem 2 of Roth and Samdani: deciding whether a polynomial is ever negative is as hard as SAT.

Count the false clauses of a formula, and take away 1/2. That is negative exactly at its models.
"""

from pysat.solvers import Solver

import mlrpoly as mp

clauses = [[1, 2], [-1, 3], [-2, -3], [2, 3]]
p = mp.from_cnf(clauses)
print("The formula", clauses, "becomes", p)

verdict = p.check_positivity()
print(f"It is {verdict.value} at {verdict.witness}, so that is a model.")

contradiction = mp.from_cnf([*clauses, [-3], [1]])
print("With not x3 and x1 added, no model is left:", contradiction.check_positivity().status)
print("So it has a form without minus signs:", contradiction.nonnegative_expansion())

# The other way: any polynomial becomes a formula, for any SAT solver.
q = mp.parse("4 - 3*a - 2*b*c + a*c/2")
encoding = q.to_cnf()
with Solver(bootstrap_with=encoding.cnf) as solver:
    solver.solve()
    witness = encoding.decode(solver.get_model())
print(f"\n{q} is {q.evaluate(witness)} at {witness}, found from {encoding}")
