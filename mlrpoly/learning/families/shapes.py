"""Choosing the shapes of hidden trees by the algorithm of Chow and Liu.

The columns are linked by the spanning tree of the greatest mutual information. Each column, or
small group of columns, then gets a hidden node, and the nodes are linked as their columns are.
Random noise on the information makes the trees of an average differ.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.sparse import csgraph

from mlrpoly.base.arrays import MISSING, Array, Floats, Integers
from mlrpoly.learning.models.tree import Shape
from mlrpoly.learning.shared.pair_counts import pair_counts, pooled_places
from mlrpoly.learning.shared.sample import Sample

# These constants were tuned on rows held out of the training rows of benchmarks/accuracy.py.

# The log of each mutual information gets normal noise with this standard deviation.
_NOISE = 0.12
# Past this many literals in all, or states in a column, a column's rare states count as one.
_MOST_COMPARED_LITERALS = 3000
_MOST_COMPARED_STATES = 32
# This many columns of the most states are also compared with each other in all their states.
_MOST_UNPOOLED = 12


def mutual_information(sample: Sample) -> Floats:
    """Return the (columns, columns) mutual information, each pair on the rows that show both.

    What independent columns would show by chance is subtracted (the Miller-Madow correction), but
    at least a tenth of each value is kept, so that weak links still have an order.
    """
    most = min(_MOST_COMPARED_STATES, max(2, _MOST_COMPARED_LITERALS // len(sample.sizes)))
    sizes = np.minimum(sample.sizes, most)
    starts = sizes.cumsum() - sizes
    joint = (pair_counts(pooled_places(sample, sizes), sample) / sample.total).astype(np.float32)
    margins = np.add.reduceat(joint, starts, axis=1).astype(float)  # (literals, columns)

    def x_log_x(values: Array) -> Floats:
        return np.asarray(values * np.log(np.maximum(values, 1e-30)))

    both = np.add.reduceat(np.add.reduceat(x_log_x(joint), starts, 1, float), starts)
    each = np.add.reduceat(x_log_x(margins), starts)
    information = both - each - each.T + x_log_x(np.add.reduceat(margins, starts))
    freedom = np.add.reduceat((margins > 0).astype(float), starts) - 1
    chance = freedom * freedom.T / (2 * sample.total / sample.unit)
    information = np.maximum(information - chance, information / 10)
    # Pooling hides most of what two columns of many states share, such as a town and its code.
    pooled = np.argsort(-sample.sizes, kind="stable")[
        : min(_MOST_UNPOOLED, (sample.sizes > most).sum())
    ]
    for first, second in combinations(pooled.tolist(), 2):
        shared = max(information[first, second], _unpooled_information(sample, first, second))
        information[first, second] = information[second, first] = shared
    return np.asarray(information)


def _unpooled_information(sample: Sample, first: int, second: int) -> float:
    """Return a lower bound on the mutual information of two columns, from all their states.

    It is the leave-one-out gain in predicting the second column from the first, so that states with
    few rows add nothing by chance.
    """
    codes = sample.codes[:, [first, second]].astype(np.int64)
    shown = (codes != MISSING).all(axis=1)
    left, right = codes[shown].T
    rows = sample.weights[shown] / sample.unit

    def others(cases: Integers) -> Floats:
        groups = np.unique(cases, return_inverse=True)[1]
        return np.asarray(np.maximum(np.bincount(groups, rows)[groups] - 1, 0))

    prior = (others(right) + 1) / max(rows.sum(), 1)
    given = (others(left * sample.sizes[second] + right) + prior) / (others(left) + 1)
    return float(rows @ np.log(given / prior)) * sample.unit / sample.total


class Shapes:
    """A source of random tree shapes for one sample, whose mutual information is computed once."""

    def __init__(self, sample: Sample) -> None:
        self._information = mutual_information(sample)
        self.most_information = float(np.triu(self._information, 1).max())
        self._literals = len(sample.owners)
        self._nodes: dict[int, int] = {}

    def n_nodes(self, group_size: int) -> int:
        """Return the most nodes that `draw` gives, which is a few more than a tree usually has."""
        if group_size not in self._nodes:
            tree = _spanning_tree(self._information)
            usual = len(_grouped(*tree, group_size, len(self._information)).parents)
            self._nodes[group_size] = usual + usual // 8
        return self._nodes[group_size]

    def size(self, n_states: int, group_size: int) -> int:
        """Return an upper bound on the size of a drawn tree's nested term."""
        return n_states * self._literals + (self.n_nodes(group_size) - 1) * n_states**2

    def draw(self, group_size: int, rng: np.random.Generator) -> Shape:
        """Return a random shape, whose nodes below the root emit `group_size` columns or more."""
        noise = np.exp(_NOISE * rng.normal(size=self._information.shape))
        tree = _spanning_tree(self._information * noise)
        return _grouped(*tree, group_size, self.n_nodes(group_size))


def _spanning_tree(information: Floats) -> tuple[Integers, Integers]:
    """Return the maximum spanning tree: the columns with parents first, and each one's parent."""
    tree = csgraph.minimum_spanning_tree(np.triu(-1 - information, 1))
    degrees = np.bincount(np.concatenate(tree.nonzero()), minlength=len(information))
    order, above = csgraph.breadth_first_order(tree, degrees.argmax(), directed=False)
    return order, above


def _grouped(order: Integers, above: Integers, group_size: int, most: int) -> Shape:
    """Turn a spanning tree of the columns into a tree of at most `most` hidden nodes.

    `order` lists the columns with parents first, and `above` gives each one's parent. A column gets
    its own node unless it joins its parent's. A leaf always joins, since its own node would add
    cost and no power. So does a group of fewer than `group_size` columns. If too many nodes remain,
    the smallest groups join their parents too.
    """
    held = np.ones(len(order), int)
    joins = np.isin(np.arange(len(order)), above, invert=True)
    for column in order[:0:-1]:
        joins[column] |= held[column] < group_size
        if joins[column]:
            held[above[column]] += held[column]
    kept = order[1:][~joins[order[1:]]]
    joins[kept[np.argsort(-held[kept], kind="stable")[most - 1 :]]] = True
    parents = [-1]
    emitters = np.zeros(len(order), np.intp)
    for column in order[1:]:
        node_above = emitters[above[column]]
        if joins[column]:
            emitters[column] = node_above
        else:
            emitters[column] = len(parents)
            parents.append(node_above)
    return Shape(np.array(parents, np.intp), emitters)
