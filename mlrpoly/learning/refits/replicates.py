"""Random weights for the rows, one set for each refit of the bootstrap.

Independent rows get the Bayesian bootstrap (Rubin, 1981), within each stratum if there are strata.
Clusters are drawn whole, by the rescaling bootstrap of Rao and Wu (1988).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.errors import DataError, brief
from mlrpoly.learning.shared.training import Training
from mlrpoly.tables.weights import Rows, design_column


class Replicates:
    """The design of a sample. `clusters` and `strata` are the arguments of `bootstrap`.

    A unit is what was sampled: a cluster, or else a row. Clusters lie within strata, so the same
    label in two strata stands for two clusters.
    """

    def __init__(self, training: Training, rows: Rows, clusters: Any, strata: Any) -> None:
        self._weights = training.weights
        # A sampling weight stands for one respondent, and a count for that many observations.
        self._observations = 1.0 if training.sampling else np.maximum(training.weights, 1.0)
        self._has_strata = strata is not None
        self._strata, labels = _groups("strata", strata, rows)
        self._clusters: Integers | None = None
        if clusters is None:
            units = np.broadcast_to(self._observations, self._strata.shape)
            self._n_units = np.bincount(self._strata, units)
        else:
            pairs = np.stack([self._strata, _groups("clusters", clusters, rows)[0]], axis=1)
            distinct, self._clusters = np.unique(pairs, axis=0, return_inverse=True)
            self._n_units = np.bincount(distinct[:, 0])
        if self._n_units.min() < 2 and (clusters is not None or strata is not None):
            place = (
                f"The stratum {brief(labels[self._n_units.argmin()])}"
                if self._has_strata
                else "The table"
            )
            unit = "row" if clusters is None else "cluster"
            raise DataError(
                f"{place} has only one {unit}, so its variance cannot be estimated. "
                + (
                    "Merge it with a similar stratum."
                    if self._has_strata
                    else "Leave clusters out."
                )
            )

    def weights(self, seed: int) -> Floats:
        """Draw the weights of one replicate. Their total is that of the rows' own weights."""
        rng = np.random.default_rng(seed)
        factors = self._of_rows(rng) if self._clusters is None else self._of_clusters(rng)
        drawn = self._weights * factors
        return np.asarray(drawn * (self._weights.sum() / drawn.sum()))

    def _of_rows(self, rng: np.random.Generator) -> Floats:
        """Return a factor for each row, from an Exp(1) draw for each observation behind it.

        A stratum's size is fixed by the design, so its factors are scaled to average 1. That takes
        away some of their variance, which a smaller shape gives back.
        """
        units = np.broadcast_to(self._observations, self._strata.shape)
        if not self._has_strata:
            return np.asarray(rng.gamma(units) / units)
        sizes = self._n_units[self._strata]
        shapes = units * np.maximum((sizes - 2) / sizes, 0.05)
        draws = np.maximum(rng.gamma(shapes), 1e-300)
        return np.asarray(draws / units * sizes / np.bincount(self._strata, draws)[self._strata])

    def _of_clusters(self, rng: np.random.Generator) -> Floats:
        """Return a factor for each row.

        Of a stratum's n clusters, n - 1 are drawn with replacement.
        """
        sizes = self._n_units
        firsts = np.repeat(sizes.cumsum() - sizes, sizes - 1)
        picked = firsts + rng.integers(np.repeat(sizes, sizes - 1))
        times = np.bincount(picked, minlength=sizes.sum())
        return np.asarray((times * np.repeat(sizes / (sizes - 1), sizes))[self._clusters])

    def tail(self, share: float) -> float:
        """Return the share of the refits to leave beyond each end, for this nominal share.

        Few clusters give an uncertain variance. The expanded percentile interval (Hesterberg, 2015)
        allows for that as Student's t does, with the clusters less the strata as its freedom.
        """
        if self._clusters is None:
            return share
        freedom = self._n_units.sum() - len(self._n_units)
        return math.erfc(-special.stdtrit(freedom, share) / math.sqrt(2)) / 2


def _groups(argument: str, given: Any, rows: Rows) -> tuple[Integers, list[Any]]:
    """Return the group of each row of positive weight, and the groups' labels.

    None is one group.
    """
    is_kept = rows.weights > 0
    if given is None:
        return np.zeros(np.count_nonzero(is_kept), np.intp), [None]
    cells = np.asarray(design_column(argument, given, rows.frame), object)
    if cells.shape != is_kept.shape:
        raise DataError(
            f"{argument} has the shape {cells.shape}, but the table has {len(is_kept):,} rows. "
            "Give one label for each row, or the name of a column."
        )
    codes, labels = pd.factorize(cells[is_kept])
    if (codes < 0).any():
        raise DataError(
            f"{argument} has no label for the row at position "
            f"{np.flatnonzero(is_kept)[codes.argmin()]}. Give every row one, or drop that row."
        )
    return codes, list(labels)
