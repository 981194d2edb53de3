"""The E-steps against plain float64 sums, on unequal weights and across every block of rows."""

import itertools

import numpy as np
import pytest

import mlrpoly as mp
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.backends import numba_works
from mlrpoly.learning.models import mixture_rows as mixtures
from mlrpoly.learning.models import tree_rows as trees
from mlrpoly.learning.models.tree import Shape, Tree, one_node
from mlrpoly.learning.shared.sample import Sample

N_ROWS = 8192 + 1024 + 37  # past the largest block, and no multiple of the smaller ones
SIZES = [3, 7, 6, 7, 6, 7, 6, 70]  # more groups of columns than the kernel takes at once
PARTS = [slice(None), slice(1001, N_ROWS - 2)]


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    scope = Scope(mp.Variable(f"v{n}", range(size)) for n, size in enumerate(SIZES))
    codes = rng.integers(-1, SIZES, (N_ROWS, len(SIZES))).astype(np.int16)
    return Sample(scope, codes, rng.uniform(0.2, 9, N_ROWS))


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    if request.param == "numba" and not numba_works():
        pytest.skip("Numba is not installed")
    for module in (mixtures, trees):
        monkeypatch.setattr(module, "numba_works", lambda: request.param == "numba")
        monkeypatch.setattr(module, "_KERNEL_WORK", 0)
    return request.param


def emissions(count, rng):
    return np.vstack([rng.dirichlet([2] * size, count).T for size in SIZES])


def by_enumeration(sample, rows, prior, table, states):
    """The rows' logs, their weighted posteriors of each hidden case, and the literals' counts.

    `states` is (cases, columns): the column of `table` that emits each cell in each case.
    """
    codes, weights = sample.codes[rows], sample.weights[rows]
    joint, literals = np.tile(prior, (len(codes), 1)), codes + sample.offsets[:-1]
    for column in range(len(SIZES)):
        shown = codes[:, column] >= 0
        joint[shown] *= table[literals[shown, column]][:, states[:, column]]
    posteriors = joint * (weights / joint.sum(axis=1))[:, None]
    counts = np.zeros(table.shape)
    for column in range(len(SIZES)):
        shown = codes[:, column] >= 0
        by_state = posteriors @ np.eye(table.shape[1])[states[:, column]]
        np.add.at(counts, literals[shown, column], by_state[shown])
    return np.log(joint.sum(axis=1)), posteriors, counts


@pytest.mark.parametrize("rows", PARTS, ids=["all", "batch"])
@pytest.mark.parametrize(("count", "is_dense"), [(3, True), (17, False), (33, True)])
def test_the_counts_of_a_mixture(sample, backend, rows, count, is_dense):
    rng = np.random.default_rng(1)
    model = one_node(sample.scope, rng.dirichlet([5] * count), emissions(count, rng))
    states = np.arange(count)[:, None].repeat(len(SIZES), axis=1)
    logs, posteriors, counts = by_enumeration(sample, rows, model.masses, model.table, states)
    laid_out = mixtures.MixtureRows(sample)
    laid_out._is_dense = is_dense
    found = laid_out.counts(model, rows)
    np.testing.assert_allclose(laid_out.log_likelihoods(model)[rows], logs, atol=1e-4)
    assert found.log_likelihood == pytest.approx(sample.weights[rows] @ logs, rel=1e-6)
    np.testing.assert_allclose(found.masses[0, 0], posteriors.sum(axis=0), rtol=1e-4)
    # A share below e^-16 of a row's largest is dropped, which shows in the smallest counts.
    np.testing.assert_allclose(found.table, counts, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rows", PARTS, ids=["all", "batch"])
@pytest.mark.parametrize(("count", "parents"), [(3, [-1, 0, 0, 1]), (17, [-1, 0])])
def test_the_counts_of_a_tree(sample, backend, rows, count, parents):
    rng, nodes = np.random.default_rng(1), len(parents)
    shape = Shape(np.array(parents), np.arange(len(SIZES)) % nodes)
    tree = Tree(shape, rng.dirichlet([2] * count, (nodes, count)), emissions(count, rng))
    cases = np.array(list(itertools.product(range(count), repeat=nodes)))
    above = np.column_stack([0 * cases[:, 0], cases[:, parents[1:]]])
    prior = tree.transitions[np.arange(nodes), above, cases].prod(axis=1)
    states = cases[:, shape.emitters]
    logs, posteriors, counts = by_enumeration(sample, rows, prior, tree.table, states)
    pairs = np.zeros(tree.transitions.shape)
    np.add.at(pairs, (np.arange(nodes), above, cases), posteriors.sum(axis=0)[:, None])
    found = trees.TreeRows(sample).counts(tree, rows)
    np.testing.assert_allclose(trees.TreeRows(sample).log_likelihoods(tree)[rows], logs, atol=1e-4)
    assert found.log_likelihood == pytest.approx(sample.weights[rows] @ logs, rel=1e-6)
    np.testing.assert_allclose(found.masses, pairs, rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(found.table, counts, rtol=1e-4)
