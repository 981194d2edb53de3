"""The shapes of hidden trees: spanning trees of the greatest mutual information (Chow and Liu)."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csgraph

from mlrpoly.base.arrays import MISSING, Floats, Integers, blocks
from mlrpoly.learning.sample import Sample
from mlrpoly.learning.trees.model import Shape

# Checked on rows held out of the training rows of benchmarks/accuracy.py.
_NOISE = 0.12  # by which the information is scaled at random, so that trees differ
_MOST_LITERALS, _MOST_STATES = 3000, 32  # beyond these, a column's rare states count as one


def mutual_information(sample: Sample) -> Floats:
    """(columns, columns), each pair on the rows that show both, less what chance would give."""
    most = min(_MOST_STATES, max(2, _MOST_LITERALS // len(sample.sizes)))
    sizes = np.minimum(sample.sizes, most)
    starts = sizes.cumsum() - sizes
    order = np.lexsort((-sample.counts, sample.owners))
    ranks = np.argsort(order) - sample.offsets[sample.owners]
    places = np.append(starts[sample.owners] + np.minimum(ranks, most - 1), sizes.sum())
    roots = np.sqrt(sample.weights / sample.total)
    joint = np.zeros((sizes.sum(), sizes.sum()), np.float32)
    for rows in blocks(len(sample), len(joint), 2**22):
        codes = sample.codes[rows]
        shown = np.zeros((len(codes), len(joint) + 1), np.float32)
        literals = np.where(codes == MISSING, -1, codes + sample.offsets[:-1])
        np.put_along_axis(shown, places[literals], roots[rows, None], axis=1)
        joint += (shown.T @ shown)[:-1, :-1]
    margins = np.add.reduceat(joint, starts, axis=1).astype(float)  # (literals, columns)

    def x_log_x(values: Floats) -> Floats:
        return np.asarray(values * np.log(np.maximum(values, 1e-30)))

    both = np.add.reduceat(np.add.reduceat(x_log_x(joint), starts, 1, float), starts)
    each = np.add.reduceat(x_log_x(margins), starts)
    information = both - each - each.T + x_log_x(np.add.reduceat(margins, starts))
    freedom = np.add.reduceat((margins > 0).astype(float), starts) - 1
    chance = freedom * freedom.T / (2 * sample.total / sample.unit)
    return np.asarray(np.maximum(information - chance, information / 10))


class Shapes:
    """The trees of one sample."""

    def __init__(self, sample: Sample) -> None:
        self._information, self._literals = mutual_information(sample), len(sample.owners)
        self._nodes: dict[int, int] = {}

    def n_nodes(self, group_size: int) -> int:
        """The most that `draw` gives: a few more than a tree usually has."""
        if group_size not in self._nodes:
            tree = _spanning_tree(self._information)
            usual = len(_grouped(*tree, group_size, len(self._information)).parents)
            self._nodes[group_size] = usual + usual // 8
        return self._nodes[group_size]

    def size(self, n_states: int, group_size: int) -> int:
        """At least the size of a tree's nested term."""
        return n_states * self._literals + (self.n_nodes(group_size) - 1) * n_states**2

    def draw(self, group_size: int, rng: np.random.Generator) -> Shape:
        noise = np.exp(_NOISE * rng.normal(size=self._information.shape))
        tree = _spanning_tree(self._information * noise)
        return _grouped(*tree, group_size, self.n_nodes(group_size))


def _spanning_tree(information: Floats) -> tuple[Integers, Integers]:
    """The columns with parents first, and the parent of each."""
    tree = csgraph.minimum_spanning_tree(np.triu(-1 - information, 1))
    degrees = np.bincount(np.concatenate(tree.nonzero()), minlength=len(information))
    order, above = csgraph.breadth_first_order(tree, degrees.argmax(), directed=False)
    return order, above


def _grouped(order: Integers, above: Integers, group_size: int, most: int) -> Shape:
    """One node for each column, except that leaves, and groups below this size, join the parent.

    A leaf's own hidden variable would add cost and no power. Beyond `most` nodes, the smallest
    groups join their parents too.
    """
    held, joins = np.ones(len(order), int), np.isin(np.arange(len(order)), above, invert=True)
    for column in order[:0:-1]:
        joins[column] |= held[column] < group_size
        held[above[column]] += held[column] * joins[column]
    kept = order[1:][~joins[order[1:]]]
    joins[kept[np.argsort(-held[kept], kind="stable")[most - 1 :]]] = True
    parents, emitters = [-1], np.zeros(len(order), np.intp)
    for column in order[1:]:
        emitters[column] = emitters[above[column]] if joins[column] else len(parents)
        parents += [] if joins[column] else [emitters[above[column]]]
    return Shape(np.array(parents, np.intp), emitters)
