from fractions import Fraction

import pytest
import sympy
from hypothesis import given

import mlrpoly as mp
from mlrpoly import strategies
from tests.support import bits

x, y = mp.booleans("x y")
t, u = sympy.symbols("t u", positive=True)
free = sympy.Symbol("s")


@given(strategies.polynomials())
def test_to_sympy_and_back(p):
    assert mp.from_sympy(p.to_sympy(), variables=p.variables) == p


def test_a_long_sum_needs_no_recursion():
    p = sum(bits(2500))
    assert mp.from_sympy(p.to_sympy()) == p


@given(strategies.polynomials(), strategies.polynomials())
def test_symbols_flow_through_the_algebra(p, q):
    symbolic = (t * p + q) * (q - t)
    valued = symbolic.map_coefficients(lambda c: sympy.sympify(c).subs(t, 3))
    assert valued == (3 * p + q) * (q - 3)
    assert sympy.sympify(symbolic.total()).subs(t, 3) == valued.total()


def test_a_query_is_a_formula_that_can_be_differentiated():
    d = (1 + t * x * y + u * y).normalize()
    answer = d.prob(x, given=y)
    assert sympy.simplify(answer - (1 + t + u) / (2 + t + 2 * u)) == 0
    assert answer.diff(t).subs({t: 1, u: 1}) == Fraction(2, 25)
    assert sympy.simplify(d.log_prob({"x": 1}, given={"y": 1}) - sympy.log(answer)) == 0


def test_symbols_get_values_beside_plain_numbers():
    assert (0.1 + t * x + y).map_coefficients(lambda c: c.subs(t, 2)).identical(0.1 + 2 * x + y)


def test_coefficients_compare_as_rational_functions():
    assert (t**2 - 1) / (t - 1) * x == (t + 1) * x
    assert t * x != u * x


def test_signs_follow_from_assumptions_or_stay_unknown():
    assert (t - t * x * y + u).check_positivity()
    assert (t - 2 * t * x).check_positivity().witness == {"x": 1}
    found = (1 + free * x).check_positivity()
    assert found.status == "unknown"
    assert "cannot be decided" in found.reason
    with pytest.raises(mp.NotADistributionError, match="check=False"):
        (1 + free * x).normalize()
    assert (1 + free * x).normalize(check=False).prob(x) == (free + 1) / (free + 2)


def test_operations_that_need_numbers_say_so():
    d = (1 + t * x).normalize()
    for operation in (d.compile, d.minimize, d.to_cnf):
        with pytest.raises(mp.ArgumentError, match="map_coefficients"):
            operation()


def test_names_stay_text():
    odd = mp.Variable("__import__('os') $_", ["a}b", "\\input{x}"])
    p = 2 * mp.indicator(odd, "\\input{x}") + mp.booleans(["pi"])[0]
    assert mp.from_sympy(p.to_sympy(), variables=p.variables) == p
    assert all(isinstance(s, sympy.Symbol) for s in p.to_sympy().atoms() - {2})
    latex = p._repr_latex_()
    assert "\\input" not in latex
    assert latex.replace("\\$", "").count("$") == 2


def test_latex():
    p = mp.parse("1/2 - x1*~x2") + t * y
    assert p._repr_latex_() == r"$\frac{1}{2} + t\,y - x_{1}\,\overline{x_{2}}$"
