"""The nested form as a `Form`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import GateBuilder, inputs_first, separate
from mlrpoly.algebra.nested.network import Network, Term, build
from mlrpoly.algebra.nested.plans.junction import TooWide, checked
from mlrpoly.algebra.nested.summing import settled
from mlrpoly.algebra.nested.tables import Table, mask_table, table_of
from mlrpoly.algebra.numbers.coefficients import (
    NUMERIC,
    Coefficient,
    add_all,
    divide,
    is_negative,
    multiply_all,
    times,
)
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Absent, Contraction, Likelihood, Semiring, Value
from mlrpoly.base import limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.errors import LimitError, listing, rough


class Nested(Form):
    """A polynomial in nested form: each term is a coefficient times a `Network`."""

    __slots__ = ("terms",)
    form = "nested"

    def __init__(self, scope: Scope, terms: list[Term]) -> None:
        self.scope, self.terms = scope, terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Nested, (self.scope, self.terms)

    @classmethod
    def collect(cls, scope: Scope, terms: Iterable[Term]) -> Nested:
        """The sum of these terms, with like ones merged and zeros dropped."""
        listed = [term for term in terms if term[0]]
        if len(listed) > 1:
            groups: dict[Any, list[Term]] = {}
            for term in listed:
                groups.setdefault(term[1].key, []).append(term)
            listed = [(add_all([c for c, _ in group]), group[0][1]) for group in groups.values()]
        return cls(scope, [term for term in listed if term[0]])

    @classmethod
    def of_tables(
        cls,
        scope: Scope,
        tables: Iterable[Table],
        coefficient: Coefficient = 1,
        max_size: int | None = limits.SIZE,
    ) -> Nested:
        """One term."""
        with naming_the_clique(scope, max_size):
            return cls.collect(scope, [build(coefficient, tables, max_size=max_size)])

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Nested:
        return cls.of_tables(scope, [], value)

    @classmethod
    def sum(cls, scope: Scope, parts: Sequence[Nested]) -> Nested:
        return cls.collect(scope, chain.from_iterable(part.terms for part in parts))

    @classmethod
    def product(cls, scope: Scope, parts: Sequence[Nested], max_size: int | None) -> Nested:
        """The product of many on one scope. Each of its terms is planned once."""
        count = math.prod(map(len, parts))
        if max_size is not None and count > limits.NESTED_TERMS:
            raise LimitError(
                f"The product has {rough(count)} nested terms, and the limit is "
                f"{limits.NESTED_TERMS:,}. Write it with fewer sums, or multiply with "
                "mp.product([...], max_size=None)."
            )
        terms, room = [], max_size
        with naming_the_clique(scope, max_size):
            for choice in product(*(part.terms for part in parts)):
                coefficient = multiply_all(value for value, _ in choice)
                tables = _side_by_side([network for _, network in choice])
                terms.append(build(coefficient, tables, max_size=room))
                room = None if room is None else room - terms[-1][1].plan.size
        return cls.collect(scope, terms)

    def multiply(self, other: Nested, max_terms: int | None) -> Nested:
        # Operands that a larger max_size allowed can still be multiplied by something small.
        limit = max(limits.SIZE, 2 * (self.size() + other.size()))
        return self.product(self.scope, [self, other], None if max_terms is None else limit)

    def within(self, max_size: int | None) -> Nested:
        """Itself, unless it is larger than this."""
        if max_size is not None and self.size() > max_size:
            network = max((network for _, network in self.terms), key=lambda n: n.plan.size)
            with naming_the_clique(self.scope, max_size):
                checked(replace(network.plan, size=self.size()), network.sizes, max_size)
        return self

    def __len__(self) -> int:
        return len(self.terms)

    def size(self) -> int:
        return sum(max(1, network.plan.size) for _, network in self.terms)

    def degree(self) -> int:
        return max((len(network.visible) for _, network in self.terms), default=0)

    def used(self) -> list[int]:
        return sorted({position for _, network in self.terms for position in network.visible})

    def n_tables(self) -> int:
        return sum(len(network.tables) for _, network in self.terms)

    def _tables(self) -> Iterator[Table]:
        return (table for _, network in self.terms for table in network.tables)

    def numbers(self) -> Iterator[Coefficient]:
        cells = chain.from_iterable(table.cells() for table in self._tables())
        return chain((value for value, _ in self.terms), cells)

    def number_types(self) -> set[type]:
        return {type(value) for value, _ in self.terms}.union(*(n.types for _, n in self.terms))

    def has_negative(self) -> bool:
        return any(is_negative(v) for v, _ in self.terms) or any(map(_signed, self._tables()))

    def split(self) -> list[Nested]:
        return [Nested(self.scope, [term]) for term in self.terms]

    def split_signs(self) -> tuple[Nested, Nested, Nested]:
        """Gates multiply the signs of a term's tables, so every term falls into two plain ones."""
        sides: dict[bool, list[Term]] = {True: [], False: []}
        for value, network in self.terms:
            tables = [network.tables[number] for number in network.plan.tree_order()]
            if not (signed := list(filter(_signed, tables))):
                sides[value > 0].append((abs(value), network))
                continue
            circuit = GateBuilder(network.n_hidden)
            sign = circuit.combine(
                np.multiply, (t.map(lambda c: -1 if c < 0 else 1) for t in signed)
            )
            shared = [*(table.map(abs) for table in tables), *circuit.gates]
            for positive in sides:
                mask = mask_table(sign.axes, (sign.values > 0) == (positive == (value > 0)))
                sides[positive].append(build(abs(value), [*shared, mask]))
        scope = self.scope
        return (
            self.collect(scope, sides[True]),
            self.collect(scope, sides[False]),
            Nested(scope, []),
        )

    def as_number(self) -> Coefficient | None:
        return None if next(self._tables(), None) else add_all([value for value, _ in self.terms])

    def same_terms(self, other: Nested) -> bool:
        return {n.key: value for value, n in self.terms} == {
            n.key: value for value, n in other.terms
        }

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Nested:
        images = ((function(value), network) for value, network in self.terms)
        return Nested(self.scope, [term for term in images if term[0]])

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Nested:
        terms = (
            build(function(value), (t.map(function) for t in n.tables), order=n.plan.order)
            for value, n in self.terms
        )
        return self.collect(self.scope, terms)

    def simplify(self, deadline: Deadline = NEVER) -> Nested:
        """With hidden variables summed out, and small terms on the same variables added up."""
        terms = self.map_numbers(simplified) if self.is_symbolic() else self
        alike: dict[tuple[int, ...], list[Term]] = {}
        kept = []
        for value, network in map(settled, deadline.watch(terms.terms)):
            if len(network.tables) == 1 and not network.n_hidden:
                alike.setdefault(network.tables[0].axes, []).append((value, network))
            else:
                kept.append((value, network))
        for axes, group in alike.items():
            if len(group) > 1:
                rows = [[times(value, cell) for cell in n.tables[0].cells()] for value, n in group]
                cells = (simplified(add_all(column)) for column in zip(*rows, strict=True))
                shape = [self.scope.sizes[axis] for axis in axes]
                group = [build(1, [table_of(axes, shape, cells)])]
            kept += group
        return self.collect(self.scope, kept)

    def derivative(self, function: Callable[[Coefficient], Coefficient]) -> Nested:
        terms = [(function(value), network) for value, network in self.terms]
        for value, network in self.terms:
            for place, table in enumerate(network.tables):
                if not table.types() <= NUMERIC:
                    tables = [
                        *network.tables[:place],
                        table.map(function),
                        *network.tables[place + 1 :],
                    ]
                    terms.append(build(value, tables, order=network.plan.order))
        return self.collect(self.scope, terms)

    def with_scope(self, scope: Scope) -> Nested:
        return Nested(scope, self.terms)

    def moved(self, scope: Scope) -> Nested:
        if scope is self.scope:
            return self
        if (relocation := self.scope.relocation(self.used(), scope)) is None:
            return self.with_scope(scope)
        places, orders = relocation

        def move(table: Table) -> Table:
            values = table.values
            for place, axis in enumerate(table.axes):
                values = values.take(orders[axis], place) if axis in orders else values
            return Table(tuple(places.get(axis, axis) for axis in table.axes), values)

        terms = [
            build(value, map(move, n.tables), order=[places.get(a, a) for a in n.plan.order])
            for value, n in self.terms
        ]
        return Nested(scope, terms)

    def _leaf(self, position: int, likelihood: Likelihood) -> Table:
        size = self.scope.sizes[position]
        return table_of([position], [size], (likelihood.get(code, 0) for code in range(size)))

    def weighed(self, weights: Mapping[int, Likelihood]) -> Nested:
        """Times a weight for each state of some variables, under the same plans."""
        leaves = [self._leaf(position, row) for position, row in weights.items()]
        terms = (
            build(value, [*n.tables, *leaves], order=list(dict.fromkeys([*n.plan.order, *weights])))
            for value, n in self.terms
        )
        return self.collect(self.scope, terms)

    def contract(self, weights: Contraction) -> Nested:
        if not weights:
            return self
        rest, absent = self.scope.without(weights), Absent(self.scope, weights)
        places = {self.scope.positions[name]: place for name, place in rest.positions.items()}

        def contracted(value: Coefficient, network: Network) -> Term:
            summed = [position for position in network.visible if position in weights]
            names, codes, tables = places.copy(), {}, list(network.tables)
            for number, position in enumerate(summed, network.n_hidden):
                names[position] = ~number
                if (likelihood := weights[position]) is not None and len(likelihood) == 1:
                    [(codes[position], weight)] = likelihood.items()
                    value = times(value, weight)
                elif likelihood is not None:
                    tables.append(self._leaf(position, likelihood))
            sliced = (_sliced(t, codes).renamed(lambda a: names.get(a, a)) for t in tables)
            order = [names.get(axis, axis) for axis in network.plan.order]
            term = build(times(value, absent.factor(summed)), sliced, order=order)
            return settled(term) if summed else term

        return self.collect(rest, (contracted(*term) for term in self.terms))

    def fold(self, semiring: Semiring[Value]) -> Value:
        return semiring.sum(
            semiring.term([semiring.number(value), network.fold(semiring)], network.visible)
            for value, network in self.terms
        )

    def total(self, weights: Contraction | None = None) -> Coefficient:
        weights = weights or {}
        absent = Absent(self.scope, {**dict.fromkeys(range(len(self.scope))), **weights})
        parts = []
        for value, network in self.terms:
            rows = ((position, weights.get(position)) for position in network.visible)
            leaves = {p: self._leaf(p, row) for p, row in rows if row is not None}
            if not network.types.union(*(leaf.types() for leaf in leaves.values())) <= NUMERIC:
                network = inputs_first(network)  # so that a formula follows the shape of its gates
            parts.append(
                multiply_all([value, network.total(leaves), absent.factor(network.visible)])
            )
        return add_all(list(filter(None, parts))) or 0

    def marginals(self) -> list[list[Coefficient]]:
        sizes = self.scope.sizes
        absent = Absent(self.scope, dict.fromkeys(range(len(sizes))))
        parts: list[list[list[Coefficient]]] = [[[] for _ in range(size)] for size in sizes]
        for value, network in self.terms:
            scale, rows = times(value, absent.factor(network.visible)), network.marginals()
            total = network.total({}) if len(rows) < len(sizes) else 0
            for position, size in enumerate(sizes):
                row = rows.get(position) or [divide(total, size)] * size
                for cells, cell in zip(parts[position], row, strict=True):
                    cells.append(times(scale, cell))
        return [list(map(add_all, states)) for states in parts]


