"""Frames of cases with their probabilities: all of them, or the most probable ones."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.base import limits
from mlrpoly.base.deadline import Deadline, OutOfTime
from mlrpoly.base.numbers.coefficients import (
    Coefficient,
    public,
)
from mlrpoly.errors import LimitError, brief
from mlrpoly.inference.evidence import Evidence
from mlrpoly.inference.queries import Queries
from mlrpoly.objects.arguments import require_numbers

if TYPE_CHECKING:
    import pandas as pd

_SORTED_CELLS = {True: 2**18, False: 2**14}  # a table that is simply sorted: in floats, and exact


def every_case(queries: Queries, positions: list[int], evidence: Evidence) -> pd.DataFrame:
    chances, scope = queries.table(positions, evidence), queries.scope.only(positions)
    return _frame(scope, np.indices(chances.shape).reshape(len(scope), chances.size), chances)


def most_probable(
    queries: Queries, positions: list[int], evidence: Evidence, k: int, deadline: Deadline
) -> pd.DataFrame:
    """Return the k best cases: by sorting their table if that is small, and else by search."""
    from mlrpoly.positivity.ranking import ranked

    scope = queries.scope.only(positions)
    if scope.volume() <= _SORTED_CELLS[queries.rounded] and len(scope) <= 32:
        with suppress(LimitError):
            return _best_cells(scope, queries.table(positions, evidence), k)
    terms = queries.passes.marginal(positions, evidence)
    require_numbers(terms, "most_probable")
    _check_listed(terms, k)
    cases = []
    try:
        for chance, codes in islice(ranked(terms, k, deadline), k):
            cases.append((queries.passes.answer(chance, evidence), codes))
    except OutOfTime:
        raise LimitError(
            f"Only the first {len(cases):,} cases were proven in time, which the error's "
            "`best` holds. Name fewer variables, raise timeout, or lift it with timeout=None.",
            _ranked_frame(scope, cases),
        ) from None
    return _ranked_frame(scope, cases)


def _check_listed(terms: Form, count: int) -> None:
    """Refuse to list so many cases, unless few enough of them are possible at all."""
    most = limits.RANKED_CELLS // max(1, len(terms.scope))
    if min(count, terms.scope.volume()) <= most:
        return
    # With 1 for every number but 0, each possible case adds at least 1 to the total.
    if terms.map_numbers(lambda number: int(bool(number))).total() > most:
        raise LimitError(
            f"At most {most:,} cases of {len(terms.scope):,} variables can be listed, and k is "
            f"{brief(count)}. Lower k, or name fewer variables."
        )


def _best_cells(scope: Scope, table: Any, count: int) -> pd.DataFrame:
    chances = table.ravel()
    places = np.argsort(-chances, kind="stable")[:count]
    places = places[chances[places] > 0]
    return _frame(scope, np.unravel_index(places, table.shape) if scope else (), chances[places])


def _ranked_frame(scope: Scope, cases: list[tuple[Coefficient, tuple[int, ...]]]) -> pd.DataFrame:
    cases = sorted(cases, key=lambda case: case[1])
    cases.sort(key=lambda case: public(case[0]), reverse=True)  # ties keep their order
    codes = np.array([case for _, case in cases], int).reshape(len(cases), len(scope))
    chances = [public(chance) for chance, _ in cases]
    are_floats = all(type(chance) is float for chance in chances)
    return _frame(scope, codes.T, np.array(chances, float if are_floats else object))


def _frame(scope: Scope, codes: Any, chances: Any) -> pd.DataFrame:
    from mlrpoly.tables.decoding import case_frame

    return case_frame(scope, codes, chances.ravel())
