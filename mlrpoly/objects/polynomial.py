"""The public polynomial, which wraps one immutable `Form`.

Its methods read their arguments, and pass the work to `algebra/` and `positivity/`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeAlias, cast

import numpy as np

from mlrpoly.algebra import (
    analysis,
    arithmetic,
    dense,
    distance,
    forms,
    logic,
    products,
    sharing,
    substitution,
)
from mlrpoly.algebra.analysis import boolean_codes
from mlrpoly.algebra.division import quotient
from mlrpoly.algebra.fingerprint import fingerprint, function_hash
from mlrpoly.algebra.flat import labelled
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.gradient import gradient
from mlrpoly.algebra.nested.gates import expressions
from mlrpoly.algebra.nested.gates.minimal_sets import minimal_sets
from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of, is_boolean
from mlrpoly.algebra.semirings import Contraction
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, bulk_allocation
from mlrpoly.base.checks import as_list, check_amount, check_choice, check_count
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.files import as_path
from mlrpoly.base.numbers.coefficients import (
    NUMERIC,
    Coefficient,
    as_coefficient,
    divide,
    exact,
    has_floats,
    is_coefficient,
    public,
)
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import (
    ArgumentError,
    LimitError,
    NotAnEventError,
    VariableError,
    brief,
    listing,
)
from mlrpoly.formats import display, saved, suffixes
from mlrpoly.objects.arguments import (
    HasTerms,
    Variables,
    as_mapping,
    declared_scope,
    distinct_scope,
    flattened,
    is_symbol,
    located,
    own_part,
    positions,
    require_numbers,
    state_probabilities,
    variable_key,
    without_symbols,
)
from mlrpoly.positivity import expansion, verdicts
from mlrpoly.positivity.export import Encoding
from mlrpoly.positivity.results import OUT_OF_TIME, Optimum, Positivity

if TYPE_CHECKING:
    from mlrpoly.objects.distribution import Distribution


FormName: TypeAlias = Literal["expanded", "factored", "nested"]


class Polynomial(HasTerms):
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
    _recipe: object = ""  # code that rebuilds a polynomial drawn by `strategies`, shown as its repr
    _factors: products.Factorization | None = None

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

    def variable(self, name: str) -> Variable:
        """Look a variable up in the scope.

        Args:
            name: its name.

        Returns:
            The `Variable`, as `mp.indicator` and `mp.value` take it.

        Raises:
            VariableError: the scope has no such variable.

        Cost: constant.

        >>> mp.parse("1 + x").variable("x")
        Variable('x', [0, 1])
        """
        scope = self._terms.scope
        return scope.variables[scope.position(variable_key(name))]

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
        return str(self._recipe) or display.glance(self._terms)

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
        if "_fingerprint" in vars(self) and "_fingerprint" in vars(other):
            return bool(self._fingerprint == other._fingerprint)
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
            A `Distribution`. A model less a part of itself is rewritten with no minus sign. Where
            one stays, the result holds Fractions, so that rounding cannot undo the proof.

        Raises:
            NotADistributionError: the polynomial is negative somewhere, its total is not above 0,
                or it has symbols and the proof is undecided.
            LimitError: the proof ran out of time, or needs too large an expansion.
            ArgumentError: with `check`, `tolerance` or `timeout` is not a number from 0.

        Cost: linear where no coefficient is negative, and otherwise that of `check_positivity`.

        >>> mp.parse("1 + 2*x").normalize()
        1/4 + 1/2*x
        """
        terms = expansion.normalized(self._terms, check=check, tolerance=tolerance, timeout=timeout)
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

    # Making another from it. A method that only changes how the function is written calls `_with`
    # or `_rewritten`, which `Distribution` overrides to keep its report and what a refit needs.

    @classmethod
    def _of(cls, terms: Form) -> Self:
        made = object.__new__(cls)
        vars(made)["_terms"] = terms
        return made

    @cached_property
    def _event(self) -> logic.Event:
        """The polynomial as an event. This raises unless its only values are 0 and 1."""
        if (event := logic.as_event(self._terms)) is None:
            raise NotAnEventError(
                f"{brief(self)} takes values other than 0 and 1, so it is not an event. Build "
                "events from indicators with ~, & and |, and use + and * for arithmetic."
            )
        return event

    @staticmethod
    def _of_event(event: logic.Event) -> Polynomial:
        made = Polynomial._of(event.inside)
        vars(made)["_event"] = event
        return made

    def _with(self, terms: Form) -> Self:
        """Return the same function in these terms, as an object of the same class."""
        return self if terms is self._terms else self._of(terms)

    def _rewritten(self, terms: Form) -> Self:
        """Return the result of a rewrite, which may have made a copy of the very same terms."""
        return self._of(terms)

    # Arithmetic

    def _factorization(self) -> products.Factorization:
        """Return the factors of which flat terms were made, or else the terms as their only one."""
        return self._factors or products.Factorization(None, (self._terms,))

    @staticmethod
    def _of_product(terms: Form, factors: products.Factorization | None) -> Polynomial:
        made = Polynomial._of(terms)
        vars(made)["_factors"] = factors
        return made

    def _derived(self, terms: Form) -> Polynomial:
        """Return the polynomial of terms that were made from these, and are a model if they are."""
        return self._of_product(terms, self._factors and self._factors.derived(terms))

    def _operands(self, other: Polynomial) -> tuple[Form, Form]:
        mine, its = self._terms, other._terms
        return products.beside(mine, self._factors, its), products.beside(its, other._factors, mine)

    def _sum(self, other: Polynomial, sign: int) -> Polynomial:
        """Return this plus `sign` times the other."""
        terms = factors = None
        if self._factors and other._factors:
            terms, factors = products.sum_of_multiples(self._factors, other._factors, sign)
        if terms is None:
            terms = expressions.added(*self._operands(other), sign)
        if factors is None and other._factors and other._factors.model is not None:
            return other._derived(terms)
        return self._of_product(terms, factors)

    def _scaled(self, terms: Form, number: Coefficient) -> Polynomial:
        """Return the polynomial of these terms, which are this one's times a number."""
        return self._of_product(terms, self._factors and self._factors.scaled(number))

    def __add__(self, other: Polynomial | Coefficient) -> Polynomial:
        return self._sum(as_polynomial(other), 1) if is_operand(other) else NotImplemented

    def __sub__(self, other: Polynomial | Coefficient) -> Polynomial:
        return self._sum(as_polynomial(other), -1) if is_operand(other) else NotImplemented

    def __rsub__(self, other: Coefficient) -> Polynomial:
        return (-self)._sum(as_polynomial(other), 1) if is_operand(other) else NotImplemented

    def __mul__(self, other: Polynomial | Coefficient) -> Polynomial:
        if type(other) in NUMERIC:
            number = as_coefficient(other)
            return self._scaled(expressions.scaled(self._terms, number), number)
        if not is_operand(other):
            return NotImplemented
        other = as_polynomial(other)
        factors = self._factorization().times(other._factorization())
        return self._of_product(*products.product(*self._operands(other), factors))

    __radd__ = __add__
    __rmul__ = __mul__

    def multiply(
        self, other: Polynomial | Coefficient, *, max_terms: int | None = limits.TERMS
    ) -> Polynomial:
        """Compute `self * other`, with another limit on the terms of the result.

        Args:
            other: a polynomial or a coefficient.
            max_terms: the most terms in the result. None lifts the limit.

        Returns:
            The product, on the union of the scopes.

        Raises:
            ArgumentError: `other` is of another kind, or `max_terms` is not a count.
            VariableError: one name stands for two different variables.
            LimitError: the product has too many terms or factors, or takes too many pairs of terms.

        Cost: up to one step for each pair of terms.

        >>> mp.parse("1 + x").multiply(mp.parse("1 + y"), max_terms=None)
        1 + x + y + x*y
        """
        check_count("max_terms", max_terms)
        terms = as_polynomial(other)._terms
        return Polynomial._of(arithmetic.multiply(self._terms, terms, max_terms))

    def __truediv__(self, divisor: Polynomial | Coefficient) -> Polynomial:
        if isinstance(divisor, Polynomial):
            return self._derived(quotient(self._terms, divisor._terms))
        if not is_coefficient(divisor):
            return NotImplemented
        divisor = simplified(as_coefficient(divisor))
        if not divisor:
            raise ZeroDivisionError("A polynomial cannot be divided by zero.")
        return self._scaled(self._terms.divide(divisor), divide(1, exact(divisor)))

    def __rtruediv__(self, other: Coefficient) -> Polynomial:
        return as_polynomial(other) / self if is_operand(other) else NotImplemented

    def __pow__(self, exponent: int) -> Polynomial:
        if not is_coefficient(exponent):
            return NotImplemented
        check_count("An exponent", exponent, least=0, optional=False)
        return Polynomial._of(arithmetic.power(self._terms, int(exponent)))

    def _function_of(self, head: str, *operands: Any) -> Any:
        if not all(map(is_operand, operands)):
            return NotImplemented
        return Polynomial._of(logic.function_of(head, [as_polynomial(o)._terms for o in operands]))

    def __abs__(self) -> Polynomial:
        return cast("Polynomial", self._function_of("abs", self))

    def __mod__(self, other: Polynomial | Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("%", self, other))

    def __rmod__(self, other: Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("%", other, self))

    def __floordiv__(self, other: Polynomial | Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("//", self, other))

    def __rfloordiv__(self, other: Coefficient) -> Polynomial:
        return cast("Polynomial", self._function_of("//", other, self))

    def __neg__(self) -> Polynomial:
        return self._scaled(expressions.negated(self._terms), -1)

    def __pos__(self) -> Self:
        return self

    # Events

    def __invert__(self) -> Polynomial:
        return self._of_event(logic.negation(self._event))

    def _joined(self, other: Any, join: Callable[[logic.Event, logic.Event], logic.Event]) -> Any:
        """Join two events, or return NotImplemented if `other` is no operand."""
        if not is_operand(other):
            return NotImplemented
        return self._of_event(join(self._event, as_event(other)))

    def __and__(self, other: Polynomial | int) -> Polynomial:
        return cast("Polynomial", self._joined(other, logic.conjunction))

    def __or__(self, other: Polynomial | int) -> Polynomial:
        return cast("Polynomial", self._joined(other, logic.disjunction))

    def __xor__(self, other: Polynomial | int) -> Polynomial:
        if not is_operand(other):
            return NotImplemented
        try:
            return self._of_event(logic.parity([self._event, as_event(other)]))
        except NotAnEventError as error:
            raise NotAnEventError(f"{error} ^ is exclusive or; a power is **.") from None

    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def __lt__(self, other: object) -> NoReturn:
        raise ArgumentError(
            "The operators <, <=, > and >= are not supported, since == compares whole polynomials. "
            "For an event, write p.lt(q), p.le(q), p.gt(q) or p.ge(q)."
        )

    __le__ = __gt__ = __ge__ = __lt__

    def _compared(self, relation: str, other: object) -> Polynomial:
        return self._of_event(logic.comparison(self._terms, relation, as_polynomial(other)._terms))

    def minimal_sets(
        self, max_order: int | None = None, limit: int | None = 100_000, timeout: float | None = 60
    ) -> list[frozenset[str]]:
        """List the smallest sets of Booleans that make the event hold when they alone are 1.

        For a fault tree, these are the minimal cut sets.

        Args:
            max_order: the most variables in a set. None lists sets of any size.
            limit: the most sets. None lifts the limit.
            timeout: seconds for the whole listing. None lifts the limit.

        Returns:
            The sets of names, smallest first. None of them contains another.

        Raises:
            NotAnEventError: the polynomial is not 0/1-valued.
            VariableError: a variable in a term is not Boolean.
            ArgumentError: an argument is out of range.
            LimitError: there are more sets than `limit`, the time ran out, or the budget's size was
                passed. Its `best` is the list of the sets that were found.

        Cost: that of the event's decision diagram, which is exponential at worst, and of the sets.

        >>> pump, spare, valve = mp.booleans("pump spare valve")
        >>> [sorted(names) for names in (pump & spare | valve).minimal_sets()]
        [['valve'], ['pump', 'spare']]
        """
        check_count("max_order", max_order, least=0)
        check_count("limit", limit, least=0)
        deadline, terms = Deadline(timeout), self._event.inside
        boolean_codes(terms.scope, terms.used(), "minimal_sets")
        return minimal_sets(terms, max_order, limit, deadline)

    def eq(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial equals another.

        Args:
            other: a polynomial or a number. If either side has a float, both values are rounded
                to floats first, so 3/10 equals 0.3.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, its number of values times the number of partial sums.

        >>> mp.parse("x + y + z").eq(2).total()
        3
        """
        return self._compared("==", other)

    def ne(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial differs from another.

        Args:
            other: a polynomial or a number. If either side has a float, both values are rounded
                to floats first, so 3/10 equals 0.3.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, its number of values times the number of partial sums.

        >>> mp.parse("x + y + z").ne(2).total()
        5
        """
        return self._compared("!=", other)

    def lt(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is below another.

        Args:
            other: a polynomial or a number. If either side has a float, both values are rounded
                to floats first, so 3/10 equals 0.3.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, its number of values times the number of partial sums.

        >>> mp.parse("x + y + z").lt(2).total()
        4
        """
        return self._compared("<", other)

    def le(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is at most another.

        Args:
            other: a polynomial or a number. If either side has a float, both values are rounded
                to floats first, so 3/10 equals 0.3.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, its number of values times the number of partial sums.

        >>> mp.parse("x + y + z").le(2).total()
        7
        """
        return self._compared("<=", other)

    def gt(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is above another.

        Args:
            other: a polynomial or a number. If either side has a float, both values are rounded
                to floats first, so 3/10 equals 0.3.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, its number of values times the number of partial sums.

        >>> mp.parse("x + y + z").gt(2).total()
        1
        """
        return self._compared(">", other)

    def ge(self, other: Polynomial | Coefficient) -> Polynomial:
        """Make the event that this polynomial is at least another.

        Args:
            other: a polynomial or a number. If either side has a float, both values are rounded
                to floats first, so 3/10 equals 0.3.

        Returns:
            An event in nested form, over the variables of both.

        Raises:
            ArgumentError: `other` is of another kind, or their difference holds symbols.
            VariableError: one name stands for two different variables.
            LimitError: too many partial sums differ.

        Cost: for each term, its number of values times the number of partial sums.

        >>> mp.parse("x + y + z").ge(2).total()
        4
        """
        return self._compared(">=", other)

    # Values

    def evaluate(self, assignment: Mapping[Any, Label]) -> Coefficient:
        """Compute the value at an assignment.

        Args:
            assignment: `{variable: state}`. A variable that stands in no term may be left out. Once
                every variable has a state, others may be present, so one assignment serves several
                polynomials. Symbols may be given values too.

        Returns:
            The value, which is exact for exact coefficients.

        Raises:
            ArgumentError: `assignment` is not a dict.
            VariableError: a variable or state is unknown, or a variable in a term has no state.

        Cost: one pass over the terms.

        >>> mp.parse("1 + 2*x - y").evaluate({"x": 1, "y": 0})
        3
        """
        scope = self._terms.scope
        if type(assignment) is not dict or assignment.keys() != scope.positions.keys():
            states, symbols = without_symbols(assignment, "An assignment")
            if symbols:
                return self.substitute(symbols).evaluate(states)
            assignment = own_part(scope, states, "An assignment")
        codes = {p: code_of(scope.variables[p], state) for p, state in located(scope, assignment)}
        used = self._terms.used() if len(codes) < len(scope) else ()
        if lacking := [scope.variables[p].name for p in used if p not in codes]:
            raise VariableError(
                f"The assignment gives no state for {listing(lacking)}. Give every variable one, "
                "or use substitute for a part of them."
            )
        return public(simplified(self._terms.value_at(codes)))

    def total(self) -> Coefficient:
        """Sum the polynomial over all assignments of its scope.

        Returns:
            The sum (the partition function), which is exact for exact coefficients.

        Raises: nothing.

        Cost: one pass over the terms.

        >>> mp.parse("1 + x*y").total()
        5
        """
        return public(simplified(self._terms.total()))

    def marginalize(self, *variables: Variables) -> Self:
        """Sum variables out.

        Args:
            *variables: the variables to remove, singly or in lists.

        Returns:
            An object of the same class, over the other variables.

        Raises:
            VariableError: a variable is not in the scope.

        Cost: one pass over the terms.

        >>> mp.parse("1 + x1 + x2 - x1*x3").marginalize("x3")
        2 + x1 + 2*x2
        """
        summed = dict.fromkeys(positions(self._terms.scope, variables))
        terms = sharing.uncancelled(self._terms).contract(summed)
        return cast("Self", self._derived(terms)) if type(self) is Polynomial else self._of(terms)

    def to_array(self, *variables: Variables) -> Array:
        """Tabulate the values.

        Args:
            *variables: one for each axis, in order; by default, the scope.

        Returns:
            An array indexed in the order of each variable's states. It is float64 for float
            coefficients whose values stay in range, and otherwise holds exact numbers.

        Raises:
            VariableError: a variable is unknown, clashes or comes twice, or one that stands in a
                term is left out.
            LimitError: the table has over 2^24 cells or 64 axes, or takes too much work to fill.

        Cost: up to the number of cells times the number of terms.

        >>> mp.parse("1 + x + 2*y").to_array("x", "y").tolist()
        [[1, 3], [2, 4]]
        """
        own = self._terms.scope
        keys = [variable_key(key) for key in flattened(variables)]
        axes = [
            key if isinstance(key, Variable) else own.variables[own.position(key)] for key in keys
        ]
        scope = distinct_scope(axes) if variables else own
        own.union(scope)
        used = (own.variables[position].name for position in self._terms.used())
        if lacking := [name for name in used if name not in scope.positions]:
            raise VariableError(
                f"The polynomial also depends on {listing(lacking)}. Name those too, or "
                "marginalize them first."
            )
        return dense.to_array(self._terms.moved(scope))

    # Rewriting

    def substitute(self, values: Mapping[Any, Any]) -> Polynomial:
        """Replace variables and symbols, all at once.

        Args:
            values: `{variable: value}`. A value is a state, a `Variable` with the same states or,
                for a Boolean, any event. A SymPy symbol as a key takes a number or a formula.

        Returns:
            A polynomial over the other variables and those of the values. It is not normalized;
            but a distribution stays one if only symbols are replaced, within their bounds.

        Raises:
            ArgumentError: `values` is not a dict, or a coefficient would not be finite and real.
            VariableError: a variable or state is unknown, or a value does not fit its variable.
            NotAnEventError: a polynomial among the values is not 0/1-valued.
            LimitError: the result has too many terms.

        Cost: one pass over the terms for states; polynomials can multiply the terms.

        >>> x1, x2, x3 = mp.booleans("x1 x2 x3")
        >>> (1 + x1 + x2 - x1 * x3).substitute({"x1": 1})
        2 + x2 - x3
        >>> (x1 + 2 * x2).substitute({x1: x2, x2: x1}) == x2 + 2 * x1
        True
        """
        values, symbols = without_symbols(values, "The argument")
        if symbols:
            made = self._with_values(symbols)
            return made.substitute(values) if values else made
        scope = self._terms.scope
        states = {}
        images = {}
        for position, value in located(scope, values):
            variable = scope.variables[position]
            if isinstance(value, Polynomial | Variable):
                images[variable.name] = _images(variable, value)
            else:
                states[position] = {code_of(variable, value): 1}
        terms = sharing.uncancelled(self._terms).contract(states)
        if images:
            places = terms.scope.positions
            terms = substitution.substitute(terms, {places[name]: images[name] for name in images})
        return self._derived(terms)

    def _with_values(self, symbols: Mapping[Any, Any]) -> Polynomial:
        """Return the polynomial with these values in place of its symbols."""
        from mlrpoly.algebra import parameters

        return Polynomial._of(parameters.substituted(self._terms, symbols))

    def rename(self, names: Mapping[Any, str]) -> Self:
        """Give some variables new names, all at once.

        Args:
            names: `{variable: new name}`.

        Returns:
            An object of the same class, with the same terms.

        Raises:
            ArgumentError: `names` is not a dict.
            VariableError: a variable is unknown, a name is empty or not text, or two variables
                would share a name.

        Cost: linear in the size of the scope; the terms are shared.

        >>> mp.parse("x + 2*y").rename({"x": "y", "y": "z"})
        y + 2*z
        """
        return self._renamed(dict(located(self._terms.scope, names)))

    def _renamed(self, names: dict[int, str]) -> Self:
        """Return this object with new names for the variables at these positions."""
        return self._of(substitution.rename(self._terms, names))

    def over(self, *variables: Variables) -> Polynomial:
        """Add variables to the scope.

        Args:
            *variables: the variables to add, singly or in lists. A new bare name is Boolean.

        Returns:
            The same function on the wider scope, which changes its total.

        Raises:
            VariableError: an argument names no variable, or clashes with one of the same name.

        Cost: linear in the size of the scope; the terms are shared.

        >>> p = mp.parse("1 + x")
        >>> p.total(), p.over("y").total()
        (3, 6)
        """
        wider = declared_scope(variables, self._terms.scope)
        return self._derived(arithmetic.widened(self._terms, wider))

    def expand(self, max_terms: int | None = limits.TERMS) -> Self:
        """Multiply out into monomials.

        Args:
            max_terms: the most terms in the result. None lifts the limit.

        Returns:
            The same function in expanded form. One that is already expanded comes back as it is.

        Raises:
            ArgumentError: `max_terms` is not a count.
            LimitError: the result may pass the limit. It is refused before it is built.

        Cost: exponential in the number of factors of a term, at worst.

        >>> x, y = mp.booleans("x y")
        >>> p = mp.product([1 + x, 2 + y])
        >>> p.n_terms, p.expand().n_terms
        (1, 4)
        """
        check_count("max_terms", max_terms)
        return self._with(forms.as_expanded(self._terms, max_terms))

    def as_form(
        self,
        form: FormName,
        *,
        max_terms: int | None = limits.TERMS,
        max_size: int | None = limits.SIZE,
    ) -> Self:
        """Write the same function in another form. A distribution stays one.

        Args:
            form: `"expanded"`, `"factored"` or `"nested"`.
            max_terms: the most terms that a flat result may grow to. None lifts the limit.
            max_size: the most cells in the cliques of a nested result. None lifts the limit.

        Returns:
            The polynomial in that form. Floats are rounded where they are added or multiplied.

        Raises:
            ArgumentError: there is no such form, or a limit is not a count.
            LimitError: the result would pass its limit.

        Cost: about linear towards the nested form. From it, exponential in a vertex cover.

        >>> x, y = mp.booleans("x y")
        >>> (1 + x * y).as_form("nested")
        table(x, y: {{1, 1}, {1, 2}})
        """
        check_choice("form", form, *forms.FORMS)
        check_count("max_terms", max_terms)
        check_count("max_size", max_size)
        return self._with(forms.as_form(self._terms, form, max_terms, max_size))

    def simplify(self) -> Self:
        """Merge terms wherever they differ in one variable only.

        Returns:
            The same function, in no more terms. Nonnegative terms stay nonnegative, and a constant
            function becomes its number.

        Raises: nothing.

        Cost: a pass over the terms for each round of merges, until one saves no term.

        >>> mp.parse("x1*x2 + x1*~x2").simplify()
        x1
        """
        return self._rewritten(analysis.simplest(self._terms))

    def canonical(self, max_terms: int | None = limits.TERMS) -> Polynomial:
        """Write the one expanded form that holds no variable's first state.

        Args:
            max_terms: the most terms in the result, and on the way to it. None lifts the limit.

        Returns:
            The same function. Equal functions of the same variables get the same terms.

        Raises:
            ArgumentError: `max_terms` is not a count.
            LimitError: there are too many terms.

        Cost: exponential in the degree, at worst.

        >>> mp.parse("~x*y + x*~y").canonical()
        x + y - 2*x*y
        """
        check_count("max_terms", max_terms)
        return Polynomial._of(analysis.canonical(self._terms, max_terms))

    def map_coefficients(self, function: Callable[[Any], Coefficient]) -> Polynomial:
        """Apply a function to each coefficient, and to each nonzero weight of a factor.

        Args:
            function: from a coefficient to a coefficient. If any is symbolic, all are given as
                SymPy expressions. To give symbols values, use `substitute`; see also `diff`.

        Returns:
            A polynomial with the new numbers. It is not normalized.

        Raises:
            ArgumentError: `function` returns something that is not a finite real coefficient.

        Cost: one pass over the terms, with a call for each number.

        >>> mp.parse("x/4 + y").map_coefficients(float)
        0.25*x + 1.0*y
        """
        if not callable(function):
            raise ArgumentError(f"Give a function, such as float, not {brief(function)}.")
        shown: Callable[[Coefficient], Any] = public
        if self._terms.is_symbolic():
            from mlrpoly.formats.symbolic import as_expression as shown
        return Polynomial._of(
            self._terms.map_numbers(lambda n: as_coefficient(function(shown(n))) if n else 0)
        )

    # Signs and optima

    def check_positivity(
        self,
        timeout: float | None = 60,
        tolerance: float = 0,
        method: Literal["auto", "sat"] = "auto",
        *,
        subject_to: Polynomial | None = None,
    ) -> Positivity:
        """Decide exactly whether the polynomial is ever below `-tolerance`.

        A float counts as the number that it stores.

        Args:
            timeout: seconds after which the verdict is "unknown". None lifts the limit.
            tolerance: how far below 0 a value may be.
            method: `"auto"` runs cheap exact steps before the SAT solver, and `"sat"` skips them.
            subject_to: an event. Only the assignments at which it holds count, so a witness lies
                within it. It may have more variables.

        Returns:
            A `Positivity`, with a witness if it is negative. Too large an expansion, or a symbol of
            undecided sign, also gives "unknown".

        Raises:
            ArgumentError: `timeout` or `tolerance` is not a number from 0, or `method` is unknown.
            NotAnEventError: `subject_to` is not 0/1-valued.

        Cost: NP-hard (Theorem 2), but by default one pass where no coefficient is negative.

        >>> mp.parse("2 - 3*x + y").check_positivity()
        Positivity(status='negative', step='elimination', witness={'x': 1, 'y': 0}, value=-1)
        """
        check_choice("method", method, "auto", "sat")
        terms = self._terms
        if subject_to is not None:  # Outside the event the product is 0, which is no witness.
            terms = products.within(terms, as_event(subject_to).inside)
        return verdicts.verdict(terms, timeout, tolerance, shortcuts=method == "auto")

    def minimize(
        self, timeout: float | None = 60, *, subject_to: Polynomial | None = None
    ) -> Optimum:
        """Find the least value, and where it is taken.

        Args:
            timeout: seconds to search. None lifts the limit.
            subject_to: an event that the assignment must meet. It may have more variables.

        Returns:
            An `Optimum`. Out of time, it is the best found and a proven `bound`.

        Raises:
            ArgumentError: there are symbols, `timeout` is invalid, or `subject_to` never holds.
            NotAnEventError: `subject_to` is not 0/1-valued.
            LimitError: the time ran out before any assignment within `subject_to` was found.

        Cost: NP-hard, as pseudo-Boolean optimization is.

        >>> mp.parse("3 - 3*x + y").minimize()
        Optimum(value=0, assignment={'x': 1, 'y': 0}, proven=True)
        """
        require_numbers(self._terms, "An optimum")
        event = None if subject_to is None else as_event(subject_to).inside
        return verdicts.optimum(self._terms, event, timeout)

    def maximize(
        self, timeout: float | None = 60, *, subject_to: Polynomial | None = None
    ) -> Optimum:
        """Find the greatest value, and where it is taken.

        Args:
            timeout: seconds to search. None lifts the limit.
            subject_to: an event that the assignment must meet. It may have more variables.

        Returns:
            An `Optimum`. Out of time, it is the best found and a proven `bound`.

        Raises:
            ArgumentError: there are symbols, `timeout` is invalid, or `subject_to` never holds.
            NotAnEventError: `subject_to` is not 0/1-valued.
            LimitError: the time ran out before any assignment within `subject_to` was found.

        Cost: NP-hard, as pseudo-Boolean optimization is.

        >>> mp.parse("3 - 3*x + y").maximize()
        Optimum(value=4, assignment={'x': 0, 'y': 1}, proven=True)
        """
        lowest = Polynomial._of(self._terms.negate()).minimize(timeout, subject_to=subject_to)
        return replace(lowest, value=-lowest.value, bound=-lowest.bound)

    def nonnegative_expansion(
        self, max_terms: int | None = limits.REWRITE_TERMS, *, timeout: float | None = 60
    ) -> Self:
        """Rewrite with no negative coefficient, in few terms, if not the fewest.

        Args:
            max_terms: the most terms in the result. None lifts the limit.
            timeout: seconds for the rewrite. None lifts the limit.

        Returns:
            Exactly the same function, which is a certificate that anyone can check with `==`. A
            model keeps its form. Other results are expanded where that is small, and else nested,
            unless `max_terms` is given. With symbols, each coefficient is nonnegative for all
            their values.

        Raises:
            NotADistributionError: it is negative somewhere, or has symbols of undecided sign.
            LimitError: no such form was found within the limits of size and time.
            ArgumentError: a limit is out of range.

        Cost: exponential at worst, as some functions need exponentially many terms.

        >>> mp.parse("1 - x1*x2").nonnegative_expansion()
        ~x1 + x1*~x2
        """
        check_count("max_terms", max_terms)
        return self._rewritten(expansion.without_negatives(self._terms, max_terms, timeout))

    def to_cnf(self) -> Encoding:
        """Encode the search for a negative value, for any SAT solver.

        Returns:
            An `Encoding`, whose formula is satisfiable exactly when the polynomial is negative
            somewhere.

        Raises:
            ArgumentError: a coefficient is symbolic.
            LimitError: the terms must be expanded, and give more than 200,000 monomials.

        Cost: grows with the monomials and the bits of their coefficients; nothing is solved.

        >>> mp.parse("1 - x - y").to_cnf()
        <Encoding: ... variables, ... clauses>
        """
        require_numbers(self._terms, "to_cnf")
        return Encoding(self._terms)

    # Analysis

    def nonnegative_when(self, symbol: Any, *, timeout: float | None = 60) -> Any:
        """Find exactly the values of a symbol at which the polynomial is never negative.

        Args:
            symbol: the polynomial's only symbol.
            timeout: seconds to search. None lifts the limit.

        Returns:
            A SymPy set of real numbers, within the symbol's bounds or its assumed sign.

        Raises:
            ArgumentError: `symbol` is none, there are others, or SymPy cannot solve an inequality.
            VariableError: the symbol only shares its name with one of the polynomial's.
            LimitError: the time ran out, or it is not linear in the symbol and has too many cases.

        Cost: a few positivity checks if linear in the symbol; else an inequality for each value.

        >>> t, (x,) = mp.parameter("t", -5, 5), mp.booleans("x")
        >>> (1 + t * (1 - 3 * x)).nonnegative_when(t)
        Interval(-1, 1/2)
        """
        if not is_symbol(symbol):
            raise ArgumentError(f"Give a symbol, such as mp.parameter makes, not {brief(symbol)}.")
        from mlrpoly.algebra.parameters import check_known
        from mlrpoly.positivity.symbols.regions import nonnegative_when

        check_known(self._terms, symbol)
        deadline = Deadline(timeout)
        try:
            return deadline.enforce(partial(nonnegative_when, self._terms, symbol, deadline))
        except OutOfTime:
            raise LimitError(OUT_OF_TIME) from None

    def extension(self, probabilities: Mapping[Any, Any] | Coefficient) -> Coefficient:
        """Compute the multilinear extension: the mean when the variables are independent.

        Args:
            probabilities: `{variable: {state: probability}}` or, for a Boolean, the probability of
                1. They may be symbolic. Variables may be left out or added as in `evaluate`. One
                probability on its own stands for every Boolean.

        Returns:
            The mean: exact for exact numbers, and a formula for symbols.

        Raises:
            ArgumentError: `probabilities` is no dict or number, or holds what is no number.
            VariableError: a variable or state is unknown, or a variable in a term is left out.
            NotADistributionError: a variable's probabilities are negative, or do not sum to 1.
            LimitError: a nested polynomial gets no plan within the budget.

        Cost: one pass over the terms.

        >>> mp.parse("x | y").extension({"x": 0.5, "y": 0.25})
        0.625
        """
        return public(analysis.extension(self._terms, *self._weights(probabilities)))

    def gradient(self, probabilities: Mapping[Any, Any] | Coefficient) -> dict[str, Any]:
        """Differentiate `extension` by every probability at once.

        For the top event of a fault tree, this is Birnbaum's importance of each part.

        Args:
            probabilities: the point at which to differentiate, as for `extension`.

        Returns:
            `{name: derivative}`. For a Boolean, that is by its probability of 1, so it is the mean
            given 1 less the mean given 0. Any other variable has `{state: mean given that state}`.

        Raises:
            ArgumentError: `probabilities` is no dict or number, or holds what is no number.
            VariableError: a variable or state is unknown, or a variable in a term is left out.
            NotADistributionError: a variable's probabilities are negative, or do not sum to 1.
            LimitError: a nested polynomial gets no plan within the budget.

        Cost: one pass forward and one backward, for all the variables together. Where the two means
            cancel in floats, the passes are repeated with more digits.

        >>> mp.parse("x | y").gradient({"x": 0.5, "y": 0.25})
        {'x': 0.75, 'y': 0.5}
        """
        found = gradient(self._terms, *self._weights(probabilities))
        return dict(zip(self._terms.scope.positions, found, strict=True))

    def _weights(self, probabilities: Any) -> tuple[Contraction, bool]:
        """Return the probabilities by position and code, and whether any of them is a float."""
        scope = self._terms.scope
        if is_coefficient(probabilities):
            state_probabilities(Variable("every Boolean"), probabilities)
            given = [(position, probabilities) for position in self._terms.used()]
        else:
            given = located(scope, own_part(scope, probabilities, "The probabilities"))
        rows = {p: state_probabilities(scope.variables[p], row) for p, row in given}
        if lacking := [scope.variables[p].name for p in self._terms.used() if p not in rows]:
            raise VariableError(
                f"No probabilities are given for {listing(lacking)}. Give them for every variable."
            )
        floats = any(has_floats(weight) for row in rows.values() for weight in row.values())
        return {p: rows.get(p, {0: 1}) for p in range(len(scope))}, floats

    def diff(self, by: Any) -> Polynomial:
        """Differentiate by a symbol, or by a Boolean variable.

        Args:
            by: a SymPy symbol, or a Boolean variable.

        Returns:
            The derivative. By a Boolean x it is p[x=1] - p[x=0], over the other variables.

        Raises:
            VariableError: the variable is unknown or not Boolean, or the symbol only shares its
                name with one of the polynomial's.

        Cost: one pass for a variable; for a symbol, a copy of a term for each factor that holds it.

        >>> t, (x, y) = mp.parameter("t"), mp.booleans("x y")
        >>> (t**2 * x + x * y).diff(t), (3 * x + x * y).diff(x)
        (2*t*x, 3 + y)
        """
        if is_symbol(by):
            from mlrpoly.algebra import parameters

            parameters.check_known(self._terms, by)
            terms = parameters.differentiated(self._terms, by)
        else:
            terms = analysis.difference(self._terms, self._terms.scope.position(variable_key(by)))
        return Polynomial._of(terms)

    def fourier(
        self, max_degree: int | None = None, *, max_terms: int | None = limits.TERMS
    ) -> dict[tuple[str, ...], Coefficient]:
        """Compute the Fourier (Walsh-Hadamard) expansion, in the products of 1 - 2x.

        Args:
            max_degree: the most variables in a set. Larger sets are never computed.
            max_terms: the most coefficients, also on the way. None lifts the limit.

        Returns:
            `{names in scope order: coefficient}` for those that are not 0, lowest degree first.

        Raises:
            VariableError: a variable in a term is not Boolean.
            ArgumentError: `max_degree` or `max_terms` is not a count.
            LimitError: there are too many coefficients.

        Cost: one pass, on sums of up to as many terms as there are sets.

        >>> mp.parse("4*x*y").fourier()
        {(): 1, ('x',): -1, ('y',): -1, ('x', 'y'): 1}
        """
        check_count("max_degree", max_degree, least=0)
        check_count("max_terms", max_terms)
        found = analysis.fourier(self._terms, max_degree, max_terms)
        return {names: public(value) for names, value in found.items()}

    def influences(self) -> dict[str, Coefficient]:
        """Compute each variable's influence: the mean of `diff` squared, under uniform inputs.

        Returns:
            `{name: influence}`. For an event, it is the chance that the variable decides it.

        Raises:
            VariableError: a variable in a term is not Boolean.
            LimitError: the square of a difference is too large.

        Cost: a product for each variable, or a single gradient for monotone gates.

        >>> mp.parse("x*y").influences()
        {'x': Fraction(1, 2), 'y': Fraction(1, 2)}
        """
        return self._by_name(analysis.influences(self._terms))

    def shapley(self) -> dict[str, Coefficient]:
        """Compute each variable's Shapley value, in the game where the variables at 1 cooperate.

        Returns:
            `{name: value}`. They sum to the polynomial at all 1, less that at all 0.

        Raises:
            VariableError: a variable in a term is not Boolean.

        Cost: one gradient for each term, on numbers of about n² bits for its n variables.

        >>> mp.parse("x + 6*x*y*z").shapley()
        {'x': 3, 'y': 2, 'z': 2}
        """
        return self._by_name(analysis.shapley(self._terms))

    def _by_name(self, values: list[Coefficient]) -> dict[str, Coefficient]:
        return dict(zip(self._terms.scope.positions, map(public, values), strict=True))


def is_operand(value: object) -> bool:
    return isinstance(value, Polynomial) or is_coefficient(value)


def as_polynomial(value: object) -> Polynomial:
    """Return a polynomial as it is, and a coefficient as a constant. A bool is refused."""
    if isinstance(value, Polynomial):
        return value
    if isinstance(value, bool):
        raise ArgumentError(
            f"{value} is a plain truth value and not a number: == and != compare whole "
            "polynomials. For the event that p and q are equal, write p.eq(q); for a state, "
            "mp.indicator(variable, state); and for the number, int(...)."
        )
    if isinstance(value, Variable):
        raise ArgumentError(
            f"The variable {value.name!r} is no polynomial. For its number, write "
            "mp.value(variable); for an event, mp.indicator(variable, state)."
        )
    return constant(value)


def constant(value: object) -> Polynomial:
    return Polynomial._of(arithmetic.constant(as_coefficient(value)))


def as_event(value: object) -> logic.Event:
    """Return the event of a polynomial or a number whose only values are 0 and 1."""
    if isinstance(value, bool | np.bool_):
        raise NotAnEventError(
            f"{value} is a plain truth value and not an event; == compares whole polynomials. "
            "For the event that p is 2, write p.eq(2); or write x, ~x or "
            "mp.indicator(variable, state)."
        )
    return as_polynomial(value)._event


def _images(variable: Variable, value: Polynomial | Variable) -> list[Form]:
    """Return the terms that replace each of the variable's indicators, in the order of its
    states.
    """
    if isinstance(value, Variable):
        if set(value.states) != set(variable.states):
            raise VariableError(
                f"{value.name!r} cannot replace {variable.name!r}: its states are "
                f"{listing(value.states)}, and not {listing(variable.states)}."
            )
        scope = Scope([value])
        return [
            labelled.from_labels(scope, [1], [{value.name: state}]) for state in variable.states
        ]
    if not is_boolean(variable):
        raise VariableError(
            f"Only a Boolean can be replaced by a polynomial, and {variable.name!r} has the states "
            f"{listing(variable.states)}. Give a state, or a Variable with the same states."
        )
    event = value._event
    return [(event if state else logic.negation(event)).inside for state in variable.states]
