"""The public polynomial: what it is made of, how it prints, when two are equal, and saving.

A `Polynomial` wraps one immutable `Form`, which holds its terms. Its other methods come from the
base classes in `objects.methods`, one for each job.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn, cast

from mlrpoly.algebra import arithmetic, distance, forms
from mlrpoly.algebra.fingerprint import fingerprint, function_hash
from mlrpoly.algebra.flat import labelled
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.numbers.coefficients import Coefficient, as_coefficient
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.arrays import Array, bulk_allocation
from mlrpoly.base.checks import as_list, check_amount
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.files import as_path
from mlrpoly.errors import (
    ArgumentError,
    LimitError,
    VariableError,
    brief,
)
from mlrpoly.formats import display, saved, suffixes
from mlrpoly.objects.arguments import (
    HasTerms,
    Variables,
    as_mapping,
    declared_scope,
    located,
    require_numbers,
)
from mlrpoly.objects.methods.analysis import AnalysisMethods
from mlrpoly.objects.methods.arithmetic import ArithmeticMethods
from mlrpoly.objects.methods.core import (
    as_polynomial,
    constant,
    is_operand,
)
from mlrpoly.objects.methods.logic import LogicMethods
from mlrpoly.objects.methods.rewriting import FormName, RewritingMethods
from mlrpoly.objects.methods.signs import SignMethods
from mlrpoly.objects.methods.values import ValueMethods
from mlrpoly.positivity import verdicts

if TYPE_CHECKING:
    from mlrpoly.objects.distribution import Distribution

__all__ = ["FormName", "Polynomial", "as_polynomial"]


class Polynomial(
    ArithmeticMethods, LogicMethods, ValueMethods, SignMethods, RewritingMethods, AnalysisMethods
):
    """A multilinear polynomial in the indicators of discrete variables: a function on assignments.

    Polynomials are immutable, hashable and picklable. They come from `booleans`, `indicators`,
    `parse`, `from_terms` and arithmetic; calling the class raises an `ArgumentError`. Wherever a
    variable is named, its name, its `Variable` or its Boolean indicator will do.

    `==` asks whether two are the same function, by a randomized identity test (Schwartz-Zippel)
    in linear time.

    >>> x1, x2, x3 = mp.booleans("x1 x2 x3")
    >>> (1 + x1) * (x1 - x2)
    2*x1 - x2 - x1*x2
    >>> x1 + ~x1 == 1
    True
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to these operators
    _recipe = ""  # code that rebuilds a polynomial drawn by `strategies`, shown as its repr

    def __init__(self, *_: object, **__: object) -> None:
        raise ArgumentError(
            f"{type(self).__name__} is not called directly. Use mp.booleans, mp.indicators, "
            "mp.parse or Polynomial.from_terms, and then normalize for a distribution."
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable, so {name} cannot be set.")

    if not TYPE_CHECKING:  # so that a type checker still finds a misspelt method

        def __getattr__(self, name: str) -> Any:
            """Name the way out when a plain polynomial is asked a distribution's question."""
            from mlrpoly.objects.distribution import Distribution

            if name[:1] != "_" and hasattr(Distribution, name) and not hasattr(type(self), name):
                raise AttributeError(
                    f"Only a Distribution has {name}, and this is a Polynomial. Arithmetic gives a "
                    "plain polynomial, even on distributions, so call .normalize() first."
                )
            return object.__getattribute__(self, name)

    @staticmethod
    def from_terms(
        terms: Iterable[tuple[Coefficient, Mapping[Any, Any]]], variables: Variables | None = None
    ) -> Polynomial:
        """Build a polynomial from a list of its terms.

        Args:
            terms: `(coefficient, {variable: factor})` pairs. A factor is a state, or
                `{state: weight}`, which makes the result factored.
            variables: the scope. Without it, the scope is the variables that the terms name, and a
                bare name is Boolean.

        Returns:
            The sum of the terms.

        Raises:
            ArgumentError: a term is no such pair, or a coefficient or weight is not a finite real
                number or a SymPy expression.
            VariableError: a variable or state is unknown, or two variables clash in name.

        Cost: linear in the size of the terms.

        >>> mp.Polynomial.from_terms([(1, {}), (-1, {"x": 1, "y": 0})])
        1 - x*~y
        """
        pairs = as_list(terms, "from_terms", "(coefficient, {name: state}) pairs")
        for pair in pairs:
            if not (
                isinstance(pair, (tuple, list)) and len(pair) == 2 and hasattr(pair[1], "items")
            ):
                raise ArgumentError(f"A term is (coefficient, {{name: state}}), not {brief(pair)}.")
        factors = [own for _, own in pairs]
        if set(map(type, factors)) - {dict}:
            factors = [as_mapping(own, "A term's factors") for own in factors]
        keys = dict.fromkeys(chain.from_iterable(factors))
        scope = declared_scope(keys if variables is None else variables)
        if set(map(type, keys)) - {str}:
            names = [variable.name for variable in scope]
            factors = [{names[p]: factor for p, factor in located(scope, own)} for own in factors]
        values = [as_coefficient(value) for value, _ in pairs]
        with bulk_allocation():
            return Polynomial._of(labelled.from_labels(scope, values, factors))

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The scope, in order of first mention. It may hold variables that stand in no term."""
        return tuple(self._terms.scope)

    @property
    def n_terms(self) -> int:
        """The number of terms."""
        return len(self._terms)

    @property
    def degree(self) -> int:
        """The most variables in one term."""
        return self._terms.degree()

    @property
    def form(self) -> FormName:
        """How the terms are stored: `"expanded"`, `"factored"` or `"nested"`."""
        return cast(FormName, self._terms.form)

    @property
    def size(self) -> int:
        """The count of numbers that one pass reads. A nested polynomial is planned to tell it."""
        return self._terms.cells()

    def tables(self) -> list[tuple[Coefficient, list[tuple[tuple[str | int, ...], Array]]]]:
        """List each term's coefficient and tables, in any form.

        A term is its coefficient times the product of its tables, summed over its hidden variables.

        Returns:
            A `(coefficient, [(axes, array), ...])` pair for each term. An axis is a variable's
            name, and runs over its states in order. A hidden variable is a number instead, counted
            from 0 within the term.

        Raises: nothing.

        Cost: linear in the cells of the tables, which are copied.

        >>> mp.parse("2*sum(#1: table(#1, x: {{1, 2}, {3, 4}}))").tables()
        [(2, [((0, 'x'), array([[1, 2], [3, 4]], dtype=object))])]
        """
        return forms.labelled_tables(self._terms)

    def terms(self) -> list[tuple[Coefficient, dict[str, Any]]]:
        """List the terms, in print order.

        Returns:
            The `(coefficient, {name: factor})` pairs, as `from_terms` takes them.

        Raises:
            ArgumentError: the form is nested. Use `tables`, or `as_form` first.

        Cost: one sort of the terms.

        >>> mp.parse("1 - 2*x*~y").terms()
        [(1, {}), (-2, {'x': 1, 'y': 0})]
        """
        return forms.labelled_terms(self._terms)

    def __str__(self) -> str:
        return display.screenful(self._terms)

    def __format__(self, specification: str) -> str:
        """With `f"{p:full}"`, give the whole text, however long it is."""
        if specification == "full":
            return display.full(self._terms)
        if specification:
            raise ArgumentError(f'A polynomial has only the format "full", not {specification!r}.')
        return str(self)

    def __repr__(self) -> str:
        return self._recipe or display.glance(self._terms)

    def _repr_latex_(self) -> str | None:
        return display.latex(self._terms)

    @cached_property
    def _fingerprint(self) -> Any:
        return fingerprint(self._terms)

    @cached_property
    def _hash(self) -> int:
        return function_hash(self._terms, self._fingerprint)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Test whether both are the same function, whatever their terms, forms and scopes."""
        if not is_operand(other):
            return NotImplemented
        try:
            other = other if isinstance(other, Polynomial) else constant(other)
            self._terms.scope.union(other._terms.scope)
        except (ArgumentError, VariableError):  # NaN, or clashing variables
            return False
        known = self is other or arithmetic.plainly_equal(self._terms, other._terms)
        return bool(self._fingerprint == other._fingerprint) if known is None else known

    def identical(self, other: object) -> bool:
        """Compare representations, where `==` compares functions.

        Args:
            other: any object.

        Returns:
            Whether the variables, the form and the terms are all the same, in whatever order.

        Raises: nothing.

        Cost: linear in the size of the terms.

        >>> p, q = mp.parse("~x"), mp.parse("1 - x")
        >>> p == q, p.identical(q)
        (True, False)
        """
        return isinstance(other, Polynomial) and arithmetic.identical(self._terms, other._terms)

    def isclose(
        self, other: Polynomial | Coefficient, rtol: float = 1e-6, *, timeout: float | None = 60
    ) -> bool:
        """Compare two functions up to rounding.

        Args:
            other: a polynomial or a number.
            rtol: the relative tolerance, in the Euclidean norm over all assignments.
            timeout: seconds for the comparison. None lifts the limit.

        Returns:
            Whether total((p - q)²) <= rtol²·max(total(p²), total(q²)).

        Raises:
            ArgumentError: a coefficient is symbolic, `other` is of another kind, or `rtol` < 0.
            VariableError: one name stands for two different variables.
            LimitError: the time ran out, or nested terms are too wide to be squared.

        Cost: linear in the flat terms where simple bounds decide, and otherwise quadratic.

        >>> (x,) = mp.booleans("x")
        >>> 0.1 * x + 0.2 * x == 0.3 * x, (0.1 * x + 0.2 * x).isclose(0.3 * x)
        (False, True)
        """
        check_amount("rtol", rtol)
        terms = as_polynomial(other)._terms
        require_numbers(self._terms, "isclose")
        require_numbers(terms, "isclose")
        try:
            return Deadline(timeout).enforce(partial(distance.is_close, self._terms, terms, rtol))
        except OutOfTime:
            raise LimitError(
                "The comparison ran out of time. Raise timeout, or lift it with timeout=None."
            ) from None

    def __bool__(self) -> NoReturn:
        raise ArgumentError(
            "A polynomial has no truth value. Use &, | and ~ in place of and, or and not; "
            "to test for zero, write p == 0."
        )

    def normalize(
        self, check: bool = True, tolerance: float = 0, timeout: float | None = 60
    ) -> Distribution:
        """Divide by the total, once the polynomial is proven never to be below `-tolerance`.

        Args:
            check: whether to run the proof. With False, the caller vouches for it.
            tolerance: how far below 0 a value may be.
            timeout: seconds for the proof. None lifts the limit.

        Returns:
            A `Distribution`. Where a coefficient is negative it holds Fractions, so that rounding
            cannot undo the proof.

        Raises:
            NotADistributionError: the polynomial is negative somewhere, its total is not above 0,
                or it has symbols and the proof is undecided.
            LimitError: the proof ran out of time, or needs too large an expansion.
            ArgumentError: with `check`, `tolerance` or `timeout` is not a number from 0.

        Cost: linear where no coefficient is negative, and otherwise that of `check_positivity`.

        >>> mp.parse("1 + 2*x").normalize()
        1/4 + 1/2*x
        """
        terms = verdicts.normalized(self._terms, check=check, tolerance=tolerance, timeout=timeout)
        return self._normalized(terms)

    def _normalized(self, terms: Form) -> Distribution:
        """Return the distribution of these terms, which are this object's over their total."""
        from mlrpoly.objects.distribution import Distribution

        return Distribution._of(terms)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `mp.load`. If that fails, an older file at the path stays whole.

        Args:
            path: the file to write or replace, in a folder that exists.

        Raises:
            ArgumentError: `path` is no path, its suffix is that of another format, or a coefficient
                uses a SymPy function that a file cannot hold.
            DataError: the folder does not exist, or `path` is a folder or a device.
            LimitError: a symbolic coefficient is nested too deeply, or its exponents are too large.
            OSError: the system refuses the write.

        Cost: linear in the size of the terms.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mp.parse("1 + x").save(f"{folder}/p.mlr")
        ...     mp.load(f"{folder}/p.mlr")
        1 + x
        """
        saved.write(suffixes.for_saving(as_path(path)), self._saved())

    def _saved(self) -> saved.Model:
        return saved.Model(self._terms, False, None)

    def to_sympy(self) -> Any:
        """Convert to SymPy.

        Returns:
            An expression in a symbol for each Boolean, and one such as `[color=red]` for each other
            indicator.

        Raises:
            VariableError: two symbols would share a name, as a variable and a parameter can.

        Cost: one pass over the terms, and SymPy's work to build the sum.

        >>> mp.parse("2*x*~y").to_sympy()
        2*x*(1 - y)
        """
        from mlrpoly.formats.symbolic import to_sympy

        return to_sympy(self._terms)


HasTerms._polynomial = Polynomial._of
