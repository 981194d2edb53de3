"""Reading and checking conditional probability tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from mlrpoly.algebra.dense import check_cells
from mlrpoly.algebra.numbers.coefficients import Coefficient, add_all, as_coefficient, is_negative
from mlrpoly.algebra.numbers.formulas import simplified
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import code_of
from mlrpoly.errors import DataError, NotADistributionError, brief, listing

_SUM_TOLERANCE = 1e-9


def check_probabilities(values: list[Coefficient], what: str) -> None:
    """Refuse numbers that are negative or do not sum to 1; for floats, beyond rounding."""
    for value in filter(is_negative, values):
        raise NotADistributionError(f"{what} must not be negative, but one is {value}.")
    total = simplified(add_all(values))
    if total != 1 and not (isinstance(total, float) and abs(total - 1) <= _SUM_TOLERANCE):
        raise NotADistributionError(
            f"{what} must sum to 1, but {listing(values)} sum to {total}. Divide by that sum; "
            "for exact thirds and the like, give Fractions."
        )


def conditional_cells(scope: Scope, table: Any, *, exact: bool) -> Iterator[Coefficient]:
    """The cells of a table of the last variable given the others, the last changing fastest."""
    check_cells(scope)
    cells = dict(_leaves(scope, (), table))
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
    """Yield a `(codes, cell)` pair for each cell below a node of nested dicts and lists.

    `codes` are the states of the first variables, which lead to the node.
    """
    depth = len(codes)
    if depth == len(scope):
        yield codes, node
    elif isinstance(node, Mapping):
        for key, child in node.items():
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
