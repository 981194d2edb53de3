"""What a network's file holds, as plain data that belongs to no format."""

from __future__ import annotations

from typing import NamedTuple

from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.base.arrays import Floats

ROUNDING = 0.02
"""How far from 1 a row of a published conditional table may sum."""


class NamedTable(NamedTuple):
    """A table of numbers with one axis for each named variable, in the order of its states."""

    names: tuple[str, ...]
    values: Floats


class NetworkData(NamedTuple):
    """The variables and the tables of a network. Rounded rows are not yet renormalized.

    Attributes:
        states: the labels of each variable, with the variables in the order of their declaration.
        tables: in a Bayesian network, one for each variable and in the same order. Its axes are
            the variable's parents, in their declared order, and then the variable itself.
            Otherwise these are the factors, and the distribution is their normalized product.
        is_bayesian: whether the tables are conditional distributions on an acyclic graph.
    """

    states: dict[str, tuple[Label, ...]]
    tables: list[NamedTable]
    is_bayesian: bool

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """The parents of each variable of a Bayesian network."""
        return {table.names[-1]: table.names[:-1] for table in self.tables}


def improper_row(values: Floats) -> str | None:
    """Say why the rows along the last axis are not all distributions, or return None."""
    if not (values.min() >= 0 and values.max() <= 1 + ROUNDING):
        return f"has entries from {values.min():g} to {values.max():g}"
    sums = values.sum(axis=-1)
    worst = sums.flat[abs(sums - 1).argmax()]
    return f"has a row that sums to {worst:g}" if abs(worst - 1) > ROUNDING else None
