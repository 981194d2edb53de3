"""Bayesian networks as objects: their tables, interventions, derivatives, files and fitting."""

import math
import pickle
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import mlrpoly as mp
from mlrpoly.inference.routes import DirectRoute
from mlrpoly.networks import ordering
from mlrpoly.networks.plans import junction, propagation
from tests import oracle

randoms = st.integers(0, 2**32).map(np.random.default_rng)
quick = settings(max_examples=settings().max_examples // 2)
SUFFIXES = [".bif", ".xdsl", ".net", ".uai"]
RAIN = mp.conditional("rain", [0.8, 0.2])
WET = mp.conditional("wet", [[0.9, 0.1], [0.1, 0.9]], ["rain"])


def random_tables(rng, *, floats=False, least=0, fewest_states=1):
    """For each variable, its parents and its table. The variables are in no useful order."""
    sizes = rng.integers(fewest_states, 4, 5)
    variables = [mp.Variable(f"v{n}", [f"s{k}" for k in range(s)]) for n, s in enumerate(sizes)]
    found = {}
    for number in rng.permutation(5):
        parents = [variables[n] for n in rng.permutation(number)[: rng.integers(4)]]
        cells = rng.integers(least, 5, [len(v.states) for v in (*parents, variables[number])])
        cells[..., 0] += cells.sum(axis=-1) == 0
        cells = cells if floats else cells.astype(object) * Fraction(1)
        found[variables[number]] = parents, cells / cells.sum(axis=-1, keepdims=True)
    return found


def network(tables):
    return mp.BayesNet(mp.conditional(v, cells.tolist(), ps) for v, (ps, cells) in tables.items())


def joint(tables):
    def entry(variable, at):
        parents, cells = tables[variable]
        return cells[tuple(v.states.index(at[v.name]) for v in (*parents, variable))]

    return [
        (at, math.prod(entry(v, at) for v in tables)) for at in oracle.assignments(list(tables))
    ]


def some_evidence(rng, tables, count):
    chosen = [list(tables)[n] for n in rng.permutation(5)[:count]]
    return {v.name: v.states[rng.integers(len(v.states))] for v in chosen}


@quick
@given(rng=randoms, floats=st.booleans())
def test_it_keeps_its_graph_and_tables(tmp_path_factory, rng, floats):
    tables = random_tables(rng, floats=floats)
    bn = network(tables)
    bn.save(path := tmp_path_factory.mktemp("networks") / "bn.mlr")
    there_and_back = bn.rename({"v0": "w"}).rename({"w": "v0"})
    for copy in (bn, mp.load(path), pickle.loads(pickle.dumps(bn)), there_and_back):
        assert type(copy) is mp.BayesNet
        assert copy.parents == {v.name: tuple(p.name for p in ps) for v, (ps, _) in tables.items()}
        for variable, (_, cells) in tables.items():
            assert copy.cpt(variable).to_numpy().ravel().tolist() == cells.ravel().tolist()
    assert type(bn.marginal("v0", "v1")) is type(bn.as_form("expanded")) is mp.Distribution
    assert type(2 * bn) is mp.Polynomial


@given(rng=randoms, is_large=st.booleans())
def test_direct_queries_match_brute_force(rng, is_large):
    tables = random_tables(rng, floats=True)
    bn, cells, known = network(tables), joint(tables), some_evidence(rng, tables, rng.integers(3))
    soft = next(v for v in tables if v.name not in known)
    known[soft.name] = dict(zip(soft.states, rng.random(3).tolist(), strict=False))
    assume(bn.size > 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mlrpoly.inference.routes._FIRST_QUERIES", math.inf)
        if is_large:  # so that no product is kept, and axes are summed in runs
            for name in ("KEPT_CELLS", "_FEW_CELLS"):
                patch.setattr(propagation, name, 0)
            patch.setattr(propagation, "_UNSCALED_FACTORS", 2)
        assert isinstance(bn._queries.route(), DirectRoute)
        if not (below := oracle.mass(cells, known)):
            with pytest.raises(mp.ZeroProbabilityError):
                bn.posteriors(known)
            return
        for name, row in bn.posteriors(known).items():
            expected = [oracle.mass(cells, known, {name: state}) / below for state in row]
            assert list(row.values()) == pytest.approx(expected)
            assert bn.prob({name: next(iter(row))}, known) == pytest.approx(expected[0])
        assert bn.crosstab(name, given=known).iloc[0].tolist() == pytest.approx(expected)


def test_repeated_queries_earn_the_compiled_route():
    xs = [mp.Variable(f"x{n}") for n in range(60)]
    steps = [mp.conditional(b, [[0.9, 0.1], [0.2, 0.8]], [a]) for a, b in pairwise(xs)]
    bn = mp.BayesNet([mp.conditional(xs[0], [0.5, 0.5]), *steps])
    first = bn.prob({"x9": 1}, {"x30": 0})
    assert not bn._queries._engines
    assert [bn.prob({"x9": 1}, {"x30": 0}) for _ in range(30)] == pytest.approx([first] * 30)
    assert bn._queries._engines


def test_a_posterior_that_would_underflow_is_still_right():
    signs = [mp.conditional(f"e{n}", [[1e-90, 1.0], [0.5, 0.5]], ["rain"]) for n in range(9)]
    bn, known = mp.BayesNet([RAIN, *signs]), {f"e{n}": 0 for n in range(9)}
    assert bn.log_prob({"rain": 0}, known) == pytest.approx(math.log(4) + 9 * math.log(2e-90))
    assert bn.posteriors(known)["rain"][0] > 0


def test_a_network_that_is_too_wide_opens_and_answers_what_it_can(tmp_path):
    roots = [mp.conditional(f"x{n}", [0.5, 0.5]) for n in range(40)]
    rows = [[[0.9, 0.1], [0.6, 0.4]], [[0.6, 0.4], [0.2, 0.8]]]
    pairs = combinations(range(40), 2)
    bn = mp.BayesNet(
        roots + [mp.conditional(f"y{a}_{b}", rows, [f"x{a}", f"x{b}"]) for a, b in pairs]
    )
    bn.save(tmp_path / "wide.mlr")
    assert mp.load(tmp_path / "wide.mlr").prob({"x0": 1}, {"y0_1": 1}) == pytest.approx(12 / 17)
    with pytest.raises(mp.LimitError, match=r"mp\.budget"):
        bn.posteriors()


def test_annealing_improves_a_poor_order():
    scopes = [(n, n + d) for n in range(64) for d in (1, 8) if n + d < 64 and (d > 1 or n % 8 < 7)]
    sizes = dict.fromkeys(range(64), 2)
    poor = junction.tree_of_order(np.random.default_rng(0).permutation(64).tolist(), scopes, sizes)
    groups = [(clique.tables, clique.children) for clique in poor.cliques]
    *_, order = ordering.annealed_orders(groups, scopes, sizes, 400)
    assert sorted(order) == list(range(64))
    assert junction.tree_of_order(order, scopes, sizes).size < poor.size / 20


@quick
@given(rng=randoms)
def test_do_agrees_with_the_adjustment_formula(rng):
    tables = random_tables(rng, least=1)
    cells, (cause, effect) = joint(tables), list(tables)[:2]
    action, outcome = {cause.name: cause.states[-1]}, {effect.name: effect.states[0]}
    expected = sum(
        oracle.mass(cells, case)
        * oracle.mass(cells, case, action, outcome)
        / oracle.mass(cells, case, action)
        for case in oracle.assignments(tables[cause][0])
    )
    after = network(tables).do(action)
    assert (after.prob(outcome), after.prob(action), after.parents[cause.name]) == (expected, 1, ())


@quick
@given(rng=randoms, as_event=st.booleans(), floats=st.booleans())
def test_sensitivity_agrees_with_finite_differences(rng, as_event, floats):
    tables = random_tables(rng)
    query, known = some_evidence(rng, tables, 2), some_evidence(rng, tables, 1)
    assume(oracle.mass(joint(tables), known))
    bn = network({v: (ps, c.astype(float) if floats else c) for v, (ps, c) in tables.items()})
    events = [mp.indicator(v, query[v.name]) for v in tables if v.name in query]
    found = bn.sensitivity(mp.all_of(events) if as_event else query, known)
    for variable, (parents, cells) in tables.items():
        if len(variable.states) == 1:
            assert not found[variable.name].any(axis=None)
            continue
        moved, step = cells.copy().reshape(-1, cells.shape[-1]), Fraction(1, 10**12)
        row, column = rng.integers(moved.shape)
        shares = moved[row].copy() if moved[row, column] < 1 else np.ones_like(moved[row])
        shares[column] = 0
        moved[row] -= step * shares / shares.sum()
        moved[row, column] += step
        pair = joint(tables), joint(tables | {variable: (parents, moved.reshape(cells.shape))})
        before, after = (oracle.mass(own, query, known) / oracle.mass(own, known) for own in pair)
        slope = float(found[variable.name].iloc[row, column])
        assert slope == pytest.approx(float((after - before) / step), rel=1e-6, abs=1e-8)


def test_symbols_stay_symbols():
    p, half = mp.parameter("p"), Fraction(1, 2)
    wet = mp.conditional("wet", [[1, 0], [half, half]], ["rain"])
    bn = mp.BayesNet([mp.conditional("rain", [1 - p, p]), wet])
    assert bn.cpt("rain").iloc[0, 1] == p
    slope = bn.sensitivity({"rain": 1}, {"wet": 0})["rain"].iloc[0, 1]
    assert sympy.simplify(slope - bn.prob({"rain": 1}, {"wet": 0}).diff(p)) == 0
    assert bn.substitute({p: half}).cpt("rain").iloc[0].tolist() == [half, half]


def test_replace_changes_parents_and_adds_variables():
    bn = mp.BayesNet([RAIN, WET])
    changed = bn.replace(
        mp.conditional("wet", [[1, 0], [0, 1]], ["hose"]), mp.conditional("hose", [0.5, 0.5])
    )
    assert changed.parents == {"rain": (), "wet": ("hose",), "hose": ()}
    assert (changed.prob({"wet": 1}), bn.prob({"wet": 1})) == pytest.approx((0.5, 0.26))


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=10)
@given(rng=randoms)
def test_a_written_file_has_the_same_parents_and_numbers(tmp_path_factory, suffix, rng):
    bn = network(random_tables(rng, floats=True))
    bn.write(path := tmp_path_factory.mktemp("written") / f"bn{suffix}")
    back = mp.BayesNet(path)
    if suffix == ".uai":
        back = back.rename({str(n): v.name for n, v in enumerate(bn.variables)})
    assert back.parents == bn.parents
    assert all((back.cpt(n).to_numpy() == bn.cpt(n).to_numpy()).all() for n in bn.parents)


@pytest.mark.parametrize("suffix", [".bif", ".net"])
def test_other_libraries_open_the_files(tmp_path, suffix):
    gum, readwrite = pytest.importorskip("pyagrum"), pytest.importorskip("pgmpy.readwrite")
    bn = network(random_tables(np.random.default_rng(3), floats=True, least=1, fewest_states=2))
    bn.write(path := tmp_path / f"bn{suffix}")
    reader = readwrite.BIFReader if suffix == ".bif" else readwrite.NETReader
    for theirs in (gum.loadBN(str(path)), reader(str(path)).get_model()):
        assert mp.BayesNet(theirs).isclose(bn, rtol=1e-6)


ODD = [
    "two words",
    " padded ",
    "café",
    "<5",
    "a&b",
    "it's",
    'say "no"',
    "a,b",
    "a//b",
    "back\\slash",
]
ODD += ["%", "(x)", "default", "line\nbreak"]


@pytest.mark.parametrize("suffix", SUFFIXES[:3])
@pytest.mark.parametrize("is_name", [False, True])
def test_odd_text_stays_text_or_is_refused_by_name(tmp_path, suffix, is_name):
    refused = []
    for text in ODD:
        odd = mp.Variable(text, ["a", "b"]) if is_name else mp.Variable("odd", [text, "b"])
        child = mp.conditional(mp.Variable("c", ["u", "v"]), [[1.0, 0.0], [0.5, 0.5]], [odd])
        bn, path = mp.BayesNet([mp.conditional(odd, [0.25, 0.75]), child]), tmp_path / f"o{suffix}"
        try:
            bn.write(path)
        except mp.DataError as error:
            refused.append((text, repr(text) in str(error)))
        else:
            assert (mp.BayesNet(path).variables, mp.BayesNet(path)) == (bn.variables, bn)
    assert all(is_named for _, is_named in refused)
    assert len(refused) <= (13 if is_name and suffix == ".net" else 2)


@pytest.mark.parametrize("evidence", ["1 1 0", "1\n1 1 0\n"])
def test_from_uai_keeps_the_tables_as_written(tmp_path, evidence):
    (tmp_path / "p.uai").write_text("MARKOV 3 2 2 3 1 2 0 1 4 1 2 3 4")
    (tmp_path / "p.evid").write_text(evidence)
    assert mp.from_uai(tmp_path / "p.uai").total() == 30
    assert mp.from_uai(tmp_path / "p.uai", tmp_path / "p.evid").total() == 12
    for wrong, message in [
        ("1 1 2", "no variable 1 with a state 2"),
        ("2 1 0", "count"),
        ("", "count"),
    ]:
        (tmp_path / "p.evid").write_text(wrong)
        with pytest.raises(mp.DataError, match=message):
            mp.from_uai(tmp_path / "p.uai", tmp_path / "p.evid")


def rows_with_gaps(bn, count, share):
    whole = bn.sample(count, rng=0).astype(object)
    return whole.mask(np.random.default_rng(0).random(whole.shape) < share)


def test_em_reaches_a_maximum_of_the_likelihood():
    truth = network(random_tables(np.random.default_rng(1), floats=True, least=1, fewest_states=2))
    table = rows_with_gaps(truth, 4000, 0.3)
    fit = mp.learn(table, terms=mp.Graph(truth.parents, smoothing=0))
    scores = [d.compile("numpy").log_prob(table).mean() for d in (fit, truth)]
    assert fit.parents == truth.parents
    assert fit.report.log_likelihood == pytest.approx(scores[0])
    assert scores[0] > scores[1]
    assert truth.kl_divergence(mp.learn(table, terms=mp.Graph(truth.parents))) < 0.03
    again = mp.learn(table, start=fit)
    assert (type(again), again.report.choices) == (mp.BayesNet, {"smoothing": 0})
    assert again.total_variation(fit) < 0.01


def test_a_hidden_column_is_learned():
    items = [mp.conditional(f"q{n}", [[0.9, 0.1], [0.2, 0.8]], ["rain"]) for n in range(4)]
    truth = mp.BayesNet([RAIN, *items])
    table = truth.sample(5000, rng=0).drop(columns="rain")
    fresh = mp.learn(table, terms=mp.Graph(truth.parents), states={"rain": [0, 1]})
    assert min(fresh.cpt("rain").iloc[0]) == pytest.approx(0.2, abs=0.03)
    assert mp.learn(table, start=truth).total_variation(truth) < 0.04


def test_weights_and_the_bootstrap():
    table = pd.DataFrame({"rain": [0, 0, 1, 1], "wet": [0, 1, 0, 1]})
    options = {"weights": [90, 10, 20, 80], "weight_kind": "counts"}
    bn = mp.learn(table, terms=mp.Graph({"wet": "rain"}, smoothing=0), **options)
    assert bn.cpt("wet").to_numpy().tolist() == [[0.9, 0.1], [0.2, 0.8]]
    fits = pickle.loads(pickle.dumps(mp.bootstrap(table, bn, 100, **options)))
    low, high = fits.interval(lambda fit: fit.cpt("wet").iloc[1, 1])
    assert (low, high) == pytest.approx((0.72, 0.88), abs=0.04)


def test_the_picture_shows_each_posterior():
    ax = mp.plot.network(mp.BayesNet([RAIN, WET]), {"wet": 1})
    shown = [text.get_text() for text in ax.texts]
    assert shown == ["rain", "0", "30.8%", "1", "69.2%", "wet", "0", "0.0%", "1", "100.0%"]
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mp.BayesNet([WET]), mp.VariableError, "'rain' is a parent of 'wet'"),
        (lambda: mp.BayesNet([RAIN, RAIN]), mp.VariableError, "twice"),
        (lambda: mp.BayesNet([2 * RAIN]), mp.ArgumentError, "no conditional table"),
        (lambda: mp.BayesNet([]), mp.ArgumentError, "at least one"),
        (lambda: mp.BayesNet(3), mp.ArgumentError, "path"),
        (
            lambda: mp.BayesNet([WET, mp.conditional("rain", [[1, 0], [0, 1]], ["wet"])]),
            mp.ArgumentError,
            "cycle",
        ),
        (lambda: mp.BayesNet([RAIN]).do({"rain": 2}), mp.VariableError, "no state 2"),
        (lambda: mp.BayesNet([RAIN]).write("rain.txt"), mp.ArgumentError, "does not end"),
        (lambda: mp.BayesNet([RAIN]).sensitivity({}, 0), mp.ZeroProbabilityError, "0"),
        (lambda: mp.learn({"a": [0]}, terms=mp.Graph({"a": ["b"]})), mp.VariableError, "hidden"),
        (lambda: mp.learn({"a": [0]}, terms=mp.Graph({"a": ["a"]})), mp.ArgumentError, "cycle"),
        (lambda: mp.Graph([("a", "b")]), mp.ArgumentError, "dict"),
        (lambda: mp.plot.network(RAIN), mp.ArgumentError, "BayesNet"),
    ],
)
def test_faults_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_edited_table_can_be_handed_back():
    bn = mp.BayesNet([RAIN, WET])
    prior, table = bn.cpt("rain"), bn.cpt("wet")
    prior.loc["all"], table.loc[0] = [0.5, 0.5], [0.7, 0.3]
    assert bn.replace(prior, table).prob({"wet": 1}) == pytest.approx(0.5 * 0.3 + 0.5 * 0.9)
    with pytest.raises(mp.ArgumentError, match="whose table it is"):
        bn.replace(table.rename_axis(columns=None))
    table.loc[0, 1] = 0.5
    with pytest.raises(mp.NotADistributionError, match=r"'rain': 0.*sum to 1"):
        bn.replace(table)


@pytest.mark.parametrize("states", [["TRUE", "FALSE"], ["1", "0"], ["True", "False"]])
def test_a_csv_file_of_cases_is_read_although_its_text_became_values(states, tmp_path):
    bn = mp.BayesNet([mp.conditional(mp.Variable("ill", states), [0.2, 0.8])])
    (tmp_path / "cases.csv").write_text(f"id,ill\n1,{states[0]}\n2,\n3,{states[1]}\n")
    for read in (pd.read_csv, mp.read_csv):
        logs = bn.compile("numpy", extra="ignore").log_prob(read(tmp_path / "cases.csv"))
        assert np.exp(logs) == pytest.approx([0.2, 1, 0.8])


def test_beside_a_certain_entry_the_others_give_way_equally():
    bn = mp.BayesNet([mp.conditional(mp.Variable("v", range(3)), [1, 0, 0])])
    assert bn.sensitivity({"v": 1})["v"].iloc[0].tolist() == [Fraction(-1, 2), 1, 0]
