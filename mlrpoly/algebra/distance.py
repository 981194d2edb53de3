"""Whether two polynomials are close, by the sum of their squared differences."""

from __future__ import annotations

from fractions import Fraction

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.flat.distance import MeanSquare
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored, by_form
from mlrpoly.algebra.nested.operations import NestedSquare
from mlrpoly.errors import LimitError

_EXACT_WORK = 2_000_000  # terms times size: a few seconds of exact arithmetic
_FLAT_TERMS = 20_000
_SQUARES = {"expanded": MeanSquare, "factored": MeanSquare, "nested": NestedSquare}


def is_close(left: Form, right: Form, rtol: float) -> bool:
    """total((left - right)²) <= rtol²·max(total(left²), total(right²)).

    Flat terms first try bounds that take linear time.
    Floats decide where their rounding cannot matter, and exact arithmetic decides the rest unless
    the polynomials are too large for it.
    """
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
