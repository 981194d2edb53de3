"""The base class of the expanded and the factored form, which are sums of products.

`FlatSum` implements the operations that do not depend on how a term is written. Terms keep the
order in which they first came, since the classes of a model and its saved file go by it.
"""

from __future__ import annotations

import heapq
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np

from mlrpoly.algebra.flat.summation import Summation
from mlrpoly.algebra.flat.term_arrays import TermArrays, merged, merged_in_turn
from mlrpoly.algebra.flat.waiting import Waiting
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.algebra.semirings import Contraction, Factor
from mlrpoly.base.arrays import Array, Integers, blocks
from mlrpoly.base.numbers import coefficients as numbers
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.base.numbers.number_array import NumberArray
from mlrpoly.networks.semiring import Weights

Key = TypeVar("Key", bound=tuple[Any, ...])
Arrays = TypeVar("Arrays", bound=TermArrays)

_FEW_TO_FOLD = 40  # terms and entries, up to which a fold takes less time than setting up arrays

Term: TypeAlias = tuple[Coefficient, tuple[Factor, ...]]
"""A flat term as the other packages see it: a coefficient, and linear forms in rising position."""


class FlatSum(Form, Generic[Key, Arrays]):
    """A sum of terms, each of which is a nonzero number times factors in single variables.

    `values` has the coefficients and `arrays` the factors. The constructor neither checks nor
    copies them. A sum may be `waiting`, and is then worked out when any of its parts is first read.

    For code that reads one term at a time, `items` gives each term's *key*. That is a tuple with
    one hashable entry for each variable in the term, in the order of the scope. So its length is
    the term's degree, and the constant term has the key `()`. A subclass explains its keys through
    `factors`, `positions` and `_entries`.
    """

    __slots__ = ("arrays", "values", "waiting")
    plain: ClassVar[Any]
    """The class of the form itself. Results have this class, whatever subclass an operand has."""

    def __init__(self, scope: Scope, values: NumberArray, arrays: Arrays) -> None:
        self.scope, self.values, self.arrays = scope, values, arrays
        self.waiting: Waiting | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "form" in vars(cls):
            cls.plain = cls

    # Waiting

    def later(self, combine: Callable[[Scope, Sequence[Self]], Self], other: Self) -> Self:
        """Return what `combine` makes of this and the other, on the union of their scopes."""
        made: Self = object.__new__(self.plain)
        made.waiting = Waiting(combine, self, other)
        if made.waiting.room < 0:
            made._work_out()
        return made

    def variable(self, name: str) -> Variable | None:
        """Return the variable of this name, if there is one, without working out a waiting sum."""
        waiting = self.waiting
        scope = self.scope if waiting is None or not waiting.ticket else waiting.first_scope
        if name in scope.positions:
            return scope.variables[scope.positions[name]]
        return waiting.added.get(name) if waiting is not None and waiting.ticket else None

    def _work_out(self) -> None:
        if (waiting := self.waiting) is not None:
            made = waiting.result()
            self.scope, self.values, self.arrays = made.scope, made.values, made.arrays
            self.waiting = None

    if not TYPE_CHECKING:  # so that a type checker still finds a misspelt attribute

        def __getattr__(self, name: str) -> Any:
            # Python calls this only for a slot that is still empty.
            if name in ("scope", "values", "arrays"):
                self._work_out()
            return object.__getattribute__(self, name)

    # Making terms

    @classmethod
    @abstractmethod
    def collect(cls, scope: Scope, terms: Iterable[tuple[Key, Coefficient]]) -> Self:
        """Return the sum of these terms, with like ones merged and zeros dropped."""

    @classmethod
    def sum(cls, scope: Scope, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls.constant(scope, 0)
        return cls(scope, *merged(scope, [(p.values, p.arrays) for p in parts], round_once=True))

    @classmethod
    def sum_in_turn(cls, scope: Scope, parts: Sequence[Self]) -> Self:
        """Return what a chain of `+` gives. The parts may be on scopes of their own."""
        return cls(
            scope, *merged_in_turn(scope, [(p.values, p.moved(scope).arrays) for p in parts])
        )

    def add(self, other: Self) -> Self:
        return self.later(self.plain.sum_in_turn, other)

    def _made(self, values: NumberArray, arrays: Arrays) -> Self:
        made: Self = self.plain(self.scope, values, arrays)
        return made

    def merged(self) -> Self:
        """Return the terms with like ones added up and zeros dropped."""
        if len(self) < 2:
            return self.without_zeros()
        values, arrays = merged(self.scope, [(self.values, self.arrays)], round_once=True)
        return self._made(values, arrays).without_zeros()

    def only(self, is_kept: Array) -> Self:
        """Return the terms that are marked."""
        if np.count_nonzero(is_kept) == len(is_kept):
            return self
        return self._made(self.values.only(is_kept), self.arrays.of_terms(is_kept))

    def without_zeros(self) -> Self:
        return self.only(self.values.is_nonzero())

    def with_scope(self, scope: Scope) -> Self:
        made: Self = self.plain(scope, self.values, self.arrays)
        return made

    def slices(self, slices: Iterable[slice]) -> Iterator[Self]:
        for_values, for_arrays = tee(slices)
        parts = map(self.values.__getitem__, for_values)
        return map(self._made, parts, self.arrays.slices(for_arrays))

    def split(self) -> list[Self]:
        return list(self.slices(blocks(len(self), cells=1)))

    def split_signs(self) -> tuple[Self, Self, Self]:
        is_negative = self.values.is_negative()
        zero = self.plain.constant(self.scope, 0)
        return self.only(~is_negative), self.only(is_negative).negate(), zero

    # What it is made of

    def __len__(self) -> int:
        return len(self.values.array)

    def size(self) -> int:
        return len(self.values.array) + self.arrays.n_entries()

    def degree(self) -> int:
        return int(self.arrays.degrees.max(initial=0))

    def as_number(self) -> Coefficient | None:
        return None if self.arrays.n_entries() else next(iter(self.values.tolist()), 0)

    def same_terms(self, other: Self) -> bool:
        if len(self) != len(other) or self.size() != other.size():
            return False
        count = len(self)
        places: tuple[Any, Any] = slice(count, None), slice(count)
        if not all(map(np.array_equal, self.arrays.columns(), other.arrays.columns())):
            # The terms of each side are distinct, so a repeat pairs a term with one of the other.
            found = self.arrays.joined([self.arrays, other.arrays]).repeats(self.scope)
            if found is None or len(found[0]) < count:
                return False
            places = found
        cells = NumberArray.joined([self.values, other.values]).array
        return bool((cells[places[0]] == cells[places[1]]).all())

    @abstractmethod
    def items(self) -> Iterable[tuple[Key, Coefficient]]:
        """Return the key and the coefficient of each term."""

    @abstractmethod
    def factors(self, key: Key) -> Iterable[Factor]:
        """Return a `(position, weights)` linear form for each entry of the key, in its order."""

    @abstractmethod
    def positions(self, key: Key) -> Iterable[int]:
        """Return the position of the variable of each entry of the key, in its order."""

    @abstractmethod
    def factor_table(self) -> tuple[list[Factor], Integers]:
        """Return a list of linear forms, and the index in it of each entry of the arrays."""

    def terms(self) -> Iterator[Term]:
        return ((value, tuple(self.factors(key))) for key, value in self.items())

    def _print_order(self) -> Callable[[Key], Any]:
        return lambda key: (len(key), list(self.positions(key)))

    def ordered_items(self, most: int | None = None) -> list[tuple[Key, Coefficient]]:
        """The first terms in print order: by degree, then by variable, with `x` before `~x`."""
        order, degrees = self._print_order(), self.arrays.degrees
        if most is None or most >= len(self):
            return sorted(self.items(), key=lambda item: order(item[0]))
        lowest = self.only(degrees <= np.partition(degrees, most)[most])
        return heapq.nsmallest(most, lowest.items(), key=lambda item: order(item[0]))

    def ordered_terms(self, most: int | None = None) -> list[Term]:
        return [(value, tuple(self.factors(key))) for key, value in self.ordered_items(most)]

    # Numbers

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Self:
        return self._made(self.values.map(function), self.arrays).without_zeros()

    def exact_coefficients(self) -> Self:
        return self._made(self.values.exact(), self.arrays)

    def scale(self, factor: Coefficient) -> Self:
        if not factor:
            zero: Self = self.plain.constant(self.scope, 0)
            return zero
        return self._made(self.values.times(NumberArray.of([factor])), self.arrays)

    def divide(self, divisor: Coefficient) -> Self:
        return self._made(self.values.divided(divisor), self.arrays)

    def negate(self) -> Self:
        return self._made(-self.values, self.arrays)

    # Summing variables out

    @abstractmethod
    def _possible(self, is_ruled_out: Array) -> Array:
        """Mark the terms that have no indicator among the marked literals."""

    @abstractmethod
    def _summed(self, summation: Summation) -> NumberArray:
        """Return the coefficients times what the summed variables give. No term is ruled out."""

    @abstractmethod
    def _rest(self, summation: Summation) -> Arrays:
        """Return the entries of the other variables, numbered as in the scope of those alone."""

    def _contracted(self, weights: Contraction) -> tuple[Self, Summation]:
        """Return the terms that the weights leave, with their new coefficients and old arrays."""
        summation, terms = Summation(self.scope, weights), self
        if summation.is_zero:
            return self.scale(0), summation
        if summation.is_ruled_out is not None:
            terms = self.only(self._possible(summation.is_ruled_out))
        if len(terms) and (values := terms._summed(summation)) is not terms.values:
            terms = self._made(values, terms.arrays).without_zeros()
        return terms, summation

    def contract(self, weights: Contraction) -> Self:
        terms, summation = self._contracted(weights)
        scope, rest = self.scope.without(weights), terms._rest(summation)
        values = terms.values
        if rest.n_entries() < terms.arrays.n_entries():  # so that terms may have become alike
            values, rest = merged(scope, [(values, rest)], round_once=True)
        made: Self = self.plain(scope, values, rest)
        return made

    def total(self, weights: Contraction | None = None) -> Coefficient:
        if self.size() <= _FEW_TO_FOLD:
            return super().total(weights)
        every = dict.fromkeys(range(len(self.scope))) | dict(weights or {})
        return self._contracted(every)[0].values.total()

    def linear_form(self, position: int) -> Weights:
        """Return the value in each state of a variable, which must be the only one in the terms."""
        columns: list[list[Coefficient]] = [[] for _ in range(self.scope.sizes[position])]
        for key, value in self.items():
            for code, weight in self._entries(key[0]) if key else enumerate([1] * len(columns)):
                columns[code].append(numbers.times(value, weight))
        return tuple(map(numbers.add_all, columns))

    @abstractmethod
    def _entries(self, entry: Any) -> Iterable[tuple[int, Coefficient]]:
        """Return the `(code, weight)` pairs of one entry of a key. Zeros may be left out."""


Flat: TypeAlias = FlatSum[Any, Any]
"""Terms in either flat form."""
