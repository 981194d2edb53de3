import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import mlrpoly as mp
from mlrpoly.sklearn import MLRClassifier, MLRDensity, MLRImputer
from tests.support import with_gaps

QUICK = mp.Factored(size=8, restarts=2, smoothing=0.5, temperature=1)


# No check is exempt. They feed continuous columns, which need bins.
@parametrize_with_checks([kind(QUICK, bins=6) for kind in (MLRDensity, MLRClassifier, MLRImputer)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def data():
    """The class is the exclusive or of two text columns. One label occurs in one row only."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(["no", "yes"], 400) for name in ("a", "b", "noise")})
    table["copy"] = table.a
    y = pd.Series(np.where(table.a == table.b, "same", "other"), name="match")
    table.loc[0, "noise"] = "rare"
    return table.assign(noise=with_gaps(table.noise, 0.2)), y


def test_the_classifier_in_a_grid_search_whose_folds_lack_a_label(data):
    grid = {"terms": [mp.Factored(max_terms=1), QUICK]}
    search = GridSearchCV(MLRClassifier(), grid, cv=KFold(3), error_score="raise").fit(*data)
    assert search.best_params_ == {"terms": QUICK}
    assert search.best_score_ > 0.97
    d = search.best_estimator_.distribution_
    assert d.prob({"match": "same"}, given={"a": "no", "b": "no"}) > 0.9


def test_the_density_is_the_model_of_learn(data):
    table, weights = data[0], np.arange(400) % 3
    density = MLRDensity(QUICK).fit(table, sample_weight=weights)
    assert density.distribution_ == mp.learn(table, terms=QUICK, weights=weights)
    logs = density.distribution_.compile(unknown="sum-out").log_prob(table)
    logs[0] += np.log(0.5 / (1 + weights.sum()))  # its label "rare" had the weight 0
    np.testing.assert_allclose(density.score_samples(table), logs)
    assert density.score(table) == pytest.approx(logs.mean())
    assert density.sample(7, random_state=0).shape == (7, 4)
    grid = {"terms": [mp.Factored(max_terms=1), QUICK]}
    assert GridSearchCV(MLRDensity(), grid, cv=3).fit(table).best_params_ == {"terms": QUICK}


def test_a_label_that_was_never_seen_scores_below_those_that_were(data):
    density = MLRDensity(QUICK).fit(data[0])
    rows = [["new"] * 4, ["no", "no", "new", "no"], ["no", "no", None, "no"], [None] * 4]
    unseen, one, gap, empty = density.score_samples(pd.DataFrame(rows, columns=data[0].columns))
    assert unseen < density.score_samples(data[0]).min()
    assert one - gap == pytest.approx(np.log(0.5 / 401), abs=0.2)
    assert empty == pytest.approx(0)


def test_a_grid_of_numpy_integers(data):
    grid = {"terms": [mp.Factored(max_terms=count) for count in np.array([1, 2])]}
    search = GridSearchCV(MLRDensity(), grid, cv=2, error_score="raise").fit(data[0])
    assert search.best_params_ == {"terms": mp.Factored(2)}


def test_the_imputer_in_a_pipeline(data):
    table = data[0].assign(a=with_gaps(data[0].a, 0.3)).set_axis(range(1000, 1400))
    filled = MLRImputer(QUICK).fit_transform(table)
    assert filled.index.equals(table.index)
    assert filled.a.equals(table["copy"].rename("a"))
    assert MLRImputer(QUICK).fit_transform(table.to_numpy()).tolist() == filled.to_numpy().tolist()
    steps = MLRImputer(QUICK), OneHotEncoder(), LogisticRegression()
    assert make_pipeline(*steps).fit(table, table["copy"]).score(table, table["copy"]) == 1


def test_a_column_that_is_empty_in_one_fold_is_left_out(data):
    table, y = data
    table = table.assign(late=np.where(table.index < 99, table.index % 7, np.nan))
    model = MLRClassifier(QUICK, bins={"late": 2})
    assert cross_val_score(model, table, y, cv=KFold(3), error_score="raise").min() > 0.97
    assert np.isfinite(cross_val_score(MLRDensity(QUICK), table, cv=3, error_score="raise")).all()
    filled = MLRImputer(QUICK).fit(table[99:]).transform(table)
    assert filled.late.equals(table.late)
    assert filled.noise.notna().all()


def test_no_random_state_follows_numpys_seed(data):
    def fitted(seed):
        np.random.seed(seed)  # noqa: NPY002
        density = MLRDensity(QUICK, random_state=None).fit(data[0])
        return density.distribution_, density.sample(9).to_numpy().tolist()

    assert fitted(1) == fitted(1) != fitted(2)


def test_an_estimator_answers_from_a_nested_model(data):
    model = MLRClassifier(QUICK).fit(*data)
    expected = model.predict_proba(data[0])
    model.distribution_ = model.distribution_.as_form("nested")
    np.testing.assert_allclose(model.predict_proba(data[0]), expected)
