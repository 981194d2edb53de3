"""Exact-MLR by the interior-point method of cvxopt, as in the paper.

cvxopt is under the GPL, so only this module imports it, and only when a user asks for it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.arrays import Floats
from mlrpoly.errors import LimitError, missing_extra
from mlrpoly.learning.monomials.design import Design

try:
    import cvxopt
except ImportError as error:
    raise missing_extra('solver="cvxopt"', "cvxopt", "cvxopt") from error


def solve_by_cvxopt(design: Design, masses: Floats, tol: float) -> tuple[Floats, int]:
    """Solve the paper's section 5.2 from `masses`, and return the optimum and the number of steps.

    The unknowns are the masses, which are the coefficients up to a fixed scale for each term. The
    derivatives are exact, and each Hessian counts as a step.
    """
    count = len(masses)
    shares = design.shares
    if count * max(count, len(shares)) > limits.CVXOPT_CELLS:
        raise LimitError(
            f"cvxopt needs dense matrices, and {count:,} terms on {len(shares):,} rows are too "
            'many. Lower max_terms, or use solver="auto".'
        )
    matrix = design.columns(np.arange(count)).toarray()
    hessians = 0

    def objective(point: Any = None, scale: Any = None) -> Any:
        """Answer cvxopt with the start, or with the loss and as many derivatives as it asks for."""
        nonlocal hessians
        if point is None:
            return 0, cvxopt.matrix(masses)
        likelihoods = matrix @ np.array(point).ravel()
        if likelihoods.min() <= 0:
            return None
        value = -float(shares @ np.log(likelihoods))
        gradient = cvxopt.matrix(-(shares / likelihoods) @ matrix).T
        if scale is None:
            return value, gradient
        hessians += 1
        scaled = matrix * (np.sqrt(shares) / likelihoods)[:, None]
        return value, gradient, cvxopt.matrix(scale[0] * (scaled.T @ scaled))

    accuracy = max(tol / 10, 1e-12)
    solution = cvxopt.solvers.cp(
        objective,
        G=cvxopt.spmatrix(-1.0, range(count), range(count)),
        h=cvxopt.matrix(0.0, (count, 1)),
        A=cvxopt.matrix(1.0, (1, count)),
        b=cvxopt.matrix(1.0),
        options={"show_progress": False, "abstol": accuracy, "reltol": 0.0, "feastol": accuracy},
    )
    found: Floats = np.maximum(np.array(solution["x"]).ravel(), 0)
    return found / found.sum(), hessians
