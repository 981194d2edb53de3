import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import (
    agrees,
    all_distributions,
    bits,
    conditions,
    theorem_1,
    weighed,
)

x, y = mp.booleans("x y")

pytestmark = pytest.mark.usefixtures("either_route")


@given(all_distributions, st.data())
def test_prob_and_log_prob(d, data):
    query, known = data.draw(conditions(d)), data.draw(conditions(d))
    cells = weighed(oracle.table(d), known)
    if not oracle.mass(cells):
        with pytest.raises(mp.ZeroProbabilityError):
            d.prob(query, given=known)
        return
    expected = oracle.mass(weighed(cells, query)) / Fraction(oracle.mass(cells))
    assert agrees(d, d.prob(query, given=known), expected)
    assert d.log_prob(query, given=known) == pytest.approx(oracle.log(expected), abs=1e-9)


@given(all_distributions, st.data())
def test_marginal_and_condition(d, data):
    known = data.draw(conditions(d))
    cells = weighed(oracle.table(d), known)
    if not (total := oracle.mass(cells)):
        with pytest.raises(mp.ZeroProbabilityError):
            d.condition(known)
        return
    conditioned = d.condition(known)
    kept = data.draw(st.permutations(conditioned.variables))[:2]
    for result in (conditioned, conditioned.marginal(*kept)):
        assert isinstance(result, mp.Distribution)
        assert isinstance(known, mp.Polynomial) or result.n_terms <= d.n_terms
        for at, value in oracle.table(result):
            assert agrees(d, value, oracle.mass(cells, at) / Fraction(total))
    assert list(conditioned.marginal(*kept).variables) == list(kept)


@given(strategies.distributions(negative=True), strategies.distributions())
def test_a_mixture_keeps_its_weights_across_scopes(first, second):
    mixed = mp.mixture([first, second], [Fraction(1, 4), Fraction(3, 4)])
    cells = len(oracle.table(mixed))
    f, g = oracle.function(first), oracle.function(second)
    shares = [Fraction(len(oracle.table(part)), 4 * cells) for part in (first, second)]
    oracle.assert_function(mixed, lambda at: shares[0] * f(at) + 3 * shares[1] * g(at))


def test_the_distribution_of_section_2():
    d = mp.parse("1 + x1 + x2 - x1*x3").normalize()
    assert d.prob({"x1": 1, "x2": 0, "x3": 1}) == Fraction(1, 14)
    assert d.prob({"x1": 0, "x2": 1, "x3": 1}) == Fraction(1, 7)
    assert d.report is None


@pytest.mark.parametrize("one", [1, 1.0])
def test_theorem_1_on_2000_variables(one):
    n, k, s = 2000, 1500, 500
    g = theorem_1(n, one)
    seen = {f"x{i}": int(i <= s) for i in range(1, k + 1)}
    expected = Fraction(2 * s + 2 + n - k - 1, 2 * (2 * s + n - k))
    assert g.total() == pytest.approx(1)
    assert g.prob({"x2000": 1}, given=seen) == (
        expected if type(one) is int else pytest.approx(expected)
    )
    assert g.condition(seen).prob({"x2000": 1}) == pytest.approx(expected)
    assert g.marginal("x7").prob({"x7": 1}) == pytest.approx(Fraction(n + 1, 2 * n))
    everything = dict.fromkeys(bits(n), 1)
    assert g.log_prob(everything) == pytest.approx(-1999 * math.log(2), abs=1e-9)
    assert float(g.prob(everything) * 2**1999) == pytest.approx(1)


def test_the_impossible():
    d = (x * y).normalize()
    assert (d.prob({"x": 0}), d.log_prob({"x": 0})) == (0, -math.inf)
    with pytest.raises(mp.ZeroProbabilityError, match="'x', 0"):
        d.prob({"y": 1}, given={"x": 0})


def test_a_state_is_a_label_and_never_a_position():
    d = mp.from_array([0.5, 0.3, 0.2], [mp.Variable("A", [2, 0, 1])]).normalize()
    assert d.prob({"A": 0}) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("states", "bounds", "inside"),
    [
        ([5, 1, 3], mp.Range(at_least=2), {5, 3}),
        ([5, 1, 3], mp.Range(above=1, below=5), {3}),
        ([5, 1, 3], mp.Range(at_most=0), set()),
        (["low", "mid", "high"], mp.Range(above="low"), {"mid", "high"}),
        (["low", "mid", "high"], mp.Range(at_least="low", below="high"), {"low", "mid"}),
    ],
)
def test_ranges(states, bounds, inside):
    d = mp.from_array([1, 2, 4], [mp.Variable("A", states)]).normalize()
    assert d.prob({"A": bounds}) == d.prob({"A": inside})


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda d: d.prob(x == 1), mp.NotAnEventError),
        (lambda d: d.prob(x + y), mp.NotAnEventError),
        (lambda d: d.prob(bits(1)[0]), mp.VariableError),
        (lambda d: d.prob({"x": {0: -1}}), mp.ArgumentError),
        (lambda d: d.prob("x"), mp.ArgumentError),
        (lambda d: d.prob({"x": 1, x: 0}), mp.VariableError),
        (lambda d: mp.mixture([d, d], [0.5, 0.6]), mp.NotADistributionError),
        (lambda d: mp.mixture([d, x], [0.5, 0.5]), mp.ArgumentError),
        (lambda d: (d - d).normalize(), mp.NotADistributionError),
        (lambda d: mp.Range(above=1, at_least=2), mp.ArgumentError),
    ],
)
def test_bad_calls(call, error):
    with pytest.raises(error):
        call((1 + x * y).normalize())
