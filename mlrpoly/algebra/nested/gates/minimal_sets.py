"""The smallest sets of Booleans that make an event hold: for a fault tree, its minimal cut sets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import events
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base import budget
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.progress import Progress
from mlrpoly.errors import LimitError
from mlrpoly.networks.compilers.diagrams import Diagram, minimal_models
from mlrpoly.networks.compilers.problem import OutOfRoom
from mlrpoly.networks.compilers.race import first_to_finish
from mlrpoly.networks.gates import is_monotone
from mlrpoly.networks.network import Network
from mlrpoly.networks.plans.circuit import Leaves
from mlrpoly.networks.plans.planning import as_problem
from mlrpoly.networks.tables import mask_table


class _NamedDiagram(Diagram):
    """The decision diagram of an event, which tests its Booleans in the order of a scope."""

    def __init__(
        self, event: Form, scope: Scope, deadline: Deadline, tick: Callable[[], None]
    ) -> None:
        with events.limited_builder() as builder:  # in this scope, the code of a state is its value
            truth = events.truth_of(builder, event.moved(scope))
            terms = events.event_of(builder, scope, truth).terms
        never = Network((mask_table((), np.zeros((), bool)),), (), None)
        network = terms[0][1] if terms else never
        self.names = [scope.variables[position].name for position in network.visible]
        self.is_monotone = is_monotone(network)
        leaves = Leaves(network.tables, network.sizes)
        problem, _ = as_problem(network.tables, network.gates, network.sizes, leaves)
        super().__init__(problem, budget.current().max_size, deadline, tick)


def minimal_sets(
    event: Form, max_order: int | None, limit: int | None, deadline: Deadline
) -> list[frozenset[str]]:
    """Return the minimal sets of an exact event in Booleans, smallest first.

    Past a limit, the `LimitError` carries those that were found.
    """
    variables = [Variable(event.scope.variables[position].name) for position in event.used()]
    found: list[frozenset[str]] = []
    try:
        with Progress(None) as progress:
            tick = progress.clock("minimal sets", deadline.remaining())
            # A long chain of gates takes linear time in one order, and quadratic in its reverse.
            starters: list[Callable[[], _NamedDiagram]] = [
                partial(_NamedDiagram, event, Scope(order), deadline, tick)
                for order in (variables, variables[::-1])
            ]
            if (diagram := first_to_finish(starters, len(variables))) is None:
                raise OutOfRoom
            for members in minimal_models(diagram, deadline, monotone=diagram.is_monotone):
                if max_order is not None and len(members) > max_order:
                    break
                if len(found) == limit:
                    raise LimitError(
                        f"There are more than {limit:,} minimal sets. The error's `best` has the "
                        "smallest of them. Give a lower max_order, or raise limit.",
                        found,
                    )
                found.append(frozenset(diagram.names[member] for member in members))
    except OutOfTime:
        raise LimitError("The time ran out. Raise timeout; None lifts it.", found) from None
    except OutOfRoom:
        raise LimitError(
            f"The event's decision diagram is too large. Fix some variables, or {budget.ADVICE}.",
            found,
        ) from None
    return found
