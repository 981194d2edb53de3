"""The default model agrees with the two-way tables of its rows, and says where a model does not."""

import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.learning.models.completion import completed
from mlrpoly.learning.models.tree import Shape, Tree, as_nested
from mlrpoly.learning.shared.sample import Sample
from mlrpoly.learning.two_way.fitting import descend
from mlrpoly.learning.two_way.free import FreeTree


def worst_gap(d, table, least=200):
    """The largest gap in any P(a | b) that four standard errors do not explain."""
    worst = 0
    for asked, given in itertools.permutations(table, 2):
        counts = pd.crosstab(table[given], table[asked])
        rows = counts.sum(axis=1).to_numpy()[:, None]
        shares = counts.to_numpy() / rows
        model = d.crosstab(asked, by=given).loc[counts.index, counts.columns].to_numpy()
        gaps = np.abs(model - shares) * (rows >= least)
        worst = max(worst, (gaps * (gaps > 4 * np.sqrt(shares * (1 - shares) / rows))).max())
    return worst


@pytest.fixture(scope="module")
def loops():
    """Fourteen columns, each of which copies one of two of the first six. No tree fits that."""
    rng = np.random.default_rng(0)
    first = rng.integers(3, size=(2500, 6))
    pairs = [rng.choice(6, 2, replace=False) for _ in range(14)]
    copies = [np.where(rng.random(2500) < 0.5, *first[:, pair].T) for pair in pairs]
    return pd.DataFrame(np.column_stack([first, *copies])).add_prefix("c").astype(str)


@pytest.fixture(scope="module")
def default(loops):
    return mp.learn(loops)


@pytest.mark.slow
def test_the_default_keeps_effects_that_its_families_alone_lose(loops, default):
    assert worst_gap(default, loops) <= 0.05
    assert not any("disagree" in note for note in default.report.notes)
    assert default.total() == pytest.approx(1, abs=1e-12)
    assert default.report.log_likelihood == pytest.approx(
        default.compile("numpy").log_prob(loops).mean(), abs=1e-3
    )
    assert worst_gap(mp.learn(loops, terms=mp.Factored(64)), loops) <= 0.1
    assert worst_gap(mp.learn(loops, terms=mp.Factored(size=32, restarts=2)), loops) > 0.1


@pytest.mark.slow
def test_refits_agree_too_after_saving_and_pickling(loops, default, tmp_path):
    default.save(tmp_path / "model.mlr")
    opened = pickle.loads(pickle.dumps(mp.load(tmp_path / "model.mlr")))
    changed = loops.assign(c19=loops.c0.where(np.arange(len(loops)) % 2 == 0, loops.c5))
    assert worst_gap(default, changed) > 0.2
    assert worst_gap(mp.learn(changed, start=opened), changed) <= 0.1


