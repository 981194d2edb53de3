"""The paper's learner: choose terms, tune what is left open, and fit the masses."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Integral

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomial, Monomials
from mlrpoly.base.progress import Progress
from mlrpoly.errors import ArgumentError
from mlrpoly.learning.monomials.closed import Patterns, closed_patterns
from mlrpoly.learning.monomials.design import Design, Likelihoods, as_terms
from mlrpoly.learning.monomials.fixed_size import count_monomials, fixed_size_patterns
from mlrpoly.learning.monomials.masses import em_path, fit_masses, has_converged, held_out_curve
from mlrpoly.learning.sample import HELD_OUT, UNTUNED, Sample
from mlrpoly.learning.settings import PAPER_TERMS, Approx, ClosedPatterns, Exact, FixedSize
from mlrpoly.report import Curve, Report

_UNBOUNDED_SEARCH = 8 * PAPER_TERMS  # where tuning a support starts if max_terms is None


@dataclass
class Family:
    """Nested sets of terms, one for each value of a setting."""

    name: str
    mine: Callable[[Sample], Patterns]
    """The largest set, from some or all of the rows."""
    setting: str | None = None
    values: list[float] = field(default_factory=lambda: [0.0])
    select: Callable[[Patterns, float], Patterns] = lambda patterns, _: patterns
    mined: Patterns | None = None
    """`mine` of all the rows, if it was needed to find the values."""


def given_family(monomials: list[Monomial]) -> Family:
    listed = list(dict.fromkeys([(), *monomials]))
    return Family("given terms", lambda _: Patterns(listed, np.zeros(len(listed)), False))


def closed_family(sample: Sample, terms: ClosedPatterns) -> Family:
    given = terms.min_support
    support = 0 if given is None else given if isinstance(given, Integral) else given * sample.total
    most = _UNBOUNDED_SEARCH if given is None and terms.max_terms is None else terms.max_terms

    def mine(rows: Sample) -> Patterns:
        return closed_patterns(rows, float(support) * rows.total / sample.total, most)

    def select(patterns: Patterns, value: float) -> Patterns:
        return patterns.supported(value * patterns.supports[0] / sample.total)

    mined = mine(sample)
    values = [float(support)]
    if given is None:
        values = sorted({float(mined.supports[n - 1]) for n in _halvings(len(mined.monomials))})
    return Family("closed patterns", mine, "min_support", values, select, mined)


def fixed_size_family(sample: Sample, terms: FixedSize) -> Family:
    if terms.k > len(sample.scope):
        raise ArgumentError(f"k is {terms.k}, but there are {len(sample.scope)} columns. Lower k.")
    possible = Fraction(count_monomials(sample.scope.sizes, terms.k))

    def kept(prune: float) -> int:
        return round(possible * (1 - Fraction(prune)))

    def mine(rows: Sample) -> Patterns:
        return fixed_size_patterns(rows, terms.k, kept(terms.prune or 0), terms.max_terms)

    def select(patterns: Patterns, prune: float) -> Patterns:
        return (
            patterns
            if 1 + kept(prune) >= len(patterns.monomials)
            else patterns.first(1 + kept(prune))
        )

    mined = mine(sample)
    values = [terms.prune or 0.0]
    if terms.prune is None and len(mined.monomials) > 1:
        values = [float(1 - count / possible) for count in _halvings(len(mined.monomials) - 1)]
    return Family(f"terms of size {terms.k}", mine, "prune", values, select, mined)


def _halvings(count: int) -> list[int]:
    return sorted({math.ceil(count / 2**step) for step in range(8)}, reverse=True)


def learn_monomials(
    sample: Sample,
    family: Family,
    method: Approx | Exact,
    rng: np.random.Generator,
    progress: Progress,
    whole: Callable[[list[Monomial]], Likelihoods] | None = None,
) -> tuple[Monomials, Report]:
    """`whole` gives the design of a table of which the sample is only a part."""
    stops_early = isinstance(method, Exact) and method.early_stopping
    value, steps = family.values[0], 0
    curves: dict[str, Curve] = {}
    notes = []
    if stops_early or len(family.values) > 1:
        if splits := sample.splits(rng, HELD_OUT):
            tried = _tune(family, splits, method, progress)
            value = max(reversed(tried), key=lambda value: max(tried[value]))  # ties: fewer terms
            steps = int(np.argmax(tried[value]))
            if family.setting and len(tried) > 1:
                curves[family.setting] = tuple((v, max(curve)) for v, curve in tried.items())
            if stops_early:
                curves["iterations"] = tuple(enumerate(tried[value]))
        else:
            notes.append(UNTUNED)

    progress.stage("fitting", 1)
    patterns = family.select(family.mined or family.mine(sample), value)
    design = whole(patterns.monomials) if whole else Design(sample, patterns.monomials)
    fit = fit_masses(design, method, steps)
    terms = as_terms(sample.scope, patterns.monomials, fit.masses)
    choices: dict[str, int | float | str] = {}
    if family.setting:
        choices[family.setting] = int(value) if value >= 1 and value.is_integer() else value
    if isinstance(method, Exact):
        choices["iterations"] = fit.steps
    if patterns.truncated:
        notes.append(
            f"More terms qualified than max_terms allows, so the {len(patterns.monomials):,} "
            f"best-supported were kept, down to a support of {patterns.supports[-1]:g}."
        )
    return terms, Report(
        learner=f"{family.name}, {type(method).__name__}-MLR",
        n_rows=design.total,
        n_terms=len(terms),
        log_likelihood=fit.log_likelihood,
        choices=choices,
        curves=curves,
        converged=has_converged(fit, method),
        gap=fit.gap,
        truncated=patterns.truncated,
        notes=tuple(notes),
    )


def _tune(
    family: Family, splits: list[tuple[Sample, Sample]], method: Approx | Exact, progress: Progress
) -> dict[float, list[float]]:
    """For each value of the setting, the held-out score by number of EM steps.

    The terms come from each split's own training rows, so the held-out ones choose nothing.
    """
    progress.stage("tuning", len(family.values))
    mined = [family.mine(train) for train, _ in splits]
    tried = {}
    for value in family.values:
        chosen = [family.select(patterns, value).monomials for patterns in mined]
        paths = [
            em_path(Design(pair[0], terms)) for pair, terms in zip(splits, chosen, strict=True)
        ]
        tests = [Design(pair[1], terms) for pair, terms in zip(splits, chosen, strict=True)]
        tried[value] = held_out_curve(paths, tests, method)
        progress.step()
    return tried
