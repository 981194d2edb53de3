"""Writes a nonnegative function as nonnegative terms, by way of its decision diagram.

The diagram is reduced and ordered, so the result depends on the function alone. At each node, what
all the states of its variable share is written once, and then the rest for each state. States
with the same rest stay together, so a term is a *box*: a set of states for each of some variables.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import Coefficient, exact, is_symbolic, plus, times
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import LimitError
from mlrpoly.networks.semiring import Semiring

Operation: TypeAlias = Callable[[Coefficient, Coefficient], Coefficient]

_Box: TypeAlias = tuple[tuple[int, tuple[int, ...]], ...]
"""Some positions, each with the codes that it may have."""

_MOST_VARIABLES = 200  # which keeps the recursion below Python's limit
_ZERO, _ONE = 0, 1  # the numbers of these two nodes


def nonnegative_boxes(terms: Form, steps: float, deadline: Deadline) -> Products:
    """Return the same function as a sum of boxes, whose weights are nonnegative if it is.

    It raises a `LimitError` after that many steps.
    """
    sizes, boxes = terms.scope.sizes, _Diagram(terms.scope, steps, deadline).boxes(terms)
    keys = (
        tuple((p, tuple(int(code in codes) for code in range(sizes[p]))) for p, codes in box)
        for box in boxes
    )
    return Products.collect(terms.scope, zip(keys, boxes.values(), strict=True))


def nonnegative_monomials(terms: Form, steps: float, deadline: Deadline) -> Monomials:
    """Do as `nonnegative_boxes`, and write each box as monomials."""
    diagram, offsets = _Diagram(terms.scope, steps, deadline), terms.scope.offsets
    monomials: dict[Monomial, Coefficient] = {}
    for box, value in diagram.boxes(terms).items():
        choices = [[offsets[position] + code for code in codes] for position, codes in box]
        diagram.spend(math.prod(map(len, choices)) // 4)
        monomials |= dict.fromkeys(itertools.product(*choices), value)
    return Monomials.of(terms.scope, monomials)


def _shared(left: Coefficient, right: Coefficient) -> Coefficient:
    """Return the lesser of two numbers. Formulas share nothing unless they are equal."""
    if is_symbolic(left) or is_symbolic(right):
        return left if left == right else 0
    return min(left, right)


def _minus(left: Coefficient, right: Coefficient) -> Coefficient:
    return plus(left, -right)


class _Diagram(Semiring[int]):
    """A node is the number of a position and its children, or of the scope's length and a value."""

    def __init__(self, scope: Scope, steps: float, deadline: Deadline) -> None:
        self._scope, self._steps, self._deadline = scope, steps, deadline
        self._nodes: list[tuple[int, Coefficient]] = [(len(scope), 0), (len(scope), 1)]
        self._numbers = {node: number for number, node in enumerate(self._nodes)}
        self._results: dict[tuple[Operation, int, int], int] = {}
        self._covers: dict[int, dict[_Box, Coefficient]] = {_ZERO: {}}

    def spend(self, steps: int) -> None:
        self._deadline.check()
        self._steps -= steps
        if self._steps < 0:
            raise LimitError("The decision diagram is too large.")

    def _numbered(self, node: tuple[int, Coefficient]) -> int:
        if (number := self._numbers.setdefault(node, len(self._nodes))) == len(self._nodes):
            self._nodes.append(node)
        return number

    def _branch(self, position: int, children: tuple[int, ...]) -> int:
        return children[0] if len(set(children)) == 1 else self._numbered((position, children))

    def number(self, value: Coefficient) -> int:
        return self._numbered((len(self._scope), simplified(exact(value))))

    def indicator(self, position: int, code: int) -> int:
        states = range(self._scope.sizes[position])
        return self._branch(position, tuple(_ONE if k == code else _ZERO for k in states))

    def product(self, values: Iterable[int]) -> int:
        return self._joined(times, [_ONE, *values])

    def sum(self, values: Iterable[int]) -> int:
        return self._joined(plus, [_ZERO, *values])

    def _joined(self, operation: Operation, nodes: list[int]) -> int:
        """Combine nodes by halves, so that most of the work is on small diagrams."""
        if len(nodes) == 1:
            return nodes[0]
        halves = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
        return self._applied(operation, *(self._joined(operation, half) for half in halves))

    def _applied(self, operation: Operation, left: int, right: int) -> int:
        """Return the node of a pointwise operation."""
        if operation in (plus, times) and min(left, right) <= (operation is times):
            is_absorbed = operation is times and _ZERO in (left, right)
            return _ZERO if is_absorbed else max(left, right)
        if (key := (operation, left, right)) not in self._results:
            self.spend(1)
            (mine, own), (its, other) = self._nodes[left], self._nodes[right]
            if (position := min(mine, its)) == len(self._scope):
                self._results[key] = self.number(operation(own, other))
            else:
                size = self._scope.sizes[position]
                lefts = own if mine == position else [left] * size
                rights = other if its == position else [right] * size
                children = map(self._applied, [operation] * size, lefts, rights)
                self._results[key] = self._branch(position, tuple(children))
        return self._results[key]

    def boxes(self, terms: Form) -> dict[_Box, Coefficient]:
        """Return boxes with their weights, which add up to the terms."""
        if len(terms.used()) > _MOST_VARIABLES:
            raise LimitError("There are too many variables for a decision diagram.")
        return self._cover(terms.fold(self))

    def _cover(self, node: int) -> dict[_Box, Coefficient]:
        if node not in self._covers:
            position, children = self._nodes[node]
            if position == len(self._scope):
                return {(): children}
            shared = self._joined(_shared, list(children))
            found = dict(self._cover(shared))
            for child in dict.fromkeys(children):
                side = position, tuple(k for k, own in enumerate(children) if own == child)
                rest = self._cover(self._applied(_minus, child, shared))
                found |= {(side, *box): value for box, value in rest.items()}
            self.spend(len(found) // 4)
            self._covers[node] = found
        return self._covers[node]
