"""Encodes an objective as a weighted MaxSAT problem.

Hard clauses must hold, and a soft clause costs its weight where it is false. `encode_terms` makes a
clause of each term, and `bound_soft_clauses` turns the result into plain SAT. The *slack* is the
most that the false clauses may cost together.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import combinations, product

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import is_boolean
from mlrpoly.networks.plans.plan import Assignment
from mlrpoly.positivity.optimization.objective import Objective


class WeightedCnf:
    """Clauses over the states of some variables, and over auxiliaries.

    A variable of two states is one SAT variable, and others have one for each state. These come
    first, in the order of the scope.

    A SAT literal is a signed number, as in DIMACS, and `top` is the highest variable in use.
    """

    def __init__(self, scope: Scope, positions: Iterable[int]) -> None:
        """Give SAT variables to the variables at `positions`, and require one state of each."""
        self.scope, self.top = scope, 0
        self.hard: list[list[int]] = []
        self.soft: list[tuple[list[int], int]] = []
        self.ids: dict[int, int] = {}
        """The signed SAT variable of each literal."""
        choices = []
        for position in positions:
            literals, variable = scope.literals(position), scope.variables[position]
            if len(literals) == 2:
                sign = -1 if is_boolean(variable) and variable.states[0] else 1
                second_state = sign * self.new()
                ids = [-second_state, second_state]
            else:
                ids = [self.new() for _ in literals]
                choices.append(ids)
            self.ids.update(zip(literals, ids, strict=True))
        for ids in choices:
            self._exactly_one(ids)

    def new(self) -> int:
        self.top += 1
        return self.top

    def _exactly_one(self, ids: list[int]) -> None:
        self.hard.append(ids)
        if len(ids) <= 8:
            self.hard += ([-first, -second] for first, second in combinations(ids, 2))
        else:
            # Sinz's sequential counter. PySAT's own would take over the signal of Ctrl-C.
            earlier = ids[0]  # true where any state so far is
            for number in ids[1:]:
                any_so_far = self.new()
                self.hard += [[-earlier, -number], [-earlier, any_so_far], [-number, any_so_far]]
                earlier = any_so_far

    def implying(self, ids: list[int]) -> int:
        """Return a SAT literal that can be true only where all of these are."""
        if len(ids) == 1:
            return ids[0]
        conjunction = self.new()
        self.hard += ([-conjunction, member] for member in ids)
        return conjunction

    def require(self, clause: list[int], weight: int, slack: int) -> None:
        """Add a clause that costs `weight` if false. It is hard if that exceeds the slack."""
        if weight > slack:
            self.hard.append(clause)
        elif weight:
            self.soft.append((clause, weight))

    def decode(self, model: Iterable[int]) -> Assignment:
        """Return a model's assignment. A SAT variable that it leaves out counts as false."""
        true = {number for number in model if number > 0}
        holds = (k for k, number in self.ids.items() if (abs(number) in true) == (number > 0))
        return dict(map(self.scope.locate, holds))


def encode_terms(
    objective: Objective, slack: int, positions: Iterable[int] | None = None
) -> WeightedCnf:
    """Encode the cost above `objective.lower_bound`, wherever that is at most `slack`.

    A positive term costs its weight where it holds, and a negative one where it does not. For
    Theorem 2's polynomials every clause is hard, and the formula is their CNF again.
    """
    formula = WeightedCnf(objective.scope, objective.used if positions is None else positions)
    for key, weight in objective.items():
        ids = [formula.ids[literal] for literal in key]
        clause = [-number for number in ids] if weight > 0 else [formula.implying(ids)]
        formula.require(clause, abs(weight), slack)
    return formula


def bound_soft_clauses(formula: WeightedCnf, slack: int) -> None:
    """Make it a hard constraint that the false soft clauses weigh at most `slack`.

    The weights are summed by a network of binary adders, so they may have any size. PySAT's own
    pseudo-Boolean encoder stops at 2^63, and miscounts near it.
    """
    columns: dict[int, deque[int]] = defaultdict(deque)
    for clause, weight in formula.soft:
        broken = formula.new()
        formula.hard.append([*clause, broken])
        for place, digit in enumerate(f"{weight:b}"[::-1]):
            if digit == "1":
                columns[place].append(broken)
    formula.soft = []
    too_large, place = None, 0  # true where the sum's digits so far exceed those of the slack
    while columns or place < slack.bit_length():
        column = columns.pop(place, deque())
        while len(column) > 1:
            low, carry = _adder(formula, [column.popleft() for _ in range(min(3, len(column)))])
            column.append(low)
            columns[place + 1].append(carry)
        causes = [*column, *([] if too_large is None else [too_large])]
        too_large = None
        limit = (slack >> place) & 1  # the slack's digit at this place
        if len(causes) > limit:
            too_large = formula.new()
            for group in combinations(causes, limit + 1):
                formula.hard.append([*(-cause for cause in group), too_large])
        place += 1
    if too_large is not None:
        formula.hard.append([-too_large])


def _adder(formula: WeightedCnf, inputs: list[int]) -> tuple[int, int]:
    """Add a half or full adder of the inputs, and return its low digit and its carry."""
    low, carry = formula.new(), formula.new()
    for values in product((0, 1), repeat=len(inputs)):
        unless = [
            -number if value else number for number, value in zip(inputs, values, strict=True)
        ]
        formula.hard.append([*unless, low if sum(values) % 2 else -low])
    formula.hard += ([-first, -second, carry] for first, second in combinations(inputs, 2))
    formula.hard += ([*rest, -carry] for rest in combinations(inputs, len(inputs) - 1))
    return low, carry
