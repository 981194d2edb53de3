"""`learn(table, target=...)`."""

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.learning.predictors import model
from mlrpoly.learning.predictors.tilt import FreeTilts
from mlrpoly.learning.shared.priors import Priors
from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows


def loans(count, seed):
    """Return rows and their true chances.

    Four columns that go together say nothing of the class.
    """
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(count, 5))
    chances = 1 / (1 + np.exp(1 - causes @ [1, -0.8, 0.6, 0.5, -0.4]))
    idle = rng.normal(size=(count, 1)) + 0.3 * rng.normal(size=(count, 4))
    table = pd.DataFrame(np.hstack([causes, idle])).add_prefix("x")
    return table.assign(status=np.where(rng.random(count) < chances, "bad", "good")), chances


def loss(chances, table):
    return -np.log(np.where(table.status == "bad", chances, 1 - chances)).mean()


@pytest.fixture(scope="module")
def predictor():
    return mp.learn(loans(1200, 0)[0], target="status", terms=mp.Factored(160))


@pytest.mark.slow
def test_it_comes_near_the_true_chances_from_any_columns(predictor):
    test, truth = loans(4000, 1)
    evaluator = predictor.compile("numpy")
    assert predictor.total() == pytest.approx(1, abs=1e-12)
    assert predictor.n_terms <= 160
    assert loss(evaluator.predict_proba(test, "status").bad, test) < loss(truth, test) + 0.02
    alone = evaluator.predict_proba(test[["x0"]], "status").bad
    is_high = test.x0 > 1
    assert alone[is_high].mean() == pytest.approx(truth[is_high].mean(), abs=0.06)
    assert predictor.prob({"status": "bad"}) == pytest.approx(truth.mean(), abs=0.04)


def test_a_saved_predictor_is_refitted_for_its_target(predictor, tmp_path):
    predictor.save(tmp_path / "model.mlr")
    test, truth = loans(4000, 1)
    refit = mp.learn(loans(1200, 2)[0], start=mp.load(tmp_path / "model.mlr"))
    found = refit.compile("numpy").predict_proba(test, "status").bad
    assert loss(found, test) < loss(truth, test) + 0.025


def test_rows_without_a_class_are_no_class():
    table = loans(600, 0)[0][["x0", "x1", "status"]]
    share = (table.status == "bad").mean()
    table["status"] = table.status.mask(np.arange(600) % 2 == 0)
    d = mp.learn(table, target="status", terms=mp.Factored(40))
    assert d.prob({"status": "bad"}) == pytest.approx(share, abs=0.05)


def test_a_pure_rule_is_learned():
    bits = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1500, 5))).add_prefix("b")
    table = bits.assign(rule=(bits.b0 & bits.b1) | (bits.b2 & (1 - bits.b3) & bits.b4))
    found = mp.learn(table, target="rule").compile("numpy").predict_proba(bits, "rule")
    assert np.abs(found[1] - table.rule).max() < 0.1


def test_the_gradient_is_that_of_the_objective():
    table = loans(60, 0)[0][["x0", "x1", "status"]].mask(np.eye(60, 3, dtype=bool))
    sample = Training.of(Rows.read(table, None), None, bins=4).sample()
    rng = np.random.default_rng(0)
    mixtures = model.ClassMixtures(Priors(sample), 2)
    weights = rng.random((2, len(sample))).astype(np.float32)
    tables = mixtures.target_tables(weights.T * 60)
    classes = sample.codes[:, 2]

    def objective(effects):
        logs = mixtures.logs(effects)
        terms = (mixtures.indicators(sample.codes) @ logs.table.astype(float)).reshape(-1, 3, 2, 2)
        joint = np.exp(terms + logs.masses).sum(axis=1)  # (rows, classes, runs)
        cells = joint.sum(axis=1)
        seen = np.where(classes[:, None] < 0, cells, joint[np.arange(len(joint)), classes])
        rows = np.log(seen / cells) + model._JOINT / 3 * np.log(seen)
        pairs = np.exp(logs.table.astype(float).reshape(-1, 3, 2, 2) + logs.masses).sum(axis=1)
        return (rows * weights.T).sum() + model._TABLES / 3 * (tables * np.log(pairs)).sum()

    start = mixtures.start(3, 2, rng)
    point = model.Effects(*(part + rng.standard_normal(part.shape, np.float32) for part in start))
    for name, slopes in mixtures.gradient(point, sample.codes, weights, tables)._asdict().items():
        step = 0.01 * np.sign(slopes)
        up, down = (
            objective(point._replace(**{name: getattr(point, name) + s})) for s in (step, -step)
        )
        assert (slopes * step).sum() == pytest.approx((up - down) / 2, rel=0.01)


