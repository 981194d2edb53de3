"""Discrete variables, with the checks on their definitions and the lookup of their states.

`find_code` turns a user's value into the number of a state. It accepts a label, another spelling of
the same time, or a raw number that falls in a bin.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NoReturn, TypeAlias, cast

from mlrpoly.algebra.scopes.labels import (
    Label,
    as_label,
    as_number,
    is_number,
    label_order,
    meaning,
    ordinal,
    single_precision,
    spelled_value,
)
from mlrpoly.errors import ArgumentError, VariableError, brief, listing, suggestion, warn

Quantiles: TypeAlias = tuple[tuple[tuple[float, float], ...], ...]
"""For each bin, rising `(level, value)` pairs from level 0 to level 1."""

_SHOWN_STATES = 100
_RATIO = re.compile(r"-?[0-9]+/[1-9][0-9]*")
FRACTIONS = "object of fraction"
"""The `dtype` of a variable whose text labels, such as "1/3", stand for exact fractions."""


def interval_labels(edges: Iterable[float]) -> tuple[str, ...]:
    """The states of a variable that is cut at these edges."""
    bounds = ["-inf", *(str(edge).removesuffix(".0") for edge in edges), "inf"]
    return tuple(f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in pairwise(bounds))


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Variable:
    """A name with finitely many states.

    Variables are equal when their names, their sets of states and their edges are. Each argument is
    kept as an attribute. `representatives` and `dtype` chiefly shape the tables that `sample` and
    `impute` return.

    Args:
        name: any text that is not empty.
        states: distinct labels, each a str, int, float or bool. By default they are 0 and 1, or
            the bins of `edges`. After its bins, a variable may have texts such as "Don't know".
        edges: for a binned variable, the rising cuts between its bins: one fewer than the bins,
            each of which is closed on the right. A raw number then stands for its bin.
        representatives: a number inside each bin.
        dtype: the name of the pandas type of the column that the variable came from.
        means: the mean training value in each bin, for `mlrpoly.value`. It is infinite for a bin
            that held an infinite cell.
        quantiles: for each bin, a few rising `(level, value)` pairs that follow its training
            values, from level 0 to 1. `within_bins="draw"` interpolates between them.

    Raises:
        VariableError: the name, states, edges or representatives are not as above, or do not fit
            each other.

    >>> Variable("color", ["red", "green"]) == Variable("color", ["green", "red"])
    True
    >>> Variable("age", edges=[40, 53]).states
    ('(-inf, 40]', '(40, 53]', '(53, inf)')
    """

    name: str
    states: tuple[Label, ...]
    edges: tuple[float, ...] | None
    representatives: tuple[float, ...] | None
    dtype: str | None
    means: tuple[float, ...] | None = None
    quantiles: Quantiles | None = None
    _codes: dict[Any, int] = field(init=False)
    _ordered = False  # whether the order of the states was declared, although it is also sorted

    def __init__(
        self,
        name: str,
        states: Iterable[Label] | None = None,
        edges: Iterable[float] | None = None,
        *,
        representatives: Iterable[float] | None = None,
        dtype: str | None = None,
        means: Iterable[float] | None = None,
        quantiles: Iterable[Iterable[tuple[float, float]]] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise VariableError(f"A variable's name must be non-empty text, not {brief(name)}.")
        cuts = None if edges is None else _checked_edges(name, edges)
        if states is None:
            states = (0, 1) if cuts is None else interval_labels(cuts)
        codes = _checked_states(name, states)
        if cuts is not None:
            _check_bins(name, tuple(codes), cuts)
        # Frozen, so the fields are set behind the dataclass's guard.
        vars(self).update(
            name=str.__str__(name),
            states=tuple(codes),
            edges=cuts,
            representatives=_checked_representatives(name, cuts, representatives),
            dtype=dtype,
            means=None if means is None else _checked_representatives(name, cuts, means),
            quantiles=None if quantiles is None else _checked_quantiles(name, cuts, quantiles),
            _codes=codes,
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Variable):
            return NotImplemented
        return (self.name, self.edges) == (other.name, other.edges) and (
            self._codes.keys() == other._codes.keys()
        )

    @cached_property
    def _meanings(self) -> dict[Any, int]:
        """The codes of the states that spell times or intervals, by their values."""
        return {key: code for state, code in self._codes.items() if (key := meaning(state))}

    @cached_property
    def _spelled(self) -> dict[Any, list[int]]:
        """The codes of the states that are, or spell, each number and truth value."""
        found: dict[Any, list[int]] = {}
        for state, code in self._codes.items():
            if key := spelled_value(state):
                found.setdefault(key, []).append(code)
        return found

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        """What higher layers have worked out from this variable, each under a key of its own."""
        return {}

    def __add__(self, other: object) -> NoReturn:
        raise ArgumentError(
            f"The variable {self.name!r} is no polynomial, so it has no arithmetic. For its "
            "number, write mp.value(variable); for an event, mp.indicator(variable, state)."
        )

    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__

    def __hash__(self) -> int:
        return hash((self.name, len(self.states)))

    def __repr__(self) -> str:
        if self.edges is not None:
            states = f"{list(self.states)}, " if labels_beside_bins(self) else ""
            return f"Variable({self.name!r}, {states}edges={list(self.edges)})"
        first, count = self.states[0], len(self.states)
        if count <= _SHOWN_STATES:
            return f"Variable({self.name!r}, {list(self.states)})"
        if type(first) is int and self.states == tuple(range(first, first + count)):
            return f"Variable({self.name!r}, range({first}, {first + count}))"
        shown = ", ".join(map(repr, self.states[:10]))
        return f"Variable({self.name!r}, [{shown}, ... ({count:,} states)])"


def is_boolean(variable: Variable) -> bool:
    """Whether the states are 0 and 1, or False and True."""
    return variable._codes.keys() == {0, 1}


def labels_beside_bins(variable: Variable) -> tuple[Label, ...]:
    """Return the states of a binned variable that are no bins. Other variables have none."""
    return () if variable.edges is None else variable.states[len(variable.edges) + 1 :]


def ordered_codes(variable: Variable) -> list[int]:
    """Return the codes of the states that lie on a scale, from the lowest to the highest.

    Those are bins, numbers, and the categories of an ordered categorical. Otherwise there are none.
    """
    if variable.edges is not None:
        return list(range(len(variable.edges) + 1))
    codes = range(len(variable.states))
    dtype = variable.dtype or ""
    if dtype.startswith("ordered"):
        return list(codes)
    if dtype.startswith("category") or not all(map(is_number, variable.states)):
        return []
    return sorted(codes, key=lambda code: label_order(variable.states[code]))


def is_measurement(variable: Variable) -> bool:
    """Whether the states are bins or numbers, and no categories or truth values."""
    if variable.edges is not None:
        return True
    return "category" not in (variable.dtype or "") and all(map(is_number, variable.states))


def is_only_sorted(variable: Variable) -> bool:
    """Whether the states came from a column, in an order that only sorting gave them."""
    declared = variable._ordered or variable.dtype is None or variable.dtype.startswith("ordered")
    return not declared and list(variable.states) == sorted(variable.states, key=label_order)


def with_declared_order(variable: Variable) -> Variable:
    """Mark the order of a variable's states as intended, even if it looks sorted, and return it.

    This changes the variable, so call it only on one that has just been made.
    """
    if is_only_sorted(variable) and any(isinstance(state, str) for state in variable.states):
        vars(variable)["_ordered"] = True
    return variable


def renamed(variable: Variable, name: str) -> Variable:
    made = Variable(
        name,
        variable.states,
        variable.edges,
        representatives=variable.representatives,
        dtype=variable.dtype,
        means=variable.means,
        quantiles=variable.quantiles,
    )
    return with_declared_order(made) if variable._ordered else made


def find_code(variable: Variable, value: Any) -> int | None:
    """Return the code of the state that a label or a raw number stands for, or None."""
    try:
        code = variable._codes.get(value)
    except TypeError:  # unhashable
        return None
    if code is not None:
        return code
    if variable.dtype == FRACTIONS and is_number(value) and abs(value) < math.inf:
        # A float stands for the one fraction that rounds to it, as 0.3 does for 3/10.
        ratios = enumerate(numeric_values(variable) or ()) if isinstance(value, float) else ()
        near = [code for code, ratio in ratios if abs(ratio) < 1e308 and float(ratio) == value]
        return near[0] if len(near) == 1 else variable._codes.get(str(Fraction(value)))
    value = value if (label := as_label(value)) is None else label
    if variable.edges is not None and isinstance(value, str):  # numbers beside labels come as text
        value = value if (number := as_number(value)) is None else number
    if variable.edges is not None and is_number(value):
        return bisect_left(
            variable.edges, single_precision(value) if is_float32(variable) else value
        )
    if (code := variable._codes.get(value)) is not None:
        return code
    if isinstance(value, str):
        code = variable._meanings.get(meaning(value))
    else:
        code = variable._codes.get(single_precision(value))
    return _respelled_code(variable, label) if code is None and label is not None else code


def _respelled_code(variable: Variable, label: Label) -> int | None:
    """Return the code of the one state that is this text as a value, or this value as text.

    Two different texts, such as "1.1" and "1.10", are always two labels.
    """
    codes = variable._spelled.get(spelled_value(label), [])
    if len(codes) == 1 and isinstance(variable.states[codes[0]], str) != isinstance(label, str):
        return codes[0]
    return None


def is_float32(variable: Variable) -> bool:
    """Whether the variable came from a column of float32."""
    return variable.dtype in ("float32", "Float32")


def code_of(variable: Variable, value: object) -> int:
    """As `find_code`, but an unknown state is an error."""
    code = find_code(variable, value)
    if code is None:
        raise unknown_state(variable, value)
    return code


def unknown_state(variable: Variable, value: object, advice: str = "") -> VariableError:
    label = as_label(value)
    shown = brief(value if label is None else label)
    if advice and is_number(label) and variable.edges is None and is_measurement(variable):
        advice = f" To accept any number, learn with bins={{{variable.name!r}: 8}}.{advice}"
    return VariableError(
        f"{variable.name!r} has no state {shown}; its states are "
        f"{listing(variable.states)}.{suggestion(value, variable.states)}{advice}"
    )


def unreadable_cell(variable: Variable, value: object) -> VariableError:
    return VariableError(
        f"{brief(value)} cannot be a state of {variable.name!r}: it is no text, number, truth "
        f"value or time. The states are {listing(variable.states)}."
    )


def _checked_states(name: str, states: Iterable[Label]) -> dict[Label, int]:
    """Return the code of each state by its label. Refuse states that repeat or are no labels."""
    if isinstance(states, str | bytes) or not isinstance(states, Iterable):
        raise VariableError(f"The states of {name!r} must be a list, not {brief(states)}.")
    labels = []
    for state in states:
        if (label := as_label(state)) is None:
            raise VariableError(
                f"A state of {name!r} must be a str, int, float or bool, not {brief(state)}."
            )
        labels.append(label)
    if isinstance(states, Set) and not isinstance(states, type({}.keys())):
        labels.sort(key=label_order)  # the order of a set changes from run to run
    codes: dict[Label, int] = {}
    for position, label in enumerate(labels):
        if (first := codes.setdefault(label, position)) != position:
            raise VariableError(
                f"{name!r} has the states {brief(labels[first])} and {brief(label)}, which are "
                "equal. Keep one, or write them as different texts."
            )
    if not codes:
        raise VariableError(f"{name!r} needs at least one state.")
    return codes


def _check_bins(name: str, states: tuple[Label, ...], edges: tuple[float, ...]) -> None:
    bins = interval_labels(edges)
    others = states[len(bins) :]
    are_words = all(isinstance(label, str) and as_number(label) is None for label in others)
    if states[: len(bins)] != bins or not are_words:
        raise VariableError(
            f"The states of {name!r} do not match its edges. Leave the states out: they follow "
            f"from the edges. To add labels, list them as text after {listing(bins)}."
        )


def _checked_edges(name: str, edges: Iterable[float]) -> tuple[float, ...]:
    is_list = isinstance(edges, Iterable) and not isinstance(edges, str | Mapping)
    cuts: list[Any] = [as_label(edge) for edge in edges] if is_list else [None]
    if not all(is_number(cut) and abs(cut) < math.inf for cut in cuts) or any(
        low >= high for low, high in pairwise(cuts)
    ):
        raise VariableError(
            f"The edges of {name!r} must be finite numbers in rising order, not {brief(edges)}."
        )
    return tuple(cut + 0 for cut in cuts)  # adding 0 turns -0.0 into 0.0


def _checked_representatives(
    name: str, edges: tuple[float, ...] | None, given: Iterable[float] | None
) -> tuple[float, ...] | None:
    """Return one number in each bin: those given, once checked, or by default the bins' edges."""
    if given is None:
        if edges is None:
            return None
        return (*edges, math.nextafter(edges[-1], math.inf)) if edges else (0,)
    values: tuple[Any, ...] = tuple(map(as_label, given)) if isinstance(given, Iterable) else ()
    if (
        edges is None
        or not all(map(is_number, values))
        or [bisect_left(edges, value) for value in values] != list(range(len(edges) + 1))
    ):
        raise VariableError(
            f"The representatives and the means of {name!r} must each be one number in each bin."
        )
    return values


