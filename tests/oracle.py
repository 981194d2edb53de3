"""Brute force in exact numbers, with no code from the package."""

import itertools
import math
from fractions import Fraction


def assignments(variables):
    names = [variable.name for variable in variables]
    for states in itertools.product(*(variable.states for variable in variables)):
        yield dict(zip(names, states, strict=True))


def weight(factor, state):
    """What a factor of a term, or a value in evidence, gives to a state."""
    if factor is None:
        return 1
    if isinstance(factor, dict):
        return Fraction(factor.get(state, 0))
    return int(state in factor if isinstance(factor, set | list) else state == factor)


def agreement(factors, point):
    return math.prod(weight(factor, point[name]) for name, factor in factors.items())


def function(polynomial):
    """A polynomial as a function of an assignment."""
    if polynomial.form == "nested":
        states = {variable.name: variable.states for variable in polynomial.variables}
        nested = polynomial.tables()
        return lambda point: sum(Fraction(c) * _summed(ts, point, states) for c, ts in nested)
    terms = polynomial.terms()
    return lambda point: sum(Fraction(c) * agreement(factors, point) for c, factors in terms)


def _summed(tables, point, states):
    """Over the hidden variables, one after another, until a table is 0."""
    sizes = {a: n for axes, cells in tables for a, n in zip(axes, cells.shape, strict=True)}
    hidden = [axis for axis in sizes if type(axis) is int]

    def below(codes, waiting):
        ready = [(axes, cells) for axes, cells in waiting if codes.keys() >= set(axes)]
        waiting = [(axes, cells) for axes, cells in waiting if not codes.keys() >= set(axes)]
        value = math.prod(Fraction(cells[tuple(map(codes.get, axes))]) for axes, cells in ready)
        axis = next((axis for axis in hidden if axis not in codes), None)
        if axis is None or not value:
            return value
        return value * sum(below(codes | {axis: code}, waiting) for code in range(sizes[axis]))

    return below({a: states[a].index(point[a]) for a in sizes if type(a) is str}, tables)


def table(polynomial):
    value = function(polynomial)
    return [(point, value(point)) for point in assignments(polynomial.variables)]


def values(polynomial):
    return [value for _, value in table(polynomial)]


def mass(cells, *evidence):
    """The sum of a table, weighted by each piece of evidence."""
    return sum(v * math.prod(agreement(e, point) for e in evidence) for point, v in cells)


def log(value):
    value = Fraction(value)
    return math.log(value.numerator) - math.log(value.denominator) if value > 0 else -math.inf


def log_conditional(cells, query, given):
    below = mass(cells, given)
    return log(mass(cells, query, given) / Fraction(below)) if below else math.nan


def assert_function(polynomial, expected, tolerance=0):
    for point, value in table(polynomial):
        assert abs(value - expected(point)) <= tolerance * (1 + abs(value)), point
