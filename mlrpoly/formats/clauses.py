"""The two polynomials of a formula in CNF: one to decide it, and one to count its models."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.formats.dimacs import Clauses
from mlrpoly.networks.gates import GateBuilder, Signal
from mlrpoly.networks.tables import mask_table, table_of

_SHORT_CLAUSE = 6  # up to this many literals make one table, and more make a chain of gates


def _scope(formula: Clauses) -> Scope:
    return Scope(Variable(f"x{number}") for number in range(1, formula.n_variables + 1))


def _falsifiable(formula: Clauses) -> Iterator[dict[int, int]]:
    """Yield for each clause the states, by position, at which it is false, if there are any."""
    for clause in map(set, formula.clauses):
        if not any(-literal in clause for literal in clause):
            yield {abs(literal) - 1: int(literal < 0) for literal in sorted(clause, key=abs)}


def reduction(formula: Clauses) -> Monomials:
    """Return the number of false clauses less 1/2, which is negative exactly at the models."""
    terms: list[tuple[tuple[int, ...], Any]] = [((), Fraction(-1, 2))]
    for states in _falsifiable(formula):
        terms.append((tuple(2 * position + code for position, code in states.items()), 1))
    return Monomials.collect(_scope(formula), terms)


def models(formula: Clauses) -> Nested:
    """Return the event that all clauses hold, times the weights of the literals."""
    builder, tables = GateBuilder(), []
    for states in _falsifiable(formula):
        if len(states) <= _SHORT_CLAUSE:
            allowed = np.ones((2,) * len(states), bool)
            allowed[tuple(states.values())] = False
            tables.append(mask_table(states, allowed))
        else:
            literals = (Signal(p, np.array([code, 1 - code])) for p, code in states.items())
            tables += builder.masks(builder.fold(np.bitwise_or, literals))
    # Whole numbers in the tables spare each step of a count a greatest common divisor.
    denominator = 1
    for variable in sorted(literal for literal in formula.weights if literal > 0):
        pair = formula.weights[-variable], formula.weights[variable]
        unit = math.lcm(*(weight.denominator for weight in pair))
        tables.append(table_of([variable - 1], [2], (int(weight * unit) for weight in pair)))
        denominator *= unit
    scale = Fraction(1, denominator) if denominator > 1 else 1
    return Nested.of_factors(_scope(formula), [*tables, *builder.gates.values()], scale)
