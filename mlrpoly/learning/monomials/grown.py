"""The learner of `mp.Grown`: monomials grown on rows that are drawn from a factored fit.

A monomial that is grown on the table itself soon describes single rows. So a factored model, the
teacher, is fitted first. It has smoothed those rows away, and supplies as many new ones as it
takes. This is known as distillation. The masses are then adjusted on the real rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base.arrays import Floats, code_type
from mlrpoly.base.progress import Progress
from mlrpoly.circuits.mixture import draw_states
from mlrpoly.learning.families.factored import FactoredFamily
from mlrpoly.learning.models.mixture import average
from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.models.whole import tuning_rows
from mlrpoly.learning.monomials.design import Design
from mlrpoly.learning.monomials.growth import ROUNDS, Growth
from mlrpoly.learning.monomials.masses import fit_monomials, floored, held_out_curve, mass_path
from mlrpoly.learning.pipeline.stacking import final_part, tuned
from mlrpoly.learning.settings import PAPER_TERMS, Approx, Exact, Factored, Grown
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import UNTUNED, Sample
from mlrpoly.report import Curve

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

_TEACHER = Factored(max_terms=1024)
_DRAWS_PER_TERM = 25
_LEAST_DRAWS = 30_000
_DRAWN_CELLS = 2**22
# A term must gain this many nats over all the drawn rows, which is more than chance would give.
_LEAST_GAIN = 6.0
# This limits terms times literals, which is the size of the array of candidate children.
_MOST_CANDIDATES = 2**24


def _grow(
    sample: Sample, teacher: Tree, most: int, rng: np.random.Generator, progress: Progress
) -> tuple[list[Monomial], Floats]:
    """Return at most `most` monomials, the constant first, and their masses on the drawn rows."""
    scope = sample.scope
    count = min(max(_LEAST_DRAWS, _DRAWS_PER_TERM * most), max(5000, _DRAWN_CELLS // len(scope)))
    chosen = rng.choice(len(teacher.masses), count, p=teacher.masses)
    codes = draw_states(teacher.table, sample.offsets, chosen, rng)
    growth = Growth(Sample.of(scope, codes.astype(code_type(max(scope.sizes))), np.ones(count)))
    progress.stage("growing", ROUNDS)
    growth.run(most, _LEAST_GAIN, progress.step)
    masses = growth.weights.copy()
    masses[0] = max(masses[0], 0.5)  # A case that no draw showed is rare, and not impossible.
    return growth.monomials, floored(masses / masses.sum())


def learn_grown(
    sample: Sample, given: Grown, method: Approx | Exact, rng: np.random.Generator, bar: Progress
) -> Fit:
    """Return the grown terms.

    For early stopping, terms are first grown from a teacher that saw only the training part of a
    split. The held-out part then chooses the number of EM steps for the final terms.
    """
    most = given.max_terms or 8 * PAPER_TERMS
    most = min(most, max(100, _MOST_CANDIDATES // len(sample.owners)))
    part, whole = tuning_rows(sample, rng)
    search = tuned(FactoredFamily(part, _TEACHER, rng), bar)
    trial = search.best
    steps = 0
    curves: dict[str, Curve] = {}
    if isinstance(method, Exact) and method.early_stopping and trial:
        train, test = search.held_out.splits[0]
        monomials, masses = _grow(train, average(trial.models[0]), most, rng, bar)
        path = mass_path(Design(train, monomials), masses)
        curve = held_out_curve([path], [Design(test, monomials)], method)
        steps = int(np.argmax(curve))
        curves["iterations"] = tuple(enumerate(curve))
    [(_, teacher)] = search.family.fit(final_part(search, whole).choices, whole, bar).members
    monomials, masses = _grow(sample, teacher, most, rng, bar)
    fit = fit_monomials(sample.scope, monomials, Design(sample, monomials), method, steps, masses)
    report = replace(
        fit.report,
        learner=f"grown terms, {fit.report.learner}",
        curves=curves,
        truncated=len(monomials) == most,
        notes=() if trial else (UNTUNED,),
    )
    return fit._replace(report=report)
