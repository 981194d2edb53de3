"""Symbols with bounds."""

import math
import pickle
from fractions import Fraction
from itertools import product

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import any_form, bits, forms, scopes

s, t = mp.parameter("s"), mp.parameter("t")
x, y = mp.booleans("x y")
SCOPE = [mp.Variable("x"), mp.Variable("A", ["a", "b", "c"])]
points = st.fixed_dictionaries(dict.fromkeys([s, t], st.fractions(0, 1, max_denominator=5)))


def cells(p):
    return [sympy.S(cell) for cell in p.to_array().flat]


@given(any_form(SCOPE, coefficients="symbolic"), points)
def test_substitute_and_diff(p, point):
    assert oracle.values(p.substitute(point)) == [cell.subs(point) for cell in cells(p)]
    slopes = oracle.values(p.diff(t).substitute(point))
    assert slopes == [cell.diff(t).subs(point) for cell in cells(p)]


def test_a_derivative_obeys_the_product_rule():
    assert mp.product([1 + t * x, 1 + t * y]).diff(t) == x + y + 2 * t * x * y


@given(
    forms.flatmap(lambda f: strategies.distributions(scopes, form=f, coefficients="symbolic")),
    points,
)
def test_a_distribution_stays_one_within_the_bounds(d, point):
    made = d.substitute(point)
    assert type(made) is mp.Distribution
    assert (sum(oracle.values(made)), min(oracle.values(made)) >= 0) == (1, True)


def test_beyond_the_bounds_it_is_a_polynomial():
    coin = (t * x + (1 - t) * ~x).normalize()
    assert coin.substitute({t: 0.2}).prob(x) == 0.2
    assert coin.substitute({t: s**2}).prob(x) == s**2
    assert type(coin.substitute({t: 2})) is type(coin.substitute({t: 0, x: 1})) is mp.Polynomial
    assert coin.evaluate({t: Fraction(1, 4), x: 0}) == Fraction(3, 4)
    with pytest.raises(mp.VariableError, match="other assumptions"):
        coin.substitute({sympy.Symbol("t"): 0.2})


@given(st.lists(any_form(SCOPE, max_terms=2), min_size=4, max_size=4), st.integers(0, 30))
def test_positivity_is_exact_for_multilinear_coefficients(parts, lift):
    u = mp.parameter("u", -1, 2)
    p = lift + sum(part * weight for part, weight in zip(parts, [1, t, u, t * u], strict=True))
    corners = [{t: a, u: b} for a, b in product((0, 1), (-1, 2))]
    found = p.check_positivity()
    assert bool(found) == all(min(oracle.values(p.substitute(c))) >= 0 for c in corners)
    if not found:
        assert p.evaluate(found.witness) == found.value < 0


@given(any_form(SCOPE, coefficients="symbolic"), st.integers(0, 20), points)
def test_other_verdicts_are_sound(p, lift, point):
    found = (p + lift).check_positivity()
    if found.status == "nonnegative":
        assert min(oracle.values(p.substitute(point))) >= -lift
    elif found.status == "negative":
        assert (p + lift).evaluate(found.witness) < 0


def test_a_dip_between_the_corners_is_found():
    assert ((2 * t - 1) ** 2 * x).check_positivity()
    found = (((3 * t - 1) ** 2 - Fraction(1, 100)) * x).check_positivity()
    assert abs(found.witness[t] - Fraction(1, 3)) < Fraction(1, 30)


@settings(max_examples=settings().max_examples // 3)
@given(
    st.lists(any_form(SCOPE, max_terms=2), min_size=2, max_size=3),
    st.fractions(-4, 4, max_denominator=4),
)
def test_nonnegative_when(parts, value):
    u = sympy.Symbol("u")
    p = 5 + sum(part * u**power for power, part in enumerate(parts))
    holds = min(oracle.values(p.substitute({u: value}))) >= 0
    assert bool(p.nonnegative_when(u).contains(sympy.S(value))) == holds


def test_nonnegative_when_among_many_variables():
    u, many = sympy.Symbol("u"), bits(40)
    assert (1 + u * (sum(many) - 10)).nonnegative_when(u) == sympy.Interval(
        sympy.Rational(-1, 30), sympy.Rational(1, 10)
    )
    assert (1 + t * (sum(many) - 10)).nonnegative_when(t) == sympy.Interval(
        0, sympy.Rational(1, 10)
    )


@pytest.mark.parametrize("form", ["expanded", "factored", "nested"])
def test_bounds_survive_saving_and_pickling(form, tmp_path):
    u = mp.parameter("u", Fraction(1, 3), 2)
    d = (u * x + (2 - u) * ~x).as_form(form).normalize()
    d.save(tmp_path / "d.mlr")
    for back in (mp.load(tmp_path / "d.mlr"), pickle.loads(pickle.dumps(d))):
        [symbol] = back.prob(x).free_symbols
        assert (symbol, symbol.low, symbol.high) == (u, Fraction(1, 3), 2)


def test_a_fault_tree_keeps_its_product_shape():
    parts = bits(16)
    chances = [mp.parameter(f"p{number}") for number in range(16)]
    top = mp.any_of(a & b for a, b in zip(parts[::2], parts[1::2], strict=True))
    formula = top.extension(dict(zip(parts, chances, strict=True)))
    pairs = zip(chances[::2], chances[1::2], strict=True)
    assert formula == 1 - math.prod(1 - p * q for p, q in pairs)


@pytest.mark.parametrize("arguments", [("",), ("t", 1, 0), ("t", 0, math.inf), ("t", s, 1)])
def test_bad_parameters(arguments):
    with pytest.raises(mp.ArgumentError):
        mp.parameter(*arguments)


@given(strategies.polynomials(SCOPE, form="nested", coefficients="symbolic"), points)
def test_a_symbolic_total(p, point):
    for made in (p * (t * x + Fraction(1, 3)), p * (sympy.sqrt(2) * x + t), p * (x / (1 + t) + 1)):
        assert sympy.S(made.total()).subs(point).expand() == sum(cells(made)).subs(point).expand()


def test_a_reliability_polynomial():
    parts = bits(40)
    formula = mp.at_least(20, parts).extension(dict.fromkeys(parts, t))
    expected = sum(math.comb(40, k) * 2 ** (40 - k) for k in range(20, 41))
    assert formula.subs(t, Fraction(1, 3)) == Fraction(expected, 3**40)
