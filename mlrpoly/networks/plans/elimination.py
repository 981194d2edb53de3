"""Variable elimination along a junction tree, written once for every semiring.

Each clique multiplies its own operands and the messages of its children, eliminates some axes, and
sends what is left to its parent. What "multiply" and "eliminate" mean is up to an `ArraySemiring`:
products and sums give a total, sums and minima give an optimum, and so on. For an optimum,
`eliminate_and_trace` also walks back down the tree, and finds an assignment that reaches it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from mlrpoly.networks.plans.junction import Clique, JunctionTree


class HasAxes(Protocol):
    @property
    def axes(self) -> tuple[int, ...]: ...


Operand = TypeVar("Operand", bound=HasAxes)


class ArraySemiring(ABC, Generic[Operand]):
    """The arithmetic of one elimination, on operands with a value for each cell of some axes."""

    @abstractmethod
    def message(self, clique: Clique, operands: list[Operand]) -> Operand:
        """Return the product of the operands, with the axes `clique.eliminated` eliminated.

        The result must have the axes `clique.separator`. The operands are the clique's own, and
        then one message for each of `clique.children`. They must not be changed. The root has no
        axes, and may have no operands.
        """


class TraceableSemiring(ArraySemiring[Operand]):
    """A semiring that eliminates an axis by choosing one of its states, as a minimum does."""

    def record(self, operands: list[Operand], message: Operand) -> Any:
        """Return what `choose` will need of a clique. All else is freed on the way up."""
        return operands

    @abstractmethod
    def choose(
        self, clique: Clique, record: Any, codes: dict[int, int], goal: Any
    ) -> Sequence[Any]:
        """Add to `codes` the best states of `clique.eliminated`, and return a goal for each child.

        `codes` already holds the states of the separator, and of any axes that were fixed from the
        start, which must stay. A goal tells a clique what its parent wants of it, such as its least
        or its greatest value. A semiring with only one aim can ignore it.
        """


class EliminationStep(NamedTuple):
    clique: Clique
    operands: list[Any]
    message: Any


def elimination_steps(
    tree: JunctionTree, operands: Iterable[Operand], semiring: ArraySemiring[Operand]
) -> Iterator[EliminationStep]:
    """Yield the step of each clique, children first.

    Each operand's axes must lie in some clique.
    """
    waiting: list[list[Operand]] = [[] for _ in tree.cliques]
    for operand in operands:
        waiting[tree.home(operand.axes)].append(operand)
    messages: dict[int, Operand] = {}
    for number, clique in enumerate(tree.cliques):
        inputs = [*waiting[number], *map(messages.pop, clique.children)]
        messages[number] = semiring.message(clique, inputs)
        yield EliminationStep(clique, inputs, messages[number])


def eliminate(
    tree: JunctionTree, operands: Iterable[Operand], semiring: ArraySemiring[Operand]
) -> Operand:
    """Eliminate every axis, and return the root's message, which has none."""
    [last] = deque(elimination_steps(tree, operands, semiring), maxlen=1)
    root: Operand = last.message
    return root


def eliminate_and_trace(
    tree: JunctionTree,
    operands: Iterable[Operand],
    semiring: TraceableSemiring[Operand],
    fixed: Mapping[int, int],
    goal: Any = None,
) -> tuple[Operand, dict[int, int]]:
    """Return the root's message, and a state for every axis at which it is reached.

    `fixed` gives the states that the semiring was told to keep, and `goal` is that of the root.
    """
    records = []
    for step in elimination_steps(tree, operands, semiring):
        records.append(semiring.record(step.operands, step.message))
    codes, goals = dict(fixed), {len(records) - 1: goal}
    for number, clique in reversed(list(enumerate(tree.cliques))):
        wanted = semiring.choose(clique, records.pop(), codes, goals.pop(number, None))
        goals.update(zip(clique.children, wanted, strict=False))
    return step.message, codes
