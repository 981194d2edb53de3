import math
import signal
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.learning.families.shapes import mutual_information
from mlrpoly.learning.models import tree_rows as expectation
from mlrpoly.learning.models import whole
from mlrpoly.learning.models.tree import Shape, Tree
from mlrpoly.learning.shared.priors import Priors
from tests.learning.samples import as_sample
from tests.support import first_fold, known_model, random_rows, run_python, with_gaps

SMALL = mp.HiddenTrees(hidden_states=3, trees=2, smoothing=1)


def chain(count, columns=24, seed=0):
    """Each bit repeats the one before it nine times in ten: about 0.325 nats a column."""
    flips = np.random.default_rng(seed).random((count, columns)) < [0.5, *[0.1] * (columns - 1)]
    return flips.cumsum(axis=1) % 2


def score(d, rows):
    return d.compile().log_prob(rows).mean()


@pytest.fixture(params=["numpy", "numba"])
def either_e_step(request, monkeypatch):
    monkeypatch.setattr(expectation, "_KERNEL_WORK", 0 if request.param == "numba" else math.inf)


@pytest.mark.usefixtures("either_e_step")
@pytest.mark.parametrize("states", [1, 3, 17])
def test_the_e_step_matches_its_definition(states):
    rng = np.random.default_rng(0)
    sample = as_sample(random_rows(70), rng.random(70) * 1e40)
    shape = Shape(np.array([-1, 0, 0]), np.arange(12) % 3)
    table = Priors(sample).normalized(rng.random((36, states)) ** 3)
    moves = rng.dirichlet(np.ones(states), (3, states))
    shown = (sample.codes[:, :, None] == np.arange(3)).reshape(-1, 36)
    nodes, hidden = shape.emitters.repeat(3), np.array(list(product(range(states), repeat=3)))
    prior = moves[0, 0, hidden[:, 0]] * np.prod([moves[n, *hidden.T[[0, n]]] for n in (1, 2)], 0)
    joint = prior * np.exp(shown @ np.log(table[np.arange(36), hidden[:, nodes]]).T)
    shares = joint * (sample.weights / joint.sum(axis=1))[:, None]
    found = expectation.TreeRows(sample).counts(Tree(shape, moves, table))
    assert found.log_likelihood == pytest.approx(sample.weights @ np.log(joint.sum(axis=1)), 1e-4)
    by_case, is_state = shown.T @ shares, hidden[:, :, None] == np.arange(states)
    expected = np.einsum("lc,cls->ls", by_case, is_state[:, nodes])
    np.testing.assert_allclose(found.table, expected, rtol=1e-3, atol=1e36)
    pairs = np.einsum("c,cp,cs->ps", shares.sum(axis=0), is_state[:, 0], is_state[:, 2])
    np.testing.assert_allclose(found.masses[2], pairs, rtol=1e-3, atol=1e36)


def test_mutual_information_uses_the_rows_that_show_both():
    table = pd.DataFrame(chain(20_000, 3, seed=2))
    table[3] = np.random.default_rng(1).integers(50, size=len(table))
    found = mutual_information(as_sample(with_gaps(table, 0.2)))
    expected = math.log(2) + 0.1 * math.log(0.1) + 0.9 * math.log(0.9)
    assert found[0, 1] == pytest.approx(0.8**2 * expected, abs=0.01)
    assert found[0, 3] < 0.001 < found[0, 2] < found[0, 1]


@pytest.mark.slow
def test_trees_learn_a_chain_with_gaps_and_the_default_takes_them():
    train, test = (
        with_gaps(pd.DataFrame(chain(1500, seed=2)).add_prefix("c"), 0.1),
        chain(4000, seed=1),
    )
    trees, default = mp.learn(train, terms=mp.HiddenTrees(max_size=20_000)), mp.learn(train)
    flat = mp.learn(train, terms=mp.Factored())
    best = -math.log(2) + 23 * (0.1 * math.log(0.1) + 0.9 * math.log(0.9))
    assert score(trees, test) > best - 0.2 > score(flat, test) + 0.3
    assert score(default, test) > best - 0.3
    assert (trees.form, default.form, trees.total()) == ("nested", "nested", pytest.approx(1))
    assert trees.size <= 20_000
    assert trees.report.log_likelihood == pytest.approx(score(trees, train), abs=1e-4)
    assert {"hidden_states", "smoothing", "epochs"} <= set(trees.report.curves)
    assert mp.learn(np.random.default_rng(0).integers(2, size=(500, 12))).form == "factored"


