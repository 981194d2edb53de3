"""The invariants of circuits hold for what the compilers make, and their check can fail."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mlrpoly import strategies
from mlrpoly.circuits.circuit import PRODUCTS, Circuit, Layer
from tests.support import scopes

OWNERS = np.array([0, 0, 1, 1])


def nodes(*numbers):
    return np.array(numbers, np.int32)


@pytest.mark.parametrize("form", ["expanded", "nested"])
@given(st.data())
def test_a_compiled_circuit_has_them(form, data):
    d = data.draw(strategies.distributions(scopes, form=form))
    assume(not d._terms.has_negative())
    scorer = d.compile("numpy")._engine.scorer
    scorer.sampler.circuit.check(scorer.owners)


@pytest.mark.parametrize(
    ("invariant", "build"),
    [
        ("ordered", lambda c: c.add(Layer(PRODUCTS, 1, nodes(0), nodes(6)))),
        ("decomposable", lambda c: c.products(nodes(0), nodes(1))),
        ("smooth", lambda c: c.sums(nodes(2), np.zeros(2), nodes(0, 1), nodes(2, c.one))),
        ("smooth", lambda c: c.matrix(np.zeros((2, 2)), nodes(0, 2))),
    ],
)
def test_a_broken_one_is_named(invariant, build):
    build(circuit := Circuit(len(OWNERS)))
    with pytest.raises(AssertionError, match=invariant):
        circuit.check(OWNERS)
