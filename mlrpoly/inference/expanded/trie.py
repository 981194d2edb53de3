"""A sum of monomials arranged so that it costs about one multiply-add per term."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from mlrpoly.algebra.flat.literals import Monomial
from mlrpoly.base.arrays import Floats, Integers


@dataclass(frozen=True)
class Trie:
    """Σ weights[head, tail]·node[head]·node[tail], where each node is a product of literals.

    Every monomial is cut into a head and a tail. Far fewer distinct halves than terms are left, and
    they share one prefix tree: node 0 is 1, node `1 + literal` is that literal, and each later node
    is `node[parent]·node[leaf]`. Nodes come in order of depth, so a level is one array operation.
    """

    parents: Integers
    """For each inner node, this is the node of its prefix without the last literal."""
    leaves: Integers
    """For each inner node, this is the node of its last literal."""
    levels: list[slice]
    """The inner nodes of each depth."""
    heads: Integers
    """The node of each row of `weights`."""
    weights: sparse.csr_array
    """The coefficients, of shape (heads, nodes). The column is the node of the tail."""

    @property
    def n_nodes(self) -> int:
        return int(self.weights.shape[1])


def build_trie(monomials: Sequence[Monomial], weights: Floats, n_literals: int) -> Trie:
    """Return the trie of Σ weight·monomial, where each monomial is a sorted tuple of literals."""
    cut = _best_cut(monomials)
    places = map(cut, monomials)
    halves = [(key[:place], key[place:]) for key, place in zip(monomials, places, strict=True)]
    nodes: dict[Monomial, int] = {(): 0} | {(k,): 1 + k for k in range(n_literals)}
    inner = sorted(_prefixes(set(chain.from_iterable(halves))), key=lambda key: (len(key), key))
    nodes |= {key: 1 + n_literals + place for place, key in enumerate(inner)}
    starts = np.flatnonzero(np.diff([len(key) for key in inner], prepend=0, append=0)).tolist()
    heads, rows = np.unique([nodes[head] for head, _ in halves], return_inverse=True)
    columns = [nodes[tail] for _, tail in halves]
    return Trie(
        parents=np.array([nodes[key[:-1]] for key in inner], np.intp),
        leaves=np.array([1 + key[-1] for key in inner], np.intp),
        levels=[slice(start, stop) for start, stop in pairwise(starts)],
        heads=heads,
        weights=sparse.csr_array((weights, (rows, columns)), shape=(len(heads), len(nodes))),
    )


def _prefixes(keys: set[Monomial]) -> set[Monomial]:
    """Return every prefix of the keys that has two literals or more."""
    found: set[Monomial] = set()
    for key in keys:
        while len(key) > 1 and key not in found:
            found.add(key)
            key = key[:-1]
    return found


def _best_cut(monomials: Sequence[Monomial]) -> Callable[[Monomial], int]:
    """Return a function that gives the index at which to cut a monomial into head and tail.

    It tries the middle of each monomial and a few fixed literals, and keeps the rule that needs the
    fewest nodes.
    """
    literals = sorted(chain.from_iterable(monomials)) or [0]
    cuts: list[Callable[[Monomial], int]] = [lambda key: len(key) // 2]
    for boundary in sorted({literals[len(literals) * tenth // 10] for tenth in (3, 4, 5, 6)}):
        cuts.append(partial(bisect_left, x=boundary))

    def cost(cut: Callable[[Monomial], int]) -> int:
        places = list(map(cut, monomials))
        heads = {key[:place] for key, place in zip(monomials, places, strict=True)}
        tails = {key[place:] for key, place in zip(monomials, places, strict=True)}
        return len(_prefixes(heads | tails)) + len(heads)

    return min(cuts, key=cost)
