"""Reading and checking conditional probability tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

from mlrpoly.algebra.dense import check_cells
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of, find_code
from mlrpoly.base.numbers.coefficients import Coefficient, add_all, as_coefficient, is_negative
from mlrpoly.base.numbers.formulas import simplified
from mlrpoly.errors import DataError, NotADistributionError, brief, listing

_SUM_TOLERANCE = 1e-9


def check_probabilities(values: list[Coefficient], what: str) -> None:
    """Refuse numbers that are negative or do not sum to 1; for floats, beyond rounding."""
    for value in filter(is_negative, values):
        raise NotADistributionError(f"{what} must not be negative, but one is {value}.")
    total = simplified(add_all(values))
    if total != 1 and not (isinstance(total, float) and abs(total - 1) <= _SUM_TOLERANCE):
        if isinstance(total, Fraction) and abs(total - 1) <= _SUM_TOLERANCE:
            raise NotADistributionError(
                f"{what} must sum to exactly 1, but {listing(map(float, values))} do so only "
                "nearly. For exact thirds and the like, give Fractions, such as Fraction(1, 3)."
            )
        raise NotADistributionError(
            f"{what} must sum to 1, but {listing(values)} sum to {total}. Divide by that sum."
        )


def conditional_cells(scope: Scope, table: Any, *, exact: bool) -> Iterator[Coefficient]:
    """The cells of a table of the last variable given the others, the last changing fastest."""
    check_cells(scope)
    cells: dict[tuple[int, ...], Any] = {}
    for codes, cell in _leaves(scope, (), table):
        if codes in cells:
            raise DataError(f"The table gives {_row_name(scope, codes[:-1])} twice. Keep one row.")
        cells[codes] = cell
    for parents in product(*map(range, scope.sizes[:-1])):
        keys = [(*parents, code) for code in range(scope.sizes[-1])]
        where = _row_name(scope, parents)
        if not any(key in cells for key in keys):
            raise DataError(f"The table lacks the row of {where}. Give a row for every case.")
        row = [as_coefficient(cells.get(key, 0), exact=exact) for key in keys]
        check_probabilities(row, f"The probabilities of {where}")
        yield from row


def _row_name(scope: Scope, codes: tuple[int, ...]) -> str:
    given = scope.labelled(dict(enumerate(codes)))
    return repr(scope.variables[-1].name) + (f" given {given}" if given else "")


def _leaves(scope: Scope, codes: tuple[int, ...], node: Any) -> Iterator[tuple[Any, Any]]:
    """Yield a `(codes, cell)` pair for each cell below a node of nested dicts, lists and frames.

    `codes` are the states of the first variables, which lead to the node.
    """
    depth = len(codes)
    if depth == len(scope):
        yield codes, node
    elif (entries := _labelled_entries(node, scope.variables[depth:])) is not None:
        for key, child in entries:
            states = key if isinstance(key, tuple) else (key,)
            if depth + len(states) > len(scope):
                raise DataError(f"The key {brief(key)} has more states than there are variables.")
            steps = map(code_of, scope.variables[depth:], states)
            yield from _leaves(scope, (*codes, *steps), child)
    else:
        children = list(node) if isinstance(node, Iterable) and not isinstance(node, str) else []
        if len(children) != scope.sizes[depth]:
            variable = scope.variables[depth]
            raise DataError(
                f"In the table of {_row_name(scope, codes)}, {brief(node)} must have one entry for "
                f"each state of {variable.name!r}: {listing(variable.states)}."
            )
        for code, child in enumerate(children):
            yield from _leaves(scope, (*codes, code), child)


def _labelled_entries(node: Any, variables: Sequence[Variable]) -> Iterable[tuple[Any, Any]] | None:
    """Return the `(key, child)` pairs of a dict, or of a pandas frame or series.

    Return None for a node without labels, whose children go by their order.
    """
    if isinstance(node, Mapping):
        return node.items()
    if not hasattr(node, "axes"):
        if hasattr(node, "columns"):
            raise DataError(
                "A frame without an index cannot say which row is which. Give a pandas frame whose "
                "index holds the parents' states, or a dict."
            )
        return None
    axes, cells = node.axes, node.to_numpy(object)
    if len(variables) == 1 and cells.ndim == 2 and len(cells) == 1:
        axes, cells = axes[1:], cells[0]  # the only row of a variable without parents
    names = [name for axis in axes for name in axis.names]
    if len(names) > len(variables) or (cells.ndim == 2 and len(names) < len(variables)):
        raise DataError(
            f"The index and the columns of this table have {len(names)} levels in all, but need "
            f"one for each of {listing(variable.name for variable in variables)}."
        )
    # A level that bears a variable's name belongs to it. The others take the rest in order.
    leading = variables[: len(names)]
    others = iter([variable for variable in leading if variable.name not in names])
    by_name = {variable.name: variable for variable in leading}
    if misplaced := [v.name for v in variables[len(names) :] if v.name in names]:
        raise DataError(f"The index of this table is {listing(misplaced)}, which comes later.")
    owners = [by_name.pop(name) if name in by_name else next(others) for name in names]
    first_levels = (0, axes[0].nlevels)
    keys = [_keys(axis, owners[first]) for axis, first in zip(axes, first_levels, strict=False)]
    order = [owners.index(variable) for variable in leading]
    cases = (sum(parts, ()) for parts in product(*keys))
    return zip((tuple(case[place] for place in order) for case in cases), cells.flat, strict=True)


def _keys(axis: Any, variable: Variable) -> list[tuple[Any, ...]]:
    """Return the labels along a pandas axis, each as a tuple with a state for each level.

    An axis that merely counts from 0, where those numbers are not the states, goes by its order.
    """
    labels = axis.tolist()
    if axis.nlevels > 1:
        return list(labels)
    is_count = labels == list(range(len(variable.states)))
    if is_count and any(find_code(variable, label) is None for label in labels):
        labels = variable.states
    return [(label,) for label in labels]
