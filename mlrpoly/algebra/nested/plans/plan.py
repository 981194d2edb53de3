"""What every plan of a network offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping

from mlrpoly.algebra.nested.number_kinds import Arithmetic
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.semirings import Semiring, Value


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
