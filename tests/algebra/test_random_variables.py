"""Random variables, their distributions and the best cases, against brute force."""

import math
import operator
import pickle
from collections import Counter
from fractions import Fraction
from functools import reduce
from itertools import combinations, pairwise

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly import strategies
from tests import oracle
from tests.support import bits

FORMS = ["expanded", "factored", "nested"]
SCOPE = [mp.Variable("x"), mp.Variable("B", [2, 0, 1]), mp.Variable("A", ["a", "b", "c"])]
SCOPE.append(mp.Variable("y"))
quick = settings(max_examples=settings().max_examples // 3)


def polynomials(form=None, **options):
    return strategies.polynomials(SCOPE, max_terms=3, form=form, **options)


def dice(count, sides=6):
    return [mp.Variable(f"d{number}", range(1, sides + 1)) for number in range(count)]


FUNCTIONS = {
    "apply": (lambda a, b: mp.apply(lambda u, v: u * u - 3 * v, a, b), lambda u, v: u * u - 3 * v),
    "a test": (lambda a, b: mp.apply(operator.lt, a, b), operator.lt),
    "abs": (lambda a, b: abs(a - b), lambda u, v: abs(u - v)),
    "%": (lambda a, b: a % (abs(b) + 1), lambda u, v: u % (abs(v) + 1)),
    "//": (lambda a, b: 7 // (abs(b) + 1) - a // 2, lambda u, v: 7 // (abs(v) + 1) - u // 2),
    "maximum": (lambda a, b: mp.maximum([a, b, 0]), lambda u, v: max(u, v, 0)),
    "minimum": (lambda a, b: mp.minimum([a, 1, b]), lambda u, v: min(u, 1, v)),
    "all_different": (lambda a, b: mp.all_different([a, b, 0]), lambda *v: len({*v, 0}) == 3),
    "overlapping": (
        lambda a, b: mp.all_different([a, b]) & mp.all_different([b, 1]),
        lambda u, v: u != v != 1,
    ),
    "reduce": (
        lambda a, b: mp.reduce(lambda seen, v: seen | {v}, [a, 2, b], frozenset(), len),
        lambda *v: len({*v, 2}),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@quick
@given(a=polynomials(), b=polynomials(), by_gates=st.booleans())
def test_functions_of_values(name, a, b, by_gates):
    with pytest.MonkeyPatch.context() as patch:
        if by_gates:
            patch.setattr("mlrpoly.algebra.nested.gates.diagram.folded", lambda *_: None)
        made = FUNCTIONS[name][0](a, b)
    plain = oracle.function(a), oracle.function(b)
    expected = [FUNCTIONS[name][1](*(f(at) for f in plain)) for at in oracle.assignments(SCOPE)]
    assert made.to_array(*SCOPE).ravel().tolist() == expected
    assert mp.parse(f"{made:full}", SCOPE) == made


def test_operands_that_share_few_variables_meet_only_their_true_cases():
    x, y = bits(2)
    assert mp.apply(lambda part, whole: Fraction(part, whole or part + 1), x, x + y).total() == 1.5
    assert mp.apply(lambda a, b: 1 // (a - b), 1 + x + y, x + y) == 1


def test_variables_give_their_labels_and_floats_stay_floats():
    side, other = mp.Variable("side", ["H", "T"]), mp.Variable("other", ["T", "E", "H"])
    assert mp.apply(operator.eq, side, other) == mp.same(side, other)
    assert mp.all_different([side, other]) == ~mp.same(side, other)
    bins = [
        mp.Variable(name, edges=[0], means=[-mean, mean]) for name, mean in [("u", 1), ("v", 2)]
    ]
    assert mp.all_different(bins) == ~mp.same(*bins)
    reversed_side = mp.Variable("side", ["T", "H"])
    assert mp.apply(operator.eq, side, reversed_side) == 1
    seen = set()
    mp.apply(lambda v: seen.add(type(v)) or 0, 0.5 * bits(1)[0])
    assert seen == {float}


def test_reduce_meets_only_the_states_that_can_be_reached_and_keeps_no_function(tmp_path):
    met = set()
    made = mp.reduce(lambda s, v: met.add(s) or s + 2 * v, bits(3), 1)
    assert met == {1, 3, 5}
    made.save(tmp_path / "p.mlr")
    assert mp.load(tmp_path / "p.mlr") == pickle.loads(pickle.dumps(made)) == 1 + 2 * sum(bits(3))
    assert mp.reduce(operator.add, [], 4) == 4


@pytest.mark.parametrize(("count", "sides"), [(0, 2), (1, 3), (4, 3), (5, 7), (3, 70)])
def test_all_different_counts_arrangements(count, sides):
    assert mp.all_different(dice(count, sides)).total() == math.perm(sides, count)


def test_latin_squares():
    cells = np.array(dice(16, 4), object).reshape(4, 4)
    assert mp.all_of(map(mp.all_different, [*cells, *cells.T])).total() == 576


def weighed_cells(d, data):
    """A condition, and the table of the distribution under it."""
    known = data.draw(st.none() | strategies.evidence(d) | strategies.events(SCOPE))
    if isinstance(known, mp.Polynomial):
        holds = known.evaluate
    else:
        holds = lambda at: oracle.agreement(known or {}, at)  # noqa: E731
    cells = [(at, Fraction(value) * holds(at)) for at, value in oracle.table(d)]
    assume(total := sum(value for _, value in cells))
    return known, [(at, value / total) for at, value in cells]


@pytest.mark.parametrize("by_plan", [False, True])
@pytest.mark.parametrize("form", FORMS)
@quick
@given(data=st.data(), numbers=st.sampled_from(["exact", "float"]), negative=st.booleans())
def test_distribution_of_and_variance(form, by_plan, data, numbers, negative):
    d = data.draw(
        strategies.distributions(SCOPE, form=form, coefficients=numbers, negative=negative)
    )
    parts = data.draw(st.lists(polynomials(), min_size=1, max_size=2))
    function, plain = (
        mp.maximum(parts) if parts[1:] else parts[0],
        list(map(oracle.function, parts)),
    )
    (known, cells), expected = weighed_cells(d, data), Counter()
    for at, chance in cells:
        expected[max(value(at) for value in plain)] += chance
    mean = sum(v * chance for v, chance in expected.items())
    variance = sum((v - mean) ** 2 * chance for v, chance in expected.items())

    def close(value):
        return value if numbers == "exact" else pytest.approx(float(value), rel=1e-13, abs=1e-9)

    with pytest.MonkeyPatch.context() as patch:
        if by_plan:
            patch.setattr("mlrpoly.algebra.nested.gates.values.tally", lambda *_: None)
            patch.setattr("mlrpoly.inference.values._SHORT_FUNCTION", 0)
        found = d.distribution_of(function, "v", known)
        assert d.variance(function, known) == close(variance)
    frame = found.to_frame()
    assert frame.v.tolist() == sorted(expected)
    assert frame.probability.tolist() == [close(expected[v]) for v in sorted(expected)]
    assert found.expectation("v") == close(mean)


def test_a_fraction_is_still_a_number(tmp_path):
    a, b = dice(2)
    mp.uniform(a, b).distribution_of(mp.apply(Fraction, a, b)).save(tmp_path / "ratio.mlr")
    ratio = mp.load(tmp_path / "ratio.mlr")
    asked = [Fraction(1, 3), "1/3", 0.5, 2, mp.Range(below=1)]
    assert [36 * ratio.prob({"value": value}) for value in asked] == [2, 2, 3, 3, 15]
    assert ratio.expectation("value") == Fraction(343, 240)
    assert set(map(type, ratio.sample(50, rng=0).value)) == {Fraction}


def test_symbols_flow_through_the_distribution():
    p, tosses = mp.parameter("p"), bits(5)
    coins = mp.product([p * toss + (1 - p) * ~toss for toss in tosses]).normalize()
    heads = coins.distribution_of(sum(tosses))
    assert sympy.expand(heads.prob({"value": 2}) - 10 * p**2 * (1 - p) ** 3) == 0
    assert sympy.expand(coins.variance(sum(tosses)) - 5 * p * (1 - p)) == 0


def test_a_variance_far_below_the_square_of_the_mean():
    (x,) = bits(1)
    assert (0.5 + 0 * x).normalize().variance(1e9 + x) == pytest.approx(0.25)


def test_a_tail_below_the_range_of_floats():
    tosses = bits(40)
    coins = mp.product([1e-10 * toss + ~toss for toss in tosses]).normalize()
    heads = coins.distribution_of(sum(tosses))
    assert heads.log_prob({"value": 40}) == pytest.approx(40 * math.log(1e-10))


@pytest.mark.parametrize("way", ["table", "walks", "modes"])
@pytest.mark.parametrize("form", FORMS)
@quick
@given(data=st.data(), numbers=st.sampled_from(["exact", "float"]), k=st.integers(0, 40))
def test_most_probable(form, way, data, numbers, k):
    d = data.draw(strategies.distributions(SCOPE, form=form, coefficients=numbers))
    known, cells = weighed_cells(d, data)
    names = data.draw(st.lists(st.sampled_from([v.name for v in SCOPE]), unique=True))
    with pytest.MonkeyPatch.context() as patch:
        if way != "table":
            patch.setattr("mlrpoly.objects.cases._SORTED_CELLS", {True: 1, False: 1})
        if way == "modes":
            patch.setattr("mlrpoly.positivity.ranking._FEW_TERMS", 0)
        frame = d.most_probable(k, *names, given=known)
    free = [v.name for v in SCOPE if not isinstance(known, dict) or v.name not in known]
    assert list(frame) == [*(names or free), "probability"]
    expected = Counter()
    for at, chance in cells:
        expected[tuple(at[name] for name in names or free)] += chance
    close = (lambda v: v) if numbers == "exact" else (lambda v: pytest.approx(float(v)))
    best = sorted(filter(None, expected.values()), reverse=True)[:k]
    rows = list(frame.itertuples(index=False))
    assert [row[-1] for row in rows] == list(map(close, best))
    assert all(row[-1] == close(expected[row[:-1]]) for row in rows)
    assert len({row[:-1] for row in rows}) == len(rows)


@quick
@given(strategies.distributions())
def test_to_frame(d):
    expected = [(*at.values(), value) for at, value in oracle.table(d)]
    assert list(map(tuple, d.to_frame().itertuples(index=False))) == expected


def test_the_best_cases_of_a_long_chain_and_of_a_formula():
    x = bits(200)
    chain = mp.product([1 + x[0], *(1 + 2 * mp.same(a, b) for a, b in pairwise(x))])
    best = chain.normalize().most_probable(3)
    assert [row.sum() for row in best.iloc[:2, :-1].to_numpy()] == [200, 0]
    assert (best.probability / best.probability[0]).tolist() == [1, Fraction(1, 2), Fraction(1, 3)]
    pairs = mp.all_of(~(a & b) for a, b in combinations(x[:30], 2)).normalize()
    assert pairs.most_probable(100).probability.tolist() == [Fraction(1, 31)] * 31


def test_out_of_time_it_keeps_the_cases_that_are_proven():
    x = bits(30)
    d = mp.mixture([mp.product([1 + k * 0.5 * bit for bit in x]).normalize() for k in (-1, 1, 3)])
    with pytest.raises(mp.LimitError, match="timeout") as caught:
        d.most_probable(10**6, timeout=0)
    assert list(caught.value.best)[-1] == "probability"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mp.apply(3, bits(1)[0]), mp.ArgumentError, "must be a function"),
        (lambda: mp.apply(str, bits(1)[0]), mp.ArgumentError, "must be a number"),
        (lambda: mp.reduce(lambda s, v: [v], bits(2), 0), mp.ArgumentError, "not hashable"),
        (lambda: mp.reduce(max, bits(2), []), mp.ArgumentError, "not hashable"),
        (lambda: mp.reduce(lambda s, v: (v,), bits(2), 0), mp.ArgumentError, "finish="),
        (lambda: mp.maximum([]), mp.ArgumentError, "at least one"),
        (lambda: mp.maximum(SCOPE), mp.VariableError, "not all finite numbers"),
        (lambda: abs(mp.parameter("t") * bits(1)[0]), mp.ArgumentError, "symbolic"),
        (lambda: mp.all_different([mp.parameter("t"), 1]), mp.ArgumentError, "symbolic"),
        (lambda: 3 % bits(1)[0], ZeroDivisionError, "can be 0"),
        (lambda: mp.apply(max, *dice(12)), mp.LimitError, "mp.budget"),
        (lambda: mp.uniform("x").distribution_of(bits(1)[0]), mp.VariableError, "no variable"),
        (lambda: mp.uniform("x").distribution_of("x", given=0), mp.ZeroProbabilityError, "0"),
        (lambda: mp.uniform("probability").to_frame(), mp.VariableError, "Rename"),
        (lambda: mp.uniform(bits(40)).to_frame(), mp.LimitError, "fewer variables"),
    ],
)
def test_faults_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_functions_print_as_they_were_written():
    a, b = dice(2)
    spread = abs(mp.value(a) - mp.value(b))
    assert str((spread % 2).eq(0)) == "((abs(value(d0) - value(d1)) % 2) == 0)"
    assert repr(mp.maximum([a, b, 3]).gt(4)) == "(maximum(d0, d1, 3) > 4)"
    assert (
        str(mp.all_different([a, b]) | mp.same(a, b))
        == "any_of(all_different(d0, d1), same(d0, d1))"
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: sum(n * bit for n, bit in enumerate(bits(600))),
        lambda: mp.product([1 + bit for bit in bits(600)]),
        lambda: reduce(operator.xor, bits(600)),
        lambda: (mp.maximum(dice(40)) + 1).map_coefficients(int),
        lambda: mp.indicator("x" * 5000, 1),
        lambda: 10**5000 * bits(1)[0],
    ],
)
def test_everything_fits_on_a_screen_and_the_whole_text_is_there(make):
    p = make()
    assert max(len(str(p)), len(repr(p)), len(p._repr_latex_() or "") // 2) <= 2000
    assert "{p:full}" in str(p)
    assert mp.parse(f"{p:full}", p.variables) == p
    with pytest.raises(mp.DataError, match="shortened"):
        mp.parse(str(p))


@pytest.mark.parametrize(
    ("slip", "kind", "way_out"),
    [
        (lambda a, b: (mp.uniform(a) * mp.uniform(b)).prob, AttributeError, r"\.normalize\(\)"),
        (lambda a, b: mp.uniform(a, b).no_such, AttributeError, "has no attribute 'no_such'"),
        (lambda a, b: mp.value(a).le(b), mp.ArgumentError, r"mp\.value\(variable\)"),
        (lambda a, b: mp.value(a) <= mp.value(b), TypeError, r"p\.le\(q\)"),
        (lambda a, b: mp.apply(max, [a, b]), mp.ArgumentError, r"\*operands"),
        (lambda a, b: mp.uniform(a, b).prob(mp.value(a) == 2), mp.NotAnEventError, r"\.eq\(2\)"),
    ],
)
def test_a_slip_with_dice_names_the_way_out(slip, kind, way_out):
    with pytest.raises(kind, match=way_out):
        slip(*(mp.Variable(name, range(1, 7)) for name in "ab"))
