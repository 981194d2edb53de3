"""Learning the graph of a network."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.progress import Progress
from mlrpoly.learning.graphs.scores import FamilyScores
from mlrpoly.learning.graphs.triangulation import Triangulation
from mlrpoly.learning.shared.em import Counts, EMSchedule, EMSteps, run_em
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.networks.plans.junction import tree_of_order

PARENTS = {"a": (), "b": (), "c": ("a", "b"), "d": ("c",), "e": ("d",), "alone": ()}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    a, b, alone = rng.integers(2, size=(3, 3000))
    c = np.where(rng.random(3000) < 0.9, a + b, rng.integers(3, size=3000))
    d = np.where(rng.random(3000) < 0.8, c, rng.integers(3, size=3000))
    e = (d == 0) ^ (rng.random(3000) < 0.3)
    return pd.DataFrame({"e": e, "d": d, "c": c, "b": b, "a": a, "alone": alone})


@pytest.fixture(scope="module")
def learned(rows):
    return mp.learn(rows, terms=mp.Graph())


@pytest.fixture(scope="module")
def tangled():
    """A mixture, which no sparse graph fits."""
    rng = np.random.default_rng(0)
    chances = rng.random((6, 14))[rng.integers(6, size=1500)]
    return pd.DataFrame(rng.random(chances.shape) < chances).add_prefix("v")


def arcs(parents):
    return {(parent, child) for child, own in parents.items() for parent in own}


def test_it_finds_the_graph_and_the_directions_that_the_rows_settle(learned):
    assert isinstance(learned, mp.BayesNet)
    assert arcs(learned.parents) == arcs(PARENTS)


def test_the_report_lists_the_arcs_by_their_conditional_information(learned):
    listed = {tuple(k.split(" -> ")): v for k, v in learned.report.choices.items() if "->" in k}
    assert set(listed) == arcs(PARENTS)
    assert list(listed.values()) == sorted(listed.values(), reverse=True)
    assert listed["d", "e"] == pytest.approx(learned.mutual_information("d", "e"))
    whole, part = learned.mutual_information(["a", "b"], "c"), learned.mutual_information("b", "c")
    assert listed["a", "c"] == pytest.approx(whole - part)
    assert "d -> e" in repr(learned.report)


def test_neither_the_order_of_rows_nor_their_merging_matters(tangled):
    rows = tangled.where(np.random.default_rng(1).random(tangled.shape) > 0.02)[:600]
    first = mp.learn(rows, terms=mp.Graph())
    counted = rows.value_counts(dropna=False).reset_index(name="n")
    for other in (
        mp.learn(rows[::-1], terms=mp.Graph()),
        mp.learn(counted, terms=mp.Graph(), weights="n", weight_kind="counts"),
    ):
        assert other.parents == first.parents


def test_gaps_in_repeated_rows_make_no_false_links(rows):
    gapped = rows.where(np.random.default_rng(0).random(rows.shape) > 0.15)
    found = mp.learn(gapped, terms=mp.Graph())
    assert set(map(frozenset, arcs(found.parents))) == set(map(frozenset, arcs(PARENTS)))


def test_a_long_chain_gets_no_arc_to_mend_a_wrong_direction():
    chain = np.bitwise_xor.accumulate(np.random.default_rng(0).random((1000, 40)) < 0.2, axis=1)
    found = arcs(mp.learn(chain, terms=mp.Graph()).parents)
    spans = [abs(int(parent[1:]) - int(child[1:])) for parent, child in found]
    assert (spans.count(1), spans.count(2)) == (39, 0)


@pytest.mark.parametrize("max_size", [28, 60, 300])
def test_the_bound_holds_and_lasts(tangled, max_size, tmp_path):
    d = mp.learn(tangled, terms=mp.Graph(max_size=max_size))
    assert max_size * 0.7 < d.size <= max_size
    d.save(tmp_path / "d.mlr")
    refit = mp.learn(tangled[:500], start=d)
    for same in (mp.load(tmp_path / "d.mlr"), pickle.loads(pickle.dumps(d)), refit):
        assert (same.parents, same.size) == (d.parents, d.size)
    assert mp.load(tmp_path / "d.mlr").report == d.report


def test_constraints_hold(rows, tangled):
    graph = mp.Graph(required=[("alone", "a"), ("e", "d")], forbidden=[("a", "c"), ("c", "a")])
    found = arcs(mp.learn(rows, terms=graph).parents)
    assert found >= set(graph.required)
    assert found.isdisjoint(graph.forbidden)
    for most in (0, 2):
        parents = mp.learn(tangled, terms=mp.Graph(max_parents=most)).parents
        assert max(map(len, parents.values())) == most


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"required": [("a", "b"), ("b", "c"), ("c", "a")]}, "cycle '.' -> '.' -> '.' -> '.'"),
        ({"required": [("a", "a")]}, "cycle 'a' -> 'a'"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "'a' -> 'b' is both"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, "'c' has 2 required"),
        ({"required": [("a", "c"), ("d", "c")], "max_size": 20}, "required arcs among.*'d'"),
        ({"max_size": 5}, "columns alone.*14 cells"),
        ({"required": ("a", "b")}, "pairs"),
        ({"forbidden": [("a", "nothing")]}, "no variable 'nothing'"),
        ({"parents": {}, "max_size": 99}, "parents gives the graph"),
    ],
)
def test_constraints_that_cannot_hold_are_refused_by_name(rows, settings, message):
    with pytest.raises((mp.ArgumentError, mp.VariableError), match=message):
        mp.learn(rows, terms=mp.Graph(**settings))


@pytest.mark.parametrize(
    "table",
    [{"a": [1]}, {"a": [0, 1], "same": [5, 5]}, {"a": [0, 1, None] * 9, "same": [5] * 27}],
    ids=len,
)
def test_tiny_tables_and_constant_columns(table, tmp_path):
    (d := mp.learn(table, terms=mp.Graph())).save(tmp_path / "d.mlr")
    assert not arcs(d.parents)
    assert mp.learn(table, start=mp.load(tmp_path / "d.mlr")).parents == d.parents


def test_random_rows_that_come_twice_are_not_given_away():
    rows = np.random.default_rng(0).integers(4, size=(100, 12)).repeat(2, axis=0)
    drawn = mp.learn(rows, terms=mp.Graph()).sample(2000, rng=0).to_numpy()
    assert not set(map(tuple, drawn)) & set(map(tuple, rows))


def test_ctrl_c_ends_the_search(tangled, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(Progress, "step", lambda bar, _=1: next(ticks) == 20 and bar.cancel())
    with pytest.raises(KeyboardInterrupt):
        mp.learn(tangled, terms=mp.Graph())


@given(st.integers(0, 999), st.sets(st.integers(1, 3)), st.sampled_from([0, 3]))
def test_every_score_matches_its_definition(seed, parents, digits):
    rng, sizes = np.random.default_rng(seed), [3, 2, 1, 4]
    scope = Scope(mp.Variable(f"v{n}", range(size)) for n, size in enumerate(sizes))
    sample = Sample.of(
        scope, rng.integers(sizes, size=(30, 4)), rng.uniform(1, 3, 30).round(digits)
    )

    def score(own):
        def rising(count, start):
            return math.lgamma(start + count) - math.lgamma(start + 0.02 * count)

        cases = {}
        for row, weight in zip(sample.codes.tolist(), sample.weights, strict=True):
            cases.setdefault(tuple(row[p] for p in own), np.zeros(3))[row[0]] += weight
        each = 6**-0.5
        return sum(
            sum(rising(n, each) for n in c) - rising(c.sum(), 3 * each) for c in cases.values()
        )

    expected = [score(parents), *(score(parents ^ {other}) for other in (1, 2, 3))]
    if parents:  # A table may ignore its parents.
        expected = [max(value, score(set())) for value in expected]
    assert FamilyScores(sample).of(0, frozenset(parents)) == pytest.approx(expected)


@given(st.permutations(range(7)), st.lists(st.sets(st.integers(0, 6), min_size=1, max_size=3)))
def test_the_running_size_is_that_of_the_junction_tree(order, added):
    sizes, families = [2, 3, 2, 4, 2, 3, 5], [{variable} for variable in range(7)]
    tree = Triangulation.of(families, sizes, order)
    for family in added:
        families.append(family)
        size = tree_of_order(order, list(map(tuple, families)), dict(enumerate(sizes))).size
        assert size <= tree.size or tree.joined(family, size - tree.size - 1) is None
        tree = tree.joined(family, math.inf)
        assert tree.size == size == Triangulation.of(families, sizes, order).size


@pytest.mark.parametrize("weight", [1e-12, 1e12])
def test_counts_of_any_scale(rows, weight):
    d = mp.learn(rows, terms=mp.Graph(), weights=np.full(len(rows), weight), weight_kind="counts")
    assert d.prob({"d": 0}, given={"c": 0}) == pytest.approx(
        (rows.d[rows.c == 0] == 0).mean(), 0.05
    )


def test_the_report_names_a_column_that_was_too_wide_to_be_a_parent():
    codes = pd.Categorical(np.arange(3000) % 300)
    d = mp.learn({"zip": codes, "north": codes.codes < 100}, terms=mp.Graph())
    assert d.parents == {"zip": ("north",), "north": ()}
    assert "not tried as parents: 'zip'" in d.report.notes[-1]


def test_heavy_respondents_make_no_arcs_in_noise():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(5, size=(2000, 8))).add_prefix("c")
    table["copy"] = table["c0"]
    weights = rng.lognormal(0, 1.5, len(table))
    d = mp.learn(table, terms=mp.Graph(), weights=weights, weight_kind="sampling")
    assert [{c, *own} for c, own in d.parents.items() if own] == [{"c0", "copy"}]


def test_a_sparse_required_table_takes_no_further_parents():
    table = pd.DataFrame(np.random.default_rng(0).integers(8, size=(1200, 6))).add_prefix("c")
    table["coin"] = np.random.default_rng(1).integers(2, size=len(table))
    d = mp.learn(table, terms=mp.Graph(required=[(f"c{n}", "coin") for n in range(3)]))
    assert set(d.parents["coin"]) == {"c0", "c1", "c2"}


def test_em_stops_when_it_goes_round_in_a_cycle():
    class Seesaw(EMSteps):
        sample = Sample.of(Scope([mp.Variable("x")]), np.zeros((1, 1), int), np.ones(1))
        start = None

        def e_step(self, model, rows):
            return Counts(-1.0 - model, np.empty(0), np.empty(0))

        def m_step(self, model, counts):
            return (model + 1) % 3

    run = run_em(Seesaw(), 0, EMSchedule(most_steps=500, tolerance=1e-5), None, lambda: None)
    assert (run.converged, len(run.objectives)) == (True, 4)
