"""Batches that cross every block size of the compiled evaluator, against brute force.

Each model is built twice from the same random numbers: as a polynomial, and as a plain array of
joint probabilities. The sizes are odd, so that the last block of rows or terms is a partial one.
"""

import math
from functools import cache, reduce
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlrpoly as mp

SIZES = {"a": 2, "b": 3, "c": 70, "d": 4}
VARIABLES = [mp.Variable(name, range(size)) for name, size in SIZES.items()]
SHAPE = tuple(SIZES.values())
MANY = 20_011  # rows: several of the engine's blocks


def expanded(rng):
    a, b, c, d = map(mp.indicators, VARIABLES)
    polynomial, joint = 0.05, np.full(SHAPE, 0.05)
    for _ in range(150):
        cell = [rng.integers(size) if rng.random() < 0.7 else slice(None) for size in SHAPE]
        pairs = zip((a, b, c, d), cell, strict=True)
        weight = float(rng.lognormal())
        polynomial += weight * math.prod(v[k] for v, k in pairs if not isinstance(k, slice))
        joint[tuple(cell)] += weight
    return polynomial.expand().normalize(), joint


def factored(rng):
    """Of 133 terms, which fill four tiles and part of a fifth. Posteriors take three at a time."""
    parts, weights, joint = [], rng.lognormal(0, 1.5, 133), 0
    for weight in weights:
        factors = [rng.dirichlet(np.full(size, 0.7)) for size in SHAPE]
        tables = map(mp.from_array, factors, ([variable] for variable in VARIABLES))
        parts.append(mp.product(tables, form="factored").normalize())
        joint = joint + weight * reduce(np.multiply.outer, factors)
    return mp.mixture(parts, (weights / weights.sum()).tolist()), joint


def nested(rng):
    """A ring of tables with no hidden variable, so that complete rows are looked up."""
    pairs = [(0, 1), (1, 2), (2, 3), (0, 3)]
    arrays = [rng.lognormal(0, 1, (SHAPE[i], SHAPE[j])) for i, j in pairs]
    tables = [
        mp.from_array(array, [VARIABLES[i] for i in pair])
        for array, pair in zip(arrays, pairs, strict=True)
    ]
    return mp.product(tables, form="nested").normalize(), np.einsum("ab,bc,cd,ad->abcd", *arrays)


@cache
def built(builder):
    d, joint = builder(np.random.default_rng(0))
    assert d.form == builder.__name__
    sums = joint / joint.sum()
    for axis in range(len(SHAPE)):  # the code -1, for a missing cell, then finds the axis's sum
        sums = np.concatenate([sums, sums.sum(axis, keepdims=True)], axis)
    return d, sums


@pytest.fixture(params=[expanded, factored, nested])
def model(request):
    return built(request.param)


@pytest.fixture(params=["numpy", "numba"])
def backend(request):
    return request.param


def random_codes(count, missing):
    rng = np.random.default_rng(count)
    codes = rng.integers(SHAPE, size=(count, len(SHAPE)))
    return np.where(rng.random(codes.shape) < missing, -1, codes)


def frame(codes):
    return pd.DataFrame(np.where(codes < 0, np.nan, codes), columns=list(SIZES))


def conditional(sums, codes, axis):
    """(rows, states): the distribution of one variable, given each row's other cells."""
    others = np.delete(codes, axis, axis=1)
    values = np.moveaxis(sums, axis, -1)[tuple(others.T)]
    return values[:, :-1] / values[:, -1:]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12)


def assert_drawn_from(drawn, probabilities):
    """A chi-squared test of whole rows, in which the rare cells are pooled."""
    cells = np.ravel_multi_index(drawn[list(SIZES)].to_numpy(int).T, SHAPE)
    counts = np.bincount(cells, minlength=probabilities.size)
    expected = probabilities.ravel() / probabilities.sum() * len(drawn)
    assert not counts[expected == 0].any()
    groups = np.where(expected < 5, -1, np.arange(len(expected)))[expected > 0]
    groups = np.unique(groups, return_inverse=True)[1]
    pooled = (np.bincount(groups, values[expected > 0]) for values in (counts, expected))
    assert stats.chisquare(*pooled).pvalue > 1e-5


def restricted(sums, **states):
    """The joint probabilities, with 0 wherever a named variable has another state."""
    cell = tuple(states.get(name, slice(size)) for name, size in SIZES.items())
    joint = np.zeros(SHAPE)
    joint[cell] = sums[cell]
    return joint


