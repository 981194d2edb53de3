"""A proof by cases for a nonnegative model times an event, as `condition` makes them.

Such terms may stand for far too many monomials to expand. But a negative term is 0 outside a box, a
set of states for each of a few variables. Inside that box it cancels against positive terms, and
outside it can be dropped, along with every other term that lies within the box. So the work is
about one pass for each rule of the event.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import exact

_Box: TypeAlias = dict[int, frozenset[int]]
"""Maps a position to the codes that its variable may have. Other variables are free."""

_Sum: TypeAlias = dict[tuple[int, ...], Fraction]
"""Maps each term, written as the numbers of its factors, to its coefficient."""

# The proof gives up after it has visited _LEAST_WORK terms, plus _PASSES times all the terms.
_PASSES = 100
_LEAST_WORK = 300_000
_MOSTLY = 0.75  # a mask joins a box if this share of the terms in that box have it


class _Case(NamedTuple):
    """The claim that terms are nonnegative in a region, outside some boxes."""

    terms: _Sum
    region: _Box
    excluded: list[_Box]


def holds_by_cases(terms: Products, deadline: Deadline) -> bool:
    """Return True if numeric terms are proved nonnegative, and False if this cannot tell."""
    prover = _Prover(terms, deadline)
    stack, work = [_Case(prover.whole, {}, [])], _LEAST_WORK + _PASSES * len(terms)
    while stack:
        case = stack.pop()
        work -= len(case.terms)
        if work < 0:
            return False
        parts = prover.subcases(case)
        if parts is None:
            return False
        stack += parts
    return True


class _Prover:
    """Splits cases into simpler ones. A *mask* is a factor that is 0 somewhere in the region."""

    def __init__(self, terms: Products, deadline: Deadline) -> None:
        """Number the distinct factors, and write the terms with those numbers as `whole`."""
        self.sizes, self.deadline = terms.scope.sizes, deadline
        # For each distinct factor: its variable, its nonzero weights, and whether any is negative.
        self.owners: list[int] = []
        self.weights: list[dict[int, Fraction]] = []
        self.signed: set[int] = set()
        self._numbers: dict[object, int] = {}
        known: dict[object, tuple[int, Fraction]] = {}
        self.whole: _Sum = defaultdict(Fraction)
        for coefficient, factors in deadline.watch(terms.terms()):
            numbers, value = [], Fraction(exact(coefficient))
            for factor in factors:
                if (found := known.get(factor)) is None:
                    row = {code: Fraction(exact(w)) for code, w in enumerate(factor[1]) if w}
                    found = known[factor] = self._numbered(factor[0], row)
                numbers.append(found[0])
                value = value if found[1] == 1 else value * found[1]
            self.whole[tuple(numbers)] += value

    def _numbered(self, position: int, weights: dict[int, Fraction]) -> tuple[int, Fraction]:
        """Return a factor's number, which all its multiples share, and its own scale."""
        scale = next(iter(weights.values()))
        weights = {code: weight / scale for code, weight in weights.items()}
        number = self._numbers.setdefault((position, *weights.items()), len(self.owners))
        if number == len(self.owners):
            self.owners.append(position)
            self.weights.append(weights)
            if min(weights.values()) < 0:
                self.signed.add(number)
        return number, scale

    def _states(self, region: _Box, position: int) -> frozenset[int]:
        return region.get(position) or frozenset(range(self.sizes[position]))

    def subcases(self, case: _Case) -> list[_Case] | None:
        """Return cases that together imply this one, or None if no split applies.

        An empty list means that the case is proved. The split is into the inside and the outside of
        a box that the terms with minus signs share, or else into the states of one variable.
        """
        self.deadline.check()
        terms, region, excluded = case
        signed_terms = [
            k for k, value in terms.items() if value < 0 or not self.signed.isdisjoint(k)
        ]
        if not signed_terms:
            return []
        masks = self._masks(case)
        if box := self._common_box(signed_terms, masks):
            outside = _Case(self._outside(terms, box), region, [*excluded, box])
            return [outside, *self._inside(case, box)]
        hints = [self.owners[n] for n in signed_terms[0] if n in self.signed]
        hints += [*(p for box in excluded for p in box), *(self.owners[n] for n in sorted(masks))]
        if not hints:
            return None
        boxes = ({hints[0]: frozenset([code])} for code in sorted(self._states(region, hints[0])))
        return [part for box in boxes for part in self._inside(case, box)]

    def _common_box(self, keys: list[tuple[int, ...]], masks: set[int]) -> _Box:
        """Return the box of these terms' commonest mask and the masks that mostly go with it.

        Such a box is usually one rule of the event. It is empty if the terms have no mask.
        """
        sets = {number: (self.owners[number], frozenset(self.weights[number])) for number in masks}
        held = [{sets[number] for number in key if number in sets} for key in keys]
        box: _Box = {}
        while counts := Counter(mask for row in held for mask in row if mask[0] not in box):
            [(mask, count)] = counts.most_common(1)
            if box and count < _MOSTLY * len(held):
                break
            held = [row for row in held if mask in row]
            box |= dict(set.intersection(*held))
        return box

    def _masks(self, case: _Case) -> set[int]:
        """Return the numbers of the factors that are 0 somewhere in the region."""
        return {
            number
            for number in set().union(*case.terms)
            if len(self.weights[number]) < len(self._states(case.region, self.owners[number]))
        }

    def _outside(self, terms: _Sum, box: _Box) -> _Sum:
        """Return the terms without those that are 0 everywhere outside the box."""
        within = {
            number
            for number in set().union(*terms)
            if self.weights[number].keys() <= box.get(self.owners[number], frozenset())
        }
        return {k: value for k, value in terms.items() if len(within.intersection(k)) < len(box)}

    def _inside(self, case: _Case, box: _Box) -> Iterator[_Case]:
        """Yield the case narrowed to a box, or nothing if the box is wholly excluded.

        A factor that is constant within the box moves into the coefficient. Terms can then become
        alike and cancel.
        """
        region, excluded = case.region | box, []
        for other in case.excluded:
            cut = {p: codes & self._states(region, p) for p, codes in other.items()}
            if all(cut.values()):
                excluded.append({p: c for p, c in cut.items() if c != self._states(region, p)})
        if not all(excluded):
            return
        images: dict[int, tuple[int | None, Fraction]] = {}
        for number in set().union(*case.terms):
            if codes := box.get(position := self.owners[number]):
                row = {code: w for code, w in self.weights[number].items() if code in codes}
                values = {row.get(code, Fraction()) for code in codes}
                flat = len(values) == 1
                images[number] = (None, values.pop()) if flat else self._numbered(position, row)
        sums: _Sum = defaultdict(Fraction)
        for key, value in self.deadline.watch(case.terms.items()):
            changed = [images[number] for number in key if number in images]
            if all(scale for _, scale in changed):
                kept = (images[number][0] if number in images else number for number in key)
                for _, scale in changed:
                    value *= scale
                sums[tuple(number for number in kept if number is not None)] += value
        terms = {key: value for key, value in sums.items() if value}
        for other in excluded:
            terms = self._outside(terms, other)
        yield _Case(terms, region, excluded)
