"""Each step of the checker alone, against brute force."""

from contextlib import suppress
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mlrpoly import strategies
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.semirings import Bounds
from mlrpoly.base.deadline import NEVER
from mlrpoly.positivity.optimization import elimination, minibuckets, search
from mlrpoly.positivity.optimization.annealing import anneal
from mlrpoly.positivity.optimization.branching import Branching
from mlrpoly.positivity.optimization.halves import Halves
from mlrpoly.positivity.optimization.objective import Found, Goal
from mlrpoly.positivity.optimization.symmetry import minimize_by_counts
from mlrpoly.positivity.terms.cases import holds_by_cases
from mlrpoly.positivity.terms.intervals import Intervals
from mlrpoly.positivity.terms.steps import integer_objective
from tests import oracle
from tests.support import bits, events, random_polynomial, scopes

dense = st.builds(
    random_polynomial,
    seed=st.integers(0, 10**6),
    count=st.integers(3, 5),
    n_terms=st.integers(1, 25),
    states=st.sampled_from([2, 2, 3]),
    size=st.sampled_from([3, 100, 2**53, 2**1100]),
)
polynomials = (dense | strategies.polynomials(form="expanded", max_terms=10)).filter(
    lambda p: p.degree
)


def problem(p):
    """The objective, and their minimum by brute force."""
    objective, denominator = integer_objective(p._terms, NEVER)
    return objective, int(min(oracle.values(p)) * denominator)


def points(objective):
    return (dict(enumerate(codes)) for codes in product(*map(range, objective.scope.sizes)))


def assert_decides(objective, minimum, step):
    """A step finds nothing below the minimum, finds the minimum itself, and can minimise."""
    for below, expected in ((minimum, None), (minimum + 1, minimum), (None, minimum)):
        goal = Goal(objective, below)
        with suppress(Found):
            step(search.Search(goal))
        assert (None if goal.best is None else objective.value(goal.best)) == expected


@given(polynomials)
def test_elimination(p):
    objective, minimum = problem(p)
    order = elimination.find_order(objective, 10**9)
    assert objective.value(elimination.eliminate(objective, order)) == minimum


@given(polynomials)
def test_dominance_keeps_the_minimum(p):
    objective, minimum = problem(p)
    assert min(map(objective.fixed(objective.dominant()).value, points(objective))) == minimum


@given(polynomials)
def test_components_are_minimised_apart(p):
    objective, minimum = problem(p)
    parts = [min(map(part.value, points(objective))) for part in objective.components()]
    assert objective.constant + sum(parts) == minimum


@given(polynomials, st.integers(-3, 3), st.integers(0, 5))
def test_symmetry(p, weight, center):
    objective, minimum = problem(p + weight * (sum(bits(3, "s")) - center) ** 3)
    if objective.terms:
        assert objective.value(minimize_by_counts(objective)) == minimum


@given(polynomials)
def test_local_search_never_ends_worse_than_it_began(p):
    objective, _ = problem(p)
    assert objective.value(anneal(objective, 5)) <= objective.value({})


nonlinear = polynomials.filter(lambda p: p.degree > 1 and all(v.states[1:] for v in p.variables))


@given(nonlinear, st.integers(0, 99), st.integers(0, 3))
def test_the_bounds_are_sound_for_any_messages_and_nodes(p, seed, sweeps):
    objective, _ = problem(p)
    relaxation, rng = (
        Branching(objective, Goal(objective), {}).relaxation,
        np.random.default_rng(seed),
    )
    cells = [objective.scope.locate(literal) for literal in relaxation.literals]
    holds = np.array([[x[v] == code for x in points(objective)] for v, code in cells])
    values = [relaxation.scaled(objective.value(x) - objective.constant) for x in points(objective)]
    is_barred = (rng.random(len(cells)) < 0.3) & ~holds[:, rng.integers(len(values))]
    messages = rng.normal(0, 2.0**40, (len(relaxation.entries.literals), 1))
    floors, excess, _ = relaxation.raised(np.where(is_barred, np.inf, 0)[:, None], messages, sweeps)
    for value, own in zip(values, holds.T, strict=True):
        assert (own & is_barred).any() or floors[0] + max(0, excess[own].max()) <= value


