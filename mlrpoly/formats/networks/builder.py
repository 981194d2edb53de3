"""Assembles a Bayesian network from a file's declarations, with the checks that formats share."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from mlrpoly.base.arrays import Floats
from mlrpoly.errors import LimitError, NotADistributionError, brief, listing, rough, suggestion
from mlrpoly.formats.networks.data import NamedTable, NetworkData, improper_row
from mlrpoly.formats.networks.scanner import NetworkFile

MOST_AXES = 32
"""Variables in one table. NumPy 1 allows no more axes than this."""

IMPLIED_CELLS = 2**25
"""Cells in all the tables that a file gives by a rule, such as a default row or a noisy-MAX."""


class NetworkBuilder:
    """Collects nodes, and then their tables. `place` is always the offset to name in an error."""

    def __init__(self, file: NetworkFile) -> None:
        self.file = file
        self.states: dict[str, tuple[str, ...]] = {}
        self._tables: dict[str, NamedTable] = {}
        self._places: dict[str, int] = {}
        self._implied_cells = 0

    def add_node(self, name: str, states: Sequence[str], place: int) -> None:
        if not name:
            raise self.file.error(place, "a node has no name.")
        if name in self.states:
            raise self.file.error(place, f"{brief(name)} is declared twice.")
        if not states:
            raise self.file.error(place, f"{brief(name)} has no states.")
        if twice := _repeated(states):
            raise self.file.error(place, f"{brief(name)} has the state {listing(twice)} twice.")
        self.states[name], self._places[name] = tuple(states), place

    def shape(self, names: Sequence[str], place: int) -> tuple[int, ...]:
        """The numbers of states of a table's variables, which must be declared and distinct."""
        for name in names:
            if name not in self.states:
                hint = suggestion(name, self.states)
                raise self.file.error(place, f"no node is called {brief(name)}.{hint}")
        check_axes(self.file, names, place)
        return tuple(len(self.states[name]) for name in names)

    def reserve(self, name: str, shape: Sequence[int], place: int) -> None:
        """Check the size of a table that the file does not write out, before it is allocated."""
        self._implied_cells += math.prod(shape)
        if self._implied_cells > IMPLIED_CELLS:
            raise self.file.error(
                place,
                f"the table of {brief(name)} would have {rough(math.prod(shape))} cells, and the "
                f"limit for all the tables that are given by a rule is {IMPLIED_CELLS:,}. Divide "
                "its parents among intermediate nodes.",
                LimitError,
            )

    def shaped(self, name: str, values: Floats, shape: Sequence[int], place: int) -> Floats:
        """Give a flat array this shape, with the last axis changing fastest."""
        if len(values) != math.prod(shape):
            raise self.file.error(
                place,
                f"expected {rough(math.prod(shape))} numbers for {brief(name)}, but found "
                f"{len(values):,}.",
            )
        return values.reshape(shape)

    def check_rows(self, name: str, values: Floats, place: int) -> None:
        if fault := improper_row(values):
            raise self.file.error(
                place,
                f"the table of {brief(name)} {fault}. Make each row a distribution.",
                NotADistributionError,
            )

    def add_table(self, names: Sequence[str], values: Floats, place: int) -> None:
        """Add the table of the last variable in `names`, given the others."""
        child = names[-1]
        if child in self._tables:
            raise self.file.error(place, f"{brief(child)} has a second table.")
        self.check_rows(child, values, place)
        self._tables[child], self._places[child] = NamedTable(tuple(names), values), place

    def finish(self) -> NetworkData:
        if not self.states:
            raise self.file.error(0, "the file declares no node.")
        for name in self.states:
            if name not in self._tables:
                raise self.file.error(self._places[name], f"{brief(name)} has no table.")
        network = NetworkData(dict(self.states), [self._tables[n] for n in self.states], True)
        check_acyclic(self.file, network.parents, self._places)
        return network


def check_axes(file: NetworkFile, names: Sequence[str], place: int) -> None:
    """Refuse a table that names a variable twice, or names more than an array can hold."""
    if twice := _repeated(names):
        raise file.error(place, f"a table names {listing(twice)} twice.")
    if len(names) > MOST_AXES:
        raise file.error(
            place,
            f"the table of {brief(names[-1])} has {len(names):,} variables, and the limit is "
            f"{MOST_AXES}. Divide them among intermediate nodes.",
            LimitError,
        )


def check_acyclic(
    file: NetworkFile, parents: Mapping[str, Sequence[str]], places: Mapping[str, int]
) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = error.args[1][1:]
        first = min(places[name] for name in cycle)
        raise file.error(first, f"the nodes {listing(cycle)} form a cycle.") from None


def _repeated(words: Sequence[str]) -> list[str]:
    return [word for word, count in Counter(words).items() if count > 1]
