"""The functions that make random variables: polynomials that are functions of other values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

from mlrpoly.algebra import arithmetic, logic
from mlrpoly.algebra.nested.gates import values as gates
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.checks import as_list
from mlrpoly.base.numbers.coefficients import Coefficient, divide
from mlrpoly.errors import ArgumentError, brief
from mlrpoly.objects.arguments import Variables, declared_scope
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import Polynomial, as_polynomial

Value: TypeAlias = Polynomial | Variable | str | Coefficient


def _operand(value: Value) -> gates.Operand:
    if isinstance(value, Variable | str):
        return Variable(value) if isinstance(value, str) else value
    return as_polynomial(value)._terms


def _operands(values: Iterable[Value], function: str) -> list[gates.Operand]:
    return list(map(_operand, as_list(values, function, "polynomials or variables")))


def _check_callable(argument: str, function: object) -> None:
    if not callable(function):
        raise ArgumentError(f"{argument} must be a function, not {brief(function)}.")


def uniform(*variables: Variables) -> Distribution:
    """Make the distribution in which all assignments are equally likely.

    Args:
        *variables: the variables, singly or in lists. A bare name is Boolean.

    Returns:
        An exact distribution over these variables.

    Raises:
        VariableError: an argument names no variable, or two variables clash in name.

    Cost: linear in the variables.

    >>> dice = [mp.Variable(name, range(1, 7)) for name in ("a", "b")]
    >>> mp.uniform(*dice).prob(mp.same(*dice))
    Fraction(1, 6)
    """
    scope = declared_scope(variables)
    return Distribution._of(arithmetic.constant(divide(1, scope.volume()), scope))


def apply(function: Callable[..., Any], *operands: Value) -> Polynomial:
    """Make the polynomial whose value is a function of the operands' values.

    The function is called now, for each combination of values that the operands take, and is not
    kept. It need not be defined anywhere else.

    Args:
        function: takes one value for each operand, and returns a number. True and False count as
            1 and 0, so a test gives an event.
        *operands: polynomials, numbers or variables. A variable gives its state, which may be text;
            a bin gives its mean. A bare name is Boolean.

    Returns:
        A polynomial in nested form, over the variables of all operands.

    Raises:
        ArgumentError: `function` is not callable or returns no number, or an operand holds symbols.
        VariableError: one name stands for two different variables.
        LimitError: the operands have too many combinations of values. `reduce` takes many operands.

    Cost: the product of the operands' numbers of values.

    >>> import math
    >>> a, b = (mp.Variable(name, range(1, 7)) for name in "ab")
    >>> mp.apply(math.gcd, a, b).eq(1).total()
    23
    """
    _check_callable("The first argument", function)
    if any(isinstance(operand, list | tuple) for operand in operands):
        raise ArgumentError("apply takes its operands one by one. Write mp.apply(f, *operands).")
    return Polynomial._of(gates.applied(function, list(map(_operand, operands))))


def reduce(
    step: Callable[[Any, Any], Hashable],
    values: Iterable[Value],
    start: Hashable,
    finish: Callable[[Any], Any] | None = None,
) -> Polynomial:
    """Make the polynomial of a state machine, which reads the values one after another.

    The functions are called now, for the states that can be reached, and are not kept.

    Args:
        step: takes a state and a value, and returns the next state, which is any hashable object.
        values: polynomials, numbers or variables, as the operands of `apply`.
        start: the first state.
        finish: turns the last state into a number. Without it, that state must be a number.

    Returns:
        A polynomial in nested form, over the variables of all values.

    Raises:
        ArgumentError: a state is not hashable, the result is no number, a value holds symbols, or
            an argument is of the wrong kind.
        VariableError: one name stands for two different variables.
        LimitError: too many states can be reached.

    Cost: for each value, the numbers that it can take times the number of states.

    >>> tosses = mp.booleans("a b c d")
    >>> last_run = mp.reduce(lambda run, heads: run + 1 if heads else 0, tosses, 0)
    >>> mp.uniform(tosses).expectation(last_run)
    Fraction(15, 16)
    """
    _check_callable("step", step)
    if finish is not None:
        _check_callable("finish", finish)
    return Polynomial._of(gates.reduced(step, _operands(values, "reduce"), start, finish))


def _extreme(name: str, values: Any, others: tuple[Value, ...]) -> Polynomial:
    values = [values, *others] if others else values
    if not (operands := _operands(values, name)):
        raise ArgumentError(f"{name} needs at least one value, and was given none.")
    return Polynomial._of(logic.function_of(name, operands))


def maximum(values: Iterable[Value] | Value, *others: Value) -> Polynomial:
    """Make the polynomial that equals the greatest of some values.

    Args:
        values: polynomials, numbers, or variables whose states are numbers.
        *others: further ones, if `values` is just the first.

    Returns:
        A polynomial in nested form, over the variables of all.

    Raises:
        ArgumentError: `values` is not a list of those, is empty, or holds symbols.
        VariableError: a variable's states are not numbers, or two variables clash in name.
        LimitError: the values have too many cases.

    Cost: for each value, the numbers that it can take times those of the maximum so far.

    >>> dice = [mp.Variable(name, range(1, 7)) for name in ("a", "b")]
    >>> mp.uniform(dice).expectation(mp.maximum(dice))
    Fraction(161, 36)
    """
    return _extreme("maximum", values, others)


def minimum(values: Iterable[Value] | Value, *others: Value) -> Polynomial:
    """Make the polynomial that equals the least of some values.

    Args:
        values: polynomials, numbers, or variables whose states are numbers.
        *others: further ones, if `values` is just the first.

    Returns:
        A polynomial in nested form, over the variables of all.

    Raises:
        ArgumentError: `values` is not a list of those, is empty, or holds symbols.
        VariableError: a variable's states are not numbers, or two variables clash in name.
        LimitError: the values have too many cases.

    Cost: for each value, the numbers that it can take times those of the minimum so far.

    >>> x, y = mp.booleans("x y")
    >>> mp.minimum(x + y, 1) == x | y
    True
    """
    return _extreme("minimum", values, others)


def all_different(variables: Iterable[Value]) -> Polynomial:
    """Make the event that no two of these have the same value.

    Args:
        variables: variables, whose labels are compared, or polynomials and numbers.

    Returns:
        An event in nested form.

    Raises:
        ArgumentError: `variables` is not a list of those, or holds symbols.
        VariableError: one name stands for two different variables.
        LimitError: they have too many cases.

    Cost: to build, their number times their values. Counting is exponential in the shared values.

    >>> mp.all_different([mp.Variable(name, range(4)) for name in "abc"]).total()
    24
    """
    return Polynomial._of_event(logic.all_different(_operands(variables, "all_different")))