@given(nonlinear, st.booleans())
def test_branching(p, by_simplex):
    objective, minimum = problem(p)

    def step(run):
        start = Branching(objective, run.goal, {})
        if by_simplex:
            start.by_simplex()
            assert start.relaxation.unscaled(int(start.floor)) + objective.constant <= minimum
        list(start.search())

    assert_decides(objective, minimum, step)


@pytest.mark.slow
def test_branching_tells_apart_weights_that_round_to_the_same():
    for seed in range(20):
        large, small = (random_polynomial(seed + n, 5, 12, states=3, size=3) for n in (0, 99))
        objective, minimum = problem(2**80 * large + small)
        assert_decides(
            objective, minimum, lambda s: list(Branching(s.goal.objective, s.goal, {}).search())
        )


@given(polynomials)
def test_the_sat_solver(p):
    assert_decides(*problem(p), lambda s: s.run(shortcuts=False))


@pytest.mark.parametrize("work", [0, 10**9])
@given(p=polynomials)
def test_the_search_without_elimination_and_symmetry(work, p):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elimination, "find_order", lambda *_: None)
        patch.setattr(search, "minimize_by_counts", lambda _: None)
        patch.setattr(search, "anneal", lambda objective, *_: dict.fromkeys(objective.used, 0))
        patch.setattr(search, "_FIRST_STEPS", work)
        patch.setattr(search, "_FIRST_TURN", work)
        patch.setattr(search, "_MOST_ENUMERATED", 0)
        assert_decides(*problem(p), lambda s: s.run())


@given(strategies.polynomials(form="factored"))
def test_intervals(p):
    intervals, minimum = Intervals(p._terms, NEVER), min(oracle.values(p))
    assert p._terms.fold(Bounds(NEVER))[0] <= minimum
    assert not list(intervals.improving(minimum))
    *_, best = intervals.improving(minimum + Fraction(1, 1000))
    assert p._terms.value_at(best) == minimum


@pytest.mark.parametrize("seed", range(3))
def test_the_steps_together_agree_with_a_dense_table(seed):
    p = random_polynomial(seed, 21, 250)
    minimum = int(p.map_coefficients(float).to_array().min())
    assert p.minimize().value == minimum
    assert (p - minimum).check_positivity()
    assert (p - minimum - 1).check_positivity().value == -1


@given(scopes, st.data())
def test_a_proof_by_cases_is_sound_and_finds_a_model_times_an_event(scope, data):
    p, event = data.draw(strategies.polynomials(scope)), data.draw(events(scope))
    lifted = p - min(oracle.values(p)) - data.draw(st.sampled_from([0, Fraction(1, 99)]))
    assert not holds_by_cases(as_factored(lifted._terms), NEVER) or min(oracle.values(lifted)) >= 0
    both = data.draw(strategies.polynomials(scope, negative=False)) * event
    assert holds_by_cases(as_factored(both._terms), NEVER)


@given(polynomials)
def test_enumeration_by_halves(p):
    objective, minimum = problem(p)
    if (halves := Halves(objective)).work is None:
        assert sum(map(abs, objective.terms.values())) > 2**53
    else:
        assert objective.value(halves.minimum()) == minimum


@pytest.mark.parametrize("size", [100, 2**40])
def test_enumeration_over_many_blocks(size):
    p = random_polynomial(seed=1, count=21, n_terms=300, states=2, size=size)
    objective, _ = integer_objective(p._terms, NEVER)
    order = elimination.find_order(objective, 2**26)
    assert objective.value(Halves(objective).minimum()) == objective.value(
        elimination.eliminate(objective, order)
    )


@given(nonlinear, st.sampled_from([2, 4, 16]), st.sampled_from([1, 10**6]))
def test_mini_buckets(p, cells, nodes):
    objective, minimum = problem(p)
    assume(minibuckets.applies(objective))

    def step(run):
        start = Branching(objective, run.goal, {})
        start.at_root()
        bounds = minibuckets.MiniBuckets(start, cells)
        assert start.floor <= bounds.floor <= start.relaxation.scaled(minimum - objective.constant)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(minibuckets, "_NODES_PER_TRY", nodes)
            list(bounds.search())

    assert_decides(objective, minimum, step)
