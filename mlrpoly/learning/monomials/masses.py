"""Fitting the masses of given monomials, by EM with early stopping or by a solver.

Approx-MLR is the start. Exact-MLR takes EM steps from there, as many as score best on held-out
rows, or calls a solver for the maximum likelihood. The constant is always the first monomial.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.learning.monomials.design import Design, Likelihoods
from mlrpoly.learning.monomials.newton import solve_by_newton
from mlrpoly.learning.monomials.quasi_newton import solve_by_gradients
from mlrpoly.learning.settings import Approx, Exact
from mlrpoly.report import Report

MOST_EM_STEPS = 500
# The held-out curve ends when this many steps in a row have brought no gain.
_PATIENT_STEPS = 5
# The constant keeps at least this mass, so that every assignment has some probability.
_LEAST_CONSTANT = 1e-12
_NEGLIGIBLE = 1e-100


class MassFit(NamedTuple):
    """Fitted masses. Their mean log-likelihood is proven to be within `gap` of the optimum."""

    masses: Floats
    steps: int
    log_likelihood: float
    gap: float


def floored(masses: Floats) -> Floats:
    """Set negligible masses to 0 and keep the constant's positive, in place. Return the masses."""
    masses[masses < _NEGLIGIBLE] = 0
    masses[0] = max(masses[0], _LEAST_CONSTANT)
    return masses


def em_path(design: Likelihoods, start: Floats | None = None) -> Iterator[Floats]:
    """Yield the start, by default Approx-MLR, and then the masses after each EM step, forever."""
    masses = design.approximate() if start is None else start
    while True:
        yield masses
        masses = floored(masses * design.statistics(masses)[1])


def held_out_curve(
    paths: Sequence[Iterator[Floats]], tests: Sequence[Design], method: Approx | Exact
) -> list[float]:
    """Return the held-out score after 0, 1, 2, ... EM steps, up to a little past its peak.

    Each split has one of the `paths` and one of the `tests`. Approx-MLR gets only the first score.
    """
    weights = [test.sample.total for test in tests]
    curve: list[float] = []
    most_steps = MOST_EM_STEPS if isinstance(method, Exact) else 0
    for stage in islice(zip(*paths, strict=True), 1 + most_steps):
        scores = [test.score(masses) for test, masses in zip(tests, stage, strict=True)]
        curve.append(float(np.average(scores, weights=weights)))
        earlier = max(curve[:-_PATIENT_STEPS], default=-np.inf)
        if isinstance(method, Exact) and max(curve[-_PATIENT_STEPS:]) < earlier + method.tol:
            break
    return curve


def fit_masses(
    design: Likelihoods, method: Approx | Exact, steps: int, start: Floats | None = None
) -> MassFit:
    """Return the fit after `steps` EM steps, or at the optimum if the method asks for that."""
    if isinstance(method, Exact) and not method.early_stopping:
        masses, steps = _optimum(design, next(em_path(design, start)), method)
    else:
        masses = next(islice(em_path(design, start), steps, None))
    score, gradient = design.statistics(masses / masses.sum())
    return MassFit(masses, steps, score, max(0.0, float(np.log(gradient.max()))))


def _optimum(design: Likelihoods, start: Floats, method: Exact) -> tuple[Floats, int]:
    """Return the optimal masses and the number of steps, from the solver that suits the design."""
    if not isinstance(design, Design):
        if method.solver == "cvxopt":
            raise ArgumentError('cvxopt needs all the rows in memory. Use solver="auto".')
        return solve_by_gradients(design, start, method.tol)
    if method.solver == "auto":
        return solve_by_newton(design, start, method.tol)
    from mlrpoly.learning.monomials.interior_point import solve_by_cvxopt

    return solve_by_cvxopt(design, start, method.tol)


def check_gap(gap: float, method: Approx | Exact, way_out: str = "Give") -> None:
    """Refuse a fit that was to reach the optimum, and is not proven to be within `tol` of it."""
    if isinstance(method, Exact) and not method.early_stopping and not gap <= method.tol:
        raise LimitError(
            f"The solver stopped at a gap of {gap:.2g}, above tol={method.tol:g}. {way_out} "
            f"mp.Exact(early_stopping=False, tol={2 * gap:.1g}) to accept that."
        )


def monomial_settings(method: Approx | Exact, report: Report) -> dict[str, Any]:
    """Return what a recipe keeps of a fit of monomials."""
    exact = method if isinstance(method, Exact) else Exact()
    return {
        "exact": isinstance(method, Exact),
        "early_stopping": exact.early_stopping,
        "tol": exact.tol,
        "iterations": report.choices.get("iterations", 0),
    }


def has_converged(fit: MassFit, method: Approx | Exact) -> bool:
    if isinstance(method, Exact) and not method.early_stopping:
        return fit.gap <= method.tol
    return fit.steps < MOST_EM_STEPS
