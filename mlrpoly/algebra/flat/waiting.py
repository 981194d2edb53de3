"""Sums of flat terms, and products of monomials, that wait until they are read.

Python's `sum` and a loop of `*` take in one operand at a time. To copy the terms and the scope at
each step would take quadratic time. So a step only notes its operands, and the whole chain is
worked out at once. Variables that clash are still refused at the step that brings them together.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mlrpoly.algebra.scopes.scope import Scope, check_same
from mlrpoly.algebra.scopes.variables import Variable

Operand: TypeAlias = Any
"""A `FlatSum`. Its attribute `waiting` is a `Waiting`, or None once its terms are there."""

# A chain is worked out once it has gained a quarter of its first operand, and this many cells
# more. That bounds its memory, and the time stays linear. Each operand counts as a few cells extra.
_SPARE_CELLS, _OPERAND_CELLS = 2**12, 4


class Waiting:
    """The last step of a chain: `left` and then `right`, where only `left` may be waiting too.

    `combine(scope, operands)` gives the result of a whole chain. That scope is `first_scope` and
    then the first `n_added` variables of `added`. All the steps of a chain share that dict, so only
    one step may follow each: the one that takes its `ticket`.
    """

    __slots__ = ("added", "combine", "first_scope", "left", "n_added", "right", "room", "ticket")

    first_scope: Scope
    added: dict[str, Variable]
    room: int

    def __init__(
        self, combine: Callable[[Scope, Sequence[Any]], Any], left: Operand, right: Operand
    ) -> None:
        """Note the step, and raise a `VariableError` if the operands' variables clash."""
        self.combine, self.left, self.right, self.ticket = combine, left, right, {0: True}
        before, scope = left.waiting, right.scope
        # To pop from a dict is atomic, so only one thread can get the ticket.
        if before is not None and before.combine == combine and before.ticket.pop(0, False):
            self.first_scope, self.added, self.room = before.first_scope, before.added, before.room
        else:
            self.first_scope, self.added = left.scope or scope, {}
            self.room = (left.size() + len(self.first_scope)) // 4 + _SPARE_CELLS
        self.room -= right.size() + _OPERAND_CELLS
        if scope is not self.first_scope:
            for variable in scope.variables:
                if not self.first_scope.holds(variable):
                    check_same(self.added.setdefault(variable.name, variable), variable)
        self.n_added = len(self.added)

    def result(self) -> Operand:
        operands, first = [self.right], self.left
        while (step := first.waiting) is not None:
            operands.append(step.right)
            first = step.left
        scope = first.scope or self.first_scope
        n_known = len(scope) - len(self.first_scope)  # above 0 if an earlier step has been read
        if n_known < self.n_added:
            scope = Scope(list(self.added.values())[n_known : self.n_added], after=scope)
        return self.combine(scope, [first.with_scope(scope), *reversed(operands)])
