"""The optimal masses from gradients alone, for rows that are not in this process."""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize

from mlrpoly.base.arrays import Floats
from mlrpoly.learning.monomials.design import Likelihoods

_MOST_PASSES = 1000


def solve_by_gradients(design: Likelihoods, start: Floats, tol: float) -> tuple[Floats, int]:
    """L-BFGS on Σ masses − log-likelihood, whose minimum lies on the simplex by itself.

    The variables are the roots of the masses, which evens out the curvature and needs no bounds.
    """
    gaps: list[tuple[float, Floats]] = []

    def objective(roots: Floats) -> tuple[float, Floats]:
        masses = roots**2
        score, gradient = design.statistics(masses)
        gap = math.log(gradient.max() * masses.sum())
        gaps.append(min([*gaps[-1:], (gap, masses / masses.sum())], key=lambda pair: pair[0]))
        return masses.sum() - score, 2 * roots * (1 - gradient)

    def stop(_: Floats) -> None:
        if gaps[-1][0] <= tol:
            raise StopIteration

    options = {"maxfun": _MOST_PASSES, "ftol": 0, "gtol": 0, "maxcor": 30}
    roots = np.sqrt(start + 1e-9)
    optimize.minimize(objective, roots, jac=True, method="L-BFGS-B", callback=stop, options=options)
    return gaps[-1][1], len(gaps)
