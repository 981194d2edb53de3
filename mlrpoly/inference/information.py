"""Entropy, Kullback-Leibler divergence and total variation distance, with logs in nats.

A small scope is tabulated. For a large one the structure of the terms is tried first, which needs
no table of all assignments.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from mlrpoly.algebra.nested import entropy as structure
from mlrpoly.base.arrays import Floats
from mlrpoly.base.numbers.coefficients import Coefficient, add_all, divide
from mlrpoly.errors import LimitError
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries

_ALWAYS_TABULATED_CELLS = 2**12


@contextmanager
def estimated_by(line: str) -> Iterator[None]:
    """Add to a `LimitError` the line of code that estimates the quantity from a sample."""
    try:
        yield
    except LimitError as error:
        raise LimitError(
            f"{error} Or estimate it from a sample, where p and q are the distributions of "
            f"just the variables in question: rows = p.sample(100_000); {line}"
        ) from None


def entropies(queries: Queries, groups: Sequence[Sequence[int]], given: Evidence) -> list[float]:
    """Return the entropy of each group of variables. One group must hold all the others."""
    axes = list(dict.fromkeys(position for group in groups for position in group))
    if (
        queries.numeric
        and not given.has_symbols()
        and queries.scope.volume(axes) > _ALWAYS_TABULATED_CELLS
    ):
        distinct = [list(dict.fromkeys(group)) for group in groups]
        known = [structure.entropy(queries.passes.marginal(group, given)) for group in distinct]
        pairs = list(zip(distinct, known, strict=True))
        if any(len(group) == len(axes) and h is not None for group, h in pairs):
            return [_by_table(queries, [group], given)[0] if h is None else h for group, h in pairs]
    return _by_table(queries, groups, given)


def _by_table(queries: Queries, groups: Sequence[Sequence[int]], given: Evidence) -> list[float]:
    """Return the entropy of each group, from one joint table of all their variables."""
    axes = list(dict.fromkeys(position for group in groups for position in group))
    table = np.exp(queries.log_table(axes, given))
    found = []
    for group in groups:
        cells = table.sum(axis=tuple(a for a, position in enumerate(axes) if position not in group))
        cells = np.ravel(cells)[np.ravel(cells) > 0]
        found.append(max(0.0, -float(cells @ np.log(cells))))
    return found


def kl_divergence(first: Queries, second: Queries) -> float:
    """Return KL(first ‖ second) for two numeric distributions on the same scope."""
    every, nothing = list(range(len(first.scope))), Evidence()
    if first.scope.volume() > _ALWAYS_TABULATED_CELLS:

        def log_table(axes: Sequence[int]) -> Floats:
            return first.compiled.log_table(list(axes), nothing)

        if (own := structure.entropy(first.terms)) is not None:
            cross = structure.cross_entropy(first.terms, second.terms, log_table)
            if cross is not None:
                return max(0.0, cross - own)
    mine, theirs = (side.compiled.log_table(every, nothing) for side in (first, second))
    mine, theirs = mine[mine > -np.inf], theirs[mine > -np.inf]
    return np.inf if (theirs == -np.inf).any() else max(0.0, float(np.exp(mine) @ (mine - theirs)))


def total_variation(first: Queries, second: Queries) -> Coefficient:
    """Return half the sum of |first - second|, for numeric distributions on the same scope.

    The result is exact if both are.
    """
    every, sides = list(range(len(first.scope))), (first, second)
    if first.rounded or second.rounded:
        mine, theirs = (np.exp(side.compiled.log_table(every, Evidence())) for side in sides)
        return min(1.0, float(np.abs(mine - theirs).sum()) / 2)
    mine, theirs = (side.passes.exact_table(every, Evidence()) for side in sides)
    return divide(add_all([abs(a - b) for a, b in zip(mine.flat, theirs.flat, strict=True)]), 2)
