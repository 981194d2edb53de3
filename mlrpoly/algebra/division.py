"""The pointwise quotient of two polynomials, as a product with the divisor's reciprocal."""

from __future__ import annotations

from mlrpoly.algebra import arithmetic, dense
from mlrpoly.algebra.fingerprint import fingerprint
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import Coefficient, divide
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError, ZeroProbabilityError, brief
from mlrpoly.networks.tables import table_of

_FLAT_CELLS = 64  # A divisor with no more cases than this leaves flat terms flat.


def quotient(above: Form, below: Form) -> Form:
    """Return `above / below`, in which 0/0 is 0. Any other division by 0 raises an error."""
    above = arithmetic.widened(above, below.scope)
    below = below.moved(above.scope)
    divisor = _as_product(below)
    if not divisor or not all(divisor.numbers()):
        support = divisor.map_numbers(lambda number: int(bool(number)))
        whole = as_nested(above.exact())
        _refuse_unless_zero(arithmetic.subtract(whole, arithmetic.multiply(whole, support)))
    reciprocal: Form = divisor.map_numbers(_inverse)
    if isinstance(above, Nested):
        return arithmetic.multiply(above, reciprocal)
    own = above.scope.only(reciprocal.used())
    if own.volume() <= _FLAT_CELLS:
        cells = dense.to_array(reciprocal.moved(own)).ravel().tolist()
        reciprocal = dense.from_cells(own, cells)
        if above.form == "factored" and len(own) == 1:
            reciprocal = arithmetic.factored_product([reciprocal])  # so that no term is added
    return arithmetic.multiply(above, reciprocal)


def _inverse(number: Coefficient) -> Coefficient:
    return number and divide(1, number)


def _as_product(terms: Form) -> Nested:
    """Return the same function as a product of tables in which nothing is summed."""
    if len(terms) == 1 and not (nested := as_nested(terms)).terms[0][1].free:
        return nested
    own = terms.scope.only(used := terms.used())
    if own.volume() > limits.LISTED_CASES:
        raise LimitError(
            f"The divisor is a sum over {len(used):,} variables, with more than "
            f"{limits.LISTED_CASES:,} cases. Divide by a polynomial in fewer variables, such as a "
            "marginal, or by a single product of tables, such as a Bayesian network."
        )
    terms = terms.exact() if terms.may_cancel() else terms  # so that every zero shows
    cells = map(simplified, dense.to_array(terms.moved(own)).ravel().tolist())
    return Nested.of_factors(terms.scope, [table_of(used, own.sizes, cells)])


def _refuse_unless_zero(terms: Form) -> None:
    """Raise an error unless exact terms are 0 everywhere. It names a case where they are not."""
    if not fingerprint(terms):
        return
    scope, codes = terms.scope, {}
    for position, size in enumerate(scope.sizes):
        cases = ((code, terms.contract({0: {code: 1}})) for code in range(size))
        codes[position], terms = next(case for case in cases if fingerprint(case[1]))
    witness = scope.labelled(codes)
    error = ZeroProbabilityError(
        f"The divisor is 0 at {brief(witness, 300)}, where the dividend is not. Only 0/0 is "
        "allowed, so multiply the dividend by the event q.ne(0) first."
    )
    error.witness = witness
    raise error
