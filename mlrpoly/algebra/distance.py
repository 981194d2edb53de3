"""Whether two polynomials are close, by the sum of their squared differences.

The mean square of flat terms is computed in floats, without multiplying them out. It is a quadratic
form in the Gram matrix of the terms. The inner product of two terms is the product, over the
variables, of the inner products of their factors. Each factor is scaled to unit norm and the norms
are kept as logs, so that nothing overflows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain

import numpy as np

from mlrpoly.algebra import arithmetic, sharing
from mlrpoly.algebra.flat.terms import Flat, FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored, by_form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.operations import NestedSquare
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base.arrays import Floats, blocks
from mlrpoly.base.deadline import NEVER
from mlrpoly.base.numbers.coefficients import Coefficient, log_abs
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.base.numbers.vectors import logs_of, run_starts, vector
from mlrpoly.errors import LimitError


class MeanSquare:
    """The mean of p² over all assignments, from the cosines between terms."""

    def __init__(self, terms: Flat) -> None:
        factors, indices = terms.factor_table()
        owners, positions = terms.arrays.terms(), terms.arrays.positions_in(terms.scope)
        self.logs = logs_of(terms.values.vector())
        self.signs = 1 - 2 * terms.values.is_negative()
        self.columns = []  # per variable: the terms that hold it, and their factors at unit norm
        order = positions.argsort(kind="stable")
        for entries in np.split(order, run_starts(positions[order]))[1:]:
            own, places = np.unique(indices[entries], return_inverse=True)
            units, log_norms = _unit_rows([factors[index][1] for index in own.tolist()])
            self.logs[owners[entries]] += log_norms[places]
            self.columns.append((owners[entries], units[places]))
        self.log_scale = float(self.logs.max(initial=-math.inf))
        self.rounding = 2.0**-50 * (terms.degree() + 4 + np.abs(self.logs).max(initial=0))

    def norm_bounds(self, log_unit: float) -> tuple[float, float]:
        """Return bounds on the root of the mean square, in units of exp(log_unit), in linear time.

        It is at least the size of the mean, and at most the sum of the terms' norms.
        """
        norms = np.exp(self.logs - log_unit)
        means, total = self.signs * norms, float(norms.sum())
        for rows, units in self.columns:
            means[rows] *= units.mean(axis=1)
        error = total * self.rounding
        return max(0.0, abs(math.fsum(means)) - error), total + error

    def mean(self, log_unit: float) -> tuple[float, float]:
        """Return the mean square in units of exp(log_unit)², and a bound on its rounding error."""
        norms = self.signs * np.exp(self.logs - log_unit)
        total = magnitude = 0.0
        for part in blocks(len(norms), len(norms), cells=2**20):
            cosines = np.ones((part.stop - part.start, len(norms)))
            for rows, units in self.columns:
                inside = (rows >= part.start) & (rows < part.stop)
                mine, means = rows[inside] - part.start, units.mean(axis=1)
                # A term without the variable has the constant 1 for its factor.
                lines = np.repeat(means[inside, None], len(norms), axis=1)
                lines[:, rows] = units[inside] @ units.T / units.shape[1]
                lines *= cosines[mine]
                cosines[:, rows] *= means
                cosines[mine] = lines
            total += float(norms[part] @ cosines @ norms)
            magnitude += float(np.abs(norms[part]) @ np.abs(cosines) @ np.abs(norms))
        return total, magnitude * self.rounding


def _unit_rows(forms: Sequence[Sequence[Coefficient]]) -> tuple[Floats, Floats]:
    """Linear forms scaled to mean square 1, and the logs of the scales."""
    weights, shape = vector(list(chain.from_iterable(forms))), (len(forms), -1)
    logs = logs_of(weights).reshape(shape)
    signs = 1 - 2 * NumberArray.of(weights).is_negative().reshape(shape)
    peaks = logs.max(axis=1)
    units = signs * np.exp(logs - peaks[:, None])
    norms = np.sqrt((units**2).mean(axis=1))
    return units / norms[:, None], peaks + np.log(norms)


_EXACT_WORK = 2_000_000  # terms times size: a few seconds of exact arithmetic
_FLAT_TERMS = 20_000
_LARGE = 2000  # numbers and indicators
_POWER_STEPS = 5
_SQUARES = {"expanded": MeanSquare, "factored": MeanSquare, "nested": NestedSquare}


def _differ_along_a_product(left: Form, right: Form, rtol: float) -> bool:
    """Return whether a few passes show two large nonnegative polynomials to be far apart.

    For a product g of linear forms with norm 1, the distance is at least |Σ left·g - Σ right·g|.
    Power iteration moves g towards the cases that `left` would draw. Close polynomials are at most
    rtol/(1 - rtol) times the norm of `left` apart, and that is at most the sum of its terms' norms.
    """
    both = left, right
    if rtol >= 1 or all(terms.form == "expanded" for terms in both):  # Flat bounds are quicker.
        return False
    if any(t.written_cells() < _LARGE or t.has_negative() or not t.has_floats() for t in both):
        return False
    nested, rng, log_gap = as_nested(left), np.random.default_rng(0), -math.inf
    rows = [rng.uniform(1, 2, size).tolist() for size in left.scope.sizes]  # to break symmetry
    weights: dict[int, dict[int, Coefficient]] = {}
    for _ in range(_POWER_STEPS):
        rows = nested.gradient(weights) if weights else rows
        if not all(map(any, rows)):
            return False
        # A floor on the weights keeps their products from underflowing, which would be slow.
        floored = (np.maximum(_unit_rows([row])[0][0], 1e-3) for row in rows)
        units = (row / np.linalg.norm(row) for row in floored)
        weights = {place: dict(enumerate(unit.tolist())) for place, unit in enumerate(units)}
        low, high = sorted(log_abs(terms.total(weights)) for terms in both)
        if (share := -math.expm1(low - high) - 1e-8) > 0:  # less the rounding of both totals
            log_gap = max(log_gap, high + math.log(share))
    least_norm = log_gap - log_abs(rtol / (1 - rtol)) - 1e-6
    return log_gap > -math.inf and any(
        np.logaddexp.reduce([log_bound(term) for term in nested.split()]) < least_norm
        for log_bound in (_log_norm_by_peak, _log_norm_by_square)
    )


def _log_norm_by_peak(term: Nested) -> float:
    """Bound a nonnegative term's norm. Its square is at most its total times its greatest value."""
    [(value, network)] = term.terms
    log_peak = network.plan(term.scope).log_bound(value, network.undetermined, NEVER)({})[0]
    return float(log_abs(term.total()) + log_peak) / 2


