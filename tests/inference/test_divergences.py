"""Divergences, and entropy from the structure."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import bits, forms

SCOPE = [mp.Variable("x"), mp.Variable("A", ["a", "b", "c"])]
options = st.fixed_dictionaries(
    {
        "form": forms,
        "coefficients": st.sampled_from(["exact", "float"]),
        "full_support": st.booleans(),
    }
)


def chain(count, weight):
    links = [1 + weight * a * b + a for a, b in pairwise(bits(count))]
    return mp.product(links, form="nested").normalize()


@given(
    options.flatmap(lambda drawn: strategies.distributions(SCOPE, **drawn)),
    options.flatmap(lambda drawn: strategies.distributions(SCOPE[::-1], **drawn)),
    st.sampled_from([[], ["x"], ["A"]]),
)
def test_divergences(d, other, names):
    first, second = oracle.table(d), oracle.table(other)
    cases = list(oracle.assignments([v for v in SCOPE if v.name in names or not names]))
    pairs = [(oracle.mass(first, case), oracle.mass(second, case)) for case in cases]
    divergence = sum(p * (oracle.log(p) - oracle.log(q)) for p, q in pairs if p)
    assert d.kl_divergence(other, *names) == pytest.approx(divergence, abs=1e-9)
    distance = sum(abs(p - q) for p, q in pairs) / 2
    assert d.total_variation(other, *names) == pytest.approx(distance, abs=1e-12)


@pytest.mark.parametrize("weight", [3, 0.5, -2])
def test_the_structure_agrees_with_the_table(weight):
    d, other = chain(14, weight), chain(14, 1)
    p, q = (side.to_array().astype(float).ravel() for side in (d, other))
    p, q = p[p > 0], q[p > 0]
    assert d.entropy() == pytest.approx(-p @ np.log(p))
    assert d.kl_divergence(other) == pytest.approx(p @ np.log(p / q))
    assert (other.kl_divergence(d) == math.inf) == (weight == -2)


def test_beyond_the_limit_on_cells():
    coins, fair = (mp.product([1 + k * bit for bit in bits(25)]).normalize() for k in (2, 0))
    each = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert coins.entropy() == pytest.approx(25 * each)
    assert coins.kl_divergence(fair) == pytest.approx(25 * (math.log(2) - each))
    d = chain(60, 3)
    steps = sum(d.entropy(b, given=[a]) for a, b in pairwise(d.variables))
    assert d.entropy() == pytest.approx(d.entropy(d.variables[0]) + steps)
    assert coins.total_variation(fair, coins.variables[0]) == Fraction(1, 4)
    for refused in (lambda: coins.total_variation(fair), mp.mixture([coins, fair]).entropy):
        with pytest.raises(mp.LimitError, match="fewer variables"):
            refused()


def test_wide_sides_need_no_table_in_exact_numbers():
    d = chain(60, 1)
    assert not d.independent(d.variables[:10], d.variables[50:], timeout=30)
    assert d.independent(d.variables[:10], d.variables[50:], given={d.variables[30]: 1})


def test_refusals():
    first, second = (bit.normalize() for bit in bits(2))
    with pytest.raises(mp.VariableError, match="Only one"):
        first.kl_divergence(second)
    with pytest.raises(mp.ArgumentError, match="normalize"):
        first.total_variation(first + 0)
