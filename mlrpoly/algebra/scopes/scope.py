"""The ordered variables of a polynomial, and the numbering of their indicators."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mlrpoly.algebra.scopes.labels import Label
from mlrpoly.algebra.scopes.variables import Variable, code_of
from mlrpoly.base.arrays import Integers
from mlrpoly.errors import VariableError, brief, listing, suggestion

_EDGES, _STATES = operator.attrgetter("edges"), operator.attrgetter("states")


class Numbering(NamedTuple):
    """A scope's lists of the same names, as arrays."""

    sizes: Integers
    offsets: Integers
    owners: Integers


class Scope:
    """Variables in order of first mention. Never changed once built.

    Labels stay outside. Inside, a variable is its *position*, a state is its *code* (its place in
    `states`), and an indicator is the *literal* `offsets[position] + code`. `owners[literal]` gives
    the position back.
    """

    __slots__ = ("_numbering", "offsets", "owners", "positions", "sizes", "variables")

    variables: list[Variable]
    positions: dict[str, int]
    sizes: list[int]
    offsets: list[int]
    owners: list[int]

    def __init__(self, variables: Iterable[Variable] = (), *, after: Scope | None = None) -> None:
        """Number the variables of `after` and then the others. One that repeats counts once."""
        known = after.variables.copy() if after else []
        positions = after.positions.copy() if after else {}
        sizes = after.sizes.copy() if after else []
        offsets = after.offsets.copy() if after else [0]
        owners = after.owners.copy() if after else []
        for variable in variables:
            if (name := variable.name) in positions:
                check_same(known[positions[name]], variable)
                continue
            positions[name] = position = len(known)
            known.append(variable)
            sizes.append(size := len(variable.states))
            owners += [position] * size
            offsets.append(len(owners))
        self.variables, self.positions = known, positions
        self.sizes, self.offsets, self.owners = sizes, offsets, owners
        self._numbering: Numbering | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's protocols 0 and 1 cannot save a class with slots on their own.
        return Scope, (self.variables,)

    def __len__(self) -> int:
        return len(self.variables)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables)

    @property
    def has_bins(self) -> bool:
        return any(map(_EDGES, self.variables))

    @property
    def numbering(self) -> Numbering:
        if self._numbering is None:
            lists = self.sizes, self.offsets, self.owners
            self._numbering = Numbering._make([np.array(own, np.intp) for own in lists])
        return self._numbering

    def holds(self, variable: Variable) -> bool:
        """Whether the variable is here. Another one of the same name is an error."""
        position = self.positions.get(variable.name)
        if position is None:
            return False
        if self.variables[position] is not variable:
            check_same(self.variables[position], variable)
        return True

    def union(self, variables: Iterable[Variable]) -> Scope:
        """These variables in their places, then the new ones; so literals keep their meaning."""
        if variables is self or (
            type(variables) is Scope and variables.variables == self.variables
        ):
            return self
        new = [variable for variable in variables if not self.holds(variable)]
        return Scope(new, after=self) if new else self

    def without(self, positions: Container[int]) -> Scope:
        return Scope([v for position, v in enumerate(self.variables) if position not in positions])

    def only(self, positions: Iterable[int]) -> Scope:
        """These variables, in this order."""
        return Scope(self.variables[position] for position in positions)

    def unused_names(self, count: int) -> list[str]:
        """Return `count` distinct names that this scope lacks, for stand-in variables.

        The scope does not reserve them, so a second call returns the same names.
        """
        candidates = (f"#{number}" for number in range(count + len(self)))
        return [name for name in candidates if name not in self.positions][:count]

    def position(self, variable: str | Variable) -> int:
        """Where a variable stands, given its name or itself."""
        name = variable
        if isinstance(variable, Variable):
            self.holds(variable)
            name = variable.name
        if isinstance(name, str) and name in self.positions:
            return self.positions[name]
        raise self.unknown(name)

    def unknown(self, name: object, advice: str = "") -> VariableError:
        known = f"the variables are {listing(self.positions)}" if self else "this is a constant"
        return VariableError(
            f"There is no variable {brief(name)}; {known}."
            f"{suggestion(name, self.positions)}{advice}"
        )

    def literal(self, position: int, state: object) -> int:
        return self.offsets[position] + code_of(self.variables[position], state)

    def literals(self, position: int) -> range:
        return range(self.offsets[position], self.offsets[position + 1])

    def locate(self, literal: int) -> tuple[int, int]:
        """The position and the code of a literal."""
        position = self.owners[literal]
        return position, literal - self.offsets[position]

    def literal_in(self, other: Scope, literal: int) -> int:
        """Return the number that a literal of this scope has in another one."""
        position = self.owners[literal]
        variable, code = self.variables[position], literal - self.offsets[position]
        place = other.positions[variable.name]
        if other.variables[place] is variable:
            return other.offsets[place] + code
        return other.literal(place, variable.states[code])

    def relocation(
        self, positions: Iterable[int], other: Scope
    ) -> tuple[dict[int, int], dict[int, list[int]]] | None:
        """Return `(places, orders)` to move these variables to `other`, or None if nothing changes.

        `places` maps each old position to the new one. For a variable whose states are in another
        order there, `orders[old position][new code]` is the old code.
        """
        places, orders = {}, {}
        for position in positions:
            old = self.variables[position]
            places[position] = other.positions[old.name]
            if (states := other.variables[places[position]].states) != old.states:
                orders[position] = [code_of(old, state) for state in states]
        if not orders and all(position == place for position, place in places.items()):
            return None
        return places, orders

    def coded(self, assignment: Mapping[str, Label]) -> dict[int, int]:
        """The inverse of `labelled`, for every variable. Other keys are ignored."""
        return {p: code_of(v, assignment[v.name]) for p, v in enumerate(self.variables)}

    def labelled(self, codes: Mapping[int, int]) -> dict[str, Label]:
        """`{position: code}` as `{name: state}`, in the order of the scope."""
        pairs = ((self.variables[position], code) for position, code in sorted(codes.items()))
        return {variable.name: variable.states[code] for variable, code in pairs}

    def volume(self, positions: Iterable[int] | None = None) -> int:
        """The number of assignments to these variables, by default to all."""
        sizes = self.sizes if positions is None else map(self.sizes.__getitem__, positions)
        return math.prod(size**count for size, count in Counter(sizes).items())

    def starts_with(self, other: Scope) -> bool:
        """Whether the positions and codes of the other scope mean the same here."""
        mine, its = self.variables[: len(other.variables)], other.variables
        return mine == its and list(map(_STATES, mine)) == list(map(_STATES, its))

    def same_codes(self, other: Scope) -> bool:
        """Whether positions and codes mean the same in both."""
        return self is other or (len(self) == len(other) and self.starts_with(other))


def check_same(known: Variable, variable: Variable) -> None:
    """Raise a `VariableError` if two variables of one name differ."""
    if known is not variable and known != variable:
        advice = "Rename one, or declare both with the same states."
        if edges := known.edges or variable.edges:
            bins = {known.name: list(edges)}
            advice = f"To give models the same bins, learn each with bins={bins}."
        raise VariableError(
            f"{variable.name!r} names two different variables: one has the states "
            f"{listing(known.states)}, and the other {listing(variable.states)}. {advice}"
        )
