"""The parameters of a latent class model, and their forms as a polynomial."""

from __future__ import annotations

from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.flat.factored import Products, reduced
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Floats, Integers, bulk_allocation
from mlrpoly.recipe import Runs

FAINT = -16.0
"""A term this many nats below a row's best gets no share of it: float32 would not see one."""

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_ALIKE = 0.02  # squared distance between the roots of two terms' factors, below which they merge


class Components(NamedTuple):
    """Terms as probabilities: each a mass times a distribution for every variable."""

    masses: Floats
    """(terms,)"""
    table: Floats
    """(literals, terms)"""
    temperature: float = 1.0
    """In an E-step, responsibilities go by each term's probability to the power of its inverse."""


def heavier(components: Components, least: float) -> Components:
    kept = components.masses >= min(least, components.masses.max())
    return Components(components.masses[kept], components.table[:, kept])


def average(members: list[Components]) -> Components:
    masses = np.concatenate([member.masses for member in members])
    return Components(masses / masses.sum(), np.hstack([member.table for member in members]))


def merged(components: Components) -> tuple[Components, Integers]:
    """Let each term absorb the lighter ones that nearly equal it.

    Returns the terms that remain, heaviest first, and the place among them of each term given.
    """
    order = np.argsort(-components.masses, kind="stable")
    masses, table = components.masses[order], components.table[:, order]
    roots = np.sqrt(table.T)
    roots -= roots.mean(axis=0)  # so that float32 resolves small distances on wide tables
    roots = roots.astype(np.float32)
    norms, leaders = (roots**2).sum(axis=1), np.arange(len(masses))
    for start in range(0, len(masses), 256):
        block = slice(start, start + 256)
        near = norms[block, None] + norms[: block.stop] - 2 * roots[block] @ roots[: block.stop].T
        for term, distances in enumerate(near, start):
            options = np.flatnonzero(distances[:term] < _ALIKE)
            leaders[term] = next((other for other in options if leaders[other] == other), term)
    places = np.unique(leaders, return_inverse=True)[1]
    return pooled(Components(masses, table), places), places[np.argsort(order)]


def pooled(components: Components, places: Integers) -> Components:
    """Return a term for each place: the weighted mean of the terms that `places` sends there."""
    masses, table, _ = components
    masses = np.maximum(masses, 1e-200)  # so that an empty class keeps its factors
    totals = np.bincount(places, masses).astype(float)
    sums = np.stack([np.bincount(places, masses * row) for row in table])
    return Components(totals, sums / totals)


def as_runs(members: list[Components], places: Integers) -> Runs:
    """Record the runs of an average, given the term that each of their classes went into."""
    terms = iter(places.tolist())
    return tuple(tuple((next(terms), mass) for mass in m.masses.tolist()) for m in members)


def as_products(scope: Scope, components: Components) -> Products:
    table, starts = components.table, scope.offsets[:-1]
    least, most = np.minimum.reduceat(table, starts), np.maximum.reduceat(table, starts)
    plain = np.logical_and.reduce((least > 0) & (least < most)).tolist()  # `reduced` keeps these
    with bulk_allocation():
        columns = [
            zip(repeat(position), zip(*table[low:high].tolist(), strict=True))
            for position, (low, high) in enumerate(pairwise(scope.offsets))
        ]
        terms = zip(zip(*columns, strict=True), components.masses.tolist(), strict=True)
        return Products.collect(
            scope, (t if keep else reduced(*t) for t, keep in zip(terms, plain, strict=True))
        )
