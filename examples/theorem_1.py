"""Theorem 1 of Roth and Samdani: n terms can hold what no small Bayesian network can.

In G, proportional to x1 + ... + xn, every two variables depend on each other whatever else is
known. So a network for G is a complete graph, and its last table has 2^(n-1) rows.
"""

from itertools import combinations

import mlrpoly as mp

xs = mp.booleans([f"x{number}" for number in range(1, 6)])
g = sum(xs).normalize()
print("G =", g)

statements = [
    g.independent(first, second, given=list(known))
    for first, second in combinations(xs, 2)
    for size in range(4)
    for known in combinations([x for x in xs if x not in (first, second)], size)
]
print(f"{sum(statements)} of the {len(statements)} possible pairwise independences hold")

wide = sum(mp.booleans([f"x{number}" for number in range(1, 2001)])).normalize()
seen = {f"x{number}": 0 for number in range(2, 2000)}
print("With 2,000 variables, P(x1 | all others 0 but x2000) =", wide.prob({"x1": 1}, given=seen))
