"""The Numba scorer for the expanded form. It runs the passes over the trie in `kernels`."""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.base.arrays import Codes, Floats, aligned_empty
from mlrpoly.base.jit import or_numpy, plain_codes
from mlrpoly.base.lanes import WIDTH
from mlrpoly.inference.expanded import kernels
from mlrpoly.inference.expanded.scorer import MonomialMixture
from mlrpoly.inference.expanded.trie import Trie


def _room(rows: int) -> Floats:
    """Return an empty (blocks, WIDTH) array with room for one sum for each row."""
    return np.empty((-(-rows // WIDTH), WIDTH))


class NumbaMonomials(MonomialMixture):
    def __init__(self, terms: Monomials) -> None:
        super().__init__(terms)
        if (trie := self.trie) is not None:
            matrix = trie.weights
            indices = trie.parents, trie.leaves, trie.heads, matrix.indptr, matrix.indices
            unsigned = [array.astype(np.uint32) for array in indices]
            self.flat = kernels.FlatTrie._make([self.offsets, *unsigned, matrix.data])

    @or_numpy
    def trie_sums(self, trie: Trie, codes: Codes) -> Floats:
        sums = _room(len(codes))
        kernels.trie_sums(self.flat, plain_codes(codes), aligned_empty(trie.n_nodes, WIDTH), sums)
        return sums.ravel()[: len(codes)]

    @or_numpy
    def log_single(self, codes: Codes) -> tuple[float, float]:
        if self.trie is None:
            return super().log_single(codes)
        return kernels.trie_pair(*self.flat, codes)

    @or_numpy
    def trie_leave_one_out(self, trie: Trie, codes: Codes) -> tuple[Floats, Floats]:
        values, sums = np.empty((len(codes), len(self.owners))), _room(len(codes))
        nodes, gradients = aligned_empty(2, trie.n_nodes, WIDTH)
        kernels.trie_leave_one_out(self.flat, plain_codes(codes), nodes, gradients, values, sums)
        return values, sums.ravel()[: len(codes)]
