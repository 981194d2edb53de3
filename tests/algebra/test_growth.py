"""Questions whose cost or accuracy must not suffer from the size of a model."""

import pickle
import runpy
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from mlrpoly.positivity import ties
from tests import oracle
from tests.support import ROOT, bits, events


@pytest.mark.parametrize("rare", [1e-6, 1e-40])
@pytest.mark.parametrize("by_circuit", [False, True])
def test_the_importance_of_a_rare_part_has_all_its_digits(rare, by_circuit, monkeypatch):
    if by_circuit:
        monkeypatch.setattr("mlrpoly.networks.plans.planning.Planner.trees", lambda _: [])
    common, idle, *parts = bits(6)
    top = mp.any_of([common, mp.all_of(parts), mp.all_of([common, idle])])
    found = top.gradient({common: 0.01, idle: 0.3} | dict.fromkeys(parts, rare))
    assert list(found.values())[1:] == [*[pytest.approx(0.99 * rare**3, rel=1e-12, abs=0)] * 4, 0]


@given(data=st.data(), scale=st.sampled_from([1, 0.5]))
def test_a_gradient_in_floats_is_the_exact_one_rounded(data, scale):
    variables = [mp.Variable("a"), mp.Variable("b", [1, 0]), mp.Variable("c"), mp.Variable("d")]
    p = scale * data.draw(events(variables, True)) + data.draw(events(variables, True))
    chance = st.sampled_from([0.5, 0.01, 1e-9, 1e-30])
    chances = {variable.name: data.draw(chance) for variable in p.variables}
    exact = p.map_coefficients(Fraction).gradient({n: Fraction(c) for n, c in chances.items()})
    assert p.gradient(chances) == pytest.approx(exact, rel=1e-10, abs=0)


def grid(side):
    rng, tables = np.random.default_rng(0), []
    for row, column in np.ndindex(side, side):
        above = [f"{i}_{j}" for i, j in ((row - 1, column), (row, column - 1)) if min(i, j) >= 0]
        cells = rng.dirichlet([3, 3], [2] * len(above))
        tables.append(mp.conditional(f"{row}_{column}", cells, given=above))
    return mp.BayesNet(tables)


def test_a_few_variables_of_a_network_that_is_too_wide():
    bn, names = grid(24), ["0_0", "0_1", "1_0", "1_1"]
    small, (u, v, w, z) = bn.marginal(*names), mp.booleans(names)
    for ask in (
        lambda d: d.entropy(u, z),
        lambda d: d.entropy(u, given=v | z),
        lambda d: d.mutual_information(v, w, given=[z]),
        lambda d: d.variance(u + z),
        lambda d: d.expectation(u - small.prob(u) + 1e-7),
    ):
        assert ask(bn) == pytest.approx(ask(small), rel=1e-6)
    assert not bn.independent(v, w)
    assert bn.independent(v, w, given=[u])
    assert bn.independent(v, w, given=[u], rtol=1e-15)
    assert bn == pickle.loads(pickle.dumps(bn))
    with pytest.raises(mp.LimitError):
        bn.compile("numpy")


def test_more_cases_than_a_frame_can_hold_are_refused_unless_few_are_possible():
    coins = bits(40)
    with pytest.raises(mp.LimitError, match="Lower k"):
        mp.uniform(coins).most_probable(10**9)
    assert len(sum(coins).eq(1).normalize().most_probable(10**9)) == 40


@pytest.mark.parametrize(
    "join", [mp.any_of, lambda parts: reduce(lambda rest, part: mp.any_of([part, rest]), parts)]
)
def test_the_diagram_of_a_long_gate_stays_small(join):
    parts = bits(400)
    with mp.budget(max_size=40 * len(parts)):
        assert sorted(map(len, join(parts).minimal_sets())) == [1] * len(parts)


def test_the_sensitivity_of_a_long_row():
    chances = np.random.default_rng(0).dirichlet(np.ones(5000))
    bn = mp.BayesNet([mp.conditional(mp.Variable("v", range(5000)), chances)])
    expected = [1, *(-chances[0] / (1 - chances[1:]))]
    assert bn.sensitivity({"v": 0})["v"].iloc[0].tolist() == pytest.approx(expected)


def test_the_first_of_many_modes_takes_no_further_search(monkeypatch):
    monkeypatch.setattr(ties, "most_probable", None)
    assert list(mp.at_least(2, bits(100)).normalize().mode().values()) == [0] * 98 + [1, 1]


@given(data=st.data(), weight=st.sampled_from([2, 0.1]))
def test_the_first_best_walk_is_the_first_mode(data, weight):
    variables = data.draw(st.lists(strategies.variables(), min_size=1, max_size=4, unique=True))
    parts = data.draw(st.lists(events(variables), min_size=1, max_size=3))
    d = mp.product([1 + weight * part for part in parts], form="nested").normalize()
    cells = oracle.table(d)
    top = max(value for _, value in cells)
    assert d.mode() == next(at for at, value in cells if value >= top * (1 - 1e-12))


def test_the_names_of_functions_stay_text_in_latex():
    odd, t = sympy.Function(r"$\input{x}"), sympy.Symbol("$")
    text = ((odd(t) ** 2 + sympy.Integral(odd(t), (t, 0, 1))) * bits(1)[0])._repr_latex_()
    assert r"\input" not in text
    assert text.replace(r"\$", "").count("$") == 2
    assert r"\$\backslash{}\text{input}\{\text{x}\}\left(\$\right)^{2}" in text


def test_the_example_keeps_private_gates_apart(tmp_path):
    def gate(kind, *names):
        inputs = "".join(f'<event name="{name}"/>' for name in names)
        return f'<define-gate name="out"><{kind}>{inputs}</{kind}></define-gate>'

    parts = "".join(
        f'<define-basic-event name="{name}"><float value="{chance}"/></define-basic-event>'
        for name, chance in zip("abc", (0.1, 0.5, 0.5), strict=True)
    )
    text = f"""<opsa-mef><define-fault-tree name="tree">{gate("and", "a", "sub.out")}
    <define-component name="sub" role="private">{gate("or", "b", "c")}</define-component>
    </define-fault-tree><model-data>{parts}</model-data></opsa-mef>"""
    example = runpy.run_path(str(ROOT / "examples" / "fault_tree.py"))
    (path := tmp_path / "tree.xml").write_text(text)
    formulas, top, chances = example["read"](path)
    assert example["top_event"](formulas, top).extension(chances) == pytest.approx(0.075)
    path.write_text(text.replace("private", "public"))
    with pytest.raises(ValueError, match="defined twice"):
        example["read"](path)


def test_one_product_does_not_put_a_whole_sum_into_a_diagram():
    bits = mp.booleans(" ".join(f"bit{place}" for place in range(20)))
    number = sum(2**place * bit for place, bit in enumerate(bits)) + bits[0] * bits[1]
    event = number.gt(1000)
    assert event.total() == 2**20 - 1001
    assert event.size < 100_000
