"""The arrays of the expanded form, against sums over its terms in Fractions."""

import itertools
import math
import operator
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.algebra.flat import monomial_products, multiplying_out, term_arrays, terms
from mlrpoly.base import arrays
from tests.support import bits

SIZES = {"a": 2, "b": 3, "c": 1, "d": 2}
CASES = [
    dict(zip(SIZES, case, strict=True)) for case in itertools.product(*map(range, SIZES.values()))
]
NUMBERS = {
    "edges of int64": [1, -1, 2**63 - 1, 2**63, -(2**63), 2**62, 3_037_000_499, 3_037_000_500],
    "fractions": [1, Fraction(1, 3), Fraction(-(2**62), 5), Fraction(1, 2**600 + 1)],
    "floats": [1.0, 0.5, -2.0],
    "mixed": [1, -1, 0.5, Fraction(1, 2)],
}


def harden(patch, way):
    """Send the smallest input down the paths of large ones, with every hash the same."""
    for module, name in (term_arrays, "_FEW_ENTRIES"), (terms, "_FEW_TO_FOLD"):
        patch.setattr(module, name, 0)
    patch.setattr(arrays, "_FEW_SLICES", 1)
    patch.setattr(monomial_products, "_BLOCK_CELLS", 12)
    patch.setattr(multiplying_out, "_BLOCK_MONOMIALS", 2)
    patch.setattr(term_arrays, "_random_numbers", lambda count: np.zeros(2**count, np.int64))
    if way == "masks":
        patch.setattr(monomial_products, "_FEWEST_TERMS_FOR_MASKS", 1)
        patch.setattr(monomial_products._Masks, "hashes", lambda m, _: np.zeros(len(m), np.int64))


def drawn(data, kind):
    """A polynomial whose variables and states come in any order, and its exact values."""
    states = {name: st.integers(0, size - 1) for name, size in SIZES.items()}
    term = st.tuples(st.sampled_from(NUMBERS[kind]), st.fixed_dictionaries({}, optional=states))
    listed = data.draw(st.lists(term, max_size=6))
    names = data.draw(st.permutations(list(SIZES)))
    variables = [mp.Variable(n, data.draw(st.permutations(range(SIZES[n])))) for n in names]
    values = [sum(Fraction(c) for c, own in listed if own.items() <= at.items()) for at in CASES]
    return mp.Polynomial.from_terms(listed, variables), np.array(values, object)


@pytest.mark.parametrize("way", ["as it is", "sorting", "masks"])
@pytest.mark.parametrize("kind", NUMBERS)
@given(st.data())
def test_each_operation_holds_at_the_edges_and_when_all_hashes_collide(kind, way, data):
    with pytest.MonkeyPatch.context() as patch:
        if way != "as it is":
            harden(patch, way)
        (p, first), (q, second) = drawn(data, kind), drawn(data, kind)
        table = first.reshape(list(SIZES.values()))
        for made, expected in (
            (p + q + p - q - q, 2 * first - second),
            (p * q * 2**31, first * second * 2**31),
            (p.simplify(), first),
            (p.canonical(), first),
            (p.marginalize("b", "c"), table.sum(axis=(1, 2), keepdims=True) + 0 * table),
            (p.substitute({"b": 2}), table[:, 2:] + 0 * table),
            (p.diff("a"), table[1:] - table[:1] + 0 * table),
        ):
            made = made.over(p.variables)
            assert [made.evaluate(at) for at in CASES] == expected.ravel().tolist()
            assert made.total() == expected.sum()
            assert len({str(sorted(key.items())) for _, key in made.terms()}) == made.n_terms
        assert (p + q - q - p).n_terms == 0
        assert (p + q).identical(q + p)
        assert (p == q) == (first.tolist() == second.tolist())


@pytest.mark.parametrize("width", [10, 40, 100])
def test_a_large_product_matches_a_dict(width, monkeypatch):
    rng, names = random.Random(width), [f"x{n}" for n in range(width)]
    left, right = (
        [
            (
                rng.randint(-9, 9),
                {n: rng.randrange(2) for n in rng.sample(names, rng.randint(0, 4))},
            )
            for _ in range(count)
        ]
        for count in (300, 70)
    )
    expected = {}
    for (c, one), (d, other) in itertools.product(left, right):
        if one | other == other | one:
            key = frozenset((one | other).items())
            expected[key] = expected.get(key, 0) + c * d
    p, q = (mp.Polynomial.from_terms(side, names) for side in (left, right))
    for most in (2_000_000, 1000):  # Past that limit on pairs, masks of several words serve.
        monkeypatch.setattr("mlrpoly.base.limits.TERMS", most)
        found = {frozenset(key.items()): c for c, key in p.multiply(q, max_terms=None).terms()}
        assert found == {key: c for key, c in expected.items() if c}


def test_each_coefficient_keeps_its_type():
    x, y = mp.booleans("x y")
    for p, expected in (
        ((1 + 0.5 * x) * (1 + y), [1, 0.5, 1, 0.5]),
        ((1 + x / 2) * 2, [2, Fraction(1)]),
        ((2**53 - 1 + 0.5 * x) * 3, [3 * 2**53 - 3, 1.5]),
        ((1 + 0.5 * x) / 3, [Fraction(1, 3), 0.5 / 3]),
        (0.5 * x + 2**52 + 2**52 + 1, [2**53 + 1, 0.5]),
        (0.5 * x - 0.5 * x + x, [1]),
        (0.1 * x + 0.2 * x + 0.3 * x, [0.1 + 0.2 + 0.3]),
        (2.0**1023 * (x + y) * (1 + x + y), [2**1024, 2**1024, 2**1024]),
    ):
        assert repr([value for value, _ in p.terms()]) == repr(expected)


