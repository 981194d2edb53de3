import pickle
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.strategies import polynomials
from tests import oracle
from tests.support import bits, run_python, scopes

x, y = mp.booleans("x y")


@given(polynomials(), polynomials(max_terms=2))
def test_equality_is_equality_of_functions(p, change):
    same = mp.from_array(p.to_array(), p.variables)
    assert same == p
    assert hash(same) == hash(p)
    assert (same + change == p) == (not any(oracle.values(change)))


@pytest.mark.parametrize("number", [0, -1, 7, 2**61 - 1, -(2**80), 0.1, Fraction(-2, 3), 5e-324])
def test_a_constant_is_its_number(number):
    constant = number * x + number * ~x
    assert constant == number
    assert hash(constant) == hash(number)


def test_no_modulus_is_fixed():
    for factor in (2**61, 2**64 + 1, 2**127, 2**521):
        assert factor * x != x


def test_a_float_is_the_number_that_it_stores():
    assert 0.5 * x == x / 2
    assert 0.1 * x != x / 10
    assert x != float("nan")


def test_the_order_of_states_does_not_matter():
    forward, backward = (
        0.25 * mp.indicator(A, "u") + 0.75 * mp.indicator(A, "v")
        for A in (mp.Variable("A", ["u", "v"]), mp.Variable("A", ["v", "u"]))
    )
    assert forward == backward
    assert hash(forward) == hash(backward)
    assert (mp.product([forward]) + mp.product([backward])).expand().identical(2 * forward)


def test_clashing_variables_are_unequal():
    assert mp.indicator(mp.Variable("x", [0, 1, 2]), 1) != x


def test_identical_also_compares_scope_form_and_terms():
    assert (x + y).identical(y + x)
    for other in (x.over(y), mp.product([x]), x * y + x * ~y, 1):
        assert not x.identical(other)


def test_wide_factored_equality_does_not_expand():
    factors = [1 + bit for bit in bits(2000)]
    assert mp.product(factors) == mp.product(factors[::-1])
    assert mp.product(factors) != mp.product([*factors[1:], 2 + bits(1)[0]])


def test_a_pickle_is_found_in_a_set_in_another_process():
    p = 1 + x - 2 * x * y
    assert p in {p}  # so that its hash is cached
    code = "import pickle, sys, mlrpoly as mp\n"
    code += "print(pickle.load(sys.stdin.buffer) in {mp.parse('1 + x - 2*y*x')})"
    assert run_python(code, stdin=pickle.dumps(p), PYTHONHASHSEED="7").strip() == b"True"


@given(scopes, st.sampled_from([0, 1e-9, 1e-3, 0.1, 0.5, 1]), st.data())
def test_isclose_follows_its_formula(scope, rtol, data):
    p, change = (data.draw(polynomials(scope)) for _ in range(2))
    q = mp.from_array(p.to_array(), scope) + change * data.draw(st.sampled_from([0, 1, 1e-2, 1e-9]))
    a, b = oracle.values(p), oracle.values(q)
    gap = sum((u - v) ** 2 for u, v in zip(a, b, strict=True))
    size = max(sum(u * u for u in a), sum(v * v for v in b))
    assert p.isclose(q, rtol=rtol) == (gap <= Fraction(rtol) ** 2 * size)