def _log_norm_by_square(term: Nested) -> float:
    """Return the log of the term's norm, or of a bound on it if the term is too wide to square."""
    try:
        return NestedSquare(term).log_scale + log_abs(term.scope.volume()) / 2
    except LimitError:
        return _log_norm_by_peak(term)


def _are_close_in_ratio(left: Form, right: Form, rtol: float) -> bool:
    """Return whether shared factors show that neither is ever above 1 + rtol times the other."""
    if not all(isinstance(terms, Nested) and not terms.has_negative() for terms in (left, right)):
        return False
    one, other = left.exact_coefficients(), right.exact_coefficients()
    margins = (
        arithmetic.subtract(high.scale(1 + Fraction(rtol)), low)
        for high, low in ((one, other), (other, one))
    )
    return not any(sharing.uncancelled(margin).has_negative() for margin in margins)


def is_close(left: Form, right: Form, rtol: float) -> bool:
    """total((left - right)²) <= rtol²·max(total(left²), total(right²)).

    Flat terms first try bounds that take linear time.
    Floats decide where their rounding cannot matter, and exact arithmetic decides the rest unless
    the polynomials are too large for it.
    """
    left = arithmetic.widened(left, right.scope)
    right = right.moved(left.scope)
    with suppress(LimitError):
        if _are_close_in_ratio(left, right, rtol):
            return True
        if _differ_along_a_product(left, right, rtol):
            return False
    left, right = arithmetic.aligned(left, right)
    difference = arithmetic.subtract(left.exact_coefficients(), right.exact_coefficients())
    if not difference:
        return True
    try:
        squares = [by_form(_SQUARES, terms)(terms) for terms in (difference, left, right)]
    except LimitError:  # a square doubles the width, but a mixture is as small when it is flat
        return is_close(as_factored(left, _FLAT_TERMS), as_factored(right, _FLAT_TERMS), rtol)
    top = max(square.log_scale for square in squares)
    if isinstance(left, FlatSum):
        (least_gap, most_gap), *norms = (square.norm_bounds(top) for square in squares)
        if most_gap < rtol * max(low for low, _ in norms):
            return True
        if least_gap > rtol * max(high for _, high in norms):
            return False
    (gap, gap_error), *sides = (square.mean(top) for square in squares)
    allowed, allowed_error = (rtol**2 * part for part in max(sides))
    undecided = abs(gap - allowed) <= gap_error + allowed_error
    if undecided and (len(left) + len(right)) * (left.size() + right.size()) <= _EXACT_WORK:
        left, right = left.exact(), right.exact()
        exact_gap, *totals = (
            arithmetic.multiply(terms, terms, None).total()
            for terms in (arithmetic.subtract(left, right), left, right)
        )
        return bool(exact_gap <= Fraction(rtol) ** 2 * max(totals))
    return bool(gap <= allowed)
