"""Calibration, classes and small marginals, for distributions of any form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests.support import known_model, random_model

FORMS = ["expanded", "factored", "nested"]
x, y = mp.booleans("x y")


@pytest.mark.parametrize("form", FORMS)
def test_calibration_is_raking_on_the_table(form):
    d = known_model().as_form(form)
    margins = {"v0": {0: 0.2, 1: 0.3, 2: 0.5}, "v2": {2: 0.9, 0: 0.1}}
    table = d.to_array("v0", "v2", "v1", "v3", "v4", "v5").astype(float).reshape(3, 3, -1)
    for _ in range(300):
        table *= ([0.2, 0.3, 0.5] / table.sum(axis=(1, 2)))[:, None, None]
        table *= ([0.1, 0, 0.9] / np.maximum(table.sum(axis=(0, 2)), 1e-300))[:, None]
    found = d.calibrate(margins)
    assert found.n_terms <= d.n_terms
    cells = found.to_array("v0", "v2", "v1", "v3", "v4", "v5")
    np.testing.assert_allclose(cells.ravel(), table.ravel(), rtol=1e-8)


def test_margins_that_cannot_be_met():
    with pytest.raises(mp.ArgumentError, match="x=0 is impossible"):
        (x * y).normalize().calibrate({"x": 0.5})
    with pytest.raises(mp.ArgumentError, match="'x', 'y' cannot be met together"):
        (x * y + ~x * ~y).normalize().calibrate({"x": 0.5, "y": 0.6})
    with pytest.raises(mp.NotADistributionError, match="'x'"):
        (1 + x).normalize().calibrate({"x": {0: 60, 1: 40}})


@given(st.sampled_from(FORMS).flatmap(lambda form: strategies.distributions(form=form)))
def test_classes_add_up_to_the_marginals(d):
    if d._terms.has_negative():
        with pytest.raises(mp.ArgumentError, match="minus signs"):
            d.profiles()
        return
    sizes, profiles = d.compile("numpy").memberships({}).iloc[0], d.profiles().fillna(0)
    assert (np.diff(sizes) < 1e-6).all()
    for name, row in d.posteriors().items():
        expected = np.array(list(row.values()), float)
        np.testing.assert_allclose(profiles.loc[name] @ sizes, expected, atol=1e-12)
        state = max(row, key=row.get)
        joint = profiles.loc[name].iloc[list(row).index(state)] * sizes
        found = d.compile("numpy").memberships({name: state}).iloc[0]
        np.testing.assert_allclose(found, joint / joint.sum(), atol=1e-12)


@pytest.mark.parametrize("form", ["factored", "nested"])
def test_a_small_marginal_is_its_table(form):
    d = mp.mixture([random_model("factored", 60, seed).as_form(form) for seed in range(4)])
    found = d.marginal("v3", "v1")
    assert (found.form, len(str(found)) < 500) == (form, True)
    np.testing.assert_allclose(found.to_array()[2, 0], d.prob({"v3": 2, "v1": 0}))
