"""Comparisons and gates, against brute force."""

import math
import operator
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import any_form, bits, forms

events = forms.flatmap(lambda form: strategies.events(SCOPE, max_leaves=3, form=form))
SCOPE = [mp.Variable("x"), mp.Variable("A", ["a", "b", "c"]), mp.Variable("flag", [True, False])]
x, y, z = mp.booleans("x y z")
DICE = [mp.Variable(f"die{number}", range(1, 7)) for number in range(2)]
TOTAL = sum(map(mp.value, DICE))


def assert_event(event, truth):
    assert event.form == "nested"
    assert event.to_array().ravel().tolist() == list(
        map(truth, oracle.assignments(event.variables))
    )


@given(
    any_form(SCOPE, max_terms=3) | any_form(SCOPE, max_terms=3, coefficients="float"),
    any_form(SCOPE, max_terms=2),
    st.sampled_from(["eq", "ne", "lt", "le", "gt", "ge"]),
)
def test_comparisons(p, q, name):
    left, right, relation = oracle.function(p), oracle.function(q), getattr(operator, name)
    assert_event(getattr(p, name)(q), lambda point: relation(left(point), right(point)))


@given(st.lists(events, max_size=4), st.integers(-1, 5))
def test_gates(parts, k):
    functions = list(map(oracle.function, parts))

    def count(point):
        return sum(function(point) for function in functions)

    assert_event(mp.any_of(parts), lambda point: count(point) > 0)
    assert_event(mp.all_of(iter(parts)), lambda point: count(point) == len(parts))
    assert_event(mp.at_least(k, parts), lambda point: count(point) >= k)
    if len(parts) == 2:
        assert_event(parts[0] ^ parts[1], lambda point: count(point) == 1)


@given(strategies.variables(), strategies.variables())
def test_same(first, second):
    assert_event(mp.same(first, second), lambda point: point[first.name] == point[second.name])


def test_value():
    assert mp.value(mp.Variable("n", [2, -1, 0.5])).to_array().tolist() == [2, -1, 0.5]
    assert mp.value(mp.Variable("flag", [True, False])).to_array().tolist() == [1, 0]
    assert TOTAL.eq(7).normalize().prob({"die0": 1}) == Fraction(1, 6)
    with pytest.raises(mp.VariableError, match="not all finite numbers"):
        mp.value(SCOPE[1])
    with pytest.raises(mp.VariableError, match="means of the bins"):
        mp.value(mp.Variable("wage", edges=[1.0]))


def test_a_bin_counts_as_its_mean_also_after_saving(tmp_path):
    wages = np.random.default_rng(0).lognormal(size=500)
    mp.learn(pd.DataFrame({"wage": wages}), bins=4).save(tmp_path / "d.mlr")
    [wage] = mp.load(tmp_path / "d.mlr").variables
    means = pd.Series(wages).groupby(np.searchsorted(wage.edges, wages)).mean()
    assert mp.value(wage).to_array() == pytest.approx(means.to_numpy())


def test_sizes_are_polynomial():
    many = bits(200)
    assert mp.any_of(a & b for a, b in zip(many[::2], many[1::2], strict=True)).size < 2500
    majority = mp.at_least(40, many[:80])
    assert majority.size < 200_000
    assert majority.total() == sum(math.comb(80, k) for k in range(40, 81))


@pytest.mark.parametrize(
    ("event", "text"),
    [
        (TOTAL.eq(7), "(value(die0) + value(die1) == 7)"),
        (mp.value(DICE[0]).lt(x - 2 * mp.value(DICE[1])), "(value(die0) < -2*value(die1) + x)"),
        (~mp.same(*DICE) & x, "all_of(~same(die0, die1), x)"),
        (x ^ y ^ ~z, "xor(x, y, ~z)"),
        (mp.same(x, y) | z, "any_of((x == y), z)"),
        (
            mp.at_least(2, [x, y & z, TOTAL.ge(3)]),
            "at_least(2, x, y*z, (value(die0) + value(die1) >= 3))",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_events_print_as_formulas_that_parse(event, text):
    assert str(event) == repr(event) == text
    assert mp.parse(text, DICE) == event == pickle.loads(pickle.dumps(event))


@given(strategies.events())
def test_any_event_parses_back(event):
    for made in (event ^ 1, ~mp.at_least(1, [event]), (2 * event).gt(1)):
        assert mp.parse(str(made), made.variables) == made


def test_a_deep_formula_still_parses():
    event = x ^ y
    for bit in bits(60):
        event = ~event & bit
    assert mp.parse(f"{event:full}") == event
    assert len(repr(mp.any_of(bits(500)))) < 250


@given(
    st.recursive(
        st.sampled_from(
            [*sympy.symbols("x y z"), sympy.true, sympy.Symbol("x") + sympy.Symbol("y") >= 2]
        ),
        lambda inner: (
            st.builds(sympy.Not, inner)
            | st.builds(sympy.ITE, inner, inner, inner)
            | st.one_of(
                st.builds(gate, inner, inner)
                for gate in (
                    sympy.And,
                    sympy.Or,
                    sympy.Xor,
                    sympy.Nand,
                    sympy.Implies,
                    sympy.Equivalent,
                )
            )
        ),
        max_leaves=5,
    )
)
def test_from_sympy_reads_logic(formula):
    event = mp.from_sympy(formula, ["x", "y", "z"])
    for point in oracle.assignments(event.variables):
        numbers = {sympy.Symbol(name): sympy.Integer(state) for name, state in point.items()}
        truths = {symbol: sympy.true if n else sympy.false for symbol, n in numbers.items()}
        truths |= {test: test.xreplace(numbers) for test in formula.atoms(sympy.Rel)}
        assert event.evaluate(point) == bool(formula.xreplace(truths))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: x ^ 2, mp.NotAnEventError, "a power is"),
        (lambda: mp.any_of(x), mp.ArgumentError, "list of events"),
        (lambda: mp.all_of([x + y]), mp.NotAnEventError, "not an event"),
        (lambda: mp.at_least([x, y], 1), mp.ArgumentError, "come second"),
        (lambda: x.ge(mp.parameter("t")), mp.ArgumentError, "substitute"),
        (lambda: mp.parse("value(die)"), mp.DataError, "declared"),
        (lambda: mp.from_sympy(sympy.Or(*sympy.symbols("x q")), ["x"]), mp.ArgumentError, "among"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