def _checked_quantiles(name: str, edges: tuple[float, ...] | None, given: Any) -> Quantiles:
    """Return the quantiles as tuples, after checking that they rise within each bin."""
    found: Any = ()
    with suppress(TypeError, ValueError):
        found = tuple(tuple((float(p), as_label(value)) for p, value in row) for row in given)

    def is_valid(code: int, row: Any) -> bool:
        levels, values = zip(*row or [(1, 0)], strict=True)
        if not all(is_number(value) and abs(value) < math.inf for value in values):
            return False
        inside = {bisect_left(edges or (), value) for value in values} == {code}
        rising = all(low <= high for part in (levels, values) for low, high in pairwise(part))
        return inside and rising and (levels[0], levels[-1]) == (0, 1)

    if (
        edges is None
        or len(found) != len(edges) + 1
        or not all(starmap(is_valid, enumerate(found)))
    ):
        raise VariableError(
            f"The quantiles of {name!r} must be, for each bin, rising (level, value) pairs inside "
            "it, from level 0 to level 1."
        )
    return cast(Quantiles, found)


def usual_range(variable: Variable) -> tuple[float, float]:
    """Return the numbers between which `warn_if_far` is silent.

    The training range is known only in round numbers, so the margin is its width or the size of its
    ends, whichever is more. That keeps the training rows themselves inside the margin.
    """
    if not variable.quantiles:
        return -math.inf, math.inf
    low, high = variable.quantiles[0][0][1], variable.quantiles[-1][-1][1]
    margin = max(high - low, abs(low), abs(high)) or 1
    return low - margin, high + margin


