"""Diagnosis with the Asia network of Lauritzen and Spiegelhalter (1988), in exact numbers.

A network in a file needs one line instead: mp.from_bayes_net("asia.bif", form="nested").
That reads BIF, XDSL, Hugin and UAI files, with no other library installed.
"""

from itertools import product

import sympy

import mlrpoly as mp

asia, smoker, tuberculosis, cancer, bronchitis, xray, breathless = mp.booleans(
    "asia smoker tuberculosis cancer bronchitis xray breathless"
)
(either,) = mp.booleans("either")


def chance(variable, *rows, given=()):
    """The table of a Boolean, from its probability in each case of its parents."""
    cases = product((0, 1), repeat=len(given))
    table = {case: [1 - p, p] for case, p in zip(cases, rows, strict=True)}
    return mp.conditional(variable, table, given)


def percent(*values):
    return [sympy.Rational(value, 100) for value in values]


def network(smoking):
    tables = [
        chance(asia, *percent(1)),
        chance(smoker, smoking),
        chance(tuberculosis, *percent(1, 5), given=[asia]),
        chance(cancer, *percent(1, 10), given=[smoker]),
        chance(bronchitis, *percent(30, 60), given=[smoker]),
        chance(xray, *percent(5, 98), given=[either]),
        chance(breathless, *percent(10, 80, 70, 90), given=[either, bronchitis]),
    ]
    joint = mp.product(tables, form="nested").substitute({either: tuberculosis | cancer})
    return joint.normalize(check=False)


d = network(*percent(50))
patient = {"asia": 1, "xray": 1, "breathless": 1}
print(f"{d.n_terms} term of size {d.size}")
for name, row in d.posteriors(patient).items():
    print(f"P({name} | the findings) = {float(row[1]):.3f}")
print("The likeliest explanation:", d.mode(patient))

t = sympy.Symbol("t")
print("With a share t of smokers, P(cancer | X-ray) =", network(t).prob(cancer, given=xray))
