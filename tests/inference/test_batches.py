"""Lookups, whole cliques and rescaling, on batches of rows, against plain NumPy."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import mlrpoly as mp
from mlrpoly.circuits import program
from mlrpoly.circuits.program import Program


@pytest.fixture(params=["numpy", "numba"])
def backend(request):
    return request.param


def with_gaps(codes, share, rng):
    return np.where(rng.random(codes.shape) < share, -1, codes)


def frame(codes):
    return pd.DataFrame(np.where(codes < 0, np.nan, codes)).add_prefix("x")


@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed, backend, monkeypatch):
    """Ten variables, some summed out, in tables that may be mostly zeros. Tiles are made small."""
    monkeypatch.setattr(program, "_TILE_CELLS", 2**11)
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, 10)
    variables = [mp.Variable(f"x{n}", range(size)) for n, size in enumerate(sizes)]
    scopes = [sorted({n, *rng.integers(10, size=2).tolist()}) for n in range(10)]
    arrays = [rng.lognormal(0, 1, sizes[scope]) for scope in scopes]
    for array in arrays[: seed % 3]:
        array.flat[1:] *= rng.random(array.size - 1) < 0.3
    tables = [
        mp.from_array(a, [variables[n] for n in s]) for a, s in zip(arrays, scopes, strict=True)
    ]
    d = mp.product(tables, form="nested").marginalize(*variables[8:]).normalize()
    sums = np.einsum(*itertools.chain(*zip(arrays, scopes, strict=True)), range(8))
    sums /= sums.sum()
    for axis in range(8):  # The code -1 then finds the axis's sum.
        sums = np.concatenate([sums, sums.sum(axis, keepdims=True)], axis)
    codes = with_gaps(rng.integers(sizes[:8], size=(333, 8)), 0.6, rng)
    evaluator = d.compile(backend)
    np.testing.assert_allclose(
        np.exp(evaluator.log_prob(frame(codes))), sums[tuple(codes.T)], 1e-10
    )
    codes = codes[sums[tuple(codes.T)] > 0]
    found = evaluator.posteriors(frame(codes))
    for axis in range(8):
        values = np.moveaxis(sums, axis, -1)[tuple(np.delete(codes, axis, 1).T)]
        np.testing.assert_allclose(found[f"x{axis}"], values[:, :-1] / values[:, -1:], 1e-10)


def test_a_large_mixture_beside_another_term(backend):
    rng = np.random.default_rng(0)
    xs, kind = [mp.Variable(f"x{n}", range(3)) for n in range(9)], mp.Variable("kind", range(130))
    arrays, other = rng.dirichlet([1] * 3, (9, 130)), rng.random((3, 3, 3))
    tables = [mp.from_array(array, [kind, x]) for array, x in zip(arrays, xs, strict=True)]
    classes = mp.product(tables, form="nested").marginalize(kind)
    d = (classes + mp.from_array(other / 100, xs[:3]).as_form("nested")).normalize()
    joint = np.einsum("ka,kb,kc->abc", *arrays[:3]) + other / 100 * 3**6
    evaluator = d.compile(backend)
    assert len(evaluator._engine.scorer.parts) == 2
    found = evaluator.log_prob([{"x0": 1, "x2": code} for code in range(3)])
    np.testing.assert_allclose(np.exp(found), joint[1].sum(axis=0) / joint.sum(), rtol=1e-12)
    one = evaluator.log_prob({"x0": 1}, {"x1": 2})
    assert np.exp(one) == pytest.approx(joint[1, 2].sum() / joint[:, 2].sum(), rel=1e-12)
    found = evaluator.posteriors([{"x0": 1, "x2": 0}, {"x2": 1}])
    for name, sums in {"x0": joint[:, :, 0].sum(axis=1), "x1": joint[1, :, 0]}.items():
        np.testing.assert_allclose(found[name].iloc[0], sums / sums.sum(), rtol=1e-12)
    drawn = evaluator.impute([{"x2": 0}, {"x2": 1}] * 20_000, "sample", rng=0)
    counts = np.zeros((3, 3, 2))
    np.add.at(counts, tuple(drawn[["x0", "x1", "x2"]].to_numpy(int).T), 1)
    expected = joint[:, :, :2] / joint[:, :, :2].sum(axis=(0, 1))
    np.testing.assert_allclose(counts / 20_000, expected, atol=0.01)


def test_both_back_ends_draw_the_same_terms_of_a_mixture():
    pytest.importorskip("numba")
    rng = np.random.default_rng(0)
    xs = [mp.Variable(f"x{n}", range(3)) for n in range(4)]
    weights = rng.random((70, 4, 3)) ** 4 * (rng.random((70, 4, 3)) < 0.8)
    weights[:, 0, 0] *= 1e-250  # Rows with this state are drawn in logs.
    terms = (mp.product(list(map(mp.from_array, own, [[x] for x in xs]))) for own in weights)
    d = sum(terms).normalize()
    rows = [{"x0": code % 3} for code in range(600)]
    drawn = [d.compile(name).impute(rows, "sample", rng=1) for name in ("numpy", "numba")]
    assert drawn[0].equals(drawn[1])
    assert len(drawn[0].drop_duplicates()) > 60


class Chain:
    """A Markov chain, as a polynomial and by the forward-backward algorithm in logs."""

    def __init__(self, tables):
        self.tables = tables
        self.size = tables.shape[1]
        xs = [mp.Variable(f"x{n}", range(self.size)) for n in range(len(tables) + 1)]
        factors = map(mp.from_array, tables, itertools.pairwise(xs))
        self.d = mp.product(list(factors), form="nested").normalize()

    def leave_one_out(self, codes):
        """(rows, variables, states): the log probability of each row with one cell replaced."""
        blank = np.full((1, codes.shape[1]), -1)
        cells = np.vstack([codes, blank])[:, :, None]
        with np.errstate(divide="ignore"):
            logs, leaves = np.log(self.tables), np.log((cells < 0) | (cells == range(self.size)))
        before, after = np.zeros((2, *leaves.shape))
        for n in range(len(logs)):
            before[:, n + 1] = logsumexp((before[:, n] + leaves[:, n])[:, :, None] + logs[n], 1)
            m = len(logs) - n
            after[:, m - 1] = logsumexp((after[:, m] + leaves[:, m])[:, None] + logs[m - 1], 2)
        return (before + after)[:-1] - logsumexp(after[-1, 0])


def assert_agrees(d, logs, codes, backend):
    """`logs` is from `leave_one_out`. The first cell of each row must be shown."""
    evaluator = d.compile(backend)
    expected = logs[np.arange(len(codes)), 0, codes[:, 0]]
    assert np.median(expected) < -720  # beyond the range of floats
    np.testing.assert_allclose(evaluator.log_prob(frame(codes)), expected, rtol=1e-11)
    row = {f"x{n}": code for n, code in enumerate(codes[0].tolist()) if code >= 0}
    assert evaluator.log_prob(row) == pytest.approx(expected[0], rel=1e-11)
    found = np.stack(list(evaluator.posteriors(frame(codes)).values()), axis=1)
    np.testing.assert_allclose(found, chances := softmax(logs, axis=2), rtol=1e-8, atol=1e-300)
    drawn = evaluator._engine.conditional_sample(codes, np.random.default_rng(0))
    assert (drawn == codes)[codes >= 0].all()
    met = np.take_along_axis(chances, drawn[:, :, None], axis=2)[codes < 0]
    assert met.mean() == pytest.approx((chances[codes < 0] ** 2).sum(axis=1).mean(), abs=0.012)


def random_rows(chain, count, rng):
    codes = with_gaps(rng.integers(chain.size, size=(count, len(chain.tables) + 1)), 0.1, rng)
    codes[:, 0] = 0
    return codes


@pytest.mark.parametrize(("length", "spread", "n_chains"), [(460, 2, 1), (460, 2, 2), (130, 7, 1)])
@pytest.mark.slow
def test_improbable_rows_need_no_logs(length, spread, n_chains, backend, monkeypatch):
    """The short chain has posteriors as small as 1e-20, and is tried in plain floats first."""
    monkeypatch.setattr(Program, "logs", None)
    rng = np.random.default_rng(0)
    chains = [Chain(rng.lognormal(0, spread, (length, 3, 3))) for _ in range(n_chains)]
    codes = random_rows(chains[0], 70, rng)
    logs = logsumexp([chain.leave_one_out(codes) for chain in chains], axis=0) - np.log(n_chains)
    assert_agrees(
        mp.mixture([chain.d for chain in chains], [1 / n_chains] * n_chains), logs, codes, backend
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.slow
def test_a_path_that_rescaling_would_lose(order, backend):
    """States 0 and 1 never reach 2 and 3. Each pair is far ahead for half of the chain."""
    stay, swap = np.array([[1, 0.01], [0.01, 1]]), np.array([[0.01, 1], [1, 0.01]])
    table = np.kron(np.diag([1, 0]), stay) + np.kron(np.diag([0, 1]), swap)
    bits = np.r_[np.zeros(250, int), np.arange(260) % 2][::order]
    xs = [mp.Variable(f"h{n}", range(4)) for n in range(len(bits))]
    ys = [mp.Variable(f"x{n}", range(2)) for n in range(len(bits))]
    factors = [mp.from_array(table, pair) for pair in itertools.pairwise(xs)]
    factors += [
        mp.from_array(np.tile(np.eye(2), (2, 1)), pair) for pair in zip(xs, ys, strict=True)
    ]
    evaluator = mp.product(factors, form="nested").normalize().compile(backend)
    paths = [np.log(own[bits[:-1], bits[1:]] / 1.01).sum() - np.log(4) for own in (stay, swap)]
    rows = frame(bits[None])
    assert evaluator.log_prob(rows) == pytest.approx([logsumexp(paths)], rel=1e-11)
    for name in ("h0", "h509"):
        found = evaluator.predict_proba(rows, name).to_numpy().reshape(2, 2).sum(axis=1)
        assert found == pytest.approx(softmax(paths), rel=1e-8, abs=0)
    assert evaluator.impute(rows, "sample", rng=0).h0.item() // 2 == np.argmax(paths)


@pytest.mark.slow
def test_an_impossible_row_of_a_long_chain(backend):
    rng = np.random.default_rng(0)
    tables = rng.lognormal(0, 1, (460, 3, 3))
    tables[400, 0, 0] = 0
    chain = Chain(tables)
    codes = random_rows(chain, 2, rng)
    codes[:, 400:402] = [[0, 0], [0, 1]]
    evaluator = chain.d.compile(backend)
    assert np.isinf(evaluator.log_prob(frame(codes))).tolist() == [True, False]
    expected = softmax(chain.leave_one_out(codes)[:, 400], axis=1)
    np.testing.assert_allclose(evaluator.predict_proba(frame(codes), "x400"), expected, rtol=1e-8)


def test_the_terms_of_an_improbable_row_are_weighed_without_its_own_cell(monkeypatch):
    """The chains differ only in their first table, so both have a share in every row."""
    monkeypatch.setattr(Program, "logs", None)
    rng = np.random.default_rng(0)
    tables = np.tile([[1, 1e-5], [1e-5, 1]], (90, 1, 1))
    chains = [Chain(np.concatenate([rng.uniform(0.1, 1, (2, 2, 2)), tables])) for _ in range(2)]
    codes = np.tile(np.arange(93) % 2, (4, 1))
    codes[:, :2] = [[0, 0], [0, 1], [1, 0], [1, -1]]
    logs = logsumexp([chain.leave_one_out(codes) for chain in chains], axis=0)
    evaluator = mp.mixture([chain.d for chain in chains]).compile("numpy")
    found = np.stack(list(evaluator.posteriors(frame(codes)).values()), axis=1)
    np.testing.assert_allclose(found, softmax(logs, axis=2), rtol=1e-8)


def test_true_zeros_of_a_mixture_are_not_scored_again(backend, monkeypatch):
    xs = [mp.Variable(f"x{n}", range(4)) for n in range(3)]
    weights = np.random.default_rng(0).random((5, 3, 4))
    weights[:, 0, 3] = weights[:2, 1, 0] = weights[2:, 2, 0] = 0
    d = sum(mp.product(list(map(mp.from_array, own, [[x] for x in xs]))) for own in weights)
    evaluator = d.normalize().compile(backend)
    monkeypatch.setattr(evaluator._engine.scorer, "log_sums", None)
    found = evaluator.posteriors([{"x1": 0}])
    sums = d.to_array(xs)[:, 0].sum(axis=0)
    np.testing.assert_allclose(found["x2"].iloc[0], sums / sums.sum(), rtol=1e-12)
    assert found["x2"].iloc[0, 0] == found["x0"].iloc[0, 3] == 0


def test_results_do_not_share_their_index_with_the_rows():
    evaluator, rows = mp.parse("1 + x*y").normalize().compile("numpy"), pd.DataFrame({"x": [0, 1]})
    for result in (evaluator.predict_proba(rows, "y"), evaluator.cell_log_prob(rows)):
        result.index.name = "changed"
    assert rows.index.name is None


def test_a_number_beyond_all_floats_counts_as_the_nearest_state():
    d = mp.from_array(np.array([0.25, 0.75]), [mp.Variable("w", [0.5, 1.5])]).normalize()
    found = d.compile("numpy", unknown="sum-out").log_prob([{"w": 10**400}])
    assert found[0] == pytest.approx(np.log(0.75))
