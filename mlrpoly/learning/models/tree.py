"""The parameters of a hidden tree, and their conversion to and from a nested term.

EM works on `Tree`, which holds arrays. A mixture of products is a tree of one node, whose states
are the terms. A nested term holds the same numbers as a network of small tables. There column i is
the axis i, and hidden node n is the negative axis ~n.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.networks.network import Network, Term, build
from mlrpoly.networks.tables import Table

FLOOR = 1e-25
"""The least probability that EM keeps. In float32, much smaller ones are slow and then lost."""


class Shape(NamedTuple):
    """A tree of hidden variables, each of which emits some columns. Parents come first."""

    parents: Integers
    """(nodes,): the parent of each node. The root is node 0, and its entry is -1."""
    emitters: Integers
    """(columns,): the node that emits each column."""


class Tree(NamedTuple):
    """A shape with its probabilities. All the nodes have the same number of states."""

    shape: Shape
    transitions: Floats
    """(nodes, parent's states, states): P(state | the parent's state).

    The root has no parent, and its distribution is `transitions[0, 0]`. A mixture has only
    that row, so its shape is (1, 1, terms).
    """
    table: Floats
    """(literals, states): P(literal | the state of its column's node)."""
    temperature: float = 1.0
    """A mixture's E-step shares a row by the terms' probabilities to the power 1/temperature."""

    @property
    def is_mixture(self) -> bool:
        return self.transitions.shape[:2] == (1, 1)

    @property
    def masses(self) -> Floats:
        """The probability of each state of the root, which in a mixture is a term."""
        return np.asarray(self.transitions[0, 0])

    def with_terms(self, masses: Floats, table: Floats) -> Tree:
        """Return a mixture on the same columns, with other terms."""
        return self._replace(transitions=masses[None, None], table=table)


Member: TypeAlias = tuple[float, Tree]
"""One model in a weighted average, after its weight."""


def one_node(scope: Scope, masses: Floats, table: Floats) -> Tree:
    """Return the mixture with these (terms,) masses and (literals, terms) probabilities."""
    return Tree(Shape(np.array([-1]), np.zeros(len(scope), np.intp)), masses[None, None], table)


def is_hidden_tree(network: Network) -> bool:
    """Tell whether the hidden axes form a tree as in `as_term`, with each column on one node."""
    pairs = [table.axes for table in network.tables if len(table.axes) > 1]
    if any(len(axes) > 2 or axes[0] >= 0 for axes in pairs):
        return False
    # A table's axes are sorted, so a child comes before its parent, and there can be no cycle.
    children = sorted(~axes[0] for axes in pairs if axes[1] < 0)
    columns = [axes[1] for axes in pairs if axes[1] >= 0]
    sizes = {size for axis, size in network.sizes.items() if axis < 0}
    is_tree = children == list(range(1, network.n_hidden))
    return is_tree and len(columns) == len(set(columns)) and len(sizes) <= 1


def of_term(scope: Scope, network: Network) -> Tree:
    """Return the tree of a nested term for which `is_hidden_tree` holds. This undoes `as_term`.

    A term may lack the tables of a single hidden state or a single literal, so missing tables are
    taken as uniform. Tables that are not conditional distributions are scaled to be. The tree is
    then only near the term, which is enough for a start of EM.
    """
    n_nodes = max(1, network.n_hidden)
    n_states = network.sizes.get(~0, 1)
    shape = Shape(np.full(n_nodes, -1), np.zeros(len(scope), np.intp))
    transitions = np.ones((n_nodes, n_states if n_nodes > 1 else 1, n_states))
    table = np.ones((scope.offsets[-1], n_states))
    for axes, cells in network.tables:
        values = np.maximum(cells.astype(float), FLOOR)
        if axes[-1] >= 0:
            if axes[0] < 0:
                shape.emitters[axes[-1]] = ~axes[0]
            table[scope.literals(axes[-1])] *= values.T.reshape(scope.sizes[axes[-1]], -1)
        elif len(axes) == 2:
            shape.parents[~axes[0]] = ~axes[1]
            transitions[~axes[0]] = values.T
        elif axes == (~0,):
            transitions[0] = values
    transitions /= transitions.sum(axis=2, keepdims=True)
    table /= np.add.reduceat(table, scope.offsets[:-1]).repeat(scope.sizes, axis=0)
    return Tree(shape, transitions, table)


def as_term(scope: Scope, weight: float, tree: Tree) -> Term:
    """Return the tree as a nested term, which sums the columns and then the nodes, leaves first."""
    parents, emitters = (part.tolist() for part in tree.shape)
    tables = [Table((~0,), tree.transitions[0, 0])]
    for node, parent in enumerate(parents[1:], 1):
        tables.append(Table((~node, ~parent), tree.transitions[node].T.copy()))
    for position, (low, high) in enumerate(pairwise(scope.offsets)):
        tables.append(Table((~emitters[position], position), tree.table[low:high].T.copy()))
    return build(weight, tables, order=[*range(len(scope)), *range(-len(parents), 0)])


def as_nested(scope: Scope, members: Sequence[Member]) -> Nested:
    return Nested.collect(scope, (as_term(scope, weight, tree) for weight, tree in members))
