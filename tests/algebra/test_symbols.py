"""Symbolic coefficients with roots, exponentials and floats, against their values at points."""

import pickle
from fractions import Fraction

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import exp, sqrt

import mlrpoly as mp
from tests import oracle
from tests.support import bits

x, y = mp.booleans("x y")
t, u, s = sympy.Symbol("t", positive=True), sympy.Symbol("u", positive=True), sympy.Symbol("s")
third = sympy.Rational(1, 3)

ATOMS = [t, s, exp(t), exp(t / 2 + u), exp(1), 2**t, 4**t, sqrt(t), t**third, sympy.log(1 + t)]
ATOMS += [
    sqrt(2),
    sqrt(3),
    sqrt(6),
    2**third,
    sqrt(1 + t),
    1 / (1 + sqrt(2)),
    1 / (t + sqrt(1 + t)),
]
POINT = {t: sympy.Rational(13, 17), u: sympy.Rational(23, 7), s: sympy.Rational(-11, 19)}

numbers = st.sampled_from(ATOMS) | st.integers(-2, 3)
linear = st.builds(lambda a, b, bit: a + b * bit, numbers, numbers, st.sampled_from([x, y, ~x]))
symbolic = st.lists(linear, min_size=1, max_size=2).flatmap(
    lambda parts: st.sampled_from([mp.product(parts), mp.product(parts).expand(), sum(parts)])
)


def values(p, point=POINT):
    """From the terms, and exact but for the 50 digits to which SymPy evaluates each number."""

    def number(c):
        c = sympy.S(c)
        c = c.xreplace({f: sympy.Rational(f) for f in c.atoms(sympy.Float)}).xreplace(point)
        return Fraction(str(c if c.is_Rational else sympy.Rational(c.evalf(50))))

    terms = [
        (
            number(c),
            {
                n: {k: number(w) for k, w in f.items()} if type(f) is dict else f
                for n, f in fs.items()
            },
        )
        for c, fs in p.terms()
    ]
    points = oracle.assignments([*x.variables, *y.variables])
    return [sum(c * oracle.agreement(factors, at) for c, factors in terms) for at in points]


@given(symbolic, symbolic, symbolic)
def test_equal_functions_are_equal_and_others_are_not(p, q, r):
    for left, right in [(p * (q + r), p * q + p * r), (p * q, (q * p).expand())]:
        assert left == right
        assert hash(left) == hash(right)
    assert (p == q) == all(abs(a - b) < 1e-40 for a, b in zip(values(p), values(q), strict=True))


@given(p=symbolic, scale=st.sampled_from([1, 0.1, 0.7]))
def test_a_saved_or_pickled_copy_is_equal(p, scale, tmp_path_factory):
    p, path = scale * p, tmp_path_factory.getbasetemp() / "symbolic.mlr"
    p.save(path)
    for copy in (mp.load(path), pickle.loads(pickle.dumps(p))):
        assert copy == p
        assert hash(copy) == hash(p)


@given(st.lists(st.sampled_from([0.1, 0.2, 0.3, 0.7, 0.9]), min_size=2, max_size=2), st.data())
def test_a_verdict_holds_for_the_numbers_that_floats_store(floats, data):
    scale = data.draw(st.sampled_from([t, exp(t), sqrt(2), 1 / (1 + t)]))
    p = floats[0] * scale + floats[1] * scale * x - sum(floats) * scale * x * y
    found = data.draw(st.sampled_from([p, mp.product([p])])).check_positivity()
    assert found.status == ("negative" if min(values(p)) < -1e-40 else "nonnegative")


def test_exponentials_and_roots_obey_their_laws():
    a, q = exp(t) * x, mp.product([1 + sqrt(2) * x, 1 + sqrt(2) * y])
    wide = [mp.product([1 + sqrt(n + 2) * b for n, b in enumerate(bits(200))]) for _ in "ab"]
    for left, right in [(a * (a + x), a * a + a * x), (q, q.expand()), wide]:
        assert left == right
        assert hash(left) == hash(right)
    constant = (1 / (1 + sqrt(2)) - sqrt(2)) * (x + ~x)
    assert (constant, hash(constant)) == (-1, hash(-1))


