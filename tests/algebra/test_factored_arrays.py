"""The arrays of the factored form, against sums over its terms in Fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.algebra.flat import factored, term_arrays

SIZES = {"a": 2, "b": 3, "c": 1, "d": 2}
CASES = [
    dict(zip(SIZES, case, strict=True)) for case in itertools.product(*map(range, SIZES.values()))
]
NUMBERS = {
    "whole": [0, 1, 2, -1, 2**63, -(2**63)],
    "fractions": [0, 1, Fraction(1, 3), Fraction(-2, 3)],
    "floats": [0.0, -0.0, 1.0, 0.5, -2.0],
    "mixed": [0, 1, 1.0, 0.5, Fraction(1, 2)],
}


def drawn(data, kind):
    """A polynomial whose variables and states come in any order, and its exact values."""
    number = st.sampled_from(NUMBERS[kind])
    forms = {n: st.fixed_dictionaries(dict.fromkeys(range(k), number)) for n, k in SIZES.items()}
    terms = data.draw(
        st.lists(st.tuples(number, st.fixed_dictionaries({}, optional=forms)), max_size=5)
    )
    names = data.draw(st.permutations(list(SIZES)))
    variables = [mp.Variable(n, data.draw(st.permutations(range(SIZES[n])))) for n in names]
    values = [
        sum(
            Fraction(c) * math.prod(Fraction(f[case[n]]) for n, f in own.items())
            for c, own in terms
        )
        for case in CASES
    ]
    return mp.Polynomial.from_terms(terms, variables=variables).as_form("factored"), values


@pytest.mark.parametrize("kind", NUMBERS)
@given(st.data(), st.booleans())
def test_sums_and_products_hold_when_all_hashes_collide_and_in_any_blocks(kind, data, is_hard):
    with pytest.MonkeyPatch.context() as patch:
        if is_hard:
            patch.setattr(term_arrays, "_FEW_ENTRIES", 0)
            patch.setattr(term_arrays, "_random_numbers", lambda bits: np.zeros(2**bits, np.int64))
            patch.setattr(factored, "_BLOCK_CELLS", 1)
        (p, first), (q, second) = drawn(data, kind), drawn(data, kind)
        total, product = p + q, p * q
        assert (total - q - p).n_terms == 0
        assert (p * p).identical(p * (p + 0))
        assert product.expand() == product
        assert total.identical(q + p)
        assert (p == q) == (first == second)
        for case, one, other in zip(CASES, first, second, strict=True):
            assert (total.evaluate(case), product.evaluate(case)) == (one + other, one * other)
        assert product.marginalize("b").total() == sum(
            map(math.prod, zip(first, second, strict=True))
        )


def test_weights_leave_the_range_of_floats_and_come_back():
    x = mp.Variable("x", range(2))
    tiny, huge = (
        mp.Polynomial.from_terms([(1.0, {"x": {0: w, 1: 2 * w}})], variables=[x])
        for w in (2.0**-700, 2.0**700)
    )
    assert (tiny * tiny).total() == Fraction(5, 2**1400)
    assert (huge * huge).total() == 5 * 2**1400
    assert (tiny * tiny * huge * huge).total() == 17.0


def test_weights_that_cancel_are_added_with_one_rounding():
    weights = dict(enumerate([1e30, 1.0, -1e30]))
    p = mp.Polynomial.from_terms([(1.0, {"x": weights})], variables=[mp.Variable("x", range(3))])
    assert p.total() == 1.0


def test_mixtures_that_differ_only_by_rounding_at_one_point_are_still_equal():
    x = mp.Variable("x", range(2))
    whole, parts = (
        mp.Polynomial.from_terms([(1.0, {"x": {0: w, 1: 3 * w}}) for w in weights], variables=[x])
        for weights in ([0.75], [0.25, 0.5])
    )
    assert whole == parts
    assert whole != 2 * parts