def warn_if_far(variable: Variable, values: Iterable[Any]) -> None:
    """Warn of a number that lies far outside the training range.

    The answer is right without the warning: the outer bins are unbounded, so the number does lie
    in one. The warning only points at a likely slip in the input, such as cents for dollars.
    """
    if not variable.quantiles:
        return
    low, high = variable.quantiles[0][0][1], variable.quantiles[-1][-1][1]
    least, most = usual_range(variable)
    labels: Iterable[Any] = map(as_label, values)
    for value in labels:
        is_far = is_number(value) and not least <= value <= most
        if is_far and value not in (variable.means or ()):  # an infinite mean: training had it too
            warn(
                f"{variable.name}={brief(value)} is far outside the training range, about "
                f"{low:g} to {high:g}, but counts like any other number in its bin. Check its "
                "unit, or make it missing."
            )
            return


def _spelled_number(label: Label) -> Label:
    """Return text such as "2" or "0.5" as a number, and any other label as it is."""
    if not isinstance(label, str) or not (found := ordinal(label)) or found[0] != "number":
        return label
    return int(found[1]) if label.lstrip("+-").isdigit() else float(found[1])


def numeric_values(variable: Variable) -> tuple[Any, ...] | None:
    """Each state's number, which for a bin is its mean. None unless all are finite numbers.

    Text counts as the number that it spells, as it does in a `Range`.
    """
    if labels_beside_bins(variable):
        return None
    values: Any = variable.states if variable.edges is None else variable.means
    if variable.dtype == FRACTIONS:
        values = [Fraction(v) if _RATIO.fullmatch(str(v)) else v for v in values or ()] or None
    elif values is not None:
        values = [_spelled_number(value) for value in values]
    if values is None or any(isinstance(v, str) or abs(v) == math.inf for v in values):
        return None
    return tuple(int(value) if isinstance(value, bool) else value for value in values)


def nearest_code(variable: Variable, value: object) -> int | None:
    """Return the code of the state nearest to a number, if the states are numbers. Else None.

    A Boolean variable has no scale, so a 9 for "refused" is near neither of its states.
    """
    number = None if is_boolean(variable) else as_number(as_label(value))
    if number is None or variable.edges is not None or "category" in (variable.dtype or ""):
        return None
    pairs = enumerate(variable.states)
    states = sorted((state, code) for code, state in pairs if is_number(state))
    if 2 * len(states) <= len(variable.states):  # a few words may stand among them
        return None
    place = bisect_left(states, (number, 0))
    neighbours: Any = states[max(0, place - 1) : place + 1]
    if len(neighbours) == 1:  # The number lies beyond the states, perhaps beyond all floats.
        return int(neighbours[0][1])
    return int(min(neighbours, key=lambda pair: abs(pair[0] - number))[1])
