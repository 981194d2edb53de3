import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlrpoly as mp


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    wage = rng.lognormal(6, 0.8, 5000)
    return pd.DataFrame({"wage": wage, "age": rng.integers(18, 70, 5000), "low": np.float32(wage)})


@pytest.fixture(scope="module")
def d(table):
    return mp.learn(table, terms=mp.Factored(4), bins=4)


def test_draws_follow_the_column_and_keep_its_type(table, d):
    drawn = d.sample(5000, rng=0, within_bins="draw")
    assert drawn.dtypes.equals(table.dtypes)
    for name in table:
        assert stats.ks_2samp(drawn[name], table[name]).statistic < 0.03
        assert table[name].min() <= drawn[name].min() < drawn[name].max() <= table[name].max()
    assert drawn.wage.mean() == pytest.approx(table.wage.mean(), rel=0.04)
    assert drawn.wage.isin(table.wage).mean() < 0.01
    evaluator = d.compile()
    assert (evaluator.log_prob(drawn) == evaluator.log_prob(d.sample(5000, rng=0))).all()


@pytest.mark.parametrize("method", ["mode", "sample"])
def test_impute_draws_only_the_gaps(table, d, method):
    rows = table[:400].astype({"age": "Int64"}).mask(np.arange(1200).reshape(-1, 3) % 4 == 0)
    filled = d.compile().impute(rows, method, rng=0, within_bins="draw")
    assert filled.where(rows.notna()).equals(rows)
    assert filled.notna().all(axis=None)
    assert filled.wage[rows.wage.isna()].nunique() == 100


def test_the_mean_of_a_variable(table, d):
    assert d.expectation("wage") == pytest.approx(table.wage.mean(), rel=0.01)
    top = {"wage": mp.Range(above=d.variables[0].edges[-1])}
    inside = table.wage[table.wage > d.variables[0].edges[-1]]
    assert len(inside) == pytest.approx(1250, abs=12)
    assert d.expectation(d.variables[0], top) == pytest.approx(inside.mean())
    with pytest.raises(mp.VariableError, match="not all finite numbers"):
        mp.learn({"a": list("xy")}).expectation("a")


def test_quantiles_are_saved_and_a_model_without_them_says_so(d, tmp_path):
    d.rename({"wage": "pay"}).normalize().save(tmp_path / "model.mlr")
    for copy in (mp.load(tmp_path / "model.mlr"), pickle.loads(pickle.dumps(d))):
        assert [v.quantiles for v in copy.variables] == [v.quantiles for v in d.variables]
    bare = mp.from_array([1, 1], [mp.Variable("age", edges=[40])]).normalize()
    with pytest.raises(mp.ArgumentError, match=r"'age'.*Learn it again"):
        bare.sample(within_bins="draw")
    with pytest.raises(mp.ArgumentError, match="'median', 'draw'"):
        d.sample(within_bins="mean")
    with pytest.raises(mp.VariableError, match="from level 0 to level 1"):
        mp.Variable("age", edges=[40], quantiles=[[(0, 1), (1, 45)], [(0, 50), (1, 60)]])


@pytest.mark.parametrize("wrap", [dict, lambda row: [row], lambda row: pd.DataFrame([row]) * 1.0])
def test_a_number_far_outside_the_training_range_gets_a_warning(table, d, wrap):
    d.compile().log_prob(wrap({"wage": int(table.wage.max() * 1.5)}))
    with pytest.warns(mp.MLRWarning, match=r"wage=1000000000.* far outside the training range"):
        d.compile().log_prob(wrap({"wage": 10**9}))


def test_a_number_is_no_misspelling_of_another():
    d = mp.learn({"years": [8, 9, 12]})
    with pytest.raises(mp.VariableError, match="no state 19") as error:
        d.prob({"years": 19})
    assert "Did you mean" not in str(error.value)
    assert d.prob({"years": "9"}) == d.prob({"years": 9})


def test_draws_keep_the_heaps_of_rounded_answers():
    rng = np.random.default_rng(0)
    hours = np.where(rng.random(4000) < 0.05, 40.0, rng.uniform(0, 80, 4000))
    drawn = mp.learn({"hours": hours}, bins=3).sample(20_000, rng=0, within_bins="draw")
    assert (drawn.hours == 40).mean() == pytest.approx((hours == 40).mean(), abs=0.005)
