"""Derivatives, bases and averages, against brute force."""

import math
from fractions import Fraction
from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import any_form, bits

BOOLEANS = [mp.Variable("x"), mp.Variable("flag", [True, False]), mp.Variable("z")]
NAMES = [variable.name for variable in BOOLEANS]
boolean_functions = any_form(BOOLEANS) | strategies.events(BOOLEANS)
x, y = mp.booleans("x y")


def values_of(p):
    """By the set of variables at 1."""
    points = oracle.assignments(p.variables)
    return {frozenset(n for n in point if point[n]): p.evaluate(point) for point in points}


@given(any_form() | any_form(coefficients="float"))
def test_canonical(p):
    made = p.canonical()
    assert (made.form, made.variables) == ("expanded", p.variables)
    assert oracle.values(made) == oracle.values(p)
    first = {variable.name: variable.states[0] for variable in p.variables}
    assert all(first[name] != state for _, term in made.terms() for name, state in term.items())


@given(any_form(), st.data())
def test_extension(p, data):
    rows = {}
    for variable in p.variables:
        counts = [data.draw(st.integers(number == 0, 3)) for number in range(len(variable.states))]
        rows[variable.name] = {
            state: Fraction(count, sum(counts))
            for state, count in zip(variable.states, counts, strict=True)
        }
    mean = oracle.mass(oracle.table(p), rows)
    assert p.extension(rows) == mean
    floats = {name: {s: float(w) for s, w in row.items()} for name, row in rows.items()}
    assert p.extension(floats) == pytest.approx(mean, abs=1e-7)


@given(boolean_functions)
def test_fourier(p):
    values, expected = values_of(p), {}
    order = [variable.name for variable in p.variables]
    for names in (names for size in range(4) for names in combinations(order, size)):
        if total := sum(v * (-1) ** len(ones & set(names)) for ones, v in values.items()):
            expected[names] = Fraction(total, 8)
    assert p.fourier() == expected
    assert p.fourier(max_degree=1) == {k: v for k, v in expected.items() if len(k) < 2}


@given(boolean_functions)
def test_differences_influences_and_shapley_values(p):
    values = values_of(p)

    def gain(name, others):
        return values[frozenset(others) | {name}] - values[frozenset(others) - {name}]

    for name in NAMES:
        assert values_of(p.diff(name)) == {s: gain(name, s) for s in values if name not in s}
    assert p.influences() == {n: Fraction(sum(gain(n, s) ** 2 for s in values), 8) for n in NAMES}
    assert p.shapley() == {
        n: Fraction(sum(gain(n, order[: order.index(n)]) for order in permutations(NAMES)), 6)
        for n in NAMES
    }


@given(any_form(BOOLEANS, coefficients="symbolic", max_terms=3))
def test_symbols_pass_through(p):
    point = {mp.parameter("t"): Fraction(1, 3), mp.parameter("s"): Fraction(3, 4)}
    for name in ("shapley", "influences"):
        formulas = getattr(p, name)()
        found = {k: v.subs(point) if hasattr(v, "subs") else v for k, v in formulas.items()}
        assert found == getattr(p.substitute(point), name)()


def test_wide_functions_are_not_enumerated():
    many = bits(61)
    majority = mp.at_least(31, many)
    assert set(majority.influences().values()) == {Fraction(math.comb(60, 30), 2**60)}
    assert set(majority.shapley().values()) == {Fraction(1, 61)}
    assert len(mp.product([1 + bit for bit in many]).fourier(max_degree=1)) == 62
    with pytest.raises(mp.LimitError, match="max_terms"):
        majority.canonical(max_terms=1000)


@given(any_form(), st.sampled_from(["expanded", "factored", "nested"]))
def test_simplify_finds_constants(p, form):
    made = (p.as_form(form) - p.canonical() + 3).simplify()
    assert (made.n_terms, made.degree, made.variables) == (1, 0, p.variables)
    assert (p.as_form(form) - p.canonical()).simplify().n_terms == 0


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: (x * y).extension({x: 0.5}), mp.VariableError, "'y'"),
        (lambda: x.extension({x: 1.5}), mp.NotADistributionError, "negative"),
        (lambda: x.extension({x: {0: 0.5, 1: 0.2}}), mp.NotADistributionError, "sum to 1"),
        (
            lambda: mp.value(mp.Variable("n", [1, 2])).extension({"n": 0.5}),
            mp.VariableError,
            "state",
        ),
        (lambda: mp.value(mp.Variable("n", [1, 2])).shapley(), mp.VariableError, "Boolean"),
        (lambda: x.diff("w"), mp.VariableError, "'w'"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
