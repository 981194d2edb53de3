"""Fitting a predictor to the two-way tables, while its predictions stay as they are.

Training for a target leaves the terms of a class much alike, so the other columns look independent.
Here the terms are taken in sets of one from each class, and each set is multiplied by one product
of the other columns, which is its tilt. Where the terms of a class are equal, the tilts cancel in
P(class | row). Where they differ, a penalty on the change of that probability holds them back.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import softmax

from mlrpoly.base.arrays import MISSING, Array, Integers
from mlrpoly.circuits.mixture import one_hot_rows
from mlrpoly.learning.models.tree import FLOOR, Member, Tree
from mlrpoly.learning.predictors.training import trial_rows
from mlrpoly.learning.shared.sample import Sample

# These constants were tuned on the tables that benchmarks/classifiers.py names as its practice set.

# The weights of the mean divergence of the predictions, and of the tilts' squares.
_STEADINESS = 300
_RIDGE = 1e-5
# The predictions are held on this many rows, each whole and with some cells hidden.
_HELD_ROWS = 3000


class FreeTilts:
    """The tilts as numbers for an optimiser, with the interface of `FreeTree`.

    The mixture's terms are in the order of (tilts, classes). Tilts are held as (literals + 1,
    tilts) logs, whose last row shifts the masses.
    """

    def __init__(self, mixture: Tree, target: int, sample: Sample, places: Integers) -> None:
        rng = np.random.default_rng(0)
        n_tilts = len(mixture.masses) // sample.sizes[target]
        self._first, self._owners, self._places = mixture, sample.owners, places
        ones = np.ones(len(places), np.float32)
        self._pool = sparse.csr_array((ones, (places, np.arange(len(places)))))
        self._adder = sparse.csr_array((ones, np.arange(len(places)), sample.offsets))
        self._table = mixture.table.reshape(len(places), n_tilts, -1).astype(np.float32)
        self._is_free = np.append(sample.owners != target, True)[:, None]
        # Equal tilts would get equal gradients, so they start a little apart.
        self._noise = rng.normal(0, 0.05, (len(places) + 1, n_tilts)).astype(np.float32)
        self.size = self._noise.size

        rows = sample.at_most(_HELD_ROWS, rng)
        codes = trial_rows(rows.codes, rng)
        codes[:, target] = MISSING
        self._shown = one_hot_rows(codes, sample.offsets).astype(np.float32)
        self._shares = np.tile(rows.weights / rows.total / 2, 2).astype(np.float32)
        logs = self._shown @ np.log(np.maximum(mixture.table, FLOOR)) + np.log(mixture.masses)
        self._cells = softmax(logs, axis=1).reshape(len(codes), n_tilts, -1).astype(np.float32)
        """(rows, tilts, classes): the posterior of each term before any tilt."""
        self._cells += 1e-15
        self._before = self._cells.sum(axis=1)

    def move(self, free: Array) -> float:
        """Move to the optimiser's numbers, and return the penalty on the move."""
        self._free = free.reshape(self._noise.shape)
        tilts = ((self._free + self._noise) * self._is_free).clip(-8, 8)
        tilted = self._table * np.exp(tilts[:-1, :, None])
        totals = self._adder @ tilted.reshape(len(tilted), -1)
        self._chances = tilted.reshape(len(tilted), -1) / totals[self._owners]
        # Each tilt is scaled to leave the masses of its terms as they were, on average.
        growth = np.log(totals).reshape(-1, *tilted.shape[1:])
        usual = growth.mean(axis=2)  # (columns, tilts)
        shifts = growth.sum(axis=0) + (tilts[-1] - usual.sum(axis=0))[:, None]
        self._masses = softmax(np.log(self._first.masses) + shifts.ravel()).astype(np.float32)
        self._gates = softmax(self._shown @ (tilts[:-1] - usual[self._owners]) + tilts[-1], axis=1)
        self._after = np.einsum("rt,rtc->rc", self._gates, self._cells)
        ratios = self._before * self._after.sum(axis=1, keepdims=True) / self._after
        divergence = self._shares @ (self._before * np.log(ratios)).sum(axis=1)
        return float(_STEADINESS * divergence + _RIDGE * (free @ free) / 2)

    def tables(self) -> Array:
        pooled = self._pool @ self._chances
        return np.asarray((pooled * self._masses) @ pooled.T)

    def gradient(self, slopes: Array) -> Array:
        """Return the gradient of a loss plus the penalty. `slopes` is as for `TreePairs`."""
        chances, masses, shape = self._chances, self._masses, self._table.shape
        pulls = (slopes @ (self._pool @ chances))[self._places] * chances * masses
        by_mass = pulls.sum(axis=0) / 2
        by_mass -= masses * by_mass.sum()
        by_logit = pulls + chances * (by_mass - (self._adder @ pulls)[self._owners])
        by_class = 1 / self._after.sum(axis=1, keepdims=True) - self._before / self._after
        by_gate = np.einsum("rc,rtc->rt", by_class, self._cells) * self._gates
        by_gate *= _STEADINESS * self._shares[:, None]
        by_shift = by_mass.reshape(shape[1:]).sum(axis=1)
        by_cell = self._shown.T @ by_gate
        by_usual = by_shift + self._adder @ by_cell
        by_tilt = by_logit.reshape(shape).sum(axis=2) + by_cell
        by_tilt -= chances.reshape(shape).mean(axis=2) * by_usual[self._owners]
        by_shift += by_gate.sum(axis=0)
        return np.ravel(np.vstack([by_tilt, by_shift]) * self._is_free + _RIDGE * self._free)

    def member(self) -> Member:
        """Return the mixture where it now stands, normalised in float64."""
        table, masses = self._chances.astype(float), self._masses.astype(float)
        table /= (self._adder @ table)[self._owners]
        return 1.0, self._first.with_terms(masses / masses.sum(), table)
