"""Finding the variable of each column of a training table."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scopes.labels import Label, is_number, label_order, meaning
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, renamed, with_declared_order
from mlrpoly.base.arrays import Floats, Integers
from mlrpoly.base.checks import check_count
from mlrpoly.errors import ArgumentError, DataError, VariableError, brief, listing, suggestion
from mlrpoly.tables.bins import binned_variable
from mlrpoly.tables.dtypes import dtype_name, is_categorical
from mlrpoly.tables.frames import factorize


def infer_scope(
    columns: Mapping[str, tuple[pd.Series, Floats]],
    states: Mapping[str, Any] | None,
    bins: Any,
    rows: Mapping[str, Integers] | None = None,
) -> Scope:
    """The variables of columns with a weight for each cell. `states` and `bins` are `learn`'s.

    A cell counts as one row, whatever its weight. For a column that only lists its distinct labels,
    `rows` has the number of rows behind each cell.
    """
    declared = _by_column("states", states or {}, columns)
    asked = _by_column("bins", bins, columns) if isinstance(bins, Mapping) else {}
    if both := [name for name in asked if name in declared]:
        raise ArgumentError(f"{listing(both)} is in both states and bins. Keep it in one.")
    every = None if isinstance(bins, Mapping) else bins
    check_count("bins, unless it is a dict by column,", every)
    variables = []
    for name, (column, weights) in columns.items():
        if not name:
            raise DataError("A column has an empty name. Name it, or drop it.")
        if isinstance(given := declared.get(name), Variable):
            variables.append(renamed(given, name))
        elif given is not None:
            variable = Variable(name, given, dtype=dtype_name(column))
            variables.append(variable if isinstance(given, set) else with_declared_order(variable))
        else:
            counts = (rows or {}).get(name)
            variables.append(_observed_variable(column, weights, counts, asked.get(name), every))
    return Scope(variables)


def _by_column(argument: str, given: Any, columns: Collection[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ArgumentError(f"{argument} must be a dict by column, not {brief(given)}.")
    named = dict(given)
    for name in named:
        if name not in columns:
            raise VariableError(
                f"{argument} names {name!r}, but the columns are {listing(columns)}."
                f"{suggestion(name, columns)}"
            )
    return named


def _observed_variable(
    column: pd.Series, weights: Floats, rows: Integers | None, bins: Any, every: int | None
) -> Variable:
    """The variable of a column whose states were not declared.

    It is binned by `bins`, or else into `every` bins if it has more distinct numbers than that.
    """
    name, dtype = column.name, dtype_name(column)
    places, labels = factorize(column)
    if column.dtype == object:
        _check_truth_values(column, labels)
    totals = np.bincount(places.astype(np.intp) + 1, weights, len(labels) + 1)[1:].astype(float)
    if is_categorical(dtype) and bins is None and labels:
        return Variable(name, labels, dtype=dtype)
    seen = sorted(np.flatnonzero(totals).tolist(), key=lambda place: label_order(labels[place]))
    if all(meaning(labels[place]) for place in seen):  # "2 days" comes before "10 days"
        seen.sort(key=lambda place: meaning(labels[place]) or ())
    if not seen:
        raise DataError(
            f"Column {name!r} has only missing cells. Drop it, or declare its states with "
            f"states={{{name!r}: [...]}}."
        )
    values = _whole_if_possible([labels[place] for place in seen])
    numeric = all(map(is_number, values))
    if bins is not None and not numeric:
        example = next(value for value in values if not is_number(value))
        raise DataError(
            f"Column {name!r} cannot be binned: it holds {brief(example)}, which is not a number. "
            "Leave it out of bins, or turn it into numbers first: text with pandas.to_numeric("
            "column, errors='coerce'), which makes other cells missing, and dates with "
            "pandas.to_datetime(column).dt.year."
        )
    if bins is None and numeric and every is not None and len(values) > every:
        bins = every
    if bins is not None:
        holders = np.bincount(places.astype(np.intp) + 1, rows, len(labels) + 1)[1:].astype(int)
        return binned_variable(name, values, totals[seen], holders[seen], bins, dtype)
    cells = max(float(totals.sum()), float(np.count_nonzero(places >= 0)))
    _check_discrete(name, values, cells, numeric=numeric)
    return Variable(name, values, dtype=dtype)


def _whole_if_possible(values: list[Label]) -> list[Any]:
    """Floats as integers where all are whole: pandas stores integers beside a gap as floats."""
    floats = [value for value in values if isinstance(value, float)]
    if all(value.is_integer() and abs(value) <= 2**53 for value in floats):
        return [int(value) if isinstance(value, float) else value for value in values]
    return values


def _check_truth_values(column: pd.Series, labels: list[Label]) -> None:
    """Python counts True as 1, so a column with both would silently lose one label."""
    if 0 in labels or 1 in labels:
        cells = {(cell, isinstance(cell, bool | np.bool_)) for cell in column.dropna()}
        for truth in (False, True):
            if (truth, True) in cells and (truth, False) in cells:
                raise VariableError(
                    f"Column {column.name!r} holds both {truth} and {int(truth)}, which are equal. "
                    "Write one as the other, or convert the column with astype('string')."
                )


def _check_discrete(name: str, values: list[Any], cells: float, *, numeric: bool) -> None:
    """Refuse a column whose values repeat too rarely to be learned one by one."""
    count = len(values)
    fractional = numeric and any(isinstance(value, float) for value in values)
    if fractional:
        too_many = count > min(100, max(20, cells / 10)) or count >= max(10, 0.9 * cells)
    elif numeric:
        too_many = count > min(1000, max(50, cells / 5)) or count > max(20, 0.9 * cells)
    else:
        too_many = count > max(50, cells / 2) or count > max(20, 0.9 * cells)
    if not too_many:
        return
    if fractional:
        looks = "continuous"
    else:
        looks = "continuous or like an identifier" if numeric else "like an identifier"
    ways = f"Bin it with bins={{{name!r}: 8}}, or drop it" if numeric else "Drop it"
    raise DataError(
        f"Column {name!r} looks {looks}: it has "
        f"{count:,} distinct values in {cells:,.0f} rows ({listing(values, 3)}). {ways}. To keep "
        "each value as a state, list them in states= or use astype('category')."
    )
