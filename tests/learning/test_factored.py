import math
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.learning.families.factored import MixtureSteps
from mlrpoly.learning.models import mixture_rows as expectation
from mlrpoly.learning.models import whole
from mlrpoly.learning.models.tree import one_node
from mlrpoly.learning.shared.em import EMSchedule, run_em
from mlrpoly.learning.shared.priors import Priors
from tests.learning.samples import as_sample
from tests.support import first_fold, known_model, random_rows, run_python, with_gaps

QUICK = mp.Factored(size=4, restarts=2, smoothing=1, temperature=1)


@pytest.fixture(params=["numpy", "numba"], scope="module")
def either_e_step(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expectation, "_KERNEL_WORK", 0 if request.param == "numba" else math.inf)
        yield


@pytest.mark.usefixtures("either_e_step")
@given(st.integers(0, 10**6), st.integers(2, 70), st.sampled_from([1, 1.6, 3]))
def test_the_objective_never_falls(seed, size, temperature):
    rng = np.random.default_rng(seed)
    sample = as_sample(random_rows(150, seed), rng.integers(1, 4, 150))
    steps = MixtureSteps(whole.LaidOut(sample), Priors(sample), size, temperature, keeps_ids=True)
    run = run_em(steps, steps.start(rng), EMSchedule(1, 0, 8, 300, 1e-3), rng, lambda: None)
    assert np.diff(run.objectives).min() > -1e-5  # the logs are float32
    assert run.objectives[-1] > run.objectives[0]


@pytest.mark.usefixtures("either_e_step")
@pytest.mark.parametrize("sharpness", [1, 30])
def test_the_e_step_matches_its_definition(sharpness):
    rng = np.random.default_rng(0)
    sample = as_sample(random_rows(2000), rng.random(2000))
    table = Priors(sample).normalized(rng.random((36, 75)) ** sharpness)
    masses, shown = rng.dirichlet(np.ones(75)), sample.codes[:, :, None] == np.arange(3)
    shown = shown.reshape(-1, 36)
    joint = masses * np.exp(shown @ np.log(table))
    shares = joint * (sample.weights / joint.sum(axis=1))[:, None]
    found = expectation.MixtureRows(sample).counts(one_node(sample.scope, masses, table))
    assert found.log_likelihood == pytest.approx(sample.weights @ np.log(joint.sum(axis=1)))
    np.testing.assert_allclose(found.table, shown.T @ shares, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(found.masses[0, 0], shares.sum(axis=0), rtol=1e-4, atol=1e-4)


def divergence(truth, d):
    p = truth.to_array()
    return (p * np.log(p / d.to_array(*truth.variables))).sum()


def test_a_known_model_is_recovered_with_cells_missing():
    truth = known_model()
    d = mp.learn(with_gaps(truth.sample(20_000, rng=0), 0.3))
    assert divergence(truth, d) < 0.005
    assert d.form == "factored"
    assert d.n_terms == d.report.n_terms < 60
    assert d.total() == pytest.approx(1)


def test_rows_beyond_the_tuning_sample_are_used(monkeypatch):
    monkeypatch.setattr(whole, "TUNING_ROWS", 300)
    truth = known_model()
    table = truth.sample(20_000, rng=0)
    d = mp.learn(table)
    assert divergence(truth, d) < 0.01  # 300 rows alone leave about 0.1
    assert d.report.n_rows == 20_000
    assert d.report.log_likelihood == pytest.approx(d.compile().log_prob(table).mean(), abs=1e-5)


def test_the_default_on_house_votes():
    train, test = first_fold("house-votes")
    d = mp.learn(train)
    independent = mp.learn(train, terms=mp.Factored(max_terms=1))
    assert d.compile().log_prob(test).mean() > independent.compile().log_prob(test).mean() + 3
    assert {"size", "smoothing", "objective"} <= set(d.report.curves)
    assert d.marginal(train.columns[0]).form == d.condition(dict(test.iloc[0, :3])).form == d.form
    assert d.marginal(*train.columns[:2]).expand().n_terms == 9


@pytest.mark.parametrize("terms", [QUICK, mp.Factored(max_terms=8)])
def test_a_weight_counts_as_repeated_rows_in_any_order(terms):
    table, weights = known_model().sample(200, rng=0), np.arange(200) % 3
    repeated = table.loc[table.index.repeat(weights)].sample(frac=1, random_state=0)
    assert mp.learn(table, terms=terms, weights=weights).identical(mp.learn(repeated, terms=terms))


def test_weights_that_sum_to_one_are_not_drowned_by_smoothing():
    truth = known_model()
    assert divergence(truth, mp.learn(truth.sample(3000, rng=0), weights=[1 / 3000] * 3000)) < 0.1


def test_the_seed_decides():
    table = known_model().sample(200, rng=0)
    assert mp.learn(table, terms=QUICK, rng=1) == mp.learn(table, terms=QUICK, rng=1)
    assert mp.learn(table, terms=QUICK, rng=1) != mp.learn(table, terms=QUICK, rng=2)


@pytest.mark.parametrize("terms", [mp.Factored(), mp.Grown(max_terms=50)], ids=repr)
@pytest.mark.parametrize(
    "table",
    [
        {"a": list("xyxyz"), "b": [1, 2, 1, None, 2]},
        {"a": ["x"], "b": [True]},
        {"a": list("xxxy") * 10},
        {"a": ["same"] * 20},
        {"a": ["same"] * 20, "b": [0, 1] * 10},
        {"a": pd.Categorical([None] * 4, ["u", "v"]), "b": [0, 1, None, None]},
    ],
    ids=["5 rows", "1 row", "1 column", "constant", "constant beside another", "never seen"],
)
def test_small_tables_give_every_assignment_some_probability(table, terms):
    d = mp.learn(table, terms=terms)
    assert d.total() == pytest.approx(1)
    assert d.to_array().min() > 0


def test_one_column_gives_its_frequencies():
    d = mp.learn({"a": list("xxxy") * 100})
    assert (d.n_terms, d.prob({"a": "x"})) == (1, pytest.approx(0.75, abs=0.005))


@pytest.mark.slow
def test_1000_columns():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.1, 0.9, (2, 1000))[np.arange(300) % 2]
    rows = rng.random(chances.shape) < chances
    best = np.log(np.where(rows, chances, 1 - chances))[200:].sum(axis=1).mean()
    d = mp.learn(rows[:200], terms=mp.Factored(max_terms=16))
    assert best - 10 < d.compile().log_prob(rows[200:]).mean() < best


