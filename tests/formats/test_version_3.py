"""The files in version_3 were written from these models, and are never rewritten."""

import struct
from fractions import Fraction
from pathlib import Path

import pytest

import mlrpoly as mp
from tests.support import bits

FOLDER = Path(__file__).parent / "version_3"
x, y, z = bits(3)
SKY = mp.Variable("sky", ["blue", "grey", "black"])
DICE = [mp.Variable(name, range(1, 4)) for name in "ab"]
WET = mp.conditional("wet", [[[1, 0], [0.5, 0.5]], [[0.75, 0.25]] * 2, [[0, 1]] * 2], [SKY, "hose"])
HOSE = mp.conditional("hose", [Fraction(2, 3), Fraction(1, 3)])
MODELS = {
    "gates": mp.at_least(2, [x, y, z, x ^ z]) * (1 + mp.maximum(DICE)),
    "conditional": WET,
    "network": mp.BayesNet([WET, HOSE, mp.conditional(SKY, [0.5, 0.25, 0.25])]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_as_it_was(name):
    path = FOLDER / f"{name}.mlr"
    found = mp.load(path)
    assert struct.unpack_from("<I", path.read_bytes(), 8) == (3,)
    assert (type(found), found.variables) == (type(MODELS[name]), MODELS[name].variables)
    assert found == MODELS[name]


def test_the_factors_keep_their_kinds():
    assert "gate(" in str(mp.load(FOLDER / "gates.mlr"))
    network = mp.load(FOLDER / "network.mlr")
    assert network.parents == {"wet": ("sky", "hose"), "hose": (), "sky": ()}
    assert network.replace(mp.load(FOLDER / "conditional.mlr")) == network


def test_a_learned_model_keeps_its_recipe_and_its_calibration():
    d = mp.load(FOLDER / "calibrated.mlr")
    table = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    with pytest.raises(mp.ArgumentError, match="weighted rows"):
        mp.learn(table, start=d)
    refit = mp.learn(table, start=d, weights=[40, 10, 10, 40])
    assert (d.prob({"a": 1}), refit.prob({"a": 1})) == pytest.approx((0.3, 0.3))


def test_a_fitted_network_keeps_its_smoothing():
    refit = mp.learn({"a": [0, 1], "b": [0, 1]}, start=mp.load(FOLDER / "fitted.mlr"))
    assert refit.cpt("b").to_numpy().tolist() == [[0.6, 0.4], [0.4, 0.6]]
