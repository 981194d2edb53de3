import functools
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.strategies import polynomials
from tests import oracle
from tests.support import bits, events, scopes

x, y, z = mp.booleans("x y z")
color = mp.Variable("color", ["red", "green", "blue"])
red, green, blue = mp.indicators(color)


@given(scopes, st.data())
def test_connectives_match_brute_force(scope, data):
    a, b = (data.draw(events(scope)) for _ in range(2))
    f, g = oracle.function(a), oracle.function(b)
    oracle.assert_function(~a, lambda at: not f(at))
    oracle.assert_function(a & b, lambda at: f(at) and g(at))
    oracle.assert_function(a | b, lambda at: f(at) or g(at))
    assert set((a | b).variables) == {*a.variables, *b.variables}


@given(polynomials(max_terms=3))
def test_only_zero_one_functions_are_events(p):
    if set(oracle.values(p)) <= {0, 1}:
        assert ~p == 1 - p
    else:
        with pytest.raises(mp.NotAnEventError):
            x | p


def test_small_events_have_few_expanded_terms():
    assert (~x).terms() == [(1, {"x": 0})]
    assert (~red).identical(green + blue)
    assert (red | green).identical(red + green)
    assert (red | x).identical(x + red * ~x)


@pytest.mark.parametrize("states", [2, 5])
def test_an_or_of_n_indicators_has_n_terms(states):
    parts = [mp.indicator(mp.Variable(f"v{n}", range(states)), 1) for n in range(60)]
    left = functools.reduce(operator.or_, parts)
    right = functools.reduce(lambda a, b: b | a, parts)
    halves = functools.reduce(operator.or_, parts[:30]) | functools.reduce(operator.or_, parts[30:])
    for event in (left, right, halves):
        assert event.n_terms <= 60
        assert event.total() == states**60 - (states - 1) ** 60
        assert states > 2 or event.form == "expanded"


def test_a_comparison_is_not_mistaken_for_an_event():
    with pytest.raises(mp.NotAnEventError, match="truth value"):
        (x == 1) & y


@given(polynomials([x, y, color]), st.data())
def test_substitution_is_simultaneous(p, data):
    options = events([v for b in (x, y, z) for v in b.variables] + [color]) | st.sampled_from(
        [0, 1]
    )
    values = data.draw(
        st.fixed_dictionaries(
            {}, optional={"x": options, "y": options, "color": st.sampled_from(color.states)}
        )
    )
    images = {n: oracle.function(v) for n, v in values.items() if isinstance(v, mp.Polynomial)}
    result, f = p.substitute(values), oracle.function(p)
    oracle.assert_function(
        result, lambda at: f(at | values | {n: g(at) for n, g in images.items()})
    )
    added = {variable.name for name in images for variable in values[name].variables}
    assert {v.name for v in result.variables} == {"x", "y", "color"} - set(values) | added


@given(polynomials([x, y, color]))
def test_rename(p):
    f = oracle.function(p)
    renamed = p.rename({"x": "y", y: "x", color: "hue"})
    oracle.assert_function(renamed, lambda at: f({"x": at["y"], "y": at["x"], "color": at["hue"]}))


def test_a_variable_replaces_another_with_the_same_states():
    hue = mp.Variable("hue", ["blue", "red", "green"])
    assert (red + 2 * mp.indicator(hue, "red")).substitute({hue: color}).identical(3 * red)


def test_swapping_variables_keeps_a_product_whole():
    many = bits(50)
    p = mp.product([number + bit for number, bit in enumerate(many, 1)])
    assert p.substitute(dict(zip(many, many[::-1], strict=True))).n_terms == 1


def test_bad_substitutions():
    with pytest.raises(mp.NotAnEventError):
        x.substitute({"x": y + z})
    with pytest.raises(mp.VariableError, match="Only a Boolean"):
        red.substitute({"color": x})
    with pytest.raises(mp.VariableError, match="two variables"):
        (x + y).rename({"x": "y"})
