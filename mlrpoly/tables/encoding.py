"""Turning the labels of a frame into codes.

Each column is read as the array that holds it. Cells that call for an error or a warning are only
marked at first, and are then read again with all the care that a message needs.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scopes.labels import is_number
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import find_code, unknown_state, warn_if_far
from mlrpoly.base.arrays import MISSING, Array, Codes, Integers, code_type
from mlrpoly.errors import DataError, brief
from mlrpoly.tables.frames import array_of, column_arrays, column_names, factorize, series_of
from mlrpoly.tables.lookup import UNUSUAL, Lookup, Lookups

# Tuned with benchmarks/interface.py.
_FEW_CELLS = 100  # that are quicker to look up one by one than to factorize
_FEW_CUTS = 32  # with which it is quicker to compare every number than to search or hash


def encode(frame: pd.DataFrame, scope: Scope, *, unknown_advice: str) -> Codes:
    """Do as `encode_rows` on the whole frame, where a label that is no state is an error."""
    lookups = Lookups(scope, skips_unknown=False)
    return encode_rows(frame, slice(0, len(frame)), lookups, unknown_advice)


def encode_rows(frame: pd.DataFrame, rows: slice, lookups: Lookups, unknown_advice: str) -> Codes:
    """Return the codes of some rows. A variable without a column is missing.

    The error for a label that is no state ends in `unknown_advice`.
    """
    scope, count = lookups.scope, rows.stop - rows.start
    codes = np.empty((len(scope), count), code_type(max(scope.sizes, default=1)))
    codes.fill(MISSING)
    found, is_whole = list(map(lookups.by_name.get, column_names(frame))), count == len(frame)
    for known, cells in zip(found, column_arrays(frame), strict=True):
        if known:
            codes[known[0]] = _column_codes(cells if is_whole else cells[rows], known[1])
    if codes.min(initial=0) == UNUSUAL:
        for number, known in enumerate(found):
            if known and (is_unusual := codes[known[0]] == UNUSUAL).any():
                column = frame.iloc[rows, number][is_unusual]
                codes[known[0], is_unusual] = _explained(column, known[1], unknown_advice)
    return codes.T


def _column_codes(cells: Any, lookup: Lookup) -> Any:
    """Return the codes of a column's array, some of which may be `UNUSUAL`."""
    try:
        if type(cells) is pd.Categorical:
            if (known := lookup.last_categories)[0] is not cells.dtype:
                known = lookup.last_categories = cells.dtype, _category_codes(cells, lookup)
            return cells.codes if known[1] is None else known[1].take(cells.codes)
        # As Python's numbers, short floats would gain digits that their labels lack.
        is_plain = type(cells) is np.ndarray and cells.dtype.char not in "ef"
        if len(cells) <= _FEW_CELLS and (is_plain or type(cells) is pd.arrays.StringArray):
            return _label_codes(np.asarray(cells).tolist(), lookup)
        if len(cells) <= _FEW_CELLS and isinstance(cells.dtype, pd.StringDtype):
            return _label_codes(cells.__arrow_array__().to_pylist(), lookup)
        if is_plain and cells.dtype.kind in "iuf" and (codes := _ranks(cells, lookup)) is not None:
            return codes
        return _factorized_codes(cells, lookup)
    except (DataError, TypeError):  # Some cells are no labels.
        return UNUSUAL


def _label_codes(labels: list[Any], lookup: Lookup) -> list[int]:
    return [lookup[label] if label in lookup else lookup.code(label) for label in labels]


def _factorized_codes(cells: Any, lookup: Lookup) -> Integers:
    places, labels = factorize(series_of(cells))
    codes = np.array([*_label_codes(labels, lookup), MISSING], code_type(len(lookup)))
    return codes.take(places)  # The place -1 takes the last.


def _category_codes(cells: pd.Categorical, lookup: Lookup) -> Integers | None:
    """Return the code of each category and then `MISSING`, or None if those are its own codes."""
    codes = _column_codes(array_of(cells.categories), lookup)
    codes = np.broadcast_to(codes, len(cells.categories))
    if (codes == np.arange(len(codes))).all():
        return None
    return np.append(codes, MISSING).astype(code_type(len(lookup.variable.states)))


def _ranks(values: Array, lookup: Lookup) -> Integers | None:
    """Return the codes of numbers from their ranks among the edges or states, or else None."""
    states: Any = lookup.variable.states
    is_binned = lookup.variable.edges is not None
    if not is_binned and (len(states) > _FEW_CUTS or not all(map(is_number, states))):
        return None
    cuts: Any = lookup.edges if is_binned else sorted(states)
    if cuts is None or max(map(abs, cuts), default=0) >= 2**53:
        return None
    values = np.ascontiguousarray(values, float)
    if len(cuts) > _FEW_CUTS:
        ranks: Array = np.searchsorted(cuts, values)
    else:
        ranks = np.zeros(len(values), np.int8)
        for cut in cuts if is_binned else cuts[:-1]:
            ranks += (values > cut).view(np.int8)
    if is_binned:
        is_usual = (values >= lookup.low) & (values <= lookup.high)
    else:
        is_usual = np.array(cuts, float).take(ranks) == values
        if cuts != list(states):
            ranks = np.array([lookup[cut] for cut in cuts], np.int8).take(ranks)
    is_gap = np.isnan(values)
    ranks |= -is_gap.view(np.int8)  # MISSING has every bit set
    return ranks if (is_usual | is_gap).all() else None


def _explained(column: pd.Series, lookup: Lookup, advice: str) -> Integers:
    """Return the codes of `UNUSUAL` cells after a warning, or else raise their error."""
    variable, (places, labels) = lookup.variable, factorize(column)
    firsts = np.sort(np.unique(places, return_index=True)[1])
    shown = [place for place in places[firsts].tolist() if place >= 0]
    warn_if_far(variable, (labels[place] for place in shown))
    codes = np.full(len(labels) + 1, MISSING)
    for place in shown:
        code = find_code(variable, labels[place])
        codes[place] = lookup.code(labels[place]) if code is None else code
        if codes[place] == UNUSUAL:
            index = column.index[places == place].tolist()[0]
            where = f" The first such row has the index {brief(index)}."
            raise unknown_state(variable, labels[place], where + advice)
    return codes.take(places)
