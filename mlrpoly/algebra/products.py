"""Flat products that remember their factors, and what can be done with that knowledge.

A product that outgrows the flat forms is made again from its factors, in nested form. And a
difference of multiples of one model of floats is worked out from that model, with the minus signs
taken out of its cofactor where that is possible. So `d - d*e` is `d * ~e`, which is exactly 0 where
`e` holds, and stays so under any later rounding.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.fingerprint import fingerprint
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.gates import expressions
from mlrpoly.algebra.nested.lifting import is_mixture
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.base.numbers import vectors
from mlrpoly.base.numbers.coefficients import Coefficient, float_if_equal, rounded
from mlrpoly.errors import LimitError

_FEW_FLOATS = 32  # in a factor that is no model


class Factorization(NamedTuple):
    """Terms, as the product of at most one flat model of floats and some other factors."""

    model: Form | None
    others: tuple[Form, ...]

    @staticmethod
    def of_model(terms: Form) -> Factorization | None:
        """Return that of a distribution, or None unless it is flat and has floats."""
        may_round = isinstance(terms, FlatSum) and terms.has_floats() and not terms.is_symbolic()
        return Factorization(terms, ()) if may_round else None

    def derived(self, terms: Form) -> Factorization | None:
        """Return that of terms which were made from this one's. They are a model if it has one."""
        is_model = self.model is not None and isinstance(terms, FlatSum)
        return Factorization(terms, ()) if is_model else None

    def times(self, other: Factorization) -> Factorization:
        if self.model is None or other.model is None:
            model = other.model if self.model is None else self.model
            return Factorization(model, self.others + other.others)
        return Factorization(self.model, (*self.others, other.model, *other.others))

    def scaled(self, number: Coefficient) -> Factorization:
        return Factorization(self.model, (*self.others, arithmetic.constant(number)))

    def cofactor(self) -> Form | None:
        """Return the exact number or polynomial by which the model is multiplied, or None."""
        if self.model is None or self.model.is_symbolic() or not all(map(_is_light, self.others)):
            return None
        return reduce(arithmetic.multiply, (f.exact() for f in self.others), arithmetic.constant(1))

    def listed(self) -> Sequence[Form]:
        return self.others if self.model is None else (self.model, *self.others)


def _is_light(factor: Form) -> bool:
    """Return whether a factor is quick to multiply exactly, as another model is not."""
    is_model = factor.has_floats() and factor.written_cells() > _FEW_FLOATS
    return not is_model and not factor.is_symbolic()


def product(
    left: Form, right: Form, factorization: Factorization
) -> tuple[Form, Factorization | None]:
    """Return `left * right`, and its factorization if that is worth remembering."""
    try:
        are_flat = isinstance(left, FlatSum) and isinstance(right, FlatSum)
        cofactor = factorization.cofactor() if are_flat else None
        if rewritten := _without_cancelling(factorization.model, cofactor):
            return rewritten
        made = expressions.product(left, right)
    except LimitError:
        return arithmetic.nested_product(factorization.listed()), None
    if factorization.model is not None:
        is_light = _is_light(factorization.others[-1])
        return made, factorization if is_light else factorization.derived(made)
    # Only a product of monomials waits, and that never grows.
    return made, factorization if isinstance(made, FlatSum) and made.waiting is None else None


def beside(terms: Form, factorization: Factorization | None, other: Form) -> Form:
    """Return the terms as an operand beside another.

    Beside nested terms, a multiple of a model is made again in nested form, which rounds nothing.
    """
    if isinstance(terms, Nested) or not isinstance(other, Nested):
        return terms
    if factorization is None or factorization.model is None:
        return terms
    if not factorization.others or (cofactor := factorization.cofactor()) is None:
        return terms
    return arithmetic.nested_product([factorization.model, cofactor], terms.scope)


def sum_of_multiples(
    left: Factorization, right: Factorization, sign: int
) -> tuple[Form | None, Factorization | None]:
    """Return the terms and the factorization of `left + sign*right`, for multiples of one model.

    For any others, both are None. So are the terms if nothing cancels, since plain addition serves.
    """
    if (model := left.model) is None or model is not right.model:
        return None, None
    if (mine := left.cofactor()) is None or (its := right.cofactor()) is None:
        return None, None
    cofactor = arithmetic.add(mine, its.scale(sign))
    constant = arithmetic.constant(cofactor.value_at({}), cofactor.scope)
    if fingerprint(cofactor) == fingerprint(constant):
        return arithmetic.multiply(model, constant), Factorization(model, (constant,))
    return _without_cancelling(model, cofactor) or (None, Factorization(model, (cofactor,)))


def _without_cancelling(
    model: Form | None, cofactor: Form | None
) -> tuple[Form, Factorization] | None:
    """Multiply a model by a cofactor that has both signs, and return None for any other product.

    A sum of one variable's indicators is taken too, so that `d * ~x` rounds as `d - d*x` does. The
    new factorization has the cofactor as it was rewritten.
    """
    if model is None or cofactor is None:
        return None
    has_both_signs = cofactor.has_negative() and cofactor.negate().has_negative()
    if not has_both_signs and not _is_mask(cofactor):
        return None
    terms = arithmetic.widened(model, cofactor.scope)
    plain = logic.as_cofactor_of(terms, cofactor.moved(terms.scope))
    rewritten = Factorization(model, (plain,))
    if not isinstance(plain, Nested) and plain.has_negative():
        return times_exactly(terms, plain), rewritten
    if isinstance(plain, Products):  # Beside whole numbers, each weight would be an object.
        weights = vectors.mapped(rounded, plain.arrays.weights)
        plain = Products(plain.scope, plain.values, plain.arrays.with_weights(weights))
    return arithmetic.multiply(terms, plain), rewritten


def _is_mask(terms: Form) -> bool:
    """Return whether the terms are a sum of several indicators of one variable."""
    if not isinstance(terms, Monomials) or len(terms) < 2 or len(terms.used()) > 1:
        return False
    return all(key and value == 1 for key, value in terms.items())


def times_exactly(terms: Form, factor: Form) -> Form:
    """Multiply flat terms by exact ones, and round nothing.

    If the terms have floats, then every number of the result that equals a float is one.
    """
    terms = arithmetic.widened(terms, factor.scope)
    factor = factor.moved(terms.scope)
    if not terms.has_floats():
        return arithmetic.multiply(terms, factor)
    if not isinstance(terms, Products):
        return arithmetic.multiply(terms.exact(), factor).map(float_if_equal)
    return terms.times_exactly(as_factored(factor)) if terms and factor else terms.scale(0)


def within(terms: Form, event: Form) -> Form:
    """Return the terms times an exact event, with nothing rounded."""
    if isinstance(terms, FlatSum) and isinstance(event, FlatSum) and not terms.is_symbolic():
        return times_exactly(terms, event)
    # In nested form, a mixture keeps its numbers, but other flat terms may be added up in a table.
    keeps_numbers = isinstance(terms, Nested) or is_mixture(terms)
    return arithmetic.nested_product([terms if keeps_numbers else terms.exact(), event])
