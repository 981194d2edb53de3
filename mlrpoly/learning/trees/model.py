"""The parameters of a hidden tree, and its form as a nested term."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlrpoly.algebra.nested.network import Term, build
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.scope import Scope
from mlrpoly.arrays import Floats, Integers

FLOOR = 1e-25
"""Added to beliefs in float32, where much smaller numbers are slow and then lost."""


class Shape(NamedTuple):
    """A tree of hidden variables, each of which emits some columns. Parents come first."""

    parents: Integers
    """(nodes,); -1 for node 0, the root."""
    emitters: Integers
    """(columns,): the node of each."""


class Tree(NamedTuple):
    shape: Shape
    transitions: Floats
    """(nodes, states, states): P(state | the parent's state). The root's is in its first row."""
    table: Floats
    """(literals, states): P(literal | the state of its column's node)."""


def of_classes(scope: Scope, masses: Floats, table: Floats) -> Tree:
    """A latent class model as a tree of one node, with only the row that a root uses."""
    return Tree(Shape(np.array([-1]), np.zeros(len(scope), np.intp)), masses[None, None], table)


def as_term(scope: Scope, weight: float, tree: Tree) -> Term:
    """Node n is the hidden axis ~n. Columns are eliminated first, and then children."""
    parents, emitters = (part.tolist() for part in tree.shape)
    tables = [Table((~0,), tree.transitions[0, 0])]
    for node, parent in enumerate(parents[1:], 1):
        tables.append(Table((~node, ~parent), tree.transitions[node].T.copy()))
    for position, (low, high) in enumerate(pairwise(scope.offsets)):
        tables.append(Table((~emitters[position], position), tree.table[low:high].T.copy()))
    return build(weight, tables, order=[*range(len(scope)), *range(-len(parents), 0)])