def test_columns_of_many_states_that_fix_each_other():
    rng = np.random.default_rng(0)
    towns, jobs = rng.integers(40, size=(2, 9000))
    table = pd.DataFrame({"town": towns, "code": towns * 7 % 40, "job": jobs, "pay": jobs // 2})
    d = mp.learn(table.astype(str))
    assert d.prob({"code": "7"}, {"town": "1"}) > 0.9
    assert d.prob({"pay": "3"}, {"job": "7"}) > 0.9


def test_a_table_that_gaps_have_biased_is_not_fitted():
    """y is mostly missing where x is 1, so the rows that show y are no fair sample."""
    rng = np.random.default_rng(0)
    x = rng.random(20_000) < 0.5
    y, z = (x ^ (rng.random(20_000) < 0.2) for _ in range(2))
    table = pd.DataFrame({"x": x, "y": y, "z": z}).astype("boolean")
    table["y"] = table.y.mask(x & (rng.random(20_000) < 0.85))
    d = mp.learn(table)
    assert table.y[~table.z].mean() < 0.24
    assert d.prob({"y": True}, {"z": False}) == pytest.approx(0.32, abs=0.02)
    assert "rows with gaps" in d.report.notes[-1]


def test_noise_is_not_fitted():
    table = pd.DataFrame(np.random.default_rng(0).integers(4, size=(3000, 8))).astype(str)
    scores = mp.learn(table[:500]).compile("numpy").log_prob(table[500:])
    assert scores.mean() > -8 * np.log(4) - 0.06


@pytest.mark.parametrize("parents", [[-1], [-1, 0, 0, 1, 1]])
def test_the_tables_of_a_tree_and_their_gradient(parents):
    rng, sizes = np.random.default_rng(0), np.array([2, 3, 2, 4, 2, 3])
    emitters = np.array([3, 0, 4, 2, 1, 3]) % len(parents)
    transitions = rng.dirichlet([2] * 3, (len(parents), 3 if parents[1:] else 1))
    table = np.vstack([rng.dirichlet([2] * size, 3).T for size in sizes])
    owners = np.repeat(np.arange(6), sizes)
    is_pair = owners[:, None] != owners
    tree = Tree(Shape(np.array(parents), emitters), transitions, table)
    free = FreeTree(0.5, tree, sizes, np.arange(16))
    expected = np.zeros((16, 16))
    for states in itertools.product(range(3), repeat=len(parents)):
        steps = [transitions[n, states[p] if n else 0, states[n]] for n, p in enumerate(parents)]
        chances = table[np.arange(16), np.array(states)[emitters[owners]]]
        expected += 0.5 * np.prod(steps) * np.outer(chances, chances)
    assert free.move(np.zeros(free.size, np.float32)) == pytest.approx(0, abs=1e-5)
    assert free.tables()[is_pair] == pytest.approx(expected[is_pair], rel=1e-4)

    slopes = rng.normal(size=(16, 16)).astype(np.float32) * is_pair
    slopes += slopes.T

    def value(point):
        return free.move(point) + float((free.tables() * slopes).sum()) / 2

    used = np.ones(free.size, np.float32)
    used[: transitions.size].reshape(3, -1)[:, 1 : transitions.shape[1]] = (
        0  # the root's spare rows
    )
    point, direction = 0.05 * rng.standard_normal((2, free.size), np.float32) * used
    value(point)
    slope = free.gradient(slopes) @ direction
    measured = (value(point + 0.05 * direction) - value(point - 0.05 * direction)) / 0.1
    assert slope == pytest.approx(measured, rel=0.01)


def test_descent_finds_the_minimum_of_a_skewed_bowl():
    scales = np.geomspace(1, 300, 30, dtype=np.float32)

    def bowl(point):
        return float(scales @ (point - 1) ** 2), 2 * scales * (point - 1)

    *_, last = itertools.islice(descend(bowl, np.zeros(30, np.float32)), 120)
    assert last == pytest.approx(1, abs=0.01)


STAFF = pd.DataFrame(
    [("yes", "left")] * 120
    + [("yes", "stays")] * 280
    + [("no", "left")] * 60
    + [("no", "stays")] * 540,
    columns=["overtime", "fate"],
)


def test_a_report_says_where_the_model_and_the_table_disagree():
    [note] = mp.learn(STAFF, terms=mp.Factored(1)).report.notes
    assert note.startswith(
        "The model and the table disagree. Of 180 rows with fate='left', 66.7% have "
        "overtime='yes', but the model says 40.0%."
    )


def test_residuals_by_hand():
    d = mp.uniform(mp.Variable("overtime", ["no", "yes"]), mp.Variable("fate", ["left", "stays"]))
    found = d.residuals(STAFF.assign(other=1), top=None)
    z = np.sqrt(2 * (540 * np.log(0.9 / 0.5) + 60 * np.log(0.1 / 0.5)))
    assert found.iloc[0].tolist() == [
        "fate",
        "stays",
        "overtime",
        "no",
        600,
        0.9,
        0.5,
        pytest.approx(z),
    ]
    assert found.z.is_monotonic_decreasing
    assert len(found) == 3
    assert d.residuals(STAFF, top=2).equals(found[:2])
    counted = STAFF.value_counts().reset_index()
    pd.testing.assert_frame_equal(d.residuals(counted, None, "count"), found)


def test_residuals_leave_out_gaps_and_flag_what_the_model_rules_out():
    x, y = mp.booleans("x y")
    rows = {"x": [1, 1, 1, 0, 0], "y": [1, 0, None, 0, 0]}
    [worst] = (x * y + ~x * ~y).normalize().residuals(rows, top=1).itertuples()
    assert (worst.model, worst.z) == (0, np.inf)
    assert worst.rows in (2, 3)
    with pytest.raises(mp.VariableError, match="two columns"):
        (x * y).normalize().residuals({"x": [0], "z": [1]})


def test_residuals_count_sampling_weights_as_their_effective_size():
    table = STAFF.assign(w=np.resize([1000.0, 3000.0], 1000))
    d = mp.learn(table, terms=mp.Factored(1), weights="w", weight_kind="sampling")
    assert [v.name for v in d.variables] == ["overtime", "fate"]
    assert d.residuals(table, 1, weights="w").rows.item() == pytest.approx(0.8 * 180)


@pytest.mark.slow
def test_the_note_on_hidden_trees_gives_the_model_s_own_share():
    """Their tables are not computed by the evaluator. Two hidden states cannot copy five labels."""
    rng = np.random.default_rng(0)
    labels = rng.choice(5, 600, p=[0.4, 0.25, 0.15, 0.1, 0.1])
    rows = pd.DataFrame({"a": labels, "same": 0, "b": labels, "c": rng.integers(3, size=600)})
    d = mp.learn(rows, terms=mp.HiddenTrees(hidden_states=2))
    pattern = r"rows with (\w)=(\d), 100.0% have (\w)=(\d), but the model says ([\d.]+)%"
    given, known, asked, state, share = re.search(pattern, d.report.notes[-1]).groups()
    expected = d.prob({asked: int(state)}, given={given: int(known)})
    assert d.form == "nested"
    assert float(share) == pytest.approx(100 * expected, abs=0.05)


@pytest.mark.slow
def test_a_table_with_uneven_gaps_is_fitted_without_their_bias(loops):
    """c6 is mostly missing where c0 is "0", which biases its tables with the copies of c0."""
    is_hidden = np.random.default_rng(0).random(len(loops)) < np.where(loops.c0 == "0", 0.7, 0.1)
    table = loops.assign(c6=loops.c6.mask(is_hidden))
    d = mp.learn(table, terms=mp.Factored(64))
    share = (loops.c6 == "0").mean()
    assert abs(d.prob({"c6": "0"}) - share) < abs((table.c6.dropna() == "0").mean() - share) - 0.02
    unfitted = mp.learn(table, terms=mp.Factored(size=32, restarts=2))
    assert worst_gap(d, loops) < worst_gap(unfitted, loops) - 0.05


@pytest.mark.parametrize("parents", [[-1], [-1, 0, 1]])
def test_completions_follow_the_posterior(parents):
    rng, nodes = np.random.default_rng(0), len(parents)
    scope = Scope(mp.Variable(name, range(3)) for name in "abc")
    shape = Shape(np.array(parents), np.arange(3) % nodes)

    def tree():
        table = np.vstack(rng.dirichlet([0.5] * 3, (3, 2)).swapaxes(1, 2))
        return Tree(shape, rng.dirichlet([0.5] * 2, (nodes, min(nodes, 2))), table)

    members = [(0.3, tree()), (0.7, tree())]
    rows = Sample(scope, np.array([[-1, -1, 2]], np.int8), np.ones(1))
    drawn = completed(members, rows, np.array([40_000]), rng).codes
    truth = mp.Distribution._of(as_nested(scope, members)).to_array()[:, :, 2]
    shares = np.bincount(3 * drawn[:, 0] + drawn[:, 1], minlength=9) / len(drawn)
    np.testing.assert_allclose(shares, truth.ravel() / truth.sum(), atol=0.01)
