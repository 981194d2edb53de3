"""The nested form, alone and beside the flat ones, against brute force."""

import math
import operator
import pickle
from fractions import Fraction
from functools import reduce
from itertools import combinations, pairwise

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from mlrpoly.algebra.nested import lifting
from tests import oracle
from tests.support import any_form, bits, events, random_model, scopes

x, y, z = mp.booleans("x y z")
t = sympy.Symbol("t", positive=True)
nested = strategies.polynomials(form="nested")
nested_floats = strategies.polynomials(form="nested", coefficients="float")
FORMS = ["expanded", "factored", "nested"]


def chain(count, weight=1):
    return mp.product([1 + weight * a * b for a, b in pairwise(bits(count))], form="nested")


@pytest.mark.parametrize(("kind", "tolerance"), [("exact", 0), ("float", 1e-6)])
@given(scope=scopes, data=st.data())
def test_programs_that_mix_the_forms(kind, tolerance, scope, data):
    p = data.draw(strategies.polynomials(scope, form="nested", coefficients=kind, max_terms=2))
    f = oracle.function(p)
    for _ in range(data.draw(st.integers(1, 2))):
        q = data.draw(any_form(scope[::-1], coefficients=kind, max_terms=2))
        join = data.draw(st.sampled_from([operator.add, operator.sub, operator.mul]))
        swapped = join is not operator.sub and data.draw(st.booleans())
        p, g = join(q, p) if swapped else join(p, q), oracle.function(q)
        f = lambda at, f=f, g=g, join=join: join(f(at), g(at))  # noqa: E731
    assert p.form == "nested"
    oracle.assert_function(p, f, tolerance)
    oracle.assert_function(p.simplify(), f, tolerance)
    summed = [variable for variable in scope if data.draw(st.booleans())]
    result = p.marginalize(*summed)
    assert (result.form, result.size <= p.size) == ("nested", True)
    expected = lambda at: sum(f(at | other) for other in oracle.assignments(summed))  # noqa: E731
    oracle.assert_function(result, expected, tolerance)


@given(nested, st.data())
def test_values_powers_and_conversions(p, data):
    f, values = oracle.function(p), oracle.values(p)
    at = data.draw(strategies.assignments(p))
    assert (p.evaluate(at), p.total()) == (f(at), sum(values))
    assert p.to_array().ravel().tolist() == values
    assert oracle.values(p**2 / 3) == [value**2 / Fraction(3) for value in values]
    for form in FORMS:
        other = p.as_form(form)
        assert (other.form, oracle.values(other)) == (form, values)
        assert (other == p, hash(other), other + 1 == p) == (True, hash(p), False)
    assert mp.from_sympy(p.to_sympy(), p.variables) == p
    assert (p - p).n_terms == 0
    assert (
        p.rename({v: v.name + "'" for v in p.variables}).to_array().tolist()
        == p.to_array().tolist()
    )


@pytest.mark.parametrize("shape", ["table", "diagram", "class", "terms"])
@given(p=strategies.polynomials())
def test_each_shape_of_a_flat_sum(shape, p):
    with pytest.MonkeyPatch.context() as patch:
        if shape != "table":
            patch.setattr(lifting, "_LARGEST_TABLE", 0)
        if shape in ("class", "terms"):
            patch.setattr(lifting, "_MOST_STATES", 0)
        if shape == "terms":
            patch.setattr(lifting, "_SPARSE", -math.inf)
        assert oracle.values(p.as_form("nested")) == oracle.values(p)


@given(nested | nested_floats)
def test_text_and_pickles_come_back(p):
    assert mp.parse(str(p), p.variables).as_form("nested").identical(p)
    reordered = [mp.Variable(v.name, v.states[::-1]) for v in p.variables]
    assert mp.parse(str(p), reordered) == p
    assert pickle.loads(pickle.dumps(p)).identical(p)
    assert p._repr_latex_().count("{") == p._repr_latex_().count("}")


@given(scopes, st.data())
def test_events_and_substitution(scope, data):
    a, b = (data.draw(events(scope, nested=True)).as_form("nested") for _ in "ab")
    a = data.draw(st.sampled_from([a, mp.parse(str(a), scope).as_form("nested"), 1 - a]))
    f, g = oracle.function(a), oracle.function(b)
    oracle.assert_function(~a | b, lambda at: max(1 - f(at), g(at)))
    oracle.assert_function(a & ~b, lambda at: f(at) * (1 - g(at)))
    p = data.draw(
        any_form([*x.variables, *y.variables, mp.Variable("A", list("abc"))], max_terms=3)
    )
    h, other = oracle.function(p), mp.Variable("other", list("cab"))
    found = p.substitute({"x": a, "y": b, "A": other})
    assert found.form == "nested"
    oracle.assert_function(found, lambda at: h({"x": f(at), "y": g(at), "A": at["other"]}))


