"""The ways to average, merge and convert mixtures, which are trees of one node.

The runs of a fit are joined by `average`, thinned by `merged`, and turned into a polynomial's terms
by `as_products`.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Array, Floats, Integers
from mlrpoly.learning.models.tree import Tree
from mlrpoly.recipe import Runs

NEGLIGIBLE_LOG = -16.0
"""A term this many nats below a row's best gets no share of it: float32 would not see one."""

# Two terms merge if the squared distance between the square roots of their factors is below this.
_ALIKE = 0.02


def is_heavy(masses: Floats, least: float) -> Array:
    """Mark the terms whose mass is at least `least`. The heaviest term is always marked."""
    return np.asarray(masses >= min(least, masses.max()))


def average(members: list[Tree]) -> Tree:
    """Return one mixture with the terms of all the members, in order, and a total mass of 1."""
    masses = np.concatenate([member.masses for member in members])
    return members[0].with_terms(
        masses / masses.sum(), np.hstack([member.table for member in members])
    )


def merged(mixture: Tree) -> tuple[Tree, Integers]:
    """Let each term absorb the lighter ones that nearly equal it, by greedy leader clustering.

    Return the terms that remain, in the order of their leaders' masses, and for each given term the
    index of the term that it went into.
    """
    order = np.argsort(-mixture.masses, kind="stable")
    masses = mixture.masses[order]
    table = mixture.table[:, order]
    roots = np.sqrt(table.T)
    roots -= roots.mean(axis=0)  # Centring lets float32 resolve small distances on wide tables.
    roots = roots.astype(np.float32)
    norms = (roots**2).sum(axis=1)
    leaders = np.arange(len(masses))
    for start in range(0, len(masses), 256):
        block = slice(start, start + 256)
        near = norms[block, None] + norms[: block.stop] - 2 * roots[block] @ roots[: block.stop].T
        for term, distances in enumerate(near, start):
            options = np.flatnonzero(distances[:term] < _ALIKE)
            leaders[term] = next((other for other in options if leaders[other] == other), term)
    places = np.unique(leaders, return_inverse=True)[1]
    return pooled(mixture.with_terms(masses, table), places), places[np.argsort(order)]


def pooled(mixture: Tree, places: Integers) -> Tree:
    """Return a term for each place: the weighted mean of the terms that `places` sends there."""
    masses = np.maximum(mixture.masses, 1e-200)  # An empty class must keep its factors.
    totals = np.bincount(places, masses).astype(float)
    sums = np.stack([np.bincount(places, masses * row) for row in mixture.table])
    return mixture.with_terms(totals, sums / totals)


def as_runs(members: list[Tree], places: Integers) -> Runs:
    """Record the runs of an average, given the term that each of their classes went into."""
    terms = iter(places.tolist())
    return tuple(tuple((next(terms), mass) for mass in m.masses.tolist()) for m in members)


def as_products(scope: Scope, mixture: Tree) -> Products:
    """Return the mixture as the terms of a factored polynomial over the scope."""
    return Products.of_table(scope, mixture.masses, mixture.table)
