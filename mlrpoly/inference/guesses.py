"""The best guess for each missing cell on its own: its posterior mode, or its posterior mean."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from mlrpoly.algebra.logic import value_of
from mlrpoly.algebra.scopes.variables import Variable, is_measurement
from mlrpoly.base.arrays import MISSING, Codes, Floats, Integers, starts_of
from mlrpoly.inference.engine import Engine


def best_guesses(
    engine: Engine, codes: Codes, averaged: Container[int]
) -> tuple[Codes, dict[int, Floats]]:
    """Return the rows with each gap set to its most probable state, and any posterior means.

    The cells are chosen one by one, so together they need not be a mode. Every row must be
    possible. The means are a (rows,) array for the position of each numeric variable that has gaps
    and is among `averaged`. Where such a variable has labels beside its bins, the bins compete
    with them as one answer, and the mean is that of the bins.
    """
    gaps = codes == MISSING
    positions = np.flatnonzero(gaps.any(axis=0))
    sizes = engine.scorer.sizes[positions]
    starts, chances = starts_of(sizes), engine.conditionals(codes, positions.tolist())
    means = {}
    for position, start in zip(positions.tolist(), starts.tolist(), strict=True):
        if position in averaged and is_measurement(variable := engine.scope.variables[position]):
            numbers = _numbers(variable)
            of_numbers = chances[:, start : start + len(numbers)]
            of_any_number = of_numbers.sum(axis=1, keepdims=True)
            means[position] = of_numbers @ numbers / np.maximum(of_any_number[:, 0], 1e-300)
            of_numbers[:] = of_any_number
    best = codes.copy()
    for size in set(sizes.tolist()):
        own = sizes == size
        best[:, positions[own]] = _first_of_likeliest(
            chances.T[starts[own] + np.arange(size)[:, None]]
        ).T
    return np.where(gaps, best, codes), means


def _first_of_likeliest(chances: Floats) -> Integers:
    """Pick along axis 0. Of states that tie but for rounding, both back ends take the first."""
    is_less = chances < chances.max(axis=0) * (1 - 1e-12)
    return np.asarray(np.logical_and.accumulate(is_less).sum(axis=0))


def _numbers(variable: Variable) -> Floats:
    """Return the number of each bin or state of a measurement."""
    value_of(variable, skip_labels=True)  # This refuses a bin or a state that is not finite.
    return np.array(variable.means or variable.states, float)
