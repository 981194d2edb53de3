"""The values that polynomials take together, as an ordered decision diagram.

The summands of `1 + x - x*y` cannot be added as if they were independent, since both read x. So the
variables are read one after another. A node of the diagram stands for what is left of the
polynomials once the variables so far are set: the coefficient of each remaining product, and the
state of each axis that a later gate reads. Cases that leave the same remainder share a node.

Every node is reached by some assignment. So a function meets only values that do occur, and no
level has more nodes than the variables have assignments. Each level becomes one gate.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.flat.terms import FlatSum
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, Integers
from mlrpoly.base.numbers.coefficients import Coefficient, common_denominator, divide
from mlrpoly.networks.gates import GateBuilder, Signal, numbered
from mlrpoly.networks.semiring import Weights
from mlrpoly.networks.tables import Gate

Step: TypeAlias = Callable[[Any, int, Coefficient], Hashable]
"""Takes a state, the number of an operand and its exact value, and returns the next state."""

_Factor: TypeAlias = tuple[int, Weights]
"""An axis, and a weight for each of its states."""

# On more variables than can be listed, a diagram is given up at about the time that the gates for
# each summand take, which then serve in its place.
_FEW_CELLS, _CELLS_PER_PRODUCT = 2**16, 256


class _Product(NamedTuple):
    """A term of an operand, or what is left of one, without its coefficient."""

    operand: int
    factors: tuple[_Factor, ...]


def folded(
    builder: GateBuilder, operands: Sequence[Form], step: Step, start: Hashable
) -> Signal | None:
    """Return the last state of a machine that reads the value of each operand in turn.

    The operands are exact, and on one scope. The result is None if no diagram is needed, because
    all their summands are independent, or if the diagram would be too large.
    """
    own = GateBuilder()
    terms = [
        (_Product(number, tuple(factors)), value)
        for number, operand in enumerate(operands)
        for value, factors in as_products(own, operand)
    ]
    if _are_independent([product for product, _ in terms], list(own.gates.values())):
        return None
    scope = operands[0].scope
    order = list(dict.fromkeys(position for operand in operands for position in operand.used()))
    can_be_listed = scope.volume(order) <= limits.LISTED_CASES
    room = math.inf if can_be_listed else _FEW_CELLS + _CELLS_PER_PRODUCT * len(terms)

    level, transitions = _Level(terms, list(own.gates.values()), order, len(operands), start), []
    for position in order:
        room -= level.cells() * scope.sizes[position]
        if room < 0:
            return None
        transitions.append(level.read(position, scope.sizes[position], step))
    axis = None
    for position, codes in zip(order, transitions, strict=True):
        builder.spend(codes.size)
        inputs, codes = ((position,), codes[0]) if axis is None else ((axis, position), codes)
        axis = builder.gate(inputs, codes, int(codes.max()) + 1) if codes.any() else None
    return Signal(axis, np.fromiter(level.states, object))


def as_products(
    builder: GateBuilder, terms: Form
) -> Iterator[tuple[Coefficient, Sequence[_Factor]]]:
    """Yield each term as a coefficient and factors on single axes, which may be new gates."""
    if isinstance(terms, FlatSum):
        yield from terms.terms()
        return
    for term in as_nested(terms).split():
        [(value, network)] = term.terms
        if network.free:  # no gate can sum a variable out, so the term is written flat
            yield from as_factored(term, limits.NESTED_TERMS).terms()
            continue
        factors = []
        for axis, weights in map(builder.signal, builder.include(network)):
            if axis is None:
                value *= weights.item()
            else:
                factors.append((axis, tuple(weights.tolist())))
        yield value, factors


def _are_independent(products: Sequence[_Product], gates: Sequence[Gate]) -> bool:
    """Return whether no axis is read twice, and each gate takes all its states.

    An operand's terms in one and the same axis count as one reader, since they make one signal.
    """
    readers = Counter(axis for gate in gates for axis in gate.inputs)
    lone = {(operand, factors[0][0]) for operand, factors in products if len(factors) == 1}
    readers.update(axis for _, axis in lone)
    readers.update(axis for _, factors in products if len(factors) > 1 for axis, _ in factors)
    takes_all = (np.bincount(gate.codes.ravel(), minlength=gate.size).all() for gate in gates)
    return max(readers.values(), default=0) < 2 and all(takes_all)


class _Level:
    """The nodes of the diagram after some variables, as columns with a row for each node.

    The *time* of a variable is its place in the order. That of a gate is the time of its last
    input, and that of a product is the time of its first factor. Coefficients are whole numbers
    over one denominator for each operand.
    """

    def __init__(
        self,
        terms: Sequence[tuple[_Product, Coefficient]],
        gates: Sequence[Gate],
        order: Sequence[int],
        n_operands: int,
        start: Hashable,
    ) -> None:
        self.states: list[Any] = [start]
        """For each node, the machine's state after the operands that are complete."""
        self._coefficients: dict[_Product, Array] = {}
        """For each node, what the variables so far add to the coefficient of each product."""
        self._codes: dict[int, Integers] = {}
        """For each node, the state of each axis that a later gate reads."""

        self._times = {position: time for time, position in enumerate(order)}
        self._due_gates: dict[int, list[Gate]] = defaultdict(list)
        self._last_use: dict[int, int] = {}
        for gate in gates:
            time = self._times[gate.output] = max(self._times[axis] for axis in gate.inputs)
            self._due_gates[time].append(gate)
            for axis in gate.inputs:
                self._last_use[axis] = max(time, self._last_use.get(axis, 0))

        self._n_complete, self._ends = 0, [0] * n_operands
        self._denominators = [1] * n_operands
        whole = [self._in_whole_numbers(product, value) for product, value in terms]
        self._written: dict[_Product, int] = Counter()
        """The coefficient that each product has in the operands themselves."""
        self._due_products: dict[int, dict[_Product, None]] = defaultdict(dict)
        for product, value in whole:
            self._written[product] += int(value * self._denominators[product.operand])
            self._schedule(product)

    def _in_whole_numbers(self, product: _Product, value: Coefficient) -> tuple[_Product, Fraction]:
        """Return a term with whole weights in order of time, and note its denominator and end."""
        operand, factors = product.operand, []
        for axis, weights in sorted(product.factors, key=lambda f: (self._times[f[0]], f[0])):
            numerators, denominator = common_denominator(weights)
            factors.append((axis, tuple(numerators)))
            value = value if denominator == 1 else Fraction(value, denominator)
            self._ends[operand] = max(self._ends[operand], self._times[axis])
        self._denominators[operand] = math.lcm(self._denominators[operand], value.denominator)
        return _Product(operand, tuple(factors)), value

    def _schedule(self, product: _Product) -> None:
        if product.factors:
            self._due_products[self._times[product.factors[0][0]]][product] = None

    def _take(self, product: _Product) -> Any:
        """Remove a product, and return its coefficient: a column, or one number for all nodes."""
        return self._coefficients.pop(product, 0) + self._written.pop(product, 0)

    def cells(self) -> int:
        return len(self.states) * (1 + len(self._coefficients) + len(self._codes))

    def read(self, position: int, size: int, step: Step) -> Integers:
        """Move past the next variable. Return (nodes, size): the new node for each old one."""
        time, count = self._times[position], len(self.states)
        self._coefficients = {p: column.repeat(size) for p, column in self._coefficients.items()}
        codes = {axis: column.repeat(size) for axis, column in self._codes.items()}
        codes[position] = np.tile(np.arange(size), count)
        for gate in self._due_gates.pop(time, ()):
            codes[gate.output] = gate.codes[tuple(codes[axis] for axis in gate.inputs)]

        for product in self._due_products.pop(time, ()):
            column, factors = self._take(product), product.factors
            while factors and self._times[factors[0][0]] == time:
                (axis, weights), factors = factors[0], factors[1:]
                column = column * np.array(weights, object)[codes[axis]]
            rest = _Product(product.operand, factors)
            self._coefficients[rest] = self._coefficients.get(rest, 0) + column
            self._schedule(rest)

        states = [state for state in self.states for _ in range(size)]
        while self._n_complete < len(self._ends) and self._ends[self._n_complete] <= time:
            states = self._next_states(states, step)
        codes = {axis: c for axis, c in codes.items() if self._last_use.get(axis, 0) > time}
        columns = (column.tolist() for column in (*self._coefficients.values(), *codes.values()))
        nodes, _ = numbered(zip(states, *columns, strict=True))
        _, rows = np.unique(nodes, return_index=True)
        self.states = [states[row] for row in rows.tolist()]
        self._coefficients = {p: column[rows] for p, column in self._coefficients.items()}
        self._codes = {axis: column[rows] for axis, column in codes.items()}
        return nodes.reshape(count, size)

    def _next_states(self, states: list[Any], step: Step) -> list[Any]:
        """Let the machine read the next operand, of which only the constant term is left."""
        operand, self._n_complete = self._n_complete, self._n_complete + 1
        numerators = np.zeros(len(states), object) + self._take(_Product(operand, ()))
        places, values = numbered(numerators.tolist())
        if (denominator := self._denominators[operand]) > 1:
            values = np.array([divide(value, denominator) for value in values], object)
        cases, distinct = numbered(zip(states, places.tolist(), strict=True))
        codes, results = numbered(step(state, operand, values[place]) for state, place in distinct)
        return list(results[codes[cases]])
