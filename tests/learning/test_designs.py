"""Clusters, strata and the columns that describe a survey's design."""

import pickle
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.learning.refits.replicates import Replicates
from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows

ONE_TERM = mp.Factored(1)


def pupils(seed, n_schools=6):
    """Two regions of schools. A school's share of yes averages 0.2 in one and 0.7 in the other."""
    rng = np.random.default_rng(seed)
    shares = np.concatenate([rng.beta(2, 8, n_schools), rng.beta(7, 3, n_schools)])
    schools = np.repeat(np.arange(2 * n_schools), 60)
    regions = schools // n_schools
    return pd.DataFrame(
        {
            "yes": rng.random(len(schools)) < shares[schools],
            "school": schools % n_schools,
            "region": np.array(["north", "south"])[regions],
            "weight": np.array([30.0, 10.0])[regions],
        }
    )


def share(d):
    return d.prob({"yes": True})


def fitted(table):
    rows = table[["yes", "weight"]]
    return mp.learn(rows, terms=ONE_TERM, weights="weight", weight_kind="sampling")


DESIGN = {"weights": "weight", "clusters": "school", "strata": "region"}


@pytest.mark.slow
def test_the_spread_is_that_of_the_textbook_formula():
    table = pupils(0)
    by_school = table.groupby(["region", "school"]).yes.mean()
    variance = by_school.groupby("region").var() / 6 @ [0.75**2, 0.25**2]
    fits = mp.bootstrap(table, fitted(table), 1000, **DESIGN)
    assert np.std(list(map(share, fits))) == pytest.approx(np.sqrt(variance), rel=0.06)
    low, high = fits.interval(share)
    assert (high - low) / 2 == pytest.approx(2.23 * np.sqrt(variance), rel=0.1)  # Student's t


@pytest.mark.slow
def test_intervals_hold_the_truth():
    tables = map(pupils, range(40))
    ends = [mp.bootstrap(t, fitted(t), 60, **DESIGN).interval(share) for t in tables]
    assert sum(low <= 0.325 <= high for low, high in ends) >= 35


def test_strata_keep_their_sizes_and_their_own_variance():
    table = pd.DataFrame({"pair": np.repeat(np.arange(50), 4), "yes": [True, False] * 100})
    table["half"] = table.pair < 25
    d = mp.learn(table[["yes", "half"]], terms=ONE_TERM)
    fits = mp.bootstrap(table, d, 600, strata="pair")
    assert np.ptp(fits.interval(lambda m: m.prob({"half": True}))) < 1e-6
    assert np.std(list(map(share, fits))) == pytest.approx(np.sqrt(1 / 3 / 200), rel=0.1)


def test_names_and_arrays_agree_and_survive_pickling():
    table = pupils(0)
    table.loc[0, "weight"] = 0
    d = fitted(table)
    named = mp.bootstrap(table, d, 40, **DESIGN)
    arrays = {argument: table[name].to_numpy() for argument, name in DESIGN.items()}
    copy = pickle.loads(pickle.dumps(named))
    assert mp.bootstrap(table[["yes"]], d, 40, **arrays).interval(share) == copy.interval(share)
    gappy = table.astype({"yes": "boolean"})
    gappy.loc[3, "yes"] = None
    [completed] = copy[:1].impute(gappy, rng=0)
    assert completed.yes.notna().all()
    assert completed.school.equals(table.school)
    with pytest.raises(mp.VariableError, match="other"):
        copy.impute(gappy.assign(other=1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clusters": "School"}, "Did you mean 'school'"),
        ({"weights": "wt"}, "no column 'wt'"),
        ({"clusters": [1, 2]}, "one label for each row"),
        ({"clusters": [None] + [1, 2] * 359 + [1]}, "position 0"),
        ({"clusters": "region"}, "stratum 'north' has only one cluster"),
        ({"clusters": [1] * 720, "strata": None}, "one cluster"),
    ],
)
def test_a_faulty_design_is_named(change, message):
    table, design = pupils(0), DESIGN | change
    named = [name for name in table if name == "yes" or name in map(str, design.values())]
    with pytest.raises(mp.DataError, match=message):
        mp.bootstrap(table if "Did" in message else table[named], fitted(table), 2, **design)


def replicates(sizes):
    """Strata with these numbers of clusters, each of which is one row of weight 1."""
    table = pd.DataFrame({"stratum": np.repeat(range(len(sizes)), sizes), "yes": 1})
    rows = Rows.read(table, None)
    return Replicates.of(Training.of(rows, "counts"), rows, table.index, table.stratum.to_numpy())


def test_a_replicate_keeps_the_weight_of_each_stratum():
    design = replicates([2, 3, 7])
    for seed in range(5):
        assert np.bincount(design.strata, design.weights(seed)) == pytest.approx([2, 3, 7])


@pytest.mark.parametrize(("sizes", "t"), [([2, 2, 2], 3.182), ([6], 2.571), ([3, 3], 2.776)])
def test_the_degrees_of_freedom_are_the_clusters_less_the_strata(sizes, t):
    assert -NormalDist().inv_cdf(replicates(sizes).tail(0.025)) == pytest.approx(t, abs=1e-3)
