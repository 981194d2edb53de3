"""Every kind of factor under every kind of plan, in every kind of number, against brute force."""

import math
import pickle
from fractions import Fraction
from functools import cache, partial
from itertools import combinations, product

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.base.deadline import NEVER
from mlrpoly.networks.compilers import diagrams, problem, race
from mlrpoly.networks.compilers.search import BranchingRule, SearchCompiler
from mlrpoly.networks.plans import planning
from mlrpoly.networks.plans.dense import DensePlan
from mlrpoly.networks.plans.junction import best_tree
from mlrpoly.networks.tables import Conditional
from tests import oracle

PLANS = ["dense", "sparse", "by counts", "by order", "in turns", "diagram"]
t = sympy.Symbol("t", positive=True)
randoms = st.integers(0, 2**32).map(np.random.default_rng)
quick = settings(max_examples=settings().max_examples // 3)


def force(patch, kind, *, numba=False):
    """Make every plan of this kind, and check the invariants of each circuit."""

    def best_plan(factors, sizes, _):
        tree = best_tree([factor.axes for factor in factors], sizes, None)
        if kind == "dense" or not factors:
            return DensePlan(tree, factors)

        def candidates(planner):
            attempt = partial(planner.by_sparse_pass, tree) if kind == "sparse" else planner.by_race
            return [planning.Candidate(0, attempt)]

        plan = planning.best_plan(factors, sizes, None, candidates)
        spans = plan.leaves.spans
        plan.circuit.check(np.repeat(list(spans), [sizes[axis] for axis in spans]).astype(int))
        return plan

    def one_compiler(given, rules, _, deadline, tick, __):
        if kind == "diagram" and diagrams.suits(given):
            compiler = diagrams.Diagram(given, None, deadline, tick)
        else:
            chosen = {"by counts": rules[:1], "by order": rules[1:2]}.get(kind, rules[:2])
            compiler = SearchCompiler(given, chosen, None, deadline, tick)
        effort = 2 if kind in ("in turns", "diagram") else 2**40
        while not compiler.take_turn(effort):
            effort += effort // 2
        return compiler.circuit()

    patch.setattr("mlrpoly.networks.network.best_plan", best_plan)
    patch.setattr("mlrpoly.networks.summing.known_tree", lambda _: None)
    patch.setattr(planning, "race", one_compiler)
    patch.setattr(problem, "numba_repays", lambda *_: numba)


def formula(rng, variables, depth):
    """An event of gates, and the same as a plain function. Its parts may be shared."""
    made = []
    for variable in variables:
        state = variable.states[rng.integers(len(variable.states))]
        made.append(
            (mp.indicator(variable, state), lambda at, v=variable, s=state: at[v.name] == s)
        )
    for _ in range(depth):
        chosen = [made[n] for n in rng.integers(len(made), size=rng.integers(2, 5))]
        events, tests = zip(*chosen, strict=True)
        gate, holds = [
            (mp.any_of(events), lambda n, k: n > 0),
            (mp.all_of(events), lambda n, k: n == k),
            (~mp.all_of(events), lambda n, k: n < k),
            (mp.at_least(2, events), lambda n, k: n >= 2),
            (sum(events).eq(1), lambda n, k: n == 1),
        ][rng.integers(5)]
        made.append((gate, lambda at, h=holds, ts=tests: h(sum(f(at) for f in ts), len(ts))))
    first, second = made[-1], made[-2]
    return first[0] ^ second[0], lambda at: int(first[1](at) != second[1](at))


def term(rng, kind, numbers, *, signed=False, hide=True):
    """A product of gates, conditionals and tables, and its value at each assignment."""
    sizes = [2] * 5 if kind == "diagram" else rng.integers(2, 4, size=4)
    variables = [mp.Variable(f"v{n}", range(size)) for n, size in enumerate(sizes)]
    convert = {"exact": Fraction, "float": float, "symbolic": Fraction}[numbers]
    event, test = formula(rng, variables, 4)
    factors, tests = [event], [test]
    for number in range(3):
        count = 1 if kind == "diagram" else rng.integers(1, 4)
        own = [variables[n] for n in rng.permutation(len(variables))[:count]]
        cells = rng.integers(-2 * (signed and number > 0), 4, [len(v.states) for v in own])
        cells = cells.astype(object) * Fraction(1)
        if number == 0:
            cells[..., 0] += 1
            cells /= cells.sum(axis=-1, keepdims=True)
        cells = np.vectorize(convert, otypes=[object])(cells)
        if numbers == "symbolic" and number == 1:
            cells.flat[0] = t + 1
        if number == 0:
            factors.append(mp.conditional(own[-1], cells.tolist(), own[:-1]))
        else:
            factors.append(mp.from_array(cells, own))
        tests.append(lambda at, c=cells, own=own: c[tuple(at[v.name] for v in own)])
    hidden = variables[: rng.integers(2) * hide]
    p = math.prod(factors).over(variables).marginalize(hidden)
    cells = [
        (at, sum(math.prod(f(at | rest) for f in tests) for rest in oracle.assignments(hidden)))
        for at in oracle.assignments(p.variables)
    ]
    return p, cells


def agree(found, expected, numbers):
    if numbers == "float":
        return found == pytest.approx(float(expected), rel=1e-9, abs=1e-12)
    return sympy.expand(found - expected) == 0 if numbers == "symbolic" else found == expected


@pytest.mark.parametrize("numbers", ["exact", "float", "symbolic"])
@pytest.mark.parametrize("kind", PLANS)
@quick
@given(rng=randoms)
def test_totals_gradients_and_equality(kind, numbers, rng):
    with pytest.MonkeyPatch.context() as patch:
        force(patch, kind)
        p, cells = term(rng, kind, numbers, signed=True)
        assert agree(p.total(), sum(value for _, value in cells), numbers)
        at, value = cells[rng.integers(len(cells))]
        assert agree(p.evaluate(at), value, numbers)

        counts = {
            v.name: rng.integers(3, size=len(v.states)) + np.eye(len(v.states), dtype=int)[0]
            for v in p.variables
        }
        chances = {
            n: dict(enumerate(Fraction(int(c), int(row.sum())) for c in row))
            for n, row in counts.items()
        }

        def mean(**fixed):
            return sum(v * oracle.agreement(chances | fixed, at) for at, v in cells)

        assert agree(p.extension(chances), mean(), numbers)
        for name, found in p.gradient(chances).items():
            given_state = [mean(**{name: state}) for state in chances[name]]
            if len(given_state) == 2:
                assert agree(found, given_state[1] - given_state[0], numbers)
            else:
                assert all(agree(found[s], v, numbers) for s, v in enumerate(given_state))

        flat = mp.Polynomial.from_terms([(value, at) for at, value in cells], p.variables)
        if numbers == "float":
            assert p.to_array().astype(float) == pytest.approx(flat.to_array().astype(float))
        else:
            assert (p == flat, p + 1 == flat) == (True, False)


@pytest.mark.parametrize("numbers", ["exact", "float"])
@pytest.mark.parametrize("kind", PLANS)
@quick
@given(rng=randoms)
def test_optima(kind, numbers, rng):
    with pytest.MonkeyPatch.context() as patch:
        force(patch, kind)
        patch.setattr(
            "mlrpoly.positivity.terms.nested_steps.NestedSteps.prefers_branching", lambda _: True
        )
        p, cells = term(rng, kind, numbers, signed=bool(rng.integers(2)))
        for found, best in [(p.minimize(), min), (p.maximize(), max)]:
            assert found.proven
            assert agree(found.value, best(value for _, value in cells), numbers)


@pytest.mark.parametrize("numbers", ["exact", "float"])
@pytest.mark.parametrize("kind", PLANS)
@quick
@given(rng=randoms)
def test_posteriors_samples_and_the_evaluator(kind, numbers, rng):
    with pytest.MonkeyPatch.context() as patch:
        force(patch, kind)
        p, cells = term(rng, kind, numbers)
        if not (total := oracle.mass(cells)):
            return
        d, (likeliest, top) = p.normalize(), max(cells, key=lambda cell: cell[1])
        assert agree(d.prob(d.mode()), top / total, numbers)
        shares = np.array([float(value / total) for _, value in cells if value])
        assert d.entropy() == pytest.approx(-shares @ np.log(shares), abs=1e-9)

        known = dict(list(likeliest.items())[:1])
        below, exact = oracle.mass(cells, known), d.posteriors(known)
        for backend in ("numpy", "numba"):
            ev = d.compile(backend)
            assert ev.log_prob([known]) == pytest.approx([math.log(below / total)], abs=1e-9)
            frames = ev.posteriors([known] * 5)
            for name, row in exact.items():
                expected = [oracle.mass(cells, known, {name: state}) / below for state in row]
                assert all(map(agree, row.values(), expected, [numbers] * len(row)))
                assert frames[name].iloc[4].tolist() == pytest.approx(list(map(float, expected)))
        first, second = (
            d.compile(backend).impute([known] * 3000, "sample", rng=0)
            for backend in ("numpy", "numba")
        )
        assert first.equals(second)
        drawn = first[list(likeliest)].value_counts().to_dict()
        for at, value in cells:
            expected = 3000 * float(value * oracle.agreement(known, at) / below)
            gap = abs(drawn.get(tuple(at.values()), 0) - expected)
            assert gap <= 5 * math.sqrt(expected) + 2 * (expected > 0)


def random_clauses(rng, n_variables, count):
    signs = rng.choice([-1, 1], (count, 8))
    return [
        ((1 + rng.permutation(n_variables)[:8]) * row)[: rng.choice([2, 3, 3, 8])].tolist()
        for row in signs
    ]


@cache
def larger_formula(seed):
    clauses = random_clauses(np.random.default_rng(seed), 18, 36)
    bits = np.arange(2**18)[:, None] >> np.arange(18) & 1
    holds = np.all([(bits[:, np.abs(c) - 1] == (np.array(c) > 0)).any(1) for c in clauses], axis=0)
    return clauses, holds


@pytest.mark.parametrize("numba", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", PLANS[1:])
@pytest.mark.parametrize("seed", range(3))
def test_larger_counts_in_plain_python_and_in_numba(monkeypatch, kind, numba, seed):
    """These are large enough that the arrays grow, and that the cache is hit."""
    force(monkeypatch, kind, numba=numba)
    clauses, holds = larger_formula(seed)
    event = mp.from_cnf(clauses, counting=True).over([f"x{n}" for n in range(1, 19)])
    assert event.total() == holds.sum() > 0


def test_the_cache_compares_whole_keys(monkeypatch):
    clauses = random_clauses(np.random.default_rng(0), 12, 20)
    expected = mp.from_cnf(clauses, counting=True).total()
    force(monkeypatch, "by counts")
    monkeypatch.setattr("mlrpoly.networks.compilers.search_steps._MASK", 0)  # all hashes collide
    assert mp.from_cnf(clauses, counting=True).total() == expected


def test_the_race_goes_on_when_one_compiler_is_out_of_room(monkeypatch):
    def full(*_):
        raise problem.OutOfRoom

    clause = np.array([[5, 4], [4, 4]], np.int32)
    given = problem.Problem(4, [2, 2], [0, 2], [((0, 1), clause)], [])
    monkeypatch.setattr(diagrams.Diagram, "take_turn", full)
    assert race.race(given, [BranchingRule()], None, NEVER, lambda: None).layers
    monkeypatch.setattr(SearchCompiler, "take_turn", full)
    assert race.race(given, [BranchingRule()], None, NEVER, lambda: None) is None


def kinds(p):
    [(_, network)] = p._terms.terms
    return len(network.gates), sum(isinstance(table, Conditional) for table in network.tables)


@quick
@given(rng=randoms, numbers=st.sampled_from(["exact", "float", "symbolic"]))
def test_factors_keep_their_kinds(tmp_path_factory, rng, numbers):
    p, _ = term(rng, "any", numbers, hide=False)
    if not p.n_terms:
        return
    p.save(path := tmp_path_factory.mktemp("kinds") / "p.mlr")
    copies = [mp.load(path), pickle.loads(pickle.dumps(p)), mp.parse(str(p), [*p.variables, t])]
    assert all(copy.identical(p) for copy in copies[:2])
    assert copies[2] == p
    (z,) = mp.booleans("z")
    made = [*copies, -p / 3, p.rename({"v0": "w"}), (1 + z) * p, (p + z) - z]
    assert {kinds(other) for other in made} == {kinds(p)}
    assert kinds(p)[1] == 1


def test_a_query_drops_the_conditionals_that_nothing_reads():
    """A complete graph of conditionals is too wide to plan, but its first variables are not."""
    xs, rng = [mp.Variable(f"x{n}") for n in range(40)], np.random.default_rng(0)
    tables = [mp.conditional(x, [Fraction(1, 3), Fraction(2, 3)]) for x in xs]
    for a, b in combinations(xs, 2):
        rows = [
            [[1 - c, c] for c in (Fraction(int(k), 7) for k in row)]
            for row in rng.integers(1, 7, (2, 2))
        ]
        tables.append(mp.conditional(f"{a.name}{b.name}", rows, [a, b]))
    d = math.prod([tables[0].as_form("nested"), *tables[1:]]).normalize()
    assert d.marginal("x0", "x1", "x0x1") == tables[0] * tables[1] * tables[40]
    with pytest.raises(mp.LimitError, match=r"mp\.budget"):
        _ = d.size


def test_equality_does_not_drop_a_conditional_of_floats():
    a, b = mp.conditional("a", [0.1, 0.9]), mp.conditional("b", [[0.1, 0.9], [0.3, 0.7]], ["a"])
    hidden = mp.parse("sum(#1: table(#1 | a: {{0.1, 0.9}, {0.3, 0.7}}))")
    assert mp.product([a, b], form="nested").total() == 1.0
    assert Fraction(0.1) + Fraction(0.9) != 1
    assert hidden != 1
    assert hidden.maximize().value == Fraction(0.1) + Fraction(0.9)


@given(rng=randoms)
def test_minimal_sets(rng):
    variables = [mp.Variable(f"v{n}", [0, 1] if n else [True, False]) for n in range(6)]
    event, holds = formula(rng, variables, 5)
    names = [variable.name for variable in variables]
    models = [
        frozenset(name for name, bit in zip(names, bits, strict=True) if bit)
        for bits in product([0, 1], repeat=6)
        if holds(dict(zip(names, bits, strict=True)))
    ]
    expected = {one for one in models if not any(other < one for other in models)}
    for written in (event, event.expand()):
        found = written.minimal_sets()
        assert (set(found), len(found)) == (expected, len(expected))
        assert list(map(len, found)) == sorted(map(len, found))
    assert set(event.minimal_sets(2)) == {one for one in expected if len(one) <= 2}
