from fractions import Fraction
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import bits, random_polynomial

x, y = mp.booleans("x y")
polynomials = strategies.polynomials(max_terms=10) | strategies.polynomials(coefficients="float")


def assert_nonnegative_form(q):
    assert not q._terms.has_negative()
    for coefficient, factors in q.terms() if q.form != "nested" else ():
        weights = [w for f in factors.values() if isinstance(f, dict) for w in f.values()]
        assert min([coefficient, *weights]) > 0


@given(p=polynomials, lift=st.sampled_from([0, 0, 1]))
def test_the_rewrite_is_the_same_function(p, lift):
    p = p.map_coefficients(Fraction) - min(oracle.values(p)) + lift
    q = p.nonnegative_expansion()
    assert_nonnegative_form(q)
    assert q.variables == p.variables
    assert oracle.values(q) == oracle.values(p)


@given(polynomials)
def test_just_below_zero_it_raises_with_a_witness(p):
    p = p.map_coefficients(Fraction) - min(oracle.values(p)) - Fraction(1, 10**50)
    with pytest.raises(mp.NotADistributionError) as caught:
        p.nonnegative_expansion()
    assert oracle.function(p)(caught.value.witness) < 0


@pytest.mark.parametrize(
    ("text", "n_terms"),
    [
        ("1 - x1*x2", 2),
        ("(x - y)**2", 2),
        ("1 + x1 + x2 - x1*x3", 3),
        pytest.param("1 - " + "*".join(f"x{n}" for n in range(200)), 200, id="one long term"),
    ],
)
def test_few_terms(text, n_terms):
    q = mp.parse(text).nonnegative_expansion()
    assert_nonnegative_form(q)
    assert (q.n_terms, q) == (n_terms, mp.parse(text))


def test_a_chain_stays_linear():
    p = sum(1 - a * b for a, b in pairwise(bits(1000)))
    q = p.nonnegative_expansion()
    assert_nonnegative_form(q)
    assert q == p
    assert q.n_terms <= 2000


def test_floats_become_exact():
    p = 0.7 - 0.1 * x - 0.2 * x * y
    assert p.nonnegative_expansion() == p


@pytest.mark.parametrize("seed", range(3))
def test_a_tight_polynomial_of_many_terms(seed):
    p = random_polynomial(seed, 12, 40)
    p -= p.minimize().value
    assert_nonnegative_form(p.nonnegative_expansion())
    assert p.nonnegative_expansion() == p


def test_a_form_that_needs_exponentially_many_terms_is_refused():
    with pytest.raises(mp.LimitError, match="max_terms=1000"):
        ((sum(bits(40)) - 20) ** 2).nonnegative_expansion(max_terms=1000)


@given(strategies.polynomials(max_terms=12))
def test_simplify_keeps_the_function_and_adds_no_terms(p):
    q = p.simplify()
    assert oracle.table(q) == oracle.table(p)
    assert q.n_terms <= p.n_terms


def test_simplify_merges_the_states_of_one_variable():
    a, b, c = mp.indicators(mp.Variable("A", list("abc")))
    assert str((x * a + x * b + x * c).simplify()) == "x"
    assert (2 * a + 2 * b + 3 * c).simplify().n_terms == 2
    assert mp.from_array([[[1] * 2] * 2] * 2, bits(3)).simplify().terms() == [(1, {})]