@pytest.mark.slow
def test_auto_mixes_the_families_where_each_explains_some_rows(tmp_path):
    # Each kind has too many copies to be taken for one person.
    kinds = np.random.default_rng(0).integers(2, size=(100, 48)).repeat(11, axis=0)

    def rows(count, seed):
        return np.vstack([chain(count, 48, seed), kinds])

    d, test = mp.learn(train := rows(900, 0), terms="auto"), rows(900, 1)
    choices = d.report.choices
    assert 0.2 < choices["factored_weight"] == pytest.approx(1 - choices["trees_weight"])
    assert choices["trees_weight"] > 0.2
    assert max(choices["factored_score"], choices["trees_score"]) < score(d, test)
    assert score(d, test) > score(mp.learn(train, terms=mp.Factored()), test) + 0.3
    d.save(tmp_path / "model.mlr")
    loaded = mp.load(tmp_path / "model.mlr")
    assert (loaded.report, score(loaded, test)) == (d.report, score(d, test))
    again = mp.learn(train, start=loaded)
    assert again.n_terms == d.n_terms
    assert score(again, test) > score(d, test) - 0.1


@pytest.mark.slow
def test_auto_drops_trees_that_add_nothing():
    d = mp.learn(known_model().sample(3000, rng=0), terms="auto")
    assert (d.form, d.report.choices["trees_weight"]) == ("factored", 0)
    assert "'trees'" in d.report.notes[0]


@pytest.mark.slow
def test_auto_on_house_votes():
    train, test = first_fold("house-votes")
    assert score(mp.learn(train, terms="auto"), test) > score(mp.learn(train), test) - 0.05


def test_weights_order_and_seeds():
    table, weights = known_model().sample(200, rng=0), np.arange(200) % 3
    repeated = table.loc[table.index.repeat(weights)].sample(frac=1, random_state=0)
    d = mp.learn(table, terms=SMALL, weights=weights)
    assert d.identical(mp.learn(repeated, terms=SMALL))
    assert d != mp.learn(repeated, terms=SMALL, rng=1)
    assert (d.n_terms, d.report.choices["hidden_states"]) == (2, 3)


def test_rows_beyond_the_tuning_sample_are_used(monkeypatch):
    monkeypatch.setattr(whole, "TUNING_ROWS", 100)
    table = known_model().sample(5000, rng=0)
    d = mp.learn(table, terms=SMALL)
    assert d.report.log_likelihood == pytest.approx(score(d, table), abs=1e-4)
    assert score(d, table) > score(mp.learn(table[:100], terms=SMALL), table) + 0.05


@pytest.mark.parametrize(
    "terms",
    [pytest.param(mp.HiddenTrees(), marks=pytest.mark.slow), "auto", mp.Classes(), SMALL],
    ids=repr,
)
@pytest.mark.parametrize(
    "table",
    [
        {"a": ["x"], "b": [True]},
        {"a": list("xxxy") * 10},
        {"a": ["same"] * 20, "b": [0, 1] * 10, "c": [0, 1] * 10},
        {"a": pd.Categorical([None] * 4, ["u", "v"]), "b": [0, 1, None, None]},
    ],
    ids=["1 row", "1 column", "a constant", "never seen"],
)
def test_small_tables_give_every_assignment_some_probability(table, terms):
    d = mp.learn(table, terms=terms)
    for model in (d, mp.learn(table, start=d)):
        assert model.total() == pytest.approx(1)
        assert model.to_array().min() > 0


@pytest.mark.usefixtures("either_e_step")
@pytest.mark.slow
def test_1000_columns_do_not_underflow():
    rows = np.random.default_rng(0).integers(9, size=(6, 1000))
    d = mp.learn(
        rows,
        terms=mp.HiddenTrees(hidden_states=2, trees=1, smoothing=100),
        states={f"x{n}": range(9) for n in range(1, 1001)},
    )
    assert -2198 < score(d, rows) < -745  # below the range of floats
    assert d.report.log_likelihood == pytest.approx(score(d, rows), rel=1e-5)


def test_the_estimators_take_trees():
    rows = chain(300, 6)
    model = mp.sklearn.MLRClassifier(SMALL).fit(rows[:, 1:], rows[:, 0])
    assert model.distribution_.form == "nested"
    assert model.score(rows[:, 1:], rows[:, 0]) > 0.85


def test_bad_settings():
    with pytest.raises(mp.LimitError, match=r"need a size of \d+, but max_size is 5"):
        mp.learn(chain(50), terms=mp.HiddenTrees(5))
    with pytest.raises(mp.ArgumentError, match="hidden_states"):
        mp.HiddenTrees(hidden_states=0)
    with pytest.raises(mp.ArgumentError, match='"auto"'):
        mp.learn(chain(50), terms="best")
    with pytest.raises(mp.ArgumentError, match="applies to monomials"):
        mp.learn(chain(50), terms="auto", coefficients=mp.Approx())


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.slow
def test_ctrl_c_stops_a_long_fit():
    code = f"""
import os, signal, threading, numpy as np, mlrpoly as mp
signal.signal(signal.SIGINT, signal.default_int_handler)
rows = np.random.default_rng(0).integers(8, size=(20_000, 20))
mp.learn(rows[:1000], terms=mp.HiddenTrees(hidden_states=2, trees=1, smoothing=1))
threading.Timer(1, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
try:
    mp.learn(rows, terms=mp.HiddenTrees(None, hidden_states=256, trees=50))
except KeyboardInterrupt:
    print("stopped", threading.active_count())
"""
    assert run_python(code).split() == [b"stopped", b"1"]
