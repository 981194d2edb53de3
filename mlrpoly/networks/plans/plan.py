"""What every plan of a network offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import Coefficient
from mlrpoly.networks.number_kinds import Arithmetic
from mlrpoly.networks.semiring import Semiring, Value
from mlrpoly.networks.tables import Table

Assignment: TypeAlias = dict[int, int]
"""Maps an axis, or a variable's position, to the code of its state.

One that is left out has its first state.
"""

Bound: TypeAlias = Callable[[Assignment], tuple[Any, Assignment]]
"""Given the states of some variables, it returns a bound on a term, and a guess at the best
states of all its variables. Once all of them are given, the bound is the term's value."""


class Plan(ABC):
    """A way to sum out all the variables of one network. It is never changed.

    `weights` maps some visible axes to a table on that one axis, by which the network is
    multiplied. The other variables have the weight 1 for every state.
    """

    size: int
    """The count of numbers that one pass reads."""

    @abstractmethod
    def total(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> Table:
        """Return the weighted sum over all variables, as a table with no axes."""

    @abstractmethod
    def gradient(self, weights: Mapping[int, Table], arithmetic: Arithmetic) -> list[Table]:
        """Return a table for each visible axis: the derivative of the total by each of its weights.

        The arithmetic must not rescale.
        """

    @abstractmethod
    def fold(self, semiring: Semiring[Value]) -> Value:
        """Return the network as a polynomial in the semiring's indicators of the visible axes."""

    @abstractmethod
    def exact_bound(self, scale: Coefficient, summed: set[int], deadline: Deadline) -> Bound:
        """Return an exact bound below `scale` times the network, whose numbers may have any signs.

        The hidden axes in `summed` are really summed. The visible ones determine all the others.
        """

    @abstractmethod
    def log_bound(self, scale: Coefficient, summed: set[int], deadline: Deadline) -> Bound:
        """Return the log of a bound above `scale` times a nonnegative network, in floats."""
