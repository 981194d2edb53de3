"""The rule against memorising, applied to the counts behind the last M-step of a hidden tree."""

from __future__ import annotations

import numpy as np

from mlrpoly.learning.models.tree import Tree
from mlrpoly.learning.models.whole import LaidOut
from mlrpoly.learning.shared.em import Counts
from mlrpoly.learning.shared.sample import Sample


def without_light_states(model: Tree, counts: Counts, sample: Sample) -> Counts:
    """Return counts in which no hidden state shows rows of less than `sample.least_weight`.

    Such a state keeps its mass, but emits, and leads to its children's states, as its node does on
    average. So it tells nothing of its own few rows.
    """
    masses = counts.masses.sum(axis=1)  # (nodes, states)
    is_light = masses < sample.least_weight
    if (people := sample.people) and people.least_weight:
        # One respondent may weigh as much as many, so each state's effective sample size counts.
        squares = LaidOut(sample.reweighted(sample.weights**2 / people.weights)).counts(model)
        is_light |= masses**2 < people.least_weight * squares.masses.sum(axis=1)
    if not is_light.any():
        return counts
    shares = masses / masses.sum(axis=1, keepdims=True)
    nodes, parents = model.shape.emitters[sample.owners], model.shape.parents[1:]
    usual = counts.table.sum(axis=1, keepdims=True) * shares[nodes]
    pairs = counts.masses.copy()
    if len(parents):
        unlinked = shares[parents, :, None] * masses[1:, None]
        pairs[1:] = np.where(is_light[parents, :, None], unlinked, pairs[1:])
    return counts._replace(masses=pairs, table=np.where(is_light[nodes], usual, counts.table))
