"""Finds the values of one symbol at which a polynomial is nonnegative everywhere.

Each assignment gives one inequality in the symbol, and the answer is the intersection of their
solutions. If there are many and they are linear, a cutting-plane method finds the few that matter:
it checks the ends of the current interval, and cuts with any inequality that fails there.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import sympy

from mlrpoly.algebra import dense
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.parameters import (
    Parameter,
    differentiated,
    has_symbolic_weights,
    symbols_of,
    with_exact_values,
)
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.errors import ArgumentError, LimitError, brief, listing
from mlrpoly.positivity import checker
from mlrpoly.positivity.symbols.corners import Degrees

_FEW_INEQUALITIES = 8  # up to this many assignments, solving all is quicker than cutting
_MOST_INEQUALITIES = 2**14  # a nonlinear problem with more assignments is refused


def nonnegative_when(terms: Form, symbol: Any, deadline: Deadline) -> Any:
    """Return the SymPy set of the symbol's values at which the terms are never negative.

    The set lies within the symbol's own bounds and assumptions. The terms may hold no other symbol.
    """
    # Weights of floats are quicker, and nothing rounds them unless the symbol is among them.
    terms = terms.exact() if has_symbolic_weights(terms) else terms.exact_coefficients()
    real = sympy.Dummy(real=True)
    if others := symbols_of(terms) - {symbol}:
        raise ArgumentError(
            f"The polynomial also holds {listing(sorted(others, key=str))}. Give those values with "
            "substitute first."
        )
    region, own = _domain(symbol), terms.moved(terms.scope.only(terms.used()))

    def solved(value: Any) -> Any:
        deadline.check()
        value = sympy.S(value).xreplace({symbol: real})
        if value.is_nonnegative or value.is_negative:
            return sympy.Interval(-sympy.oo, sympy.oo) if value.is_nonnegative else sympy.EmptySet
        try:
            return sympy.solve_univariate_inequality(value >= 0, real, relational=False)
        except (NotImplementedError, TypeError) as error:
            raise ArgumentError(f"SymPy cannot solve {brief(value)} >= 0. Simplify it.") from error

    try:
        linear = own.scope.volume() > _FEW_INEQUALITIES and own.fold(Degrees()).get(symbol, 0) <= 1
        if linear and not with_exact_values(own, {symbol: 2}).is_symbolic():
            slope = differentiated(own, symbol)
            while (cut := _violated(own, slope, symbol, region, deadline)) is not None:
                region &= solved(cut)
            return region
        if own.scope.volume() > _MOST_INEQUALITIES:
            raise LimitError(
                f"The polynomial is not linear in {symbol}, and has more than "
                f"{_MOST_INEQUALITIES:,} assignments. Fix or marginalize some variables first."
            )
        values = set(dense.to_array(own.exact()).flat)
        return region.intersect(sympy.Intersection(*map(solved, values)))
    except OutOfTime:
        raise LimitError("The time ran out. Raise timeout, or lift it with timeout=None.") from None


def _domain(symbol: Any) -> Any:
    if isinstance(symbol, Parameter):
        return sympy.Interval(symbol.low, symbol.high)
    low = 0 if symbol.is_nonnegative else -sympy.oo
    high = 0 if symbol.is_nonpositive else sympy.oo
    return sympy.Interval(low, high, bool(symbol.is_positive), bool(symbol.is_negative))


def _violated(terms: Form, slope: Form, symbol: Any, region: Any, deadline: Deadline) -> Any:
    """Return the formula of an assignment that is negative at an end of the region, or None.

    The terms must be linear in the symbol, with the derivative `slope`. At an infinite end, the
    sign of the slope decides.
    """
    if region.is_empty:
        return None
    ends = [region.inf, region.sup]
    if not any(end.is_finite for end in ends):  # slopes alone would miss a negative constant
        ends.append(sympy.S.Zero)
    for end in ends:
        if end.is_finite:
            there = with_exact_values(terms, {symbol: end})
        else:
            there = slope.scale(int(sympy.sign(end)))
        found = checker.check(there, deadline, Fraction(0))
        if found.status == "unknown":
            raise OutOfTime
        if found.witness is not None:
            codes = terms.scope.coded(found.witness)
            at_zero = with_exact_values(terms, {symbol: 0}).exact_value(codes)
            return sympy.S(at_zero) + sympy.S(slope.exact_value(codes)) * symbol
    return None
