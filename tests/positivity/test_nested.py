"""Verdicts, optima and formulas of nested terms, against brute force."""

import operator
from fractions import Fraction
from functools import reduce
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pysat.solvers import Solver

import mlrpoly as mp
from mlrpoly import strategies
from mlrpoly.base import limits
from mlrpoly.positivity.terms import nested_steps as steps
from tests import oracle
from tests.support import bits, events, scopes


@st.composite
def polynomials(draw):
    """Tables with free hidden variables, or sums of gated events."""
    scope = draw(scopes)
    kind = draw(st.sampled_from(["exact", "float", "gates"]))
    if kind != "gates":
        return draw(strategies.polynomials(scope, form="nested", coefficients=kind))
    parts = st.tuples(events(scope, nested=True), strategies.polynomials(scope, max_terms=2))
    return sum(e.as_form("nested") * p for e, p in draw(st.lists(parts, min_size=1, max_size=3)))


@pytest.mark.parametrize("way", ["expansion", "gates", "branching"])
@given(p=polynomials(), shift=st.sampled_from([0, Fraction(1, 1000)]))
def test_optima_and_verdicts(way, p, shift):
    values, f = oracle.values(p), oracle.function(p)
    lifted = p.map_coefficients(Fraction) - min(values) - shift
    with pytest.MonkeyPatch.context() as patch:
        if way != "expansion":
            patch.setattr(steps, "_FEW_MONOMIALS", 0)
        if way == "branching":
            patch.setattr(limits, "PROOF_TERMS", 0)
        for found, expected in [(p.minimize(), min(values)), (p.maximize(), max(values))]:
            assert (found.value, f(found.assignment), found.proven) == (expected, expected, True)
        assert bool(lifted.check_positivity()) == (not shift)
        if way == "branching":
            return
        assert bool(lifted.check_positivity(method="sat")) == (not shift)
        encoding = lifted.to_cnf()
    with Solver(bootstrap_with=encoding.cnf) as solver:
        assert solver.solve() == bool(shift)
        assert not shift or lifted.evaluate(encoding.decode(solver.get_model())) < 0
    if not shift:
        rewritten = lifted.nonnegative_expansion()
        assert rewritten == lifted
        assert all(
            c > 0 and all(cells.min() >= 0 for _, cells in ts) for c, ts in rewritten.tables()
        )


@pytest.mark.slow
def test_a_long_chain_of_both_signs_by_elimination():
    p = mp.product([1 - 3 * a * b for a, b in pairwise(bits(300))], form="nested")
    assert (p.minimize().value, p.maximize().value) == (-(2**299), 2**298)
    assert (p + 2**299).check_positivity().step == "elimination"
    assert (p + 2**299 - 1).check_positivity().value == -1


def test_wide_gates_go_to_the_solver_as_constraints():
    xs = [bit.as_form("nested") for bit in bits(60)]
    pairs = reduce(operator.or_, (a & b for a, b in zip(xs[::2], xs[1::2], strict=True)))
    some = reduce(operator.or_, xs[::2])
    assert (some - pairs).check_positivity(method="sat").status == "nonnegative"
    assert (some - pairs).check_positivity().status == "nonnegative"
    assert (pairs - some).check_positivity(method="sat").value == -1


def test_out_of_time_nothing_is_guessed():
    xs = bits(80)
    free = mp.product([3 - 4 * a * b for a, b in pairwise(xs)], form="nested")
    p = free * free.rename({v: "h" + v.name for v in free.variables[1::2]}) - free
    p = p.marginalize([v for v in p.variables if v.name.startswith("h")])
    assert not p.minimize(timeout=0.2).proven
    assert p.check_positivity(timeout=0).status == "unknown"


def test_what_is_no_model_is_not_decoded():
    with pytest.raises(mp.ArgumentError, match="not a model"):
        mp.parse("1 - x - y").to_cnf().decode([-1, -2])
