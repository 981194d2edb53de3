"""The paper's learner: choose monomials by their support, and fit their masses.

Closed patterns, terms of a fixed size and a user's own list are each described as a
`MonomialFamily`. `learn_monomials` chooses the family's setting and the number of EM steps on
held-out rows, and then fits all the rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from numbers import Integral

import numpy as np

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base.progress import Progress
from mlrpoly.errors import ArgumentError
from mlrpoly.learning.monomials.closed import Patterns, closed_patterns
from mlrpoly.learning.monomials.design import Design, Likelihoods
from mlrpoly.learning.monomials.fixed_size import count_monomials, fixed_size_patterns
from mlrpoly.learning.monomials.masses import fit_monomials, held_out_curve, mass_path
from mlrpoly.learning.settings import PAPER_TERMS, Approx, ClosedPatterns, Exact, FixedSize
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.learning.shared.sample import HELD_OUT, UNTUNED, Sample
from mlrpoly.report import Curve

# If `max_terms` is None, the tuning of `min_support` starts from this many patterns.
_UNBOUNDED_SEARCH = 8 * PAPER_TERMS


@dataclass
class MonomialFamily:
    """Sets of monomials, one for each value of a setting, each of which contains the next."""

    name: str
    mine: Callable[[Sample], Patterns]
    """Finds the largest of the sets, in some or all of the rows."""
    setting: str | None = None
    values: list[float] = field(default_factory=lambda: [0.0])
    """The values of the setting to try, from the most terms to the fewest."""
    select: Callable[[Patterns, float], Patterns] = lambda patterns, _: patterns
    """Cuts the result of `mine` down to the set for one value."""
    mined: Patterns | None = None
    """The result of `mine` on all the rows, if that was needed to find the values."""


def given_family(monomials: list[Monomial]) -> MonomialFamily:
    listed = list(dict.fromkeys([(), *monomials]))
    return MonomialFamily("given terms", lambda _: Patterns(listed, np.zeros(len(listed)), False))


def closed_family(sample: Sample, terms: ClosedPatterns) -> MonomialFamily:
    """Return the closed patterns by `min_support`, which is scaled down on a part of the rows.

    A support that is left to tuning is never below what the rule against memorising asks.
    """
    given = terms.min_support
    support = given or sample.least_weight
    if given and not isinstance(given, Integral):  # A float is a share of the rows.
        support *= sample.total
    most = _UNBOUNDED_SEARCH if given is None and terms.max_terms is None else terms.max_terms

    def mine(rows: Sample) -> Patterns:
        return closed_patterns(rows, float(support) * rows.total / sample.total, most)

    def select(patterns: Patterns, value: float) -> Patterns:
        return patterns.supported(value * patterns.supports[0] / sample.total)

    mined = mine(sample)
    values = [float(support)]
    if given is None:
        values = sorted({float(mined.supports[n - 1]) for n in _halvings(len(mined.monomials))})
    return MonomialFamily("closed patterns", mine, "min_support", values, select, mined)


def fixed_size_family(sample: Sample, terms: FixedSize) -> MonomialFamily:
    """Return the monomials of degree `k` by `prune`, the share of all possible ones to drop."""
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
    return MonomialFamily(f"terms of size {terms.k}", mine, "prune", values, select, mined)


def _halvings(count: int) -> list[int]:
    """Return `count`, its half, its quarter and so on, for up to eight distinct values."""
    return sorted({math.ceil(count / 2**step) for step in range(8)}, reverse=True)


def learn_monomials(
    sample: Sample,
    family: MonomialFamily,
    method: Approx | Exact,
    rng: np.random.Generator,
    progress: Progress,
    whole: Callable[[list[Monomial]], Likelihoods] | None = None,
) -> Fit:
    """Tune what is left open, and fit the masses.

    If the sample is only a part of a table, `whole` must give the likelihoods of all its rows under
    some monomials. The final masses are then fitted on those.
    """
    stops_early = isinstance(method, Exact) and method.early_stopping
    value = family.values[0]
    steps = 0
    curves: dict[str, Curve] = {}
    notes = []
    if stops_early or len(family.values) > 1:
        if splits := sample.splits(rng, HELD_OUT):
            tried = _tune(family, splits, method, progress)
            # Going in reverse gives a tie to the value with fewer terms.
            value = max(reversed(tried), key=lambda value: max(tried[value]))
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
    fit = fit_monomials(sample.scope, patterns.monomials, design, method, steps)
    choices: dict[str, int | float | str] = {}
    if family.setting:
        choices[family.setting] = int(value) if value >= 1 and value.is_integer() else value
    if patterns.truncated:
        notes.append(
            f"More terms qualified than max_terms allows, so the {len(patterns.monomials):,} "
            f"best-supported were kept, down to a support of {patterns.supports[-1]:g}."
        )
    report = replace(
        fit.report,
        learner=f"{family.name}, {fit.report.learner}",
        choices={**choices, **fit.report.choices},
        curves=curves,
        truncated=patterns.truncated,
        notes=tuple(notes),
    )
    return fit._replace(report=report)


def _tune(
    family: MonomialFamily,
    splits: list[tuple[Sample, Sample]],
    method: Approx | Exact,
    progress: Progress,
) -> dict[float, list[float]]:
    """Return, for each value of the setting, the held-out score after each number of EM steps.

    The terms are mined from each split's own training rows, so the held-out rows do not leak in.
    """
    progress.stage("tuning", len(family.values))
    mined = [family.mine(train) for train, _ in splits]
    tried = {}
    for value in family.values:
        chosen = [family.select(patterns, value).monomials for patterns in mined]
        paths = [
            mass_path(Design(pair[0], terms)) for pair, terms in zip(splits, chosen, strict=True)
        ]
        tests = [Design(pair[1], terms) for pair, terms in zip(splits, chosen, strict=True)]
        tried[value] = held_out_curve(paths, tests, method)
        progress.step()
    return tried