def test_what_cannot_go_with_a_target(predictor):
    table = loans(30, 0)[0]
    with pytest.raises(mp.VariableError, match="Did you mean 'status'"):
        mp.learn(table, target="Status")
    with pytest.raises(mp.ArgumentError, match="Leave terms out"):
        mp.learn(table, target="status", terms=mp.Classes(2))
    with pytest.raises(mp.ArgumentError, match="start settles"):
        mp.learn(table, target="status", start=predictor)


@pytest.mark.parametrize(
    "table", [{"y": [0, 1, 1] * 20}, {"x": [0, 1] * 20, "y": [1] * 40}, {"x": [0], "y": [1]}]
)
def test_tables_with_nothing_to_train_on(table):
    assert mp.learn(table, target="y").mode()["y"] == 1


def test_an_unseen_number_in_a_column_without_bins_points_to_bins():
    d = mp.learn({"age": [20, 30, 40] * 9}, terms=mp.Factored(1))
    with pytest.raises(mp.VariableError, match=r"bins=\{'age': 8\}"):
        d.compile("numpy").log_prob([{"age": 25}])


def test_the_report_says_that_the_other_columns_may_disagree():
    rng = np.random.default_rng(0)
    table = {f"x{number}": rng.integers(4, size=1500) for number in range(4)}
    table["y"] = sum(table.values()) + rng.logistic(size=1500) > 6
    table["copy"] = table["x0"]
    d = mp.learn(table, target="y", terms=mp.Factored(max_terms=10))
    assert "The wrong shares include none of the target 'y'" in d.report.notes[-1]


def test_the_gradient_of_the_tilts_is_that_of_their_objective():
    table = loans(200, 0)[0][["x0", "x1", "status"]].mask(np.eye(200, 3, dtype=bool))
    sample, rng = (
        Training.of(Rows.read(table, None), None, bins=4).sample(),
        np.random.default_rng(0),
    )
    mixtures = model.ClassMixtures(Priors(sample), 2)
    effects = model.Effects(*(p + rng.normal(0, 0.5, p.shape) for p in mixtures.start(3, 2, rng)))
    tilts = FreeTilts(mixtures.mixture(mixtures.logs(effects)), 2, sample, np.arange(10))
    slopes = rng.normal(0, 30, (10, 10)) * (sample.owners[:, None] != sample.owners)
    point = rng.normal(0, 0.5, tilts.size).astype(np.float32)

    def objective(free):
        return tilts.move(free) + (slopes * tilts.tables()).sum()

    objective(point)
    gradient = tilts.gradient(slopes + slopes.T)
    for step in rng.normal(0, 0.02, (5, tilts.size)).astype(np.float32):
        change = (objective(point + step) - objective(point - step)) / 2
        assert gradient @ step == pytest.approx(change, abs=2e-3)


@pytest.mark.slow
def test_a_predictor_keeps_a_rule_between_two_other_columns():
    rng = np.random.default_rng(0)
    table = loans(1500, 0)[0].assign(role=rng.choice(list("abcdef"), 1500))
    table["team"] = table.role.map(dict(zip("abcdef", "xxyyzz", strict=True)))
    d = mp.learn(table, target="status")
    assert "trained" in d.report.learner
    assert d.prob({"team": "x"}, {"role": "a"}) > 0.85
