"""What a refit inherits from its start: the family, the runs, the weights, margins and ids."""

import json
import math
import pickle
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.formats import saved
from mlrpoly.inference.engine import Engine
from tests.support import known_model, with_gaps

AVERAGE = mp.Factored(size=16, restarts=16, smoothing=16, temperature=1.6)
SKEWED = {"a": [0, 1] * 100}, [9, 1] * 100


@pytest.fixture(scope="module")
def ratings():
    """Training and test rows of twelve ratings that follow two traits."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1300, 2)).repeat(6, axis=1) + rng.normal(size=(1300, 12))
    table = pd.DataFrame(np.digitize(values, [-1.2, -0.4, 0.4, 1.2])).add_prefix("q")
    return table[:300], table[300:]


@pytest.fixture(scope="module")
def average(ratings):
    return mp.learn(ratings[0], terms=AVERAGE)


def score(model, rows):
    return model.compile("numpy").log_prob(rows).mean()


def reopened(model, folder):
    model.save(folder / "model.mlr")
    return mp.load(folder / "model.mlr")


def without_recipe(model):
    """What version 0.1 saved and pickled: the terms and the report."""
    return mp.Distribution._learned(model._terms, model.report)


def share_of_zero(model):
    return model.prob({"a": 0})


@pytest.mark.parametrize("start", [lambda d: d, without_recipe, lambda d: (d * 1).normalize()])
def test_a_refit_of_an_average_scores_as_well_on_new_rows(ratings, average, start):
    train, test = ratings
    again = mp.learn(train, start=start(average))
    assert score(again, test) > score(average, test) - 0.1
    assert score(mp.learn(train, start=again), test) > score(average, test) - 0.1
    assert score(mp.bootstrap(train, start(average), 1)[0], test) > score(average, test) - 0.4


def test_averages_that_earlier_releases_wrote_refit_well(ratings):
    """Both are of the training rows of `ratings`, with 8 runs. They are never rewritten."""
    (train, test), folder = ratings, Path(__file__).parent / "released"
    pickled = pickle.loads((folder / "average.pickle").read_bytes())
    for old in (mp.load(folder / "average.mlr"), pickled):
        assert score(mp.learn(train, start=old), test) > score(old, test) - 0.1


@pytest.mark.parametrize(
    "terms",
    [
        mp.Factored(size=3, restarts=3, smoothing=1, temperature=1),
        mp.Classes(2, starts=2),
        mp.HiddenTrees(hidden_states=2, trees=2, smoothing=1),
        mp.FixedSize(1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("margins", [None, {"v0": {0: 0.3, 1: 0.7}}])
def test_operations_that_keep_the_model_keep_its_refits(terms, margins, tmp_path):
    table = known_model().sample(200, rng=0).iloc[:, :4]
    weights = np.random.default_rng(0).uniform(100, 900, 200)
    d = mp.learn(table, terms=terms, weights=weights, weight_kind="sampling")
    d = d.calibrate(margins) if margins else d
    expected = mp.learn(table, start=d, weights=weights)
    assert (expected.form, expected.report.n_rows) == (d.form, d.report.n_rows)
    assert not margins or expected.prob({"v0": 1}) == pytest.approx(0.7)
    renamed = d.rename({"v0": "w"})
    for kept in [
        reopened(d, tmp_path),
        pickle.loads(pickle.dumps(d)),
        reopened(renamed, tmp_path).rename({"w": "v0"}),
        reopened(d.as_form("nested"), tmp_path),
        d.expand(),
        d.simplify(),
        d.normalize(),
    ]:
        assert kept.report == d.report
        found = mp.learn(table, start=kept, weights=weights)
        np.testing.assert_allclose(found.to_array(), expected.to_array(), rtol=1e-3)


@pytest.mark.parametrize(
    "terms", [mp.HiddenTrees(hidden_states=3, trees=2, smoothing=1), mp.FixedSize(2)]
)
def test_a_model_with_no_recipe_keeps_its_family(ratings, terms):
    train, test = (part.iloc[:, 3:9] for part in ratings)
    d = mp.learn(train, terms=terms)
    for start in (without_recipe(d), (d * 1).normalize()):
        again = mp.learn(train, start=start)
        assert (again.form, again.size) == (d.form, pytest.approx(d.size, rel=0.1))
        assert score(again, test) > score(d, test) - 0.15


def test_a_bayesian_network_is_no_start():
    tables = mp.conditional("a", [0.5, 0.5]), mp.conditional("b", [[0.9, 0.1], [0.2, 0.8]], ["a"])
    network = mp.product(tables, form="nested").normalize()
    with pytest.raises(mp.ArgumentError, match="without start="):
        mp.learn({"a": [0, 1], "b": [0, 1]}, start=network)


@pytest.mark.parametrize("start", [lambda d: d, without_recipe])
def test_the_bootstrap_inherits_the_kind_of_weights(start):
    table, weights = SKEWED
    d = start(mp.learn(table, weights=weights, weight_kind="sampling"))
    with pytest.raises(mp.ArgumentError, match="Give weights="):
        mp.bootstrap(table, d)
    low, high = mp.bootstrap(table, d, weights=weights).interval(share_of_zero)
    error = math.sqrt(100 * (9 * 0.1) ** 2 + 100 * 0.9**2) / 1000  # of a ratio, by linearization
    assert (low + high) / 2 == pytest.approx(0.9, abs=0.012)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_the_bootstrap_of_unequal_counts_is_that_of_the_rows():
    table, counts = {"a": [0, 1, 2]}, [720, 240, 40]
    fits = mp.bootstrap(table, mp.learn(table, weights=counts), weights=counts)
    low, high = fits.interval(share_of_zero)
    error = 1.96 * math.sqrt(0.72 * 0.28 / 1000)
    assert (low, high) == pytest.approx((0.72 - error, 0.72 + error), abs=0.005)
    assert fits[0].report.n_rows == pytest.approx(1000)


def test_the_bootstrap_inherits_the_margins():
    table = pd.DataFrame(
        [[0, 0]] * 80 + [[0, 1]] * 20 + [[1, 0]] * 20 + [[1, 1]] * 80, None, [*"ab"]
    )
    d = mp.learn(table).calibrate({"a": 0.1})
    fits = mp.bootstrap(table, d, 40)
    assert fits.interval(share_of_zero) == pytest.approx((0.9, 0.9))
    low, high = fits.interval(lambda m: m.prob({"b": 1}))
    assert 0.15 < low < 0.26 < high < 0.4
    assert share_of_zero(mp.learn(table, start=d, states={"a": [1, 0]})) == pytest.approx(0.9)
    with pytest.raises(mp.VariableError, match="before calibrate"):
        mp.learn(table, start=d, states={"a": [0, 1, 2]})


@pytest.mark.parametrize("terms", [mp.Classes(2), mp.Factored(size=2, restarts=1, smoothing=0.1)])
@pytest.mark.parametrize("share", [None, 0.2, 0.8])
def test_refits_keep_the_ids_of_classes(terms, share, tmp_path):
    table = pd.DataFrame([[1] * 4] * 100 + [[0] * 4] * 100, columns=[*"abcd"])
    d = mp.learn(table, terms=terms)
    d = d.calibrate({"a": share}) if share else d
    fits = mp.bootstrap(table, d, 40)
    for end in fits.interval(mp.Distribution.profiles):
        np.testing.assert_allclose(end, d.profiles(), atol=0.02)
    for rows in (table[50:], table[:150]):
        again = reopened(mp.learn(rows, start=d), tmp_path)
        found = pickle.loads(pickle.dumps(again.compile())).memberships(table)
        np.testing.assert_allclose(found, d.compile().memberships(table), atol=0.01)


@pytest.fixture(scope="module")
def coin():
    return mp.bootstrap(SKEWED[0], mp.learn(SKEWED[0]), 50)


def test_an_interval_goes_by_labels(coin):
    def shuffled(model):
        frame = pd.DataFrame([[1, 2], [3, 4]], ["r", "s"], ["x", "y"])
        return frame.iloc[:, ::-1] if share_of_zero(model) > 0.5 else frame

    for end in coin.interval(shuffled):
        assert end.to_dict() == {"x": {"r": 1, "s": 3}, "y": {"r": 2, "s": 4}}
    with pytest.raises(mp.ArgumentError, match="same shape and labels"):
        coin.interval(lambda m: pd.Series([1], [share_of_zero(m) > 0.5]))


def test_an_interval_is_the_percentile_one_even_where_it_is_infinite(coin):
    expected = np.quantile(list(map(share_of_zero, coin)), [0.025, 0.975], method="weibull")
    low, high = coin.interval(share_of_zero)
    assert low - 1e-12 <= expected[0] < expected[1] <= high + 1e-12
    assert (low, high) == pytest.approx(tuple(expected), abs=0.002)  # the rows are not smoothed
    assert coin.interval(lambda m: math.inf) == (math.inf, math.inf)
    assert coin.interval(lambda m: math.inf if share_of_zero(m) > 0.5 else 1) == (1, math.inf)
    assert coin.interval(lambda m: -math.inf if share_of_zero(m) > 0.5 else 1) == (-math.inf, 1)
    assert np.isnan(coin.interval(lambda m: math.nan if m is coin[0] else 1)).all()


def test_imputation_takes_no_more_passes_for_more_columns(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(400, 24)).repeat(2, axis=1))
    hidden = with_gaps(table, 0.2)
    fits = mp.bootstrap(hidden, mp.learn(hidden, terms=mp.Factored(1)), 1)
    calls, conditionals = [], Engine.conditionals
    monkeypatch.setattr(Engine, "conditionals", lambda *a: calls.append(1) or conditionals(*a))
    [filled] = fits.impute(hidden, rng=0)
    assert len(calls) == 32
    # The model has independent columns, so only the tilt can copy a cell from its twin.
    only_left = (hidden.iloc[:, ::2].isna().to_numpy()) & hidden.iloc[:, 1::2].notna().to_numpy()
    assert (filled.to_numpy() == table.to_numpy())[:, ::2][only_left].mean() > 0.85


@pytest.mark.parametrize(
    "settings",
    [
        mp.Factored(np.int64(4), size=np.uint8(2), smoothing=np.float32(1), temperature=np.int8(1)),
        mp.HiddenTrees(np.int16(999), hidden_states=np.int8(2), trees=np.int64(2)),
        mp.Classes(np.int64(2), starts=np.uint8(2)),
        mp.ClosedPatterns(np.float32(0.25), np.int64(9)),
        mp.FixedSize(np.int8(1), np.float16(0.5)),
    ],
    ids=lambda settings: type(settings).__name__,
)
def test_settings_take_numpy_numbers(settings, tmp_path):
    values = [getattr(settings, field.name) for field in fields(settings)]
    assert {type(value) for value in values} <= {int, float, type(None)}
    d = mp.learn({"x": [0, 0, 1] * 9, "y": [0, 0, 1] * 9}, terms=settings)
    assert reopened(d, tmp_path).prob({"x": 0}) > 0.5


def test_a_switch_must_be_a_bool():
    assert mp.Exact(np.False_).early_stopping is False
    with pytest.raises(mp.ArgumentError, match="early_stopping must be True or False"):
        mp.Exact(early_stopping="no")
    with pytest.raises(mp.ArgumentError, match="progress must be"):
        mp.learn(SKEWED[0], progress="no")


@pytest.mark.parametrize(
    ("terms", "name"),
    [
        (mp.HiddenTrees(hidden_states=20_000), "hidden_states"),
        (mp.HiddenTrees(None, trees=10**9), "trees"),
        (mp.HiddenTrees(hidden_states=500), "hidden_states"),
        (mp.HiddenTrees(None, hidden_states=128, trees=1000), "hidden_states or trees"),
        (mp.Factored(None, size=1, restarts=10**6), "restarts"),
        (mp.Classes(starts=10**9), "starts"),
        (mp.Classes(10**5), "n_classes"),
    ],
)
def test_settings_past_their_limits_are_refused(terms, name):
    with pytest.raises(mp.LimitError, match=f"Lower {name}"):
        mp.learn(np.random.default_rng(0).integers(5, size=(50, 40)), terms=terms)


def test_a_solver_that_misses_its_tolerance_names_one_that_it_meets():
    table, terms = known_model().sample(300, rng=0), mp.FixedSize(2, prune=0)
    with pytest.raises(mp.LimitError, match="above tol=0") as caught:
        mp.learn(table, terms=terms, coefficients=mp.Exact(False, tol=0))
    tol = float(str(caught.value).rpartition("tol=")[2].partition(")")[0])
    assert mp.learn(table, terms=terms, coefficients=mp.Exact(False, tol=tol)).report.converged


@pytest.mark.parametrize(
    "damage",
    [
        {"runs": [[[-1, 0.5]]]},
        {"runs": [[]]},
        {"families": {"forest": {}}},
        {"families": {"factored": {"size": 2}}},
        {"weight_kind": "survey"},
        {"calibrations": [[[0, [1.0]]]]},
        {"calibrations": [[[7, [0.5, 0.5]]]]},
    ],
    ids=str,
)
def test_a_damaged_recipe_is_refused(damage, tmp_path):
    mp.learn(SKEWED[0]).save(path := tmp_path / "model.mlr")
    assert path.read_bytes()[8] == 3
    text, body = saved.unpack(path)
    header = json.loads(text)
    header["recipe"] |= damage
    path.write_bytes(b"".join(saved.pack(header, body)))
    with pytest.raises(mp.DataError, match="damaged"):
        mp.load(path)
