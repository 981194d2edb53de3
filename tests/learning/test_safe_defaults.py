"""What a learned model keeps of single rows, and what it keeps of the numbers in its bins."""

import pickle

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.sklearn import MLRClassifier, MLRImputer

ONE_TERM = mp.Factored(max_terms=1)


ANSWERS = pd.DataFrame(np.random.default_rng(0).integers(6, size=(200, 25))).add_prefix("q")
REPEATS = np.array([2] * 40 + [1] * 160)


def recovered(model):
    """For each person, whether 15 of their answers give the other ten."""
    asked = ANSWERS.astype(float)
    asked.iloc[:, 15:] = np.nan
    return (model.compile("numpy").impute(asked) == ANSWERS).all(axis=1)


@pytest.mark.parametrize("weights", [REPEATS, [1, 2, 3, 4, 5] * 40], ids=["repeats", "counts"])
def test_repeated_rows_do_not_give_people_away(weights):
    assert recovered(mp.learn(ANSWERS, weights=weights, weight_kind="counts")).mean() <= 0.03


@pytest.mark.parametrize(
    "terms",
    [
        mp.Factored(size=128, restarts=8, smoothing=0.1, temperature=1),
        mp.HiddenTrees(hidden_states=128, trees=2, smoothing=0.1),
        mp.Classes(100, starts=2),
        mp.Graph({f"q{n}": [f"q{n - back}" for back in range(1, 5)] for n in range(4, 25)}),
        mp.ClosedPatterns(max_terms=500),
    ],
    ids=lambda terms: type(terms).__name__,
)
def test_no_learner_gives_people_away_at_any_size(terms):
    model = mp.learn(ANSWERS, terms=terms, weights=REPEATS, weight_kind="counts")
    assert recovered(model)[REPEATS == 1].mean() <= 0.03


def test_a_heavy_respondent_gets_no_class_of_their_own():
    weights = np.where(np.arange(200) < 5, 40.0, 1)
    terms = mp.Classes(8, starts=5)
    assert not recovered(
        mp.learn(ANSWERS, terms=terms, weights=weights, weight_kind="sampling")
    ).any()


def test_a_size_that_is_lowered_is_reported():
    terms = mp.Factored(size=128, restarts=1, smoothing=1, temperature=1)
    report = mp.learn(ANSWERS, terms=terms).report
    assert report.choices["size"] == 20
    assert "too few for size=128" in report.notes[0]
    assert (
        "too few for n_classes=50"
        in mp.learn(ANSWERS, terms=mp.Classes(50, starts=1)).report.notes[0]
    )
    assert "pooled" in mp.learn(ANSWERS, terms=mp.Graph({"q0": ["q1", "q2", "q3"]})).report.notes[0]


def test_a_refit_from_a_term_for_each_row_gives_nobody_away():
    terms = mp.Factored(size=200, restarts=1, smoothing=1, temperature=1)
    common = mp.learn(ANSWERS, terms=terms, weights=[50] * 200, weight_kind="counts")
    assert recovered(common).mean() > 0.95  # A table of counts still fits.
    assert not recovered(mp.learn(ANSWERS, start=common, weights=[1] * 200)).any()


def test_a_few_unique_numbers_are_binned_and_unique_texts_are_refused():
    [salary] = mp.learn({"salary": [30_011 + 37 * n * n for n in range(20)]}).variables
    assert salary.edges is not None
    with pytest.raises(mp.DataError, match="identifier"):
        mp.learn({"mail": [f"user{n}@example.org" for n in range(20)]})


def test_pickled_rows_hold_only_codes():
    table = pd.DataFrame({"smokes": ["yes", "no"] * 10, "mail": "private@example.org"})
    evaluator = mp.learn(table[["smokes"]], terms=ONE_TERM).compile(extra="ignore")
    saved = pickle.dumps(evaluator.encode(table))
    assert b"private" not in saved
    assert b"pandas" not in saved
    assert evaluator.impute(pickle.loads(saved))["smokes"].tolist() == ["yes", "no"] * 10


@pytest.mark.slow
def test_an_unseen_number_counts_as_its_nearest_state():
    ages = np.random.default_rng(0).integers(20, 81, 3000)
    ages = ages[ages != 77]
    classifier = MLRClassifier().fit(ages[:, None], ages > 60)
    assert (classifier.predict_proba([[76], [77], [81]])[:, 1] > 0.95).all()


def test_the_mean_of_a_mixture_does_not_depend_on_the_order_of_its_parts():
    rng = np.random.default_rng(0)
    low, high = (
        mp.learn({"wage": rng.lognormal(centre, 0.5, 500)}, bins={"wage": [75, 125]})
        for centre in (4.2, 5.2)
    )
    mean = 0.7 * low.expectation("wage") + 0.3 * high.expectation("wage")
    assert mp.mixture([low, high], [0.7, 0.3]).expectation("wage") == pytest.approx(mean)
    assert mp.mixture([high, low], [0.3, 0.7]).expectation("wage") == pytest.approx(mean)


def test_bins_follow_a_heavy_tail():
    votes = np.random.default_rng(0).lognormal(3, 1.2, 20_000)
    model = mp.learn({"votes": votes}, terms=ONE_TERM)
    assert model.variance("votes") ** 0.5 == pytest.approx(votes.std(), rel=0.1)


def test_the_imputer_gives_measurements_their_mean_and_codes_their_mode():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": rng.exponential(10, 1000), "code": rng.choice([1.0, 9.0], 1000, p=[0.7, 0.3])}
    )
    table.loc[0] = np.nan
    filled = MLRImputer(ONE_TERM).fit_transform(table).loc[0]
    assert filled["size"] == pytest.approx(table["size"].mean(), rel=0.03)
    assert filled["code"] == 1


def test_hidden_trees_are_not_shown_as_classes():
    table = np.random.default_rng(0).integers(2, size=(100, 4))
    model = mp.learn(table, terms=mp.HiddenTrees(trees=2, hidden_states=2, smoothing=1))
    with pytest.raises(mp.ArgumentError, match="Classes"):
        model.profiles()


def test_one_value_label_does_not_switch_off_binning(tmp_path):
    incomes = np.random.default_rng(0).integers(10_000, 90_000, 500)
    incomes[:25] = -9
    path = tmp_path / "survey.dta"
    labels = {"income": {-9: "refused"}}
    pd.DataFrame({"income": incomes}).to_stata(path, write_index=False, value_labels=labels)
    [income] = mp.learn(path, terms=ONE_TERM).variables
    assert len(income.edges) == 7
    assert income.states[-1] == "refused"


def test_pickled_refits_hold_no_exact_numbers():
    table = pd.DataFrame({"wage": np.random.default_rng(0).lognormal(4, 0.5, 200)})
    saved = pickle.dumps(mp.bootstrap(table, mp.learn(table, terms=ONE_TERM), 2))
    assert b"pandas" not in saved
    assert not any(wage.tobytes() in saved for wage in table["wage"].to_numpy())


def test_one_value_label_in_an_spss_file_does_not_switch_off_binning(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    incomes = np.random.default_rng(0).integers(10_000, 90_000, 500)
    incomes[:25] = -9
    path, labels = tmp_path / "survey.sav", {"income": {-9: "refused"}}
    pyreadstat.write_sav(pd.DataFrame({"income": incomes}), str(path), variable_value_labels=labels)
    [income] = mp.learn(path, terms=ONE_TERM).variables
    assert len(income.edges) == 7