@given(scopes, st.sampled_from([0, 1e-9, 1e-3, 0.5]), st.data())
def test_isclose_follows_its_formula(scope, rtol, data):
    p = data.draw(strategies.polynomials(scope, form="nested", max_terms=2))
    change = data.draw(any_form(scope, max_terms=2)) * data.draw(
        st.sampled_from([0, 1, 1e-2, 1e-9])
    )
    q = p.expand() + change
    a, b = oracle.values(p), oracle.values(q)
    gap, size = (
        sum((u - v) ** 2 for u, v in zip(a, b, strict=True)),
        max(sum(u * u for u in side) for side in (a, b)),
    )
    assert p.isclose(q, rtol=rtol) == (gap <= Fraction(rtol) ** 2 * size)


@given(nested, any_form(max_terms=2))
def test_symbols_flow_through_tables(p, q):
    r = (p * mp.product([1 + t * x * y, t - y * z], form="nested") + q).marginalize(y)
    expected = (p * (1 + 3 * x * y) * (3 - y * z) + q).marginalize(y)
    assert r.map_coefficients(lambda c: sympy.S(c).subs(t, 3)) == expected
    assert sympy.S(r.total()).subs(t, 3) == expected.total()


def test_what_it_is_made_of():
    p = chain(50)
    assert (p.form, p.n_terms, p.size, p.degree) == ("nested", 1, 49 * 4, 50)
    [(coefficient, tables)] = p.marginalize("x7").tables()
    assert (coefficient, len(tables)) == (1, 48)
    assert {axes: cells.tolist() for axes, cells in tables}["x6", "x8"] == [[2, 3], [3, 5]]
    assert len(repr(p)) < 200
    with pytest.raises(mp.ArgumentError, match=r"tables\(\).*as_form"):
        p.terms()
    assert ((1 + x * y).size, mp.product([1 + x, 1 + y]).size) == (4, 5)
    assert mp.product([chain(3), x]).form == "nested"


def test_a_mixture_is_one_term_and_gets_its_terms_back():
    d = random_model("factored", 40)
    one = d.as_form("nested")
    assert (type(one), one.n_terms, one == d) == (mp.Distribution, 1, True)
    assert one.as_form("factored").identical(d)
    assert one.isclose(d.map_coefficients(lambda c: c * (1 + 1e-10)))


def test_gates_keep_a_formula_small():
    xs = bits(120)
    either = reduce(
        operator.or_, (a.as_form("nested") & b for a, b in zip(xs[::2], xs[1::2], strict=True))
    )
    assert (either.n_terms, either.size < 2000) == (1, True)
    assert (~either).total() == 3**60
    assert either**1000 == either
    assert (
        chain(9)
        .substitute({"x5": ~either.rename({v: v.name + "'" for v in either.variables})})
        .size
        < 3000
    )


def test_floats_leave_no_range():
    assert Fraction(chain(2000, 1.0).total()) / chain(2000).total() == pytest.approx(1, rel=1e-12)
    tiny = mp.product([1e-200 * x + ~x, 1e-200 * x * y + ~x * ~y], form="nested")
    assert tiny.evaluate({"x": 1, "y": 1}) * 10**400 == pytest.approx(1)


def test_a_term_that_is_too_wide_names_its_clique():
    factors = [1 + a * b for a, b in combinations(bits(12), 2)]
    assert mp.product(factors, form="nested", max_size=4096).size == 4096
    with pytest.raises(mp.LimitError, match=r"4,096 cells.*12 variables.*'x1'.*max_size"):
        mp.product(factors, form="nested", max_size=4095)
    with pytest.raises(mp.LimitError, match="Keep them nested"):
        chain(60).expand()
    with pytest.raises(mp.LimitError, match="form='nested'"):
        sum(bits(3000)) ** 2


@pytest.mark.parametrize(
    "text",
    [
        "table(x: {1})",
        "table(x, x: {{1, 2}, {3, 4}})",
        "table(x, y: {{1, 2}, {3}})",
        "table(x: {1, y})",
        "table(#1: {1, 2})",
        "table((x, x): {1, 2})",
        "sum(#1: table(x: {1, 2}))",
        "sum(#1: table(#1: {1, 2})*table(#1, x: {{1, 2}}))",
    ],
)
def test_faults_in_a_text_are_named(text):
    with pytest.raises(mp.DataError, match="At character"):
        mp.parse(text)


def test_a_total_beyond_the_floats_is_quiet():
    x, y = mp.booleans("x y")
    total = mp.product([1e300 * (1 + x), 1e300 * (1 + x * y)], form="nested").total()
    assert total / 10**600 == pytest.approx(8)