def test_an_unseen_but_declared_state_is_rare():
    table = {"tree": ["oak", "elm"] * 50}
    assert 0 < mp.learn(table, states={"tree": ["oak", "elm", "ash"]}).prob({"tree": "ash"}) < 0.01
    with pytest.raises(mp.VariableError, match=r"'tree' has no state 'ash'.*states="):
        mp.learn(table).prob({"tree": "ash"})


@pytest.mark.parametrize("max_terms", [1, 3, 10])
@pytest.mark.slow
def test_max_terms_holds(max_terms):
    table = known_model().sample(500, rng=0)
    assert mp.learn(table, terms=mp.Factored(max_terms)).n_terms <= max_terms
    assert mp.learn(table, terms=mp.Grown(max_terms)).n_terms <= max_terms


def test_grown_terms_find_a_known_mixture_of_monomials():
    a, b, c, e = mp.booleans("a b c e")
    truth = (1 + 12 * a * b * ~c + 6 * ~a * e).normalize()
    table = with_gaps(truth.sample(20_000, rng=0), 0.1)
    d = mp.learn(table, terms=mp.Grown())
    assert d.form == "expanded"
    assert divergence(truth.map_coefficients(float), d) < 0.003
    assert d.n_terms < 12
    for fit in (mp.Approx(), mp.Exact(early_stopping=False)):
        other = mp.learn(table, terms=mp.Grown(), coefficients=fit)
        assert type(fit).__name__ in other.report.learner
    assert other.report.log_likelihood >= d.report.log_likelihood - 1e-3


def test_a_bar_shows_when_asked(capsys):
    mp.learn([[0, 1], [1, 0]] * 9, progress=True)
    assert "%|" in capsys.readouterr().err
    mp.learn([[0, 1], [1, 0]] * 9)
    assert not capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.slow
def test_ctrl_c_stops_a_long_fit():
    code = f"""
import os, signal, threading, numpy as np, mlrpoly as mp
signal.signal(signal.SIGINT, signal.default_int_handler)
rows = np.random.default_rng(0).integers(8, size=(20_000, 20))
mp.learn(rows, terms=mp.Factored(size=4, restarts=1, smoothing=1, temperature=1))
threading.Timer(1, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
try:
    mp.learn(rows, terms=mp.Factored(None, size=500, restarts=600, smoothing=1, temperature=1))
except KeyboardInterrupt:
    print("stopped", threading.active_count())
"""
    assert run_python(code).split() == [b"stopped", b"1"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mp.Factored(max_terms=0), "max_terms"),
        (lambda: mp.Factored(8, size=4, restarts=4), "Raise max_terms"),
        (lambda: mp.Factored(smoothing=0), "smoothing"),
        (lambda: mp.Factored(temperature=0.5), "temperature"),
        (lambda: mp.learn([[0], [1]], coefficients=mp.Approx()), "applies to monomials"),
        (lambda: mp.learn([[0], [1]], terms=mp.Factored), r"mp.Factored\(\)"),
    ],
)
def test_bad_settings(call, message):
    with pytest.raises(mp.ArgumentError, match=message):
        call()


@pytest.mark.parametrize("stream", [None, object()])
def test_learning_needs_no_terminal(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    assert mp.learn([[0, 1], [1, 0]] * 9).n_terms


@pytest.mark.parametrize(
    ("name", "settings", "floor"),
    [
        # It scores -12.58. With one run it gets -13.69, and with a blend of 0.2 it gets -12.75.
        ("soybean", {}, -12.68),
        # Sharp terms overfit here, and only tempering curbs that.
        ("house-votes", {"size": 64, "restarts": 2, "smoothing": 0.1}, -9.7),
    ],
)
@pytest.mark.slow
def test_held_out_scores_that_need_restarts_similar_states_and_tempering(name, settings, floor):
    train, test = first_fold(name)
    assert mp.learn(train, terms=mp.Factored(**settings)).compile().log_prob(test).mean() > floor
