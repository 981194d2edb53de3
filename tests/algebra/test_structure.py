"""Problems that are written the obvious way are solved, and those past the budget are refused."""

import math
import operator
import runpy
import sys
from fractions import Fraction
from functools import reduce
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from tests.support import ROOT, bits, data_file, pigeonhole, run_python


def queens(n):
    board = np.array(bits(n * n), object).reshape(n, n)
    rules = 1
    for row in board:
        rules = rules & reduce(operator.or_, row)
    for (i, j), (k, m) in combinations(np.ndindex(n, n), 2):
        if i == k or j == m or abs(i - k) == abs(j - m):
            rules = rules & ~(board[i, j] & board[k, m])
    return rules


@pytest.mark.slow
def test_eight_queens_on_64_booleans():
    d = (rules := queens(8)).normalize()
    assert rules.total() == 92
    assert d.posteriors()["x1"][1] == Fraction(4, 92)
    assert d.entropy() == pytest.approx(math.log(92))
    assert d.marginal("x1", "x2").prob({"x2": 1}) == Fraction(8, 92)
    assert rules.evaluate(d.mode()) == rules.evaluate(d.sample(1, rng=0).iloc[0]) == 1
    assert (rules.maximize().value, rules.minimize().value) == (1, 0)
    assert sum(n * x for n, x in enumerate(bits(8))).maximize(subject_to=rules).value == 7


def test_queens_with_a_variable_for_each_row():
    rows = [mp.value(mp.Variable(f"row{n}", range(9))) for n in range(9)]
    pairs = ((a - b, j - i) for (i, a), (j, b) in combinations(enumerate(rows), 2))
    assert mp.all_of(gap.ne(0) & (gap * gap).ne(k * k) for gap, k in pairs).total() == 352


@pytest.mark.parametrize(("name", "count"), [("uf50-01", 24), ("uf100-01", 314), ("uuf50-01", 0)])
def test_counting_models(name, count):
    assert mp.from_cnf(data_file(f"cnf/{name}.cnf"), counting=True).total() == count


def test_a_majority():
    majority = mp.at_least(151, bits(301))
    assert majority.total() == 2**300
    assert majority.size < 200_000
    assert majority.gradient(Fraction(1, 2))["x7"] == Fraction(math.comb(300, 150), 2**300)
    exact = sum(math.comb(301, k) * 999 ** (301 - k) for k in range(151, 302)) / Fraction(1000**301)
    assert Fraction(majority.extension(0.001)) / exact == pytest.approx(1)  # below any float


def test_a_run_of_heads():
    tosses, without = bits(100), [2**n for n in range(25)]
    while len(without) <= 100:
        without.append(sum(without[-25:]))
    run = mp.any_of(mp.all_of(tosses[n : n + 25]) for n in range(76))
    assert run.total() == 2**100 - without[100]


@pytest.mark.parametrize(
    ("join", "total"),
    [(operator.xor, 2**1499), (operator.or_, 2**1500 - 1), (operator.and_, 1)],
    ids=["xor", "or", "and"],
)
def test_a_long_loop_is_built_once_and_plans_only_when_asked(monkeypatch, join, total):
    with monkeypatch.context() as patch:
        patch.setattr("mlrpoly.networks.network.best_plan", None)
        patch.setattr("mlrpoly.algebra.nested.gates.expressions._event", None)
        event = reduce(join, bits(1500))
        assert len(repr(event)) < 250
    with monkeypatch.context() as patch:
        patch.setattr("mlrpoly.networks.network.best_plan", None)
        assert len(repr(2 * event * event + 1)) < 2000
    assert event.total() == total


@pytest.mark.parametrize("weight", [1, 0.5, mp.parameter("w")])
def test_a_long_product_of_sums_is_one_term(weight):
    spins = [mp.Variable(f"s{n}", ["up", "down", "none"]) for n in range(41)]
    p = math.prod(1 + weight * mp.same(a, b) for a, b in pairwise(spins))
    assert p.n_terms == 1
    assert p.total() == (pytest.approx if weight == 0.5 else lambda x: x)(3 * (3 + weight) ** 40)


def test_a_long_product_of_sums_of_wide_events():
    groups = np.array(bits(200), object).reshape(20, 10)
    assert math.prod(1 + mp.any_of(group) for group in groups).total() == (2 * 1024 - 1) ** 20


def test_shared_parts_stay_shared():
    x, y, z = bits(3)
    event, p = x ^ y, (x ^ y) * (1 + z)
    for _ in range(100):  # written out, these would have 2^100 parts
        event = mp.any_of([event & z, event & ~z])
    for _ in range(6):
        p = p * p
    assert event == x ^ y
    assert p == (x ^ y) * (1 + (2**64 - 1) * z)