@pytest.mark.parametrize("missing", [0, 0.3])
def test_log_probabilities(model, backend, missing):
    d, sums = model
    for count, threads in [(1, 1), (4, 1), (5, 1), (33, 1), (513, 1), (MANY, 1), (MANY, 2)]:
        evaluator, codes = d.compile(backend, threads=threads), random_codes(count, missing)
        assert_close(evaluator.log_prob(frame(codes)), np.log(sums[tuple(codes.T)]))


def test_complete_rows_of_a_model_with_many_tables(backend):
    """With more tables than states, one block of the engine holds several blocks of lookups."""
    rng = np.random.default_rng(0)
    bits = [mp.Variable(f"x{n}") for n in range(8)]
    arrays = {pair: rng.lognormal(size=(2, 2)) for pair in combinations(range(8), 2)}
    tables = [mp.from_array(array, [bits[i], bits[j]]) for (i, j), array in arrays.items()]
    d = mp.product(tables, form="nested").normalize()
    cases = np.indices([2] * 8).reshape(8, -1)
    weights = math.prod(array[cases[i], cases[j]] for (i, j), array in arrays.items())
    chosen = rng.integers(len(weights), size=MANY)
    rows = pd.DataFrame(cases.T[chosen], columns=[bit.name for bit in bits])
    assert_close(d.compile(backend).log_prob(rows), np.log(weights / weights.sum())[chosen])


def test_a_sum_over_more_states_than_one_chunk_of_a_matrix(backend):
    rng = np.random.default_rng(0)
    first, second = rng.lognormal(size=(2, 131, 131))
    u, v, w = (mp.Variable(name, range(131)) for name in "uvw")
    tables = [mp.from_array(first, [u, v]), mp.from_array(second, [v, w])]
    evaluator = mp.product(tables, form="nested").normalize().compile(backend)
    ends = first @ second
    for name, sums in [("u", ends.sum(axis=1)), ("w", ends.sum(axis=0))]:
        found = evaluator.log_prob(pd.DataFrame({name: range(131)}))
        assert_close(found, np.log(sums / ends.sum()))


def test_conditional_log_probabilities(model, backend):
    d, sums = model
    codes = random_codes(MANY, 0.2)
    known = np.where(np.random.default_rng(0).random(codes.shape) < 0.5, codes, -1)
    found = d.compile(backend, threads=2).log_prob(frame(codes), frame(known))
    assert_close(found, np.log(sums[tuple(codes.T)] / sums[tuple(known.T)]))


@pytest.mark.parametrize("count", [3, 9, 33, 7001])
def test_posteriors(model, backend, count):
    d, sums = model
    codes = random_codes(count, 0.3)
    found = d.compile(backend, threads=2).posteriors(frame(codes))
    for axis, name in enumerate(SIZES):
        assert_close(found[name], conditional(sums, codes, axis))


def test_a_table_of_several_chunks(backend, monkeypatch):
    """The real chunks hold millions of cells, so they are made small here."""
    monkeypatch.setattr(f"{mp.Evaluator.__module__}._CHUNK_CELLS", 1000)
    d, sums = built(factored)
    evaluator, codes = d.compile(backend), random_codes(521, 0.3)
    rows, logs = frame(codes), np.log(sums[tuple(codes.T)])
    assert_close(evaluator.log_prob(rows), logs)
    assert_close(evaluator.log_prob(evaluator.encode(rows)), logs)
    expected = conditional(sums, codes, 1)
    assert_close(evaluator.predict_proba(rows, "b"), expected)
    own = np.log(expected[np.arange(len(codes)), codes[:, 1]])
    assert_close(evaluator.cell_log_prob(rows[:40]).b, np.where(codes[:, 1] < 0, np.nan, own)[:40])
    filled = np.where(codes[:, 1] < 0, expected.argmax(axis=1), codes[:, 1])
    assert_close(evaluator.impute(rows[:40]).b, filled[:40])


@pytest.mark.parametrize("given", [{}, {"b": 2}, {"a": 0, "d": 3}, {"d": [0, 3]}], ids=str)
def test_samples_follow_the_joint_distribution(model, given):
    d, sums = model
    assert_drawn_from(d.sample(MANY, given or None, rng=0), restricted(sums, **given))


@pytest.mark.parametrize("cases", [[{"b": 1}], [{"b": 0}, {"a": 1, "d": 2}, {"c": 69}]], ids=len)
def test_each_row_is_completed_from_its_own_conditional(model, backend, cases):
    """Equal rows share one pass, and rows that differ do not, so both are tried.

    The last row equals the first, so that only the rows between them show a difference.
    """
    d, sums = model
    rows = pd.DataFrame(cases * 10_001 + cases[:1], columns=list(SIZES))
    drawn = d.compile(backend).impute(rows, "sample", rng=0)
    for number, case in enumerate(cases):
        assert_drawn_from(drawn[number :: len(cases)], restricted(sums, **case))
