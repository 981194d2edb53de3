import numpy as np
import pyagrum as gum
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader

import mlrpoly as mp
from tests.support import data_file

TERMS = {"asia": 16, "survey": 16, "sachs": 729, "child": 25_920}


def cases(d):
    yield {}
    for seed in (0, 1):
        yield d.sample(rng=seed).iloc[0, seed::3].to_dict()


@pytest.mark.parametrize("name", ["asia", "survey", "sachs"])
def test_posteriors_match_pyagrum(name):
    network = gum.loadBN(str(data_file(f"networks/{name}.bif")))
    d = mp.from_bayes_net(network)
    assert d.n_terms <= TERMS[name]
    for known in cases(d):
        for variable, found in d.posteriors(known).items():
            expected = gum.getPosterior(network, evs=known, target=variable).toarray()
            np.testing.assert_allclose(list(found.values()), expected, atol=1e-6)


@pytest.mark.parametrize("name", TERMS)
def test_posteriors_match_pgmpy(name):
    network = BIFReader(str(data_file(f"networks/{name}.bif"))).get_model()
    d, engine = mp.from_bayes_net(network), VariableElimination(network)
    assert d.n_terms <= TERMS[name]
    assert d.total() == pytest.approx(1, abs=1e-12)
    for known in cases(d):
        for variable, found in d.posteriors(known).items():
            expected = engine.query([variable], known, show_progress=False)
            values = [found[state] for state in expected.state_names[variable]]
            np.testing.assert_allclose(values, expected.values, atol=1e-6)


def test_a_network_that_is_too_large_suggests_learning():
    network = gum.loadBN(str(data_file("networks/alarm.bif")))
    with pytest.raises(mp.LimitError, match=r"samples.*mp.learn"):
        mp.from_bayes_net(network)


def test_a_wide_star_takes_a_term_for_each_state_of_its_hub():
    network = gum.fastBN(";".join(f"hub[3]->leaf{n}" for n in range(1200)))
    d = mp.from_bayes_net(network)
    assert (d.n_terms, d.total()) == (3, pytest.approx(1))


def two_nodes(rows):
    network = DiscreteBayesianNetwork([("rain", "wet")])
    network.add_cpds(TabularCPD("rain", 2, [[0.2], [0.8]], state_names={"rain": ["yes", "no"]}))
    if rows:
        names = {"wet": [0, 1], "rain": ["no", "yes"]}  # in the other order
        network.add_cpds(TabularCPD("wet", 2, rows, ["rain"], [2], state_names=names))
    return network


def test_states_go_by_label_and_rounded_rows_are_renormalized():
    d = mp.from_bayes_net(two_nodes([[0.666, 0.1], [0.333, 0.9]]))
    assert d.prob({"wet": 1}, given={"rain": "no"}) == pytest.approx(1 / 3)
    assert d.prob({"rain": "yes"}) == pytest.approx(0.2)


def test_faults_are_named():
    with pytest.raises(mp.DataError, match="'wet' has no table"):
        mp.from_bayes_net(two_nodes(None))
    with pytest.raises(mp.NotADistributionError, match="'wet'"):
        mp.from_bayes_net(two_nodes([[0.5, 0.1], [0.2, 0.9]]))
    with pytest.raises(mp.ArgumentError, match="loadBN"):
        mp.from_bayes_net("asia.bif")


def test_gates_of_pyagrum():
    network = gum.fastBN("a;b")
    network.addNoisyOR(gum.LabelizedVariable("noisy", "", 2), 0.1)
    network.addOR(gum.LabelizedVariable("either", "", 2))
    for parent, weight in (("a", 0.7), ("b", 0.4)):
        network.addWeightedArc(parent, "noisy", weight)
        network.addArc(parent, "either")
    d = mp.from_bayes_net(network)
    assert d.prob({"either": "1"}, given={"a": "1", "b": "0"}) == pytest.approx(1)
    for name, found in d.posteriors({"a": "1"}).items():
        expected = gum.getPosterior(network, evs={"a": "1"}, target=name).tolist()
        assert list(found.values()) == pytest.approx(expected)


def test_a_table_may_leave_its_parents_states_to_the_parent():
    network, names = two_nodes(None), {"wet": ["dry", "wet"]}
    network.add_cpds(TabularCPD("wet", 2, [[0.1, 0.6], [0.9, 0.4]], ["rain"], [2], names))
    assert mp.from_bayes_net(network).prob({"wet": "wet"}, {"rain": "yes"}) == pytest.approx(0.9)
