"""The nested form as a `Form`: a sum of terms, each a coefficient times a `Network`.

The ring operations only rearrange factors. A pass, such as a total, asks each network for its plan,
which is made then and kept. `Form` gives the contract of each method.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested import totals
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.semirings import Absent, Contraction, Likelihood
from mlrpoly.base import budget, limits
from mlrpoly.base.deadline import NEVER, Deadline
from mlrpoly.base.numbers.coefficients import (
    NUMERIC,
    Coefficient,
    add_all,
    common_denominator,
    divide,
    exact,
    is_negative,
    multiply_all,
    times,
)
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.networks.gates import GateBuilder, Signal
from mlrpoly.networks.network import Term, build, too_wide
from mlrpoly.networks.plans.circuit import CircuitPlan
from mlrpoly.networks.plans.dense import DensePlan
from mlrpoly.networks.plans.junction import TooWide
from mlrpoly.networks.plans.planning import can_be_searched
from mlrpoly.networks.products import multiplied
from mlrpoly.networks.semiring import Semiring, Value
from mlrpoly.networks.summing import settled
from mlrpoly.networks.tables import Factor, Gate, Table, child_of, table_of, with_child


class Nested(Form):
    """A polynomial in nested form."""

    __slots__ = ("terms",)
    form = "nested"

    def __init__(self, scope: Scope, terms: list[Term]) -> None:
        self.scope, self.terms = scope, terms

    @staticmethod
    def collect(scope: Scope, terms: Iterable[Term]) -> Nested:
        """Return the sum of these terms, with like ones merged and zeros dropped."""
        listed = [term for term in terms if term[0]]
        if len(listed) > 1:
            groups: dict[object, list[Term]] = {}
            for term in listed:
                groups.setdefault(term[1].key, []).append(term)
            listed = [(add_all([c for c, _ in group]), group[0][1]) for group in groups.values()]
        return Nested(scope, [term for term in listed if term[0]])

    @staticmethod
    def of_factors(scope: Scope, factors: Iterable[Factor], coefficient: Coefficient = 1) -> Nested:
        """Return one term. Each gate must come after the gates that it reads."""
        return Nested.collect(scope, [build(coefficient, factors)])

    @classmethod
    def constant(cls, scope: Scope, value: Coefficient) -> Nested:
        return cls.of_factors(scope, [], value)

    @classmethod
    def sum(cls, scope: Scope, parts: Sequence[Nested]) -> Nested:
        return cls.collect(scope, chain.from_iterable(part.terms for part in parts))

    @staticmethod
    def product(scope: Scope, parts: Sequence[Nested], *, limited: bool = True) -> Nested:
        """Return the product of many on one scope. If `limited`, too many terms are refused."""
        most = limits.NESTED_TERMS if limited else None
        return Nested.collect(scope, multiplied([part.terms for part in parts], most))

    def multiply(self, other: Nested, max_terms: int | None) -> Nested:
        made = self.product(self.scope, [self, other], limited=max_terms is not None)
        return made.within(None) if max_terms is None and made._is_full() else made

    def _is_full(self) -> bool:
        return not any(can_be_searched(network.factors) for _, network in self.terms)

    def within(self, max_size: int | None) -> Nested:
        """Return itself, unless it is larger than a function's argument `max_size` allows.

        Under the default, the terms that can be searched wait for their first pass. The others are
        planned now, since a refusal is then certain and quick. So are all under any other limit,
        which would be forgotten by then.
        """
        allowed, size = budget.size_allowed(max_size), 0
        with budget.budget(max_size=allowed):
            for _, network in self.terms:
                if max_size is limits.SIZE and can_be_searched(network.factors):
                    continue
                plan = network.plan(self.scope)
                size += plan.size
                if allowed is not None and size > allowed and isinstance(plan, DensePlan):
                    fault = TooWide(size, plan.tree.widest(network.sizes), True)
                    raise too_wide(fault, self.scope, allowed)
        return self

    def __len__(self) -> int:
        return len(self.terms)

    def size(self) -> int:
        return sum(max(1, network.plan(self.scope).size) for _, network in self.terms)

    def is_one_network(self) -> bool:
        return len(self) == 1 and bool(self.terms[0][1].tables) and not self.terms[0][1].gates

    def written_cells(self) -> int:
        factors = (factor for _, network in self.terms for factor in network.factors)
        return len(self) + sum((f.codes if isinstance(f, Gate) else f.values).size for f in factors)

    def n_factors(self) -> int:
        return sum(len(network.factors) for _, network in self.terms)

    def degree(self) -> int:
        return max((len(network.visible) for _, network in self.terms), default=0)

    def used(self) -> list[int]:
        return sorted({position for _, network in self.terms for position in network.visible})

    def _tables(self) -> Iterator[Table]:
        return (table for _, network in self.terms for table in network.tables)

    def numbers(self) -> Iterator[Coefficient]:
        cells = chain.from_iterable(table.cells() for table in self._tables())
        return chain((value for value, _ in self.terms), cells)

    def number_types(self) -> set[type]:
        return {type(value) for value, _ in self.terms}.union(*(n.types for _, n in self.terms))

    def has_negative(self) -> bool:
        return any(is_negative(v) for v, _ in self.terms) or any(map(_is_signed, self._tables()))

    def split(self) -> list[Nested]:
        return [Nested(self.scope, [term]) for term in self.terms]

    def split_signs(self) -> tuple[Nested, Nested, Nested]:
        """Let gates multiply the signs of a term's tables, so that it falls into two terms."""
        positive: list[Term] = []
        negative: list[Term] = []
        for value, network in self.terms:
            same, opposite = (positive, negative) if value > 0 else (negative, positive)
            if not any(map(_is_signed, network.tables)):
                same.append((abs(value), network))
                continue
            network.plan(self.scope)  # its tree tells a good order for the chain of gates
            builder = GateBuilder()
            renamed = dict(zip(map(id, network.tables), builder.include(network), strict=True))
            tables = [renamed[id(table)] for table in network.tables_in_chain_order()]
            flips = (table.map(lambda cell: int(cell < 0)) for table in tables if _is_signed(table))
            axis, is_odd = builder.fold(np.bitwise_xor, map(builder.signal, flips))
            shared: list[Factor] = [*(table.map(abs) for table in tables), *builder.gates.values()]
            for side, truths in ((same, 1 - is_odd), (opposite, is_odd)):
                side.append(build(abs(value), [*builder.masks(Signal(axis, truths)), *shared]))
        scope = self.scope
        return self.collect(scope, positive), self.collect(scope, negative), Nested(scope, [])

    def as_number(self) -> Coefficient | None:
        return None if next(self._tables(), None) else add_all([value for value, _ in self.terms])

    def same_terms(self, other: Nested) -> bool:
        own, theirs = ({n.key: value for value, n in side.terms} for side in (self, other))
        return own == theirs

    def map(self, function: Callable[[Coefficient], Coefficient]) -> Nested:
        images = ((function(value), network) for value, network in self.terms)
        return Nested(self.scope, [term for term in images if term[0]])

    def map_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Nested:
        """Apply a function to the coefficients and the cells. A gate has no number to change."""
        terms = []
        for value, network in self.terms:
            tables = [table.map(function) for table in network.tables]
            if all(map(_is_same_mask, tables, network.tables)):  # so the plan is kept
                terms.append((function(value), network))
            else:
                terms.append(build(function(value), [*tables, *network.gates], order=network.order))
        return self.collect(self.scope, terms)

    def map_exact_numbers(self, function: Callable[[Coefficient], Coefficient]) -> Nested:
        """Do as `map_numbers`, but pass over the tables of floats and the masks."""
        terms = []
        for value, network in self.terms:
            tables = [t.map(function) if t.values.dtype == object else t for t in network.tables]
            terms.append(build(function(value), [*tables, *network.gates], order=network.order))
        return Nested(self.scope, terms)

    def exact_value(self, codes: Mapping[int, int]) -> Coefficient:
        """Slice the tables first, and sum the hidden variables out in whole numbers."""
        if self.is_symbolic():
            return super().exact_value(codes)
        fixed, parts = {p: codes.get(p, 0) for p in range(len(self.scope))}, []
        for value, network in self.terms:
            scale, tables = 1, []
            for table in (table.sliced(fixed) for table in network.tables):
                integers, denominator = common_denominator(table.cells())
                scale *= denominator
                tables.append(table_of(table.axes, table.values.shape, integers))
            term = build(1, [*tables, *network.gates], fixed=fixed, order=network.order)
            total = Nested.collect(Scope(), [term]).total()
            parts.append(divide(exact(value) * total, scale))
        return add_all(parts)

    def simplify(self, deadline: Deadline = NEVER) -> Nested:
        """Sum hidden variables out where that is free, and add up terms that are one table each."""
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
                    factors = list(network.factors)
                    factors[place] = table.map(function)
                    terms.append(build(value, factors, order=network.order))
        return self.collect(self.scope, terms)

    def with_scope(self, scope: Scope) -> Nested:
        return Nested(scope, self.terms)

    def moved(self, scope: Scope) -> Nested:
        """Rename the visible axes, and reorder their states where the new scope's order differs."""
        if scope is self.scope:
            return self
        if (relocation := self.scope.relocation(self.used(), scope)) is None:
            return self.with_scope(scope)
        places, orders = relocation

        def move(factor: Factor) -> Factor:
            cells = factor.codes if isinstance(factor, Gate) else factor.values
            for place, axis in enumerate(factor.axes):
                cells = cells.take(orders[axis], place) if axis in orders else cells
            if isinstance(factor, Gate):
                factor = factor._replace(codes=cells)
            else:
                factor = with_child(Table(factor.axes, cells), child_of(factor))
            return factor.renamed(lambda axis: places.get(axis, axis))

        terms = []
        for value, network in self.terms:
            order = network.order and [places.get(axis, axis) for axis in network.order]
            terms.append(build(value, map(move, network.factors), order=order))
        return Nested(scope, terms)

    def weighed(self, weights: Mapping[int, Likelihood]) -> Nested:
        """Multiply by a weight for each state of some variables. What is planned stays planned."""
        tables = [totals.weight_table(p, self.scope.sizes[p], row) for p, row in weights.items()]
        terms = []
        for value, network in self.terms:
            order = (
                None if network.order is None else list(dict.fromkeys([*network.order, *weights]))
            )
            scale, made = build(1, [*network.factors, *tables], order=order)
            is_alike = scale == 1 and weights.keys() <= set(made.visible) == set(network.visible)
            if isinstance(network.known_plan, CircuitPlan) and is_alike:
                made.known_plan = network.known_plan.weighed(tables)
            terms.append((times(value, scale), made))
        return self.collect(self.scope, terms)

    def contract(self, weights: Contraction) -> Nested:
        if not weights:
            return self
        rest, absent = self.scope.without(weights), Absent(self.scope, weights)
        places = {self.scope.positions[name]: place for name, place in rest.positions.items()}
        terms = []
        for value, network in self.terms:
            summed = [position for position in network.visible if position in weights]
            scale, made = totals.contracted(network, weights, places)
            term = multiply_all([value, scale, absent.factor(summed)]), made
            terms.append(settled(term) if summed else term)
        return self.collect(rest, terms)

    def needed_for(self, positions: Iterable[int]) -> Nested:
        """Return terms with the same marginal on these variables, and none of the barren factors.

        The other variables become hidden, so the result is constant in those of the scope.
        """
        places = {position: position for position in positions}
        terms = []
        for value, network in self.terms:
            others = dict.fromkeys(p for p in network.visible if p not in places)
            scale, made = totals.contracted(network, others, places)
            terms.append((divide(exact(value) * exact(scale), self.scope.volume(others)), made))
        return self.collect(self.scope, terms)

    def fold(self, semiring: Semiring[Value]) -> Value:
        return semiring.sum(
            semiring.term([semiring.number(value), n.plan(self.scope).fold(semiring)], n.visible)
            for value, n in self.terms
        )

    def total(self, weights: Contraction | None = None) -> Coefficient:
        weights = weights or {}
        absent = Absent(self.scope, {**dict.fromkeys(range(len(self.scope))), **weights})
        parts = [
            multiply_all([value, totals.total(n, self.scope, weights), absent.factor(n.visible)])
            for value, n in self.terms
        ]
        return add_all(list(filter(None, parts))) or 0

    def marginals(self) -> list[list[Coefficient]]:
        return self.gradient({})

    def gradient(self, weights: Contraction) -> list[list[Coefficient]]:
        """Return by position and code the derivative of `total(weights)` by that state's weight.

        Each variable's weights must have a sum other than 0.
        """
        sizes = self.scope.sizes
        sums = [
            size if (row := weights.get(p)) is None else add_all(list(row.values()))
            for p, size in enumerate(sizes)
        ]
        absent = Absent(self.scope, {**dict.fromkeys(range(len(sizes))), **weights})
        parts: list[list[list[Coefficient]]] = [[[] for _ in range(size)] for size in sizes]
        for value, network in self.terms:
            scale = times(value, absent.factor(network.visible))
            rows = totals.gradient(network, self.scope, weights)
            total = totals.total(network, self.scope, weights) if len(rows) < len(sizes) else 0
            for position, size in enumerate(sizes):
                # A variable that the term lacks only multiplies it by the sum of its weights.
                own = rows.get(position) or [divide(total, sums[position])] * size
                for cells, cell in zip(parts[position], own, strict=True):
                    cells.append(times(scale, cell))
        return [list(map(add_all, states)) for states in parts]


def _is_signed(table: Table) -> bool:
    values = table.values
    return any(map(is_negative, values.flat)) if values.dtype == object else bool(values.min() < 0)


def _is_same_mask(table: Table, other: Table) -> bool:
    return table.is_mask and other.is_mask and np.array_equal(table.values, other.values)