def test_no_invalid_law_is_used():
    for left, right in [(sqrt(s**2), s), (sqrt(t**2 - 2 * t + 1), t - 1), (t, sympy.Symbol("t"))]:
        assert left * x != right * x
        assert left * x != -right * x


def test_too_many_roots_are_refused():
    p = mp.product([1 + sqrt(t + n + 1) * b for n, b in enumerate(bits(40))])
    with pytest.raises(mp.LimitError, match="roots"):
        hash(p)


def test_floats_do_not_round_inside_a_proof():
    found = (0.7 * t + 0.3 * t * x - t * x * y).check_positivity()
    assert (found.witness, found.value) == ({"x": 1, "y": 1}, -t / 2**54)
    rounded = mp.product([1 + (exp(0.1 * t) - 1) * x, exp(0.2 * t)]) - exp((0.1 + 0.2) * t) * x
    assert rounded.check_positivity().status != "nonnegative"


@pytest.mark.parametrize(
    "read", [lambda p: mp.parse(str(p)), lambda p: mp.from_sympy(p.to_sympy())]
)
def test_a_power_of_an_undeclared_name_is_refused(read):
    with pytest.raises(mp.VariableError, match=r"'t' is raised.*variables="):
        read(t**2 * x)
    assert mp.parse("x**2", ["x"]) == x


def test_a_bare_truth_value_is_refused():
    d = (1 + x * y).normalize()
    for call in [lambda: d.expectation(x == y), lambda: x * (x != y), lambda: x.eq(x == y)]:
        with pytest.raises(mp.ArgumentError, match=r"p\.eq\(q\)"):
            call()
    assert x + ~x in [True]


def test_declared_symbols_are_read_back():
    p = mp.parameter("p")
    assert mp.parse(str(p * y + (1 - p) * ~y), [p]).total() == 1
    assert mp.parse("p**2 + p", [p]) == p**2 + p
    with pytest.raises(mp.VariableError, match="two different"):
        mp.parse("p", [p, "p"])


@pytest.mark.parametrize("form", ["expanded", "factored", "nested"])
@pytest.mark.parametrize(
    "text",
    [
        *("t/(t + 2)", "-(t + 2)**(-2)", "exp(-2*t)", "sqrt(2)*t**(1/3)", "2**t - 1/t", "pi*t"),
        *("Max(t, 1 - t)", "0.25*t**2 - 1.5", "log(1 + t)/3"),
    ],
)
def test_symbolic_text_is_read_back(form, text):
    value = sympy.sympify(text, {"t": t})
    p = (value * x + (1 - value) * ~x * y + 3).as_form(form)
    assert mp.parse(str(p), [t, sympy.pi]) == p


@pytest.mark.parametrize(
    "text", ["exp(exp(exp(9.0)))", "2**(10**9/7)", "log(0)", "0**-1", "exp(x)"]
)
def test_a_coefficient_that_is_no_number_is_refused(text):
    with pytest.raises((mp.DataError, mp.LimitError)):
        mp.parse(text)


def test_from_sympy_takes_no_other_symbol_for_a_boolean():
    color = mp.Variable("c", ["r", "g", "b"])
    for p, variables in [(mp.indicator(color, "r"), [color]), (t * x, ["x"])]:
        with pytest.raises(mp.VariableError, match="variables="):
            mp.from_sympy(p.to_sympy())
        assert mp.from_sympy(p.to_sympy(), variables).total() == p.total()


def test_equality_knows_the_identities_of_sines():
    sin, cos = sympy.sin(t), sympy.cos(t)
    assert sin**2 * x + cos**2 * x == x
    assert sympy.tan(t) * cos * x == sin * x != cos * x
    assert sympy.cosh(t) * x + sympy.sinh(t) * x == sympy.exp(t) * x
