"""Whether two polynomials are close, by the sum of their squared differences.

The mean square of flat terms is computed in floats, without multiplying them out. It is a quadratic
form in the Gram matrix of the terms. The inner product of two terms is the product, over the
variables, of the inner products of their factors. Each factor is scaled to unit norm and the norms
are kept as logs, so that nothing overflows.
"""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import chain

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.compiling import scorer_of
from mlrpoly.algebra.flat.terms import Flat, FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored, by_form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.operations import NestedSquare
from mlrpoly.base.arrays import MISSING, Floats, blocks
from mlrpoly.base.deadline import NEVER
from mlrpoly.base.logarithms import quiet_log
from mlrpoly.base.numbers.coefficients import log_abs
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.base.numbers.vectors import logs_of, run_starts, vector
from mlrpoly.errors import LimitError
from mlrpoly.networks.semiring import Weights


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


def _unit_rows(forms: list[Weights]) -> tuple[Floats, Floats]:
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
_DRAWS, _DRAWN_CELLS = 1000, 2000
_SQUARES = {"expanded": MeanSquare, "factored": MeanSquare, "nested": NestedSquare}


def _differ_at_draws(left: Form, right: Form, rtol: float) -> bool:
    """Return whether a few draws from two large nonnegative polynomials show them to be far apart.

    The squared differences at some cases bound their whole sum from below. The sum of a
    polynomial's squares is at most its total times its greatest value.
    """
    both = left, right
    if all(terms.form == "expanded" for terms in both):  # Their own bounds are quicker.
        return False
    if any(
        t.written_cells() < _DRAWN_CELLS or t.has_negative() or not t.has_floats() for t in both
    ):
        return False
    try:
        scorers = [scorer_of(terms) for terms in both]
    except LimitError:
        return False
    blank, rng = np.full((_DRAWS, len(left.scope)), MISSING, np.int32), np.random.default_rng(0)
    totals = [scorer.log_sums(blank[:1])[0] for scorer in scorers]
    if min(totals) == -math.inf:
        return False
    rows = np.unique(np.vstack([s.conditional_sample(blank, rng) for s in scorers]), axis=0)
    low, high = np.sort([scorer.log_sums(rows) for scorer in scorers], axis=0)
    gaps = high + quiet_log(np.maximum(-np.expm1(low - high) - 1e-8, 0))  # less their rounding
    most = max(total + _log_peak(terms) for total, terms in zip(totals, both, strict=True))
    return bool(np.logaddexp.reduce(2 * gaps) > most + 2 * log_abs(rtol) + 1e-6)


def _log_peak(terms: Form) -> float:
    """Return the log of a bound above every value of nonnegative terms."""
    nested = as_nested(terms)
    bounds = (n.plan(nested.scope).log_bound(v, n.undetermined, NEVER) for v, n in nested.terms)
    return float(np.logaddexp.reduce([bound({})[0] for bound in bounds]))


def is_close(left: Form, right: Form, rtol: float) -> bool:
    """total((left - right)²) <= rtol²·max(total(left²), total(right²)).

    Flat terms first try bounds that take linear time.
    Floats decide where their rounding cannot matter, and exact arithmetic decides the rest unless
    the polynomials are too large for it.
    """
    left = arithmetic.widened(left, right.scope)
    if _differ_at_draws(left, right.moved(left.scope), rtol):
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
