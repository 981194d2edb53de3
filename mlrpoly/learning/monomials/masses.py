"""Fitting the masses of given monomials, by EM with early stopping or by a solver.

Approx-MLR is the start. Exact-MLR takes EM steps from there, as many as score best on held-out
rows, or calls a solver for the maximum likelihood. The constant is always the first monomial.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Floats
from mlrpoly.errors import ArgumentError, LimitError
from mlrpoly.learning.monomials.design import Design, Likelihoods, as_terms
from mlrpoly.learning.monomials.solvers import solve_by_gradients, solve_by_newton
from mlrpoly.learning.settings import Approx, Exact
from mlrpoly.learning.shared.em import Counts, EMSteps, em_path
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.recipe import Recipe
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


class _MassSteps(EMSteps[Floats]):
    """EM for the masses, which starts from Approx-MLR. The expected masses are the next model."""

    def __init__(self, design: Likelihoods) -> None:
        self._design = design

    def start(self, rng: object = None) -> Floats:
        return self._design.approximate()

    def e_step(self, model: Floats, rows: slice) -> Counts:
        score, gradient = self._design.statistics(model)
        return Counts(score * self._design.total, model * gradient, np.empty(0))

    def m_step(self, model: Floats, counts: Counts) -> Floats:
        return floored(counts.masses)


def mass_path(design: Likelihoods, start: Floats | None = None) -> Iterator[Floats]:
    """Yield the start, by default Approx-MLR, and then the masses after each EM step, forever."""
    steps = _MassSteps(design)
    yield (start := steps.start() if start is None else start)
    yield from (masses for _, masses in em_path(steps, start))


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
        masses, steps = _optimum(design, next(mass_path(design, start)), method)
    else:
        masses = next(islice(mass_path(design, start), steps, None))
    score, gradient = design.statistics(masses / masses.sum())
    return MassFit(masses, steps, score, max(0.0, float(np.log(gradient.max()))))


def fit_monomials(
    scope: Scope,
    monomials: list[Monomial],
    design: Likelihoods,
    method: Approx | Exact,
    steps: int,
    start: Floats | None = None,
    way_out: str = "Give",
) -> Fit:
    """Return `fit_masses` as a model. Approx-MLR has a closed form, and ignores a start.

    A fit that was to reach the optimum is refused unless it is proven to be within `tol` of it.
    """
    exact = method if isinstance(method, Exact) else None
    fit = fit_masses(design, method, steps, start if exact else None)
    if exact and not exact.early_stopping and not fit.gap <= exact.tol:
        raise LimitError(
            f"The solver stopped at a gap of {fit.gap:.2g}, above tol={exact.tol:g}. {way_out} "
            f"mp.Exact(early_stopping=False, tol={2 * fit.gap:.1g}) to accept that."
        )
    report = Report(
        learner=f"{type(method).__name__}-MLR",
        n_rows=design.total,
        n_terms=int(np.count_nonzero(fit.masses)),
        log_likelihood=fit.log_likelihood,
        choices={"iterations": fit.steps} if exact else {},
        converged=fit.steps < MOST_EM_STEPS or bool(exact and not exact.early_stopping),
        gap=fit.gap,
    )
    recipe = Recipe({"monomials": monomial_settings(method, report)})
    return Fit(partial(as_terms, scope, monomials, fit.masses), report, recipe)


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


def monomial_settings(method: Approx | Exact, report: Report) -> dict[str, Any]:
    """Return what a recipe keeps of a fit of monomials."""
    exact = method if isinstance(method, Exact) else Exact()
    return {
        "exact": isinstance(method, Exact),
        "early_stopping": exact.early_stopping,
        "tol": exact.tol,
        "iterations": report.choices.get("iterations", 0),
    }
