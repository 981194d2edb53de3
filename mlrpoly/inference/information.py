"""Entropy, from tables of a few variables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries


def entropies(queries: Queries, groups: Sequence[Sequence[int]], given: Evidence) -> list[float]:
    """The entropy of each group of variables, from one table of them all."""
    axes = list(dict.fromkeys(position for group in groups for position in group))
    table = np.exp(queries.compiled.log_table(axes, given))
    found = []
    for group in groups:
        cells = table.sum(axis=tuple(a for a, position in enumerate(axes) if position not in group))
        cells = np.ravel(cells)[np.ravel(cells) > 0]
        found.append(max(0.0, -float(cells @ np.log(cells))))
    return found