def test_a_clash_of_names_is_found_at_once_and_only_where_it_is_real():
    x, y = bits(2)
    base, other = x ^ y, mp.indicator(mp.Variable("c", ["a", "z"]), "z")
    first, second = base & other, base & mp.booleans("c")[0]
    assert (first.total(), second.total()) == (2, 2)
    with pytest.raises(mp.VariableError, match="two different variables"):
        first | second


def test_weights_of_the_model_counting_competition(tmp_path):
    lines = ["c t wmc", "p cnf 4 1", "1 2 0", "c p weight 1 0.3 0", "c p weight 2 1/3 0"]
    (path := tmp_path / "a.cnf").write_text("\n".join([*lines, "c p weight -2 2e1 0"]))
    both = Fraction(61, 3)
    assert mp.from_cnf(path, counting=True).total() == 4 * (both - Fraction(7, 10) * 20)
    with pytest.raises(mp.DataError, match="counting=True"):
        mp.from_cnf(path)
    for line, words in [
        ("c p show 1 0", "projected"),
        ("c p weight 3 2 0", "weight -3"),
        ("c p weight 1 0.4 0", "another weight"),
        ("c p weight 3 1 1 0", "expected"),
    ]:
        path.write_text("\n".join([*lines, line]))
        with pytest.raises(mp.DataError, match=words):
            mp.from_cnf(path, counting=True)


def test_one_probability_for_every_boolean():
    x, y = bits(2)
    assert (x | y).extension(Fraction(1, 3)) == Fraction(5, 9)
    assert (x | y).gradient(mp.parameter("p")) == dict.fromkeys(["x1", "x2"], 1 - mp.parameter("p"))
    with pytest.raises(mp.NotADistributionError):
        x.extension(2)
    with pytest.raises(mp.VariableError, match="one number"):
        mp.value(mp.Variable("die", range(6))).extension(0.5)


def test_too_many_minimal_sets_are_carried_by_the_error():
    xs = bits(21)
    with pytest.raises(mp.LimitError, match="more than 50") as caught:
        (xs[0] | mp.at_least(10, xs[1:])).minimal_sets(limit=50)
    assert list(map(len, caught.value.best)) == [1] + [10] * 49
    assert (xs[0] | ~xs[0]).minimal_sets() == [frozenset()]
    assert (xs[0] & ~xs[0]).minimal_sets() == []


def test_the_budget_holds_inside_its_block_and_the_object_stays_usable():
    rules = queens(6)
    for limit, words in [({"max_size": 100}, "100 numbers"), ({"timeout": 0}, "0 seconds")]:
        with mp.budget(**limit), pytest.raises(mp.LimitError, match=rf"{words}.*mp\.budget"):
            rules.total()
    assert rules.total() == 4
    factors = [1 + a * b for a, b in combinations(bits(12), 2)]
    with mp.budget(max_size=4095), mp.budget(timeout=None), pytest.raises(mp.LimitError):
        mp.product(factors, form="nested")
    with pytest.raises(mp.ArgumentError, match="max_size"):
        mp.budget(max_size=-1)


def test_ctrl_c_stops_the_search_and_loses_nothing(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    rules = queens(6)
    with monkeypatch.context() as patch:
        patch.setattr("mlrpoly.base.progress.Progress.tick", interrupt)
        with pytest.raises(KeyboardInterrupt):
            rules.total()
    assert rules.total() == 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.slow
def test_past_the_budget_with_no_numba_and_under_a_cap():
    code = f"""
import resource, sys
sys.modules["numba"] = None
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
import mlrpoly as mp
print(mp.from_cnf({pigeonhole(6)[1:]}, counting=True).total())
try:
    with mp.budget(timeout=1):
        mp.from_cnf({pigeonhole(20)}, counting=True).total()
except mp.LimitError as error:
    print("mp.budget" in str(error))
"""
    assert run_python(code, OPENBLAS_NUM_THREADS="1").split() == [b"720", b"True"]


@pytest.mark.parametrize(
    "name", ["chinese", "baobab2", "ftr10", pytest.param("das9601", marks=pytest.mark.slow)]
)
def test_published_fault_trees(name):
    example = runpy.run_path(str(ROOT / "examples" / "fault_tree.py"))
    formulas, top, chances = example["read"](data_file(f"fault_trees/{name}.xml.gz"))
    published = pd.read_csv(data_file("fault_trees/published.csv"), index_col="tree").loc[name]
    event = example["top_event"](formulas, top)
    assert event.extension(chances) == pytest.approx(published.probability, rel=1e-5)
    assert len(event.minimal_sets()) == published.minimal_cut_sets
    part, importance = max(event.gradient(chances).items(), key=operator.itemgetter(1))
    assert event.diff(part).extension(chances) == pytest.approx(importance)
