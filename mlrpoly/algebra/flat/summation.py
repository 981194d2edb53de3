"""Summing variables out of flat terms: the numbers by which each term's coefficient is multiplied.

A summed variable gives the weight of the term's indicator, or the weighted sum of its linear form,
or else its total weight if the term lacks it.
"""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Absent, Contraction
from mlrpoly.base.arrays import Array, Integers, spans, starts_of
from mlrpoly.base.numbers import vectors
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.base.numbers.number_array import NumberArray

_EXACT_IN_FLOAT = 2.0**53


class Summation:
    """The weights of a contraction, as arrays over the literals of a scope.

    Attributes:
        is_summed: marks the literals of the summed variables.
        is_ruled_out: marks those of them that have no weight, or is None if there are none.
        weights: a vector of each literal's weight, or None if all that have one have the int 1.
        is_zero: whether some variable has no state with a weight.
        groups: the summed variables whose total weight is not the int 1, grouped by that total.
    """

    def __init__(self, scope: Scope, weights: Contraction) -> None:
        """Lay the weights out, in time linear in the literals of the scope."""
        self.scope, self.absent, self.n_summed = scope, Absent(scope, weights), len(weights)
        offsets, self.groups = scope.offsets, self.absent.by_total()
        summed, ruled_out = bytearray(offsets[-1]), bytearray(offsets[-1])
        given: dict[int, Coefficient] = {}
        self.is_zero = False
        for position, row in weights.items():
            low, high = offsets[position], offsets[position + 1]
            summed[low:high] = marks = b"\1" * (high - low)
            if row is not None:
                ruled_out[low:high] = marks
                for code, weight in row.items():
                    ruled_out[low + code] = not weight
                    if type(weight) is not int or weight != 1:
                        given[low + code] = weight
                self.is_zero |= 0 not in ruled_out[low:high]
        self.is_summed: Array = np.frombuffer(summed, bool)
        self.is_ruled_out: Array | None = np.frombuffer(ruled_out, bool) if 1 in ruled_out else None
        self.weights: Array | None = None
        if given:
            self._is_given = np.zeros(offsets[-1], bool)
            self._is_given[list(given)] = True
            numbers = vectors.vector(list(given.values()))
            self.weights = np.empty(offsets[-1], numbers.dtype)
            self.weights[list(given)] = numbers

    def with_indicators(
        self, values: NumberArray, terms: Integers, literals: Integers
    ) -> NumberArray:
        """Multiply each term by the weights of its summed literals, of which none is ruled out."""
        if self.weights is None:
            return values
        is_given = self._is_given[literals]
        return values.scaled(terms[is_given], self.weights[literals[is_given]])

    def with_forms(
        self, values: NumberArray, terms: Integers, positions: Integers, cells: Array
    ) -> NumberArray:
        """Multiply each term by the weighted sums of its linear forms in the summed variables.

        `cells` has the weights of those forms, one form after another.
        """
        sizes, offsets, _ = self.scope.numbering
        widths = sizes[positions]
        if self.is_ruled_out is not None or self.weights is not None:
            literals = spans(offsets[positions], widths)
            if self.is_ruled_out is not None:
                is_kept = ~self.is_ruled_out[literals]
                cells, literals = cells[is_kept], literals[is_kept]
                widths = np.add.reduceat(is_kept, starts_of(widths), dtype=np.intp)
            if self.weights is not None:
                is_given = self._is_given[literals]
                products = vectors.multiplied(cells[is_given], self.weights[literals[is_given]])
                cells = vectors.replaced(cells, is_given, products)
        return values.scaled(terms, vectors.sums(cells, starts_of(widths)))

    def with_absent(self, values: NumberArray, terms: Integers, positions: Integers) -> NumberArray:
        """Multiply each term by the total weights of the summed variables that it lacks.

        `terms` and `positions` list the summed variables that the terms do have. The factor depends
        only on how many of each total a term has. Those counts are the digits of its *signature*,
        and the factor is worked out once for each signature.
        """
        if not self.groups:
            return values
        if self.n_summed == 1:
            kinds = np.bincount(terms, minlength=len(values))
            return self._times_absent(values, [[], self.groups[0]], kinds)
        strides, stride = np.zeros(len(self.scope)), 1.0
        for group in self.groups:
            strides[group] = stride
            stride = min(stride * (len(group) + 1), _EXACT_IN_FLOAT)
        signatures = np.bincount(terms, strides[positions], len(values))
        if stride == _EXACT_IN_FLOAT:  # A signature that may have been rounded stands alone.
            rounded = (signatures >= stride).nonzero()[0]
            signatures[rounded] = -1 - rounded
        ranked = np.sort(signatures)
        distinct = ranked[vectors.run_starts(ranked)]
        kinds, examples = distinct.searchsorted(signatures), np.empty(len(distinct), np.intp)
        examples[kinds] = np.arange(len(values))
        lows, highs = terms.searchsorted(examples), terms.searchsorted(examples, "right")
        held = map(positions.__getitem__, map(slice, lows.tolist(), highs.tolist()))
        return self._times_absent(values, [own.tolist() for own in held], kinds)

    def _times_absent(
        self, values: NumberArray, held: list[list[int]], kinds: Integers
    ) -> NumberArray:
        """Multiply term i as one that has the summed variables `held[kinds[i]]`."""
        return values.times(NumberArray.of(list(map(self.absent.factor, held)))[kinds])
