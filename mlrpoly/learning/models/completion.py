"""Filling the gaps of rows with draws from a model, given the cells that each row shows.

Messages go up each tree once for each row. The hidden states and the cells are then drawn from the
root down (ancestral sampling), as many times as that row is wanted.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from mlrpoly.base.arrays import MISSING, Codes, Integers, blocks
from mlrpoly.base.logarithms import pick
from mlrpoly.circuits.mixture import one_hot_rows
from mlrpoly.learning.models.tree import FLOOR, Member, Tree
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.shared.sample import Sample


def completed(
    members: Sequence[Member], sample: Sample, copies: Integers, rng: np.random.Generator
) -> Sample:
    """Return `copies[i]` completions of row i, which share its weight."""
    rows = np.repeat(np.arange(len(sample)), copies)
    chosen = np.zeros(len(rows), np.intp)
    if len(members) > 1:
        passes = LaidOut(sample)
        logs = np.column_stack([np.log(w) + passes.log_likelihoods(tree) for w, tree in members])
        chosen = pick(softmax(logs, axis=1)[rows], rng.random(len(rows)))
    codes = sample.codes[rows]
    for number, (_, tree) in enumerate(members):
        own = np.flatnonzero(chosen == number)
        for part in blocks(len(own), tree.transitions[:, 0].size, 2**22):
            codes[own[part]] = _drawn(tree, sample, rows[own[part]], rng)
    return Sample(sample.scope, codes, (sample.weights / copies)[rows])


def _drawn(tree: Tree, sample: Sample, rows: Integers, rng: np.random.Generator) -> Codes:
    """Return a completion of each of these rows of the sample. They may repeat."""
    parents, emitters = tree.shape
    distinct, places = np.unique(rows, return_inverse=True)
    shown = one_hot_rows(sample.codes[distinct], sample.offsets).astype(np.float32).tocsc()
    logs = np.log(np.maximum(tree.table, FLOOR), dtype=np.float32)
    literals = (np.flatnonzero(emitters[sample.owners] == node) for node in range(len(parents)))
    # For each node, the (rows, states) log-probability of the cells below it, up to a constant.
    below = [shown[:, own] @ logs[own] for own in literals]
    for node in range(len(parents) - 1, -1, -1):
        below[node] = np.exp(np.maximum(below[node] - below[node].max(axis=1, keepdims=True), -60))
        if node:
            below[parents[node]] += np.log(below[node] @ tree.transitions[node].T + FLOOR)
    states = np.zeros((len(parents) + 1, len(rows)), np.intp)  # The root's parent is in state 0.
    for node, parent in enumerate(parents):
        chances = below[node][places] * tree.transitions[node, states[parent]]
        states[node] = pick(chances, rng.random(len(rows)))
    codes = sample.codes[rows]
    for position, node in enumerate(emitters):
        gaps = np.flatnonzero(codes[:, position] == MISSING)
        chances = tree.table[sample.scope.literals(position)].T[states[node, gaps]]
        codes[gaps, position] = pick(chances, rng.random(len(gaps)))
    return codes
