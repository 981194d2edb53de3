"""Refusing a product of flat terms that is sure to be too large, before any of it is built."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.arrays import Array, blocks

Keys = Collection[tuple[Any, ...]]


def check_distinct_products(
    left: Keys, right: Keys, positions: Callable[[Any], Iterable[int]], max_terms: int | None
) -> None:
    """Raise a `LimitError` if more than `max_terms` distinct products are sure to arise.

    Only pairs of terms that share no variable are counted, by additive hashes of their keys. A
    collision can only lower the count.
    """
    if max_terms is None or len(left) * len(right) <= max_terms:
        return
    rng = random.Random(0)
    tags: dict[Hashable, int] = defaultdict(lambda: rng.getrandbits(64))

    def summarized(keys: Keys) -> Array:
        """(2, terms): a hash that adds up in a product, and the variables folded into 64 bits."""
        hashes = [sum(tags[entry] for entry in key) % 2**64 for key in keys]
        masks = [sum({1 << position % 64 for position in positions(key)}) for key in keys]
        return np.array([hashes, masks], np.uint64)

    (hashes, masks), (other_hashes, other_masks) = summarized(left), summarized(right)
    found = hashes[:0]
    for rows in blocks(len(left), len(right), cells=2**22):
        apart = (masks[rows, None] & other_masks) == 0
        found = np.sort(np.append(found, (hashes[rows, None] + other_hashes)[apart]))
        # Drop repeats. The first hash is compared with its complement, so it always stays.
        found = found[np.diff(found, prepend=~found[:1]) != 0]
        limits.check_product(len(found), 0, max_terms)