def _signed(table: Table) -> bool:
    values = table.values
    return any(map(is_negative, values.flat)) if values.dtype == object else bool(values.min() < 0)


def _sliced(table: Table, codes: dict[int, int]) -> Table:
    index = tuple(codes.get(axis, slice(None)) for axis in table.axes)
    return Table(tuple(axis for axis in table.axes if axis not in codes), table.values[*index, ...])


def _side_by_side(networks: list[Network]) -> list[Table]:
    """The tables of all, with hidden variables kept apart; but a square shares its gates."""
    first, *others = networks or [build(1, [])[1]]
    if others and all(other.key == first.key for other in others) and not separate(first).free:
        return list(first.tables) * len(networks)
    tables, offset = [], 0
    for network in networks:
        tables += network.shifted(offset)
        offset += network.n_hidden
    return tables


@contextmanager
def naming_the_clique(scope: Scope, max_size: int | None) -> Iterator[None]:
    """Turn a plan that is too wide into a `LimitError`."""
    try:
        yield
    except TooWide as fault:
        names = [scope.variables[axis].name for axis in fault.widest if axis >= 0]
        limit = f", and max_size is {max_size:,}" if max_size else ""
        among = f", among them {listing(names)}" if names else ", all of them hidden"
        raise LimitError(
            f"The nested form would have a size of {'' if fault.whole else 'at least '}"
            f"{rough(fault.size)} cells{limit}. Its widest clique has {len(fault.widest)} "
            f"variables{among}. Fix or drop some variables first. mp.product, as_form, load and "
            "from_bayes_net take a larger max_size."
        ) from None
