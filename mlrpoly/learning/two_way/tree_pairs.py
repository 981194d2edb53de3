"""All the two-way tables of a hidden tree at once, and their gradient.

A latent class model is a tree of one node, and there the tables are one matrix product,
W·diag(π)·Wᵀ. In a larger tree, two columns are independent given the lowest node that lies above
both. So each node contributes one such product, of the messages that reach it from below.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from mlrpoly.base.arrays import Array, Integers
from mlrpoly.learning.models.tree import Shape


class TreePairs:
    """The passes for one shape. `owners` gives the column of each row of the emission tables.

    Inside, the rows are in depth-first order, so that those below a node form one slice. A node's
    own rows come first, and then those below each of its children.
    """

    def __init__(self, shape: Shape, owners: Integers) -> None:
        self._parents: list[int] = shape.parents.tolist()
        nodes = shape.emitters[owners]
        own = np.bincount(nodes, minlength=len(self._parents))
        below = own.copy()
        for node in range(len(own) - 1, 0, -1):
            below[self._parents[node]] += below[node]
        # For each node: its first row, the end of its own rows, and the end of each child's rows.
        self._bounds = [[0, int(own[0])]]
        self._children: list[list[int]] = [[] for _ in own]
        for node, parent in enumerate(self._parents[1:], 1):
            start = self._bounds[parent][-1]
            self._bounds.append([start, start + int(own[node])])
            self._bounds[parent].append(start + int(below[node]))
            self._children[parent].append(node)
        starts = np.array([bounds[0] for bounds in self._bounds])
        self._order = np.argsort(starts[nodes], kind="stable")
        self._places = np.argsort(self._order)
        self._priors: list[Array] = []
        self._messages: list[Array] = []

    def node_marginals(self, transitions: Array) -> list[Array]:
        """Return the distribution of each node's states."""
        priors = [transitions[0, 0]]
        for node, parent in enumerate(self._parents[1:], 1):
            priors.append(priors[parent] @ transitions[node])
        return priors

    def tables(self, transitions: Array, emissions: Array) -> Array:
        """Return the (rows, rows) joint probabilities. Those within one column mean nothing.

        The messages are kept for the next call of `gradient`.
        """
        emissions = emissions[self._order]
        priors = self._priors = self.node_marginals(transitions)
        messages = self._messages = [emissions] * len(priors)
        upper = np.zeros((len(emissions), len(emissions)), emissions.dtype)
        for node in range(len(priors) - 1, -1, -1):
            start, *ends = self._bounds[node]
            own = slice(start, ends[0])
            passed = [messages[child] @ transitions[child].T for child in self._children[node]]
            # P(a row's state | the node's state), for all the rows below the node.
            message = messages[node] = np.concatenate([emissions[own], *passed])
            weighted = message * priors[node]
            upper[own, own] = weighted[: ends[0] - start] @ emissions[own].T / 2
            for (low, high), part in zip(pairwise(ends), passed, strict=True):
                upper[start:low, low:high] = weighted[: low - start] @ part.T
        return np.asarray((upper + upper.T)[self._places][:, self._places])

    def gradient(self, transitions: Array, slopes: Array) -> tuple[Array, Array]:
        """Return the gradient in the transitions and the emissions of the last call of `tables`.

        `slopes` is symmetric. It holds the derivative by each pair's probability, which stands
        twice in the tables and is counted once.
        """
        slopes = slopes[self._order][:, self._order]
        by_transition = np.zeros_like(transitions)
        by_emission = np.empty((len(slopes), transitions.shape[2]), slopes.dtype)
        by_prior = []
        by_message: dict[int, Array] = {}
        for node, message in enumerate(self._messages):
            start, *ends = self._bounds[node]
            own = slice(start, ends[0])
            n_own = ends[0] - start
            pulls = np.empty_like(message)
            pulls[:n_own] = slopes[own, own] @ message[:n_own]
            for low, high in pairwise(ends):
                block = slopes[start:low, low:high]
                pulls[: low - start] += block @ message[low - start : high - start]
                pulls[low - start : high - start] = block.T @ message[: low - start]
            by_prior.append(np.einsum("rs,rs->s", pulls, message) / 2)
            pulls *= self._priors[node]
            if node:
                pulls += by_message.pop(node)
            by_emission[own] = pulls[:n_own]
            for (low, high), child in zip(pairwise(ends), self._children[node], strict=True):
                part = pulls[low - start : high - start]
                by_transition[child] = part.T @ self._messages[child]
                by_message[child] = part @ transitions[child]
        for node in range(len(by_prior) - 1, 0, -1):
            parent = self._parents[node]
            by_transition[node] += self._priors[parent][:, None] * by_prior[node]
            by_prior[parent] += transitions[node] @ by_prior[node]
        by_transition[0, 0] = by_prior[0]
        return by_transition, by_emission[self._places]
