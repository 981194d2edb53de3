"""Deferred gates and products, so that a loop of `&`, `|`, `^` or `*` takes linear time.

An operator does not copy its operands' factors. It makes a `Node` that points at them, and returns
a `Deferred` polynomial. The factors are put together once, when something first looks at the
result. Each node is visited once then, so parts that a formula shares stay shared. The nodes also
tell how the event is printed.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mlrpoly.algebra import arithmetic
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import events, values
from mlrpoly.algebra.nested.lifting import FlatConditional, as_nested
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.networks.gates import GateBuilder, Signal, constant

PRODUCT = "*"
_FOLDED = {"all_of": (np.bitwise_and, 1), "any_of": (np.bitwise_or, 0), "xor": (np.bitwise_xor, 0)}
CONNECTIVES = {*_FOLDED, "~", "at_least"}
SCALED = "scaled"
ARITHMETIC = {"+", "-", SCALED}
_MOST_WRITTEN = 64  # Each such operation keeps its operands alive, so a longer sum forgets them.
NUMERIC_HEADS = {*ARITHMETIC, PRODUCT, "maximum", "minimum", "abs", "%", "//"}
"""The operations whose results need not be events."""


class Node:
    """An operation and its operands, or a leaf. It is equal only to itself."""

    __slots__ = ("count", "head", "names", "operands", "terms")

    def __init__(
        self, head: str, operands: Sequence[Node] = (), terms: Form | None = None, count: int = 0
    ) -> None:
        """Make a node, and refuse operands in which one name stands for two variables.

        `head` is a connective, `PRODUCT`, a relation such as "<=", a function such as "same", or ""
        for a leaf. `terms` is the node's value. A connective has it only if it was small enough to
        work out in a flat form. A product and "all_different" never do. `count` is the k of
        "at_least", or for `ARITHMETIC` the number of such operations within it.
        """
        self.head, self.operands, self.terms, self.count = head, tuple(operands), terms, count
        self.names = None if terms is not None else _Names.of(self)

    @property
    def is_flat_or_leaf(self) -> bool:
        """Whether the node is best shown by its own terms, and not by its operands."""
        return not self.head or not (self.terms is None or isinstance(self.terms, Nested))

    def walk(self, expands: Callable[[Node], bool]) -> Iterator[Node]:
        """Yield each node once, after its operands.

        Those are visited only where `expands` holds.
        """
        seen, stack = {self}, [(self, iter(self.operands if expands(self) else ()))]
        while stack:
            operand = next((other for other in stack[-1][1] if other not in seen), None)
            if operand is None:
                yield stack.pop()[0]
            else:
                seen.add(operand)
                stack.append((operand, iter(operand.operands if expands(operand) else ())))

    def scope(self) -> Scope:
        """Return the variables in the order of first mention."""
        known = (node.terms for node in self.walk(lambda node: node.terms is None))
        scopes = {id(terms.scope): terms.scope for terms in known if terms is not None}
        return Scope(variable for scope in scopes.values() for variable in scope)


def leaf(terms: Form) -> Node:
    return Node("", (), terms)


class _Names:
    """The variables below some nodes, by name, so that a clash is found when a node is made.

    Listing them afresh for each node would take quadratic time. So nodes share one dict, into which
    the smaller dicts are merged, as in union-find. It may hold more than one node's own variables,
    so a clash in it is only a suspicion, which the node's true scope then settles.
    """

    _lock = threading.Lock()

    def __init__(self, variables: Iterable[Variable] = ()) -> None:
        self.variables = {variable.name: variable for variable in variables}
        self.merged_into: _Names | None = None

    def _root(self) -> _Names:
        return self if self.merged_into is None else self.merged_into._root()

    def _add(self, variables: Iterable[Variable]) -> bool:
        """Add variables, and return whether none of them clashed."""
        known = self.variables.setdefault
        return all((other := known(v.name, v)) is v or other == v for v in variables)

    @classmethod
    def of(cls, node: Node) -> _Names:
        """Return the names for a new node, from those of its operands."""
        with cls._lock:
            roots = {operand.names._root() for operand in node.operands if operand.names}
            largest = max(roots, key=lambda names: len(names.variables), default=None) or cls()
            scopes = (operand.terms.scope for operand in node.operands if operand.terms is not None)
            others = [names for names in roots if names is not largest]
            merged = (variable for names in others for variable in names.variables.values())
            if all(map(largest._add, scopes)) and largest._add(merged):
                for names in others:
                    names.merged_into, names.variables = largest, {}
                return largest
        return cls(node.scope())


class Deferred(Nested):
    """Nested terms that are built from their node when `scope` or `terms` is first read."""

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    def __getattr__(self, name: str) -> Any:
        # Python calls this only for a slot that is still empty.
        if name == "scope":
            known = self.node.terms
            self.scope = self.node.scope() if known is None else known.scope
        elif name == "terms":
            build = _product if self.node.head == PRODUCT else _event
            self.terms = build(self.node, self.scope).terms
        return object.__getattribute__(self, name)

    @property
    def is_built(self) -> bool:
        try:
            object.__getattribute__(self, "terms")
        except AttributeError:
            return False
        return True


def node_of(terms: Form) -> Node:
    """Return the formula of an event that has one, and otherwise a leaf."""
    return terms.node if isinstance(terms, Deferred) and terms.node.head != PRODUCT else leaf(terms)


def _event(root: Node, scope: Scope) -> Nested:
    """Build the gates of a formula, from its leaves up."""
    if root.head not in CONNECTIVES and isinstance(root.terms, Nested):
        return root.terms
    nodes = list(root.walk(lambda node: node.head in CONNECTIVES))
    constraints = {node: node.scope().positions for node in nodes if node.head == "all_different"}
    uses = Counter(name for names in constraints.values() for name in names)
    truths: dict[Node, Signal] = {}
    with events.limited_builder() as builder:
        for node in nodes:
            if node.head in CONNECTIVES:
                truths[node] = _connective(builder, node, [truths[part] for part in node.operands])
            elif node in constraints:
                signals = [
                    values.compared_signal(builder, _operand(o), scope) for o in node.operands
                ]
                is_alone = all(uses[name] == 1 for name in constraints[node])
                truths[node] = values.all_differ(builder, signals, is_alone=is_alone)
            else:
                assert node.terms is not None
                truths[node] = events.truth_of(builder, node.terms.moved(scope))
        return events.event_of(builder, scope, truths[root])


def _operand(node: Node) -> values.Operand:
    """Return what an operand of "all_different" stands for."""
    assert node.terms is not None
    return node.terms.scope.variables[0] if node.head == "variable" else node.terms


def _connective(builder: GateBuilder, node: Node, truths: list[Signal]) -> Signal:
    if node.head == "~":
        return Signal(truths[0].axis, 1 - truths[0].values)
    if node.head == "at_least":
        return events.sum_test(builder, truths, lambda n: n >= node.count, node.count, node.count)
    operation, unit = _FOLDED[node.head]
    return builder.fold(operation, truths or [constant(unit)])


def product(left: Form, right: Form) -> Form:
    """Multiply two polynomials. If either is nested, that is deferred."""
    if not isinstance(left, Nested) and not isinstance(right, Nested):
        return arithmetic.multiply(left, right)
    for terms, other in ((left, right), (right, left)):
        is_waiting = isinstance(terms, Deferred) and not terms.is_built
        if not is_waiting and not isinstance(other, Nested) and not other.scope:
            made = arithmetic.multiply(left, right)  # a number only scales, which keeps the plans
            return _written(SCALED, other, terms, made) if _has_formula(terms) else made
    return Deferred(Node(PRODUCT, [_factor(left), _factor(right)], count=_length(left, right)))


def scaled(terms: Form, number: Coefficient) -> Form:
    """Do as `product` does with a constant."""
    if isinstance(terms, Deferred) and not terms.is_built:
        return product(terms, arithmetic.constant(number))
    made = terms.scale(number)
    return (
        _written(SCALED, arithmetic.constant(number), terms, made) if _has_formula(terms) else made
    )


def negated(terms: Form) -> Form:
    made = terms.negate()
    return _written(SCALED, arithmetic.constant(-1), terms, made) if _has_formula(terms) else made


def added(left: Form, right: Form, sign: int) -> Form:
    """Return `left + sign*right`, which prints as that sum if either side prints as a formula."""
    made = arithmetic.add(left, right) if sign > 0 else arithmetic.subtract(left, right)
    if _has_formula(left) or _has_formula(right):
        return _written("+" if sign > 0 else "-", left, right, made)
    return made


def _has_formula(terms: Form) -> bool:
    return isinstance(terms, Deferred) and bool(shown_node(terms).head)


def shown_node(terms: Form) -> Node:
    """Do as `node_of`, but also keep a short product in which some factor has a formula."""
    if isinstance(terms, Deferred) and terms.node.head == PRODUCT and terms.node.count:
        return terms.node
    return node_of(terms)


def _length(*operands: Form) -> int:
    """Return the `count` of an operation on these, or 0 if it is not to be shown as a formula."""
    nodes = [shown_node(terms) for terms in operands]
    pairs = zip(operands, nodes, strict=True)
    if any(isinstance(terms, Nested | FlatConditional) and not node.head for terms, node in pairs):
        return 0  # Tables are best shown as a whole.
    count = 1 + sum(node.count for node in nodes if node.head in (*ARITHMETIC, PRODUCT))
    return count if count <= _MOST_WRITTEN and any(node.head for node in nodes) else 0


def _written(head: str, left: Form, right: Form, made: Form) -> Form:
    """Return nested terms that print as the operation that made them."""
    if not (count := _length(left, right)) or not made.used():
        return made
    return Deferred(Node(head, [shown_node(left), shown_node(right)], made, count))


def _factor(terms: Form) -> Node:
    return terms.node if isinstance(terms, Deferred) and not terms.is_built else leaf(terms)


def _product(root: Node, scope: Scope) -> Nested:
    """Multiply all the factors below a chain of products at once."""
    nodes = list(root.walk(lambda node: node.head == PRODUCT))
    # A node that several products share is a factor once for each way down to it.
    uses = dict.fromkeys(nodes, 0) | {root: 1}
    for node in reversed(nodes):
        for operand in node.operands if node.head == PRODUCT else ():
            uses[operand] += uses[node]
    factors = []
    for node in (node for node in nodes if node.head != PRODUCT):
        terms = _event(node, node.scope()) if node.terms is None else node.terms
        factors.append(terms if uses[node] == 1 else arithmetic.power(as_nested(terms), uses[node]))
    return arithmetic.nested_product(factors, scope)
