"""The probabilities of a hidden tree as unconstrained numbers, for an optimiser to move.

Each probability is its first value times exp(shift), normalised again. The optimiser sees the
shifts scaled by the square root of their Fisher information, which evens out the curvature. The
divergence of a moved tree is that of Kullback and Leibler over both its columns and its hidden
states, which bounds the divergence over the columns alone.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.learning.models.tree import Member, Tree
from mlrpoly.learning.two_way.tree_pairs import TreePairs

# These are added to a probability and to a mass in the scaling, so that no step is huge.
_SMALL_CHANCE = 0.01
_SMALL_MASS = 1e-7
# No shift is larger than this, which keeps every probability within float32.
_WIDEST_SHIFT = 25


class _FreeTable:
    """A (states, cases) table, in which each case has a distribution for each group of states.

    `sizes` gives the length of each group, and `masses` is (groups, cases): how often the model
    uses each distribution.
    """

    def __init__(self, chances: Floats, sizes: Integers, masses: Floats) -> None:
        self._sizes = sizes
        entries = (
            np.ones(len(chances), np.float32),
            np.arange(len(chances)),
            np.append(0, sizes.cumsum()),
        )
        self._adder = sparse.csr_array(entries)
        self._first = np.ascontiguousarray(np.maximum(chances, 1e-18), np.float32)
        self._masses = masses.astype(np.float32)
        spread = self._masses.repeat(sizes, axis=0)
        self._expected = self._first * spread
        self._scales = 1 / np.sqrt((self._first + _SMALL_CHANCE) * (spread + _SMALL_MASS))
        self.chances: Array = self._first

    def move(self, free: Array) -> float:
        """Set `chances` from the optimiser's numbers, and return their divergence."""
        shifts = free.reshape(self._first.shape) * self._scales
        np.clip(shifts, -_WIDEST_SHIFT, _WIDEST_SHIFT, out=shifts)
        gain = np.einsum("sc,sc->s", self._expected, shifts).sum(dtype=float)
        self.chances = np.exp(shifts, out=shifts)
        self.chances *= self._first
        totals = self._adder @ self.chances
        self.chances /= totals.repeat(self._sizes, axis=0)
        return float((self._masses * np.log(totals)).sum(dtype=float) - gain)

    def gradient(self, slopes: Array) -> Array:
        """Return the gradient of a loss plus the divergence, given the loss's in `chances`."""
        pulls = slopes * self.chances
        pulls -= self._expected
        centers = (self._adder @ pulls).repeat(self._sizes, axis=0)
        centers *= self.chances
        pulls -= centers
        pulls *= self._scales
        return np.asarray(pulls.ravel())


class FreeTree:
    """One weighted member of a model, with its share of the two-way tables.

    `places` gives the pooled state of each literal, and `sizes` the number of literals in each
    column. `size` is the count of the optimiser's numbers.
    """

    def __init__(self, weight: float, tree: Tree, sizes: Integers, places: Integers) -> None:
        self._weight = float(weight)
        self._tree = tree
        self._places = places
        self._pool = sparse.csr_array(
            (np.ones(len(places), np.float32), (places, np.arange(len(places))))
        )
        self._pairs = TreePairs(tree.shape, pooled_owners(sizes, places))
        n_above, n_states = tree.transitions.shape[1:]
        masses = weight * np.array(self._pairs.node_marginals(tree.transitions))
        above = masses[tree.shape.parents, :n_above]
        above[0] = weight * (np.arange(n_above) == 0)  # The root uses only its first row.
        by_state = tree.transitions.reshape(-1, n_states).T
        self._transitions = _FreeTable(by_state, np.array([n_states]), above.reshape(1, -1))
        self._emissions = _FreeTable(tree.table, sizes, masses[tree.shape.emitters])
        self.size = tree.transitions.size + tree.table.size

    def move(self, free: Array) -> float:
        """Move to the optimiser's numbers, and return the weighted divergence."""
        split = self._tree.transitions.size
        divergence = self._transitions.move(free[:split]) + self._emissions.move(free[split:])
        transitions: Array = np.ascontiguousarray(self._transitions.chances.T)
        transitions = transitions.reshape(self._tree.transitions.shape)
        self._tree = Tree(self._tree.shape, transitions, self._emissions.chances)
        return divergence

    def tables(self) -> Array:
        """Return the weighted two-way tables, where the tree now stands."""
        pooled = self._pool @ self._tree.table
        return np.asarray(self._weight * self._pairs.tables(self._tree.transitions, pooled))

    def gradient(self, slopes: Array) -> Array:
        """Return the gradient of a loss plus the divergence. `slopes` is as for `TreePairs`."""
        by_transition, by_emission = self._pairs.gradient(self._tree.transitions, slopes)
        by_state = self._weight * by_transition.reshape(-1, by_transition.shape[2]).T
        by_literal = (self._weight * by_emission)[self._places]
        parts = self._transitions.gradient(by_state), self._emissions.gradient(by_literal)
        return np.concatenate(parts)

    def member(self) -> Member:
        """Return the weighted tree where it now stands, normalised in float64."""
        shape, transitions, table, _ = self._tree
        transitions, table = transitions.astype(float), table.astype(float)
        sizes = self._emissions._sizes
        table /= np.add.reduceat(table, sizes.cumsum() - sizes).repeat(sizes, axis=0)
        return self._weight, Tree(
            shape, transitions / transitions.sum(axis=2, keepdims=True), table
        )


def pooled_owners(sizes: Integers, places: Integers) -> Integers:
    """Return the column of each pooled state."""
    owners = np.empty(places.max() + 1, np.intp)
    owners[places] = np.repeat(np.arange(len(sizes)), sizes)
    return owners
