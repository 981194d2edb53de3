"""The size of a growing network's junction tree, along one order of elimination."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from mlrpoly.networks.ordering import interaction_graph


class _Clique(NamedTuple):
    """A variable's neighbours when it is eliminated, the first of them to follow, and its cells."""

    around: set[int]
    following: int
    cells: int


class Triangulation(NamedTuple):
    """It is never changed. `size` is at least that of `tree_of_order` for the families so far."""

    sizes: Sequence[int]
    ranks: dict[int, int]
    """The place of each variable in the order, listed in that order."""
    cliques: dict[int, _Clique]
    inner: dict[tuple[int, int], int]
    """How many cliques hold that of each variable, if it has so many neighbours."""
    size: int

    @classmethod
    def of(
        cls, families: Iterable[Collection[int]], sizes: Sequence[int], order: Iterable[int]
    ) -> Triangulation:
        graph = interaction_graph(families)
        made = cls(sizes, {variable: place for place, variable in enumerate(order)}, {}, {}, 0)
        cliques: dict[int, _Clique] = {}
        for variable in made.ranks:
            around = graph[variable].difference(cliques)
            cliques[variable] = clique = made._clique(variable, around)
            if around:
                graph[clique.following] |= around - {clique.following}
        return made._with(cliques)

    def _clique(self, variable: int, around: set[int]) -> _Clique:
        cells = self.sizes[variable] * math.prod(map(self.sizes.__getitem__, around))
        return _Clique(around, min(around, key=self.ranks.__getitem__, default=-1), cells)

    def joined(self, family: set[int], growth: float) -> Triangulation | None:
        """Return one in which a family lies within a clique, or None if that adds more cells."""
        variable, changed = min(family, key=self.ranks.__getitem__), {}
        while not (family := family - {variable}) <= self.cliques[variable].around:
            old = self.cliques[variable]
            changed[variable] = new = self._clique(variable, family | old.around)
            if new.cells > 2 * (old.cells + growth):  # Give up early on what is surely too large.
                return None
            family, variable = new.around, new.following
        if not changed:
            return self
        made = self._with(changed)
        return made if made.size <= self.size + growth else None

    def _with(self, changed: dict[int, _Clique]) -> Triangulation:
        inner, touched = self.inner.copy(), set(changed)
        olds = [self.cliques[variable] for variable in changed if variable in self.cliques]
        for step, cliques in ((-1, olds), (1, changed.values())):
            for around, following, _ in cliques:
                key = following, len(around) - 1
                inner[key] = inner.get(key, 0) + step
                touched.add(following)
        made = self._replace(cliques=self.cliques | changed, inner=inner)
        return made._replace(size=self.size + made._cells(touched) - self._cells(touched))

    def _cells(self, variables: set[int]) -> int:
        """Add up the cells of these variables' cliques, except those that lie within another."""
        own = ((v, self.cliques[v]) for v in variables if v in self.cliques)
        return sum(c.cells for v, c in own if not self.inner.get((v, len(c.around))))

    def neighbours(self, variable: int) -> list[int]:
        earlier = (other for other, clique in self.cliques.items() if variable in clique.around)
        return [*self.cliques[variable].around, *earlier]
