"""Exact-MLR by L-BFGS, for rows that are not in this process and so offer only gradients."""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize

from mlrpoly.base.arrays import Floats
from mlrpoly.learning.monomials.design import Likelihoods

_MOST_PASSES = 1000


def solve_by_gradients(design: Likelihoods, start: Floats, tol: float) -> tuple[Floats, int]:
    """Return the masses with the smallest gap that L-BFGS reached, and the number of passes.

    It minimises the sum of the masses less the mean log-likelihood. At that minimum the masses sum
    to 1, so no constraint is needed. The variables are the square roots of the masses, which evens
    out the curvature and needs no bounds. It stops once the gap is within `tol`.
    """
    # After each pass, this gets the smallest gap so far and the masses that had it.
    gaps: list[tuple[float, Floats]] = []

    def objective(roots: Floats) -> tuple[float, Floats]:
        masses = roots**2
        score, gradient = design.statistics(masses)
        gap = math.log(gradient.max() * masses.sum())
        is_best = not gaps or gap < gaps[-1][0]
        gaps.append((gap, masses / masses.sum()) if is_best else gaps[-1])
        return masses.sum() - score, 2 * roots * (1 - gradient)

    def stop(_: Floats) -> None:
        if gaps[-1][0] <= tol:
            raise StopIteration

    options = {"maxfun": _MOST_PASSES, "ftol": 0, "gtol": 0, "maxcor": 30}
    roots = np.sqrt(start + 1e-9)
    optimize.minimize(objective, roots, jac=True, method="L-BFGS-B", callback=stop, options=options)
    return gaps[-1][1], len(gaps)
