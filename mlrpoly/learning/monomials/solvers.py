"""The solvers of Exact-MLR that need only SciPy.

The default is a constrained Newton method (Wang, 2007). The optimum gives mass to few terms. Each
step therefore takes the terms that have mass and those with the steepest gradients, minimises the
quadratic model of the likelihood over them by nonnegative least squares, and searches along the way
there.

L-BFGS serves rows that are not in this process and so offer only gradients.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import linalg, optimize, sparse

from mlrpoly.base.arrays import Floats, blocks
from mlrpoly.learning.monomials.design import Design, Likelihoods

# These EM steps come first, to bring every row's likelihood near enough for a quadratic model.
_WARM_STEPS = 10
_MOST_NEWTON_STEPS = 300
_DENSE_BLOCK_CELLS = 2**22


def solve_by_newton(design: Design, masses: Floats, tol: float) -> tuple[Floats, int]:
    """Return masses within `tol` of the optimum, and the number of Newton steps from `masses`.

    Rounding or the limit on steps may stop it short, so the caller must check the gap.
    """
    for _ in range(_WARM_STEPS):
        masses = masses * design.statistics(masses)[1]
    active = np.argsort(-masses)[: min(len(design.sample), 50)]
    steps = 0
    for steps in range(_MOST_NEWTON_STEPS):  # noqa: B007
        gradient = design.statistics(masses)[1]
        if np.log(gradient.max()) <= tol:
            break
        steepest = np.argsort(-gradient)[: max(40, len(active) // 2)]
        chosen = np.union1d(active, steepest[gradient[steepest] > 1])
        ratios = _scaled_rows(design.columns(chosen), 1 / design.likelihoods(masses))
        mix, stay = _quadratic_step(ratios, design.shares)
        step = _step_length(ratios @ mix + stay - 1, design.shares)
        if step:
            masses = masses * (1 - step + step * stay)
            masses[chosen] += step * mix
        else:  # The model misled, or rounding hides the slope; EM never goes down.
            masses = masses * gradient
        active = chosen[mix > 0]
    return masses, steps


def _scaled_rows(matrix: sparse.csc_array, scales: Floats) -> sparse.csc_array:
    entries = matrix.data * scales[matrix.indices]
    return sparse.csc_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def _quadratic_step(ratios: sparse.csc_array, shares: Floats) -> tuple[Floats, float]:
    """Return the best weights, by the quadratic model, for some terms and the current mixture.

    `ratios` is (rows, terms): each term's likelihood over the row's current one. `shares` holds the
    rows' weights. The result is the (terms,) weights and the weight of the current mixture, which
    together sum to 1.

    If r is the ratio of a row's new likelihood to its current one, log r is about (1 - (r - 2)²)/2.
    Least squares on the simplex is nonnegative least squares with one more row, up to scale. The
    current mixture is the last column, so the step never points downhill.
    """
    roots = np.sqrt(shares)
    height, width = ratios.shape
    if height * width <= _DENSE_BLOCK_CELLS and height <= 2 * width:
        matrix = np.column_stack([ratios.toarray() - 2, np.full(height, -1.0)]) * roots[:, None]
        matrix = np.vstack([matrix, np.ones(width + 1)])
        target = np.append(np.zeros(height), 1)
        norms = np.linalg.norm(matrix, axis=0)
        matrix /= norms
    else:  # Solve it by its normal equations, whose size does not grow with the rows.
        means = np.append(ratios.T @ shares, 1)
        gram = np.empty((width + 1, width + 1))
        gram[:-1, :-1] = _gram(_scaled_rows(ratios, roots))
        gram[-1] = gram[:, -1] = means
        gram += 5 - 2 * (means + means[:, None])
        norms = np.sqrt(gram.diagonal())
        gram /= np.outer(norms, norms)
        matrix = linalg.cholesky(gram + 1e-12 * np.eye(width + 1))
        target = linalg.solve_triangular(matrix, 1 / norms, trans="T")
    solution = optimize.nnls(matrix, target, maxiter=50 * (width + 1))[0] / norms
    solution /= solution.sum()
    return solution[:-1], float(solution[-1])


def _gram(matrix: sparse.csc_array) -> Floats:
    """Return `matrix.T @ matrix` as a dense array. Sparse products are used where they pay."""
    height, width = matrix.shape
    gram: Floats
    if matrix.nnz < height * width / 30:
        gram = (matrix.T @ matrix).toarray()
        return gram
    gram = np.zeros((width, width))
    for rows in blocks(height, width, _DENSE_BLOCK_CELLS):
        dense = (matrix if rows == slice(0, height) else matrix[rows]).toarray()
        gram += dense.T @ dense
    return gram


def _step_length(changes: Floats, shares: Floats) -> float:
    """Return the longest of 1, 1/2, 1/4, ... that meets Armijo's condition, or 0 if none does.

    `changes` holds the relative change in each row's likelihood under a full step.
    """
    slope = float(shares @ changes)
    step = 1.0
    while slope > 0 and step > 1e-10:
        if step * changes.min() > -1 and shares @ np.log1p(step * changes) >= step * slope / 3:
            return step
        step /= 2
    return 0.0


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
