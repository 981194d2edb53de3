"""The functions that make events out of others, and numbers out of variables."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral

from mlrpoly.algebra import logic
from mlrpoly.base.checks import as_list
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.objects.arguments import VariableLike, one_variable
from mlrpoly.objects.polynomial import Polynomial, as_event


def _events(events: Iterable[Polynomial], function: str) -> list[logic.Event]:
    return list(map(as_event, as_list(events, function, "events")))


def value(variable: VariableLike) -> Polynomial:
    """Make the polynomial that equals a variable's number.

    Args:
        variable: a variable whose states are numbers or bins. A bare name is Boolean.

    Returns:
        The sum of each state times its indicator. A bin counts as its mean training value.

    Raises:
        VariableError: a state is text or infinite, or the means of the bins are not known.

    Cost: linear in the states.

    >>> mp.value(mp.Variable("n", [0, 1, 5]))
    [n=1] + 5*[n=5]
    """
    return Polynomial._of(logic.value_of(*one_variable(variable)))


def same(first: VariableLike, second: VariableLike) -> Polynomial:
    """Make the event that two variables have the same label.

    Args:
        first: a variable. A bare name is Boolean.
        second: another. Its states may differ, or come in another order.

    Returns:
        An event in nested form.

    Raises:
        VariableError: an argument names no variable, or the two clash in name.

    Cost: the product of their numbers of states.

    >>> car, pick = mp.Variable("car", [1, 2, 3]), mp.Variable("pick", [3, 2, 1])
    >>> mp.same(car, pick), mp.same(car, pick).total()
    (same(car, pick), 3)
    """
    pair = *one_variable(first), *one_variable(second)
    return Polynomial._of_event(logic.same(*pair))


def any_of(events: Iterable[Polynomial]) -> Polynomial:
    """Make the event that at least one of these holds.

    Args:
        events: the events. With none, the result is 0.

    Returns:
        An event in nested form.

    Raises:
        ArgumentError: `events` is not a list of polynomials.
        NotAnEventError: one of them is not 0/1-valued.
        VariableError: one name stands for two different variables.

    Cost: linear in their number. The gates are built and planned when they are first needed.

    >>> x, y, z = mp.booleans("x y z")
    >>> mp.any_of([x & y, ~z])
    any_of(x*y, ~z)
    """
    return Polynomial._of_event(logic.any_of(_events(events, "any_of")))


def all_of(events: Iterable[Polynomial]) -> Polynomial:
    """Make the event that all of these hold.

    Args:
        events: the events. With none, the result is 1.

    Returns:
        An event in nested form.

    Raises:
        ArgumentError: `events` is not a list of polynomials.
        NotAnEventError: one of them is not 0/1-valued.
        VariableError: one name stands for two different variables.

    Cost: linear in their number. The gates are built and planned when they are first needed.

    >>> x, y, z = mp.booleans("x y z")
    >>> mp.all_of([x ^ y, z]).total()
    2
    """
    return Polynomial._of_event(logic.all_of(_events(events, "all_of")))


def at_least(k: int, events: Iterable[Polynomial]) -> Polynomial:
    """Make the event that at least k of these hold.

    Args:
        k: how many must hold.
        events: the events. One that is listed twice counts twice.

    Returns:
        An event in nested form, with a hidden counter.

    Raises:
        ArgumentError: `k` is not a whole number, or `events` is not a list of polynomials.
        NotAnEventError: one of them is not 0/1-valued.
        VariableError: one name stands for two different variables.

    Cost: linear in their number. The counter, with up to k states for each, is built when needed.

    >>> mp.at_least(2, mp.booleans("x y z")).total()
    4
    """
    if not isinstance(k, Integral):
        raise ArgumentError(f"k must be a whole number, not {brief(k)}. The events come second.")
    return Polynomial._of_event(logic.at_least(int(k), _events(events, "at_least")))
