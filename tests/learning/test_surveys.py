"""Sampling weights, latent classes, warm starts, the bootstrap and multiple imputation."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from tests.support import known_model, with_gaps

CHANCES = np.array([[0.9, 0.8, 0.9, 0.1, 0.2, 0.1], [0.1, 0.2, 0.3, 0.9, 0.9, 0.8]])


@pytest.fixture(scope="module")
def two_kinds():
    rng = np.random.default_rng(0)
    kinds = (rng.random(2000) < 0.3).astype(int)
    return pd.DataFrame(rng.random((2000, 6)) < CHANCES[kinds], columns=list("abcdef")), kinds


@pytest.fixture(scope="module")
def expansion():
    return known_model().sample(400, rng=0), np.random.default_rng(0).uniform(500, 9000, 400)


@pytest.mark.slow
def test_sampling_weights_count_as_the_effective_sample_size_at_any_scale(expansion):
    table, w = expansion
    d = mp.learn(table, weights=w, weight_kind="sampling")
    assert d.report.n_rows == pytest.approx(w.sum() ** 2 / (w @ w))
    for scale in (1e-200, 3.7, 1e200):
        assert d.identical(mp.learn(table, weights=w * scale, weight_kind="sampling"))
    counted = mp.learn(table, weights=w, weight_kind="counts")
    truth = known_model().map_coefficients(float).normalize()
    assert truth.kl_divergence(d) < truth.kl_divergence(counted) / 10


def test_weights_whose_kind_is_in_doubt_are_refused(expansion):
    table, w = expansion
    some_small = np.where(np.arange(400) % 5, w.round(), 1)
    distinct = table.drop_duplicates()[:30]
    for rows, weights in [
        *((table, weights) for weights in (w, w.round(), w / 1000, some_small)),
        (distinct, w[:30].round()),
    ]:
        with pytest.raises(mp.ArgumentError, match='weight_kind="sampling"'):
            mp.learn(rows, terms=mp.Factored(1), weights=weights)
    counts = known_model().sample(20_000, rng=0).value_counts().reset_index()
    d = mp.learn(counts.drop(columns="count"), terms=mp.Factored(1), weights=counts["count"])
    assert d.report.n_rows == 20_000
    for scaled in (w / w.mean(), w / w.sum()):
        d = mp.learn(table, terms=mp.Factored(1), weights=scaled)
        assert d.report.n_rows == pytest.approx(w.sum() ** 2 / (w @ w))
    with pytest.raises(mp.ArgumentError, match="'counts', 'sampling'"):
        mp.learn(table, weights=w, weight_kind="survey")


def test_classes_are_found_counted_and_described(two_kinds):
    table, kinds = two_kinds
    d = mp.learn(with_gaps(table, 0.05), terms=mp.Classes(starts=5))
    report, profiles, memberships = d.report, d.profiles(), d.compile().memberships(table)
    assert (d.n_terms, report.choices["parameters"], list(profiles)) == (2, 13, [0, 1])
    np.testing.assert_allclose(profiles.xs(True, level="state").T, CHANCES, atol=0.04)
    assert (memberships.idxmax(axis=1) == kinds).mean() > 0.97
    np.testing.assert_allclose(d.compile().memberships({}), [[0.7, 0.3]], atol=0.02)
    logs = d.compile().log_prob(with_gaps(table, 0.05))
    assert report.choices["BIC"] == pytest.approx(13 * math.log(2000) - 2 * logs.sum())
    assert report.choices["AIC"] == pytest.approx(26 - 2 * logs.sum())
    shares = d.compile().memberships(with_gaps(table, 0.05)).to_numpy()
    doubt = -(shares * np.log(shares)).sum() / 2000 / math.log(2)
    assert report.choices["entropy"] == pytest.approx(1 - doubt)
    assert min(report.curves["BIC"], key=lambda point: point[1]) == (2, report.choices["BIC"])


def test_classes_reach_the_maximum_likelihood():
    table = pd.DataFrame([[0, 0]] * 50 + [[0, 1]] * 10 + [[1, 0]] * 15 + [[1, 1]] * 25)
    shares = np.array([0.5, 0.1, 0.15, 0.25])  # which two classes can fit exactly
    found = mp.learn(table, terms=mp.Classes(2)).report.log_likelihood
    assert found == pytest.approx(shares @ np.log(shares), abs=1e-7)


STARTS = [
    mp.Factored(),
    mp.Classes(3, starts=2),
    mp.HiddenTrees(hidden_states=3, trees=2),
    mp.FixedSize(4),  # Smaller terms leave most columns uniform, which biases every margin.
]


@pytest.mark.parametrize("terms", STARTS, ids=repr)
def test_a_start_keeps_its_variables_and_follows_the_new_rows(terms):
    old, new = known_model().sample(500, rng=0), known_model().sample(1500, rng=1)
    new["v0"] = new.v0.where(new.index % 2 == 0, 0)
    d = mp.learn(old, terms=terms)
    again = mp.learn(new[new.columns[::-1]], start=d)
    assert (again.variables, again.form, again.report.n_rows) == (d.variables, d.form, 1500)
    assert again.n_terms <= d.n_terms + 1
    assert again.prob({"v0": 0}) == pytest.approx((new.v0 == 0).mean(), abs=0.03)
    score = again.compile().log_prob(new).mean()
    assert again.report.log_likelihood == pytest.approx(score, abs=1e-4)
    new.loc[:99, "v1"] = 7
    with pytest.raises(mp.VariableError, match=r"'v1' has no state 7.*states="):
        mp.learn(new, start=d)
    wider = mp.learn(new, start=d, states={"v1": [7, 0, 1, 2]})
    assert wider.total() == pytest.approx(1)
    assert 0.02 < wider.prob({"v1": 7}) < 0.1


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_monomials_give_a_new_state_its_share_of_the_rows(share):
    optimum = mp.Exact(early_stopping=False)
    d = mp.learn({"x": [0, 1, 1, 1] * 25}, terms=mp.FixedSize(1, 0), coefficients=optimum)
    count = round(100 * share)
    rows = {"x": [2] * count + [0, 1] * ((100 - count) // 2)}
    wider = mp.learn(rows, start=d, states={"x": [2, 0, 1]})
    assert wider.prob({"x": 2}) == pytest.approx(share, abs=1e-3)


def test_a_start_keeps_its_bins_and_refuses_what_contradicts_it():
    d = mp.learn(table := {"x": range(100), "y": [0, 1] * 50}, bins={"x": 4})
    refit = mp.learn({"x": range(50), "y": [0] * 50}, start=d)
    assert refit.variables[0].edges == (24.5, 50.5, 74.5)
    for options, error, message in [
        ({"bins": 3}, mp.ArgumentError, "Leave those out"),
        ({"states": {"y": [0, 2]}}, mp.VariableError, "The start has 1"),
        ({"start": mp.parse("2 - x*y").normalize()}, mp.ArgumentError, "no minus signs"),
        ({"start": "d"}, mp.ArgumentError, "must be a Distribution"),
    ]:
        with pytest.raises(error, match=message):
            mp.learn(table, **{"start": d} | options)
    with pytest.raises(mp.DataError, match="lacks 'y'"):
        mp.learn({"x": [1]}, start=d)
    with pytest.raises(mp.VariableError, match="'z'"):
        mp.learn(table | {"z": [0] * 100}, start=d)


def test_intervals_have_the_width_that_theory_gives(two_kinds):
    table = two_kinds[0]
    fits = mp.bootstrap(table, d := mp.learn(table, terms=mp.Classes(2, starts=2)), 200)
    low, high = fits.interval(lambda m: m.prob({"a": True}))
    p = table.a.mean()
    assert (low + high) / 2 == pytest.approx(p, abs=0.005)
    assert high - low == pytest.approx(2 * 1.96 * math.sqrt(p * (1 - p) / 2000), rel=0.2)
    low, high = fits[:60].interval(mp.Distribution.profiles, level=0.9)
    assert ((low < d.profiles()) & (d.profiles() < high)).all(axis=None)
    assert fits[:40].interval(lambda m: m.to_array()[0, 0])[0].shape == (2,) * 4
    assert fits[3].identical(pickle.loads(pickle.dumps(mp.bootstrap(table, d, 5)))[3])
    with pytest.raises(mp.ArgumentError, match="n of at least 40"):
        fits[:39].interval(lambda m: m.n_terms)
    with pytest.raises(mp.ArgumentError, match="must give numbers"):
        fits.interval(lambda m: m.posteriors())


@pytest.mark.parametrize(("kind", "rows"), [("counts", 10_000), ("sampling", 100)])
def test_the_kind_of_weights_decides_the_width(kind, rows):
    options = {"weights": [100] * 100, "weight_kind": kind}
    d = mp.learn(table := {"x": [0, 1] * 50}, **options)
    low, high = mp.bootstrap(table, d, 300, **options).interval(lambda m: m.prob({"x": 1}))
    assert high - low == pytest.approx(1.96 / math.sqrt(rows), rel=0.2)


def test_multiple_imputation_keeps_a_slope_that_one_model_flattens():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1500))
    table = pd.DataFrame({"x": x, "y": x + noise, "z": rng.choice(list("abc"), 1500)})
    gaps = rng.random(1500) < 0.5
    hidden = table.assign(y=table.y.mask(gaps), z=table.z.mask(table.index % 9 == 0))
    d = mp.learn(hidden, bins=5)

    def slope(tables):
        return np.mean([np.polyfit(t.x[gaps], t.y[gaps], 1)[0] for t in tables])

    completed = mp.bootstrap(hidden, d, 8).impute(hidden, rng=0)
    plain = [d.compile().impute(hidden, "sample", rng=n, within_bins="draw") for n in range(8)]
    seen = np.polyfit(x[~gaps], table.y[~gaps], 1)[0]
    assert slope(plain) < seen - 0.1
    assert slope(completed) == pytest.approx(seen, abs=0.05)
    for frame in completed:
        assert frame.notna().all(axis=None)
        assert frame.where(hidden.notna()).equals(hidden)


def groups(rate, seed):
    rng, group = np.random.default_rng(seed), np.append(np.arange(19).repeat(50), [19] * 20)
    is_yes = np.append(rng.random(950) < 0.3, np.arange(20) < 20 * rate)
    return pd.DataFrame({"group": group.astype(str), "yes": is_yes})


@pytest.mark.parametrize(("rate", "inside"), [(0.7, [0.55, 0.8]), (0.0, [0.0, 0.35])])
def test_an_interval_holds_what_a_small_group_shows(rate, inside):
    """The model has no effect of the group. With no yes in 20 rows, the rows cannot vary either."""
    table = groups(rate, 0)
    fits = mp.bootstrap(table, mp.learn(table, terms=mp.Factored(1)), 40)
    low, high = fits.interval(lambda d: d.prob({"yes": True}, {"group": "19"}))
    assert low <= inside[0] < inside[1] <= high < 0.95


def test_an_interval_for_a_case_that_no_row_shows_is_the_models():
    table = groups(0.7, 0).assign(kind=lambda rows: rows.group == "3")
    fits = mp.bootstrap(table, mp.learn(table, terms=mp.Factored(1)), 40)
    cases = [{"group": "4", "kind": True}, {"group": "19"}]
    low, high = fits.interval(lambda d: [d.prob({"yes": True}, case) for case in cases])
    assert 0.25 < low[0] < high[0] < 0.36
    assert high[1] > 0.8


def test_intervals_of_ratios_and_logarithms_survive_a_share_of_zero():
    table = groups(0.0, 0).assign(kind=lambda rows: rows.group == "3")
    fits = mp.bootstrap(table, mp.learn(table, terms=mp.Factored(1)), 40)

    def share(d):
        return d.prob({"yes": True}, {"group": "19"})

    assert fits.interval(lambda d: 1 / share(d)) == fits.interval(
        lambda d: 1 / share(d), rows=False
    )
    alone = fits.interval(lambda d: np.log(share(d)))
    assert alone[1] == pytest.approx(np.log(fits.interval(share)[1]), abs=0.01)
    empty = {"group": "4", "kind": True}
    low, _ = fits.interval(lambda d: np.log([share(d), d.prob({"yes": True}, empty)]))
    assert low[0] > -4


def test_a_small_class_keeps_its_profile_in_every_refit():
    rng, is_rare = np.random.default_rng(0), np.arange(200) < 8
    table = pd.DataFrame(
        np.where(is_rare[:, None] & (np.arange(25) < 15), 4, rng.integers(4, size=(200, 25)))
    )
    fits = mp.bootstrap(table, mp.learn(table, terms=mp.Classes(2)), 40)
    assert fits.interval(lambda d: d.profiles().iloc[4, 1])[0] > 0.99


def test_an_oversampled_group_counts_by_its_respondents():
    rng, is_rare = np.random.default_rng(0), np.arange(400) < 40
    table = pd.DataFrame(
        np.where(is_rare[:, None] & (np.arange(20) < 12), 4, rng.integers(4, size=(400, 20)))
    )
    weights = np.where(is_rare, 0.05, 1)
    start = mp.learn(table, terms=mp.Classes(2))
    d = mp.learn(table, start=start, weights=weights, weight_kind="sampling")
    assert d.prob({"0": 4}, {"1": 4}) > 0.99