@given(st.lists(st.tuples(st.sampled_from([1, -1, 0.1, -0.1, 0.3]), st.integers(0, 2)), min_size=1))
def test_a_sum_does_not_depend_on_when_it_is_read(steps):
    (x,) = mp.booleans("x")
    forms = [mp.product([1 + weight * x]) for weight in (1, 2, 3)]  # They print in their order.
    waiting = read = 0 * forms[0]
    for value, index in steps:
        waiting, read = waiting + value * forms[index], read + value * forms[index]
        assert read.n_terms <= 3
    assert repr(waiting.terms()) == repr(read.terms())


def test_a_waiting_sum_can_branch_and_refuses_a_clash_at_once():
    x, y, z = mp.booleans("x y z")
    other_z = mp.indicator(mp.Variable("z", ["a", "b", "c"]), "a")
    base = x + y
    with_z, with_other = base + z, base + other_z
    for start in (x + y + z, x * y * z):
        for operation in (operator.add, operator.mul):
            with pytest.raises(mp.VariableError, match="two different variables"):
                operation(start, other_z)
    assert list(map(str, (with_other, with_z, base))) == ["x + y + [z=a]", "x + y + z", "x + y"]
    for _ in range(100):
        base = base + base
    assert base == 2**100 * (x + y)


def test_threads_may_extend_and_read_one_waiting_sum():
    xs = bits(400)
    base = sum(xs[:200])
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda x: ((base + x).variables[200:], base.n_terms), xs[200:]))
    assert sums == [(x.variables, 200) for x in xs[200:]]


@pytest.mark.parametrize("operation", [operator.add, operator.mul])
def test_a_loop_copies_each_term_only_a_few_times(operation, monkeypatch):
    copied, result = [], terms.Waiting.result

    def counted(waiting):
        copied.append((made := result(waiting)).size())
        return made

    monkeypatch.setattr(terms.Waiting, "result", counted)
    assert len(reduce(operation, (2 * x for x in bits(6000))).variables) == 6000
    assert sum(copied) < 20 * 6000


def test_one_long_term_does_not_widen_the_others():
    names = [f"x{n}" for n in range(3000)]
    listed = [(1, {a: 1, b: 1}) for a in names[:10] for b in names[10:]]
    tracemalloc.start()
    p = mp.Polynomial.from_terms([(1, dict.fromkeys(names, 1)), *listed])
    assert (p * (1 + mp.indicator("x0", 1))).substitute({"x1": 0}).n_terms == 17 * 2990
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(listed)


def test_many_different_totals_of_absent_variables():
    variables = [mp.Variable(f"v{size}", range(size)) for size in range(2, 72)]
    pairs = list(itertools.combinations(variables[::-7], 2))
    p = mp.Polynomial.from_terms([(1, {u: 0, v: 1}) for u, v in pairs], variables)
    cells = [len(u.states) * len(v.states) for u, v in pairs]
    assert p.total() == sum(math.factorial(71) // count for count in cells)


def test_influences_by_the_spectrum_are_the_mean_squared_differences():
    xs = bits(9)
    p = sum((i - j + 3) * xs[i] * ~xs[j] for i, j in itertools.permutations(range(9), 2))
    squares = [Fraction((p.diff(x) ** 2).total(), 2**8) for x in xs]
    assert list(p.influences().values()) == squares


def test_simplify_keeps_a_term_that_rounding_would_lose():
    (x,) = mp.booleans("x")
    assert (1e30 - x).simplify() == 1e30 - x


def test_the_square_of_a_large_mixture_is_refused_before_it_is_built(monkeypatch):
    rng, variables = np.random.default_rng(0), [mp.Variable(n, range(20)) for n in "abcd"]
    factors = ({v: dict(enumerate(rng.random(20))) for v in variables} for _ in range(1300))
    d = mp.Polynomial.from_terms([(1.0, own) for own in factors])
    monkeypatch.setattr("mlrpoly.algebra.flat.factored.accumulated", None)
    with pytest.raises(mp.LimitError, match="50,000,000 factors"):
        d.multiply(d)


def test_cancelling_terms_and_odd_numbers_do_not_bring_a_refusal_nearer(monkeypatch):
    left, right = sum(bits(60)[:30]), sum(bits(60)[30:])
    assert ((left - right) * 2**70).multiply(left + right, max_terms=1000).n_terms == 930
    monkeypatch.setattr("mlrpoly.base.limits.SLOW_PAIRS", 100)
    assert ((0.5 * left + Fraction(1, 3)) * left).n_terms == 465


def test_a_raised_limit_does_not_put_merging_off(monkeypatch):
    monkeypatch.setattr("mlrpoly.base.limits.TERMS", 2**15)
    p = reduce(operator.mul, (1 + x for x in bits(11)))
    tracemalloc.start()
    assert p.multiply(p, max_terms=10**9).n_terms == 2**11
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**22  # which is less than a number for each pair


def test_simplify_tells_apart_weights_that_python_hashes_alike():
    factors = [({0: -1, 1: 3}, 1), ({0: -1, 1: 3}, 0), ({0: -2, 1: 3}, {0: 2, 1: 7})]
    assert (
        mp.Polynomial.from_terms([(1, {"x": x, "y": y}) for x, y in factors]).simplify().n_terms
        == 2
    )


def test_odd_arguments_get_answers_or_plain_errors():
    with pytest.raises(mp.VariableError, match="no state"):
        mp.Polynomial.from_terms([(1, {"x": ([1],)})])
    (x,) = mp.booleans("x")
    assert x.fourier(max_degree=10**400) == x.fourier()
