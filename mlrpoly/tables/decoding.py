"""Turning codes back into columns, in the types that the training columns had."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from mlrpoly.algebra.scopes.labels import Label, single_precision
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import (
    Variable,
    find_code,
    is_float32,
    is_measurement,
    labels_beside_bins,
)
from mlrpoly.base.arrays import Array, Codes, Floats, Integers
from mlrpoly.base.checks import check_choice
from mlrpoly.errors import ArgumentError, listing
from mlrpoly.tables.dtypes import as_column, is_categorical, like_column
from mlrpoly.tables.frames import (
    array_of,
    column_arrays,
    column_names,
    columns_of_dicts,
    factorize,
    frame_of,
    index_of,
    series_of,
    with_dictionary,
    without_dictionary,
)

_PLAIN_CELLS = ("string", "integer", "floating", "boolean")  # as pandas names them


def bin_generator(
    scope: Scope, within_bins: object, rng: np.random.Generator
) -> np.random.Generator | None:
    """Return the `rng` for `decode` and `fill`: None for medians, and the generator for draws."""
    check_choice("within_bins", within_bins, "median", "draw")
    if within_bins == "median":
        return None
    if lacking := [v.name for v in scope if v.edges is not None and not v.quantiles]:
        raise ArgumentError(
            f'within_bins="draw" needs the quantiles of the bins of {listing(lacking)}, and the '
            'model has none. Learn it again, or use within_bins="median".'
        )
    return rng


def _labels(variable: Variable) -> list[Label]:
    """What a table shows for each state."""
    return [*(variable.representatives or variable.states), *labels_beside_bins(variable)]


def _state_cells(variable: Variable) -> Any:
    """Return an array with the cell that a table shows for each state. Making one is slow."""
    if (cells := variable._derived.get("cells")) is None:
        states = as_column(_labels(variable), variable.dtype)
        cells = array_of(states)
        if is_categorical(variable.dtype) and variable.edges is None:
            ordered = str(variable.dtype).startswith("ordered")
            cells = pd.Categorical.from_codes(np.arange(len(states)), states, ordered=ordered)
        variable._derived["cells"] = cells
    return cells


def _decoded(variable: Variable, codes: Integers) -> Any:
    """Return a new array of the cells for these codes."""
    cells = _state_cells(variable)
    if len(codes) != 1:
        return cells.take(codes)
    # Arrow takes longer to pick one text than a query takes, so single cells are kept as well.
    if (cell := variable._derived.get(code := codes.item())) is None:
        cell = variable._derived[code] = cells.take(codes)
    return cell.copy()


def decode_column(variable: Variable, codes: Integers) -> pd.Series:
    return series_of(_decoded(variable, codes))


def state_index(variable: Variable) -> pd.Index:
    if (index := variable._derived.get("index")) is None:
        index = pd.Index(as_column(list(variable.states)), name=variable.name)
        variable._derived["index"] = index
    return index.view()


row_numbers = lru_cache(maxsize=16)(pd.RangeIndex)


def case_index(variables: list[Variable]) -> pd.Index:
    """Every joint state, the last variable changing fastest."""
    levels = list(map(state_index, variables))
    if len(levels) < 2:
        return levels[0] if levels else pd.Index(["all"])
    # From the codes, since `from_product` would sort the levels, and states have their own order.
    codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
    return pd.MultiIndex(levels, codes, names=[level.name for level in levels])


def case_frame(scope: Scope, codes: Iterable[Integers], chances: Array) -> pd.DataFrame:
    """Return cases with their probabilities. `codes` has each variable's column, and bins keep
    their labels.
    """
    columns = {
        variable.name: decode_column(
            variable if variable.edges is None else Variable(variable.name, variable.states), own
        )
        for variable, own in zip(scope, codes, strict=True)
    }
    return pd.DataFrame({**columns, "probability": pd.Series(chances, dtype=chances.dtype)})


def state_frame(variable: Variable, values: Array, index: pd.Index) -> pd.DataFrame:
    """A frame with a column for each state."""
    return pd.DataFrame(values, index, state_index(variable), copy=False)


def profile_frame(scope: Scope, values: Array) -> pd.DataFrame:
    """Return (literals, terms) values as a frame whose rows are indexed by variable and state."""
    states = list(dict.fromkeys(state for variable in scope for state in variable.states))
    places = {state: place for place, state in enumerate(states)}
    index = pd.MultiIndex(
        [list(scope.positions), pd.Index(states, object)],
        [scope.owners, [places[state] for variable in scope for state in variable.states]],
        names=["variable", "state"],
    )
    return pd.DataFrame(values, index, pd.RangeIndex(values.shape[1], name="term"))


def cell_frame(scope: Scope, asked: Integers, given: Integers, *figures: Floats) -> pd.DataFrame:
    """Return cells of two-way tables, from their literals, rows, two shares and z-scores."""
    names = np.array(list(scope.positions), object)[scope.owners]
    states = np.array([state for variable in scope for state in variable.states], object)
    labels = {
        "variable": names[asked],
        "state": pd.Series(states[asked], dtype=object),
        "given": names[given],
        "given_state": pd.Series(states[given], dtype=object),
    }
    return pd.DataFrame(labels | dict(zip(("rows", "table", "model", "z"), figures, strict=True)))


def _within_bins(
    variable: Variable, codes: Integers, rng: np.random.Generator | None
) -> tuple[Variable, Integers]:
    """Draw a number in the bin of each code, by inverse transform sampling from its quantiles.

    Return a variable whose states are the numbers drawn, and each row's code in it. Without `rng`
    or quantiles, return the variable and the codes unchanged.
    """
    if rng is None or not variable.quantiles or not len(codes):
        return variable, codes
    values = rng.random(len(codes))
    for code, pairs in enumerate(variable.quantiles):
        levels, knots = np.array(pairs, float).T
        values[codes == code] = np.interp(values[codes == code], levels, knots).clip(
            *knots[[0, -1]]
        )
    if all(type(value) is int for pairs in variable.quantiles for _, value in pairs):
        return _numbers_as_states(variable, codes, values.round(), int, variable.dtype)
    return _fractions_as_states(variable, codes, values)


def _fractions_as_states(
    variable: Variable, codes: Integers, values: Floats
) -> tuple[Variable, Integers]:
    """Do as `_numbers_as_states` for floats, in the precision that the variable's column had."""
    if is_float32(variable):
        single = values.astype(np.float32)
        return _numbers_as_states(variable, codes, single, single_precision, variable.dtype)
    return _numbers_as_states(variable, codes, values, float, _fractional(variable.dtype))


def _fractional(dtype: Any) -> Any:
    """Return the type that holds fractions in place of a type of integers, and any other as is."""
    if not re.match(r"(?i)u?int\d", str(dtype)):
        return dtype
    return "float64" if str(dtype).islower() and "[" not in str(dtype) else "Float64"


def _numbers_as_states(
    variable: Variable,
    codes: Integers,
    values: Array,
    as_label: Callable[[Any], Any],
    dtype: str | None,
) -> tuple[Variable, Integers]:
    """Return a variable whose states are the rows' values, and each row's code in it.

    A row whose code is that of a label beside the bins keeps the label, and its value is ignored.
    """
    labels = labels_beside_bins(variable)
    first_label = len(variable.states) - len(labels)
    is_number = codes < first_label
    distinct, ranks = np.unique(values[is_number], return_inverse=True)
    places = codes.astype(np.intp) - first_label + len(distinct)
    places[is_number] = ranks
    states = [*map(as_label, distinct.tolist()), *labels]
    return Variable(variable.name, states, dtype=None if is_categorical(dtype) else dtype), places


def decode(scope: Scope, codes: Codes, rng: np.random.Generator | None = None) -> pd.DataFrame:
    """Complete rows as a frame. With `rng`, a bin gives a random number, and not its median."""
    arrays = [_decoded(*_within_bins(v, codes[:, p], rng)) for p, v in enumerate(scope)]
    return frame_of(arrays, index_of(scope.positions), pd.RangeIndex(len(codes)))


def fill(
    table: pd.DataFrame | Sequence[Mapping[str, Any]],
    scope: Scope,
    codes: Codes,
    rows: Array,
    rng: np.random.Generator | None = None,
    means: Mapping[int, Floats] | None = None,
) -> pd.DataFrame:
    """Return the table as a new frame, with the empty cells of some rows taken from `codes`.

    `codes` has shape (rows, variables), and `rows` is a Boolean mask of the rows to fill. A
    variable without a column gets one, at the end. `rng` is as for `decode`. For some positions,
    `means` has a number for each row, which goes into the cell unless its code is a label's.
    """
    if isinstance(table, pd.DataFrame):
        names, index = table.columns, table.index.view()
        arrays = (cells.copy() for cells in column_arrays(table))
        columns = dict(zip(column_names(table), arrays, strict=True))
    else:
        names, index = list(columns := columns_of_dicts(table)), pd.RangeIndex(len(table))
    is_everywhere = bool(rows.all())
    for position, variable in enumerate(scope):
        cells, own_means = columns.get(variable.name), (means or {}).get(position)
        if cells is None and is_everywhere and own_means is None:
            columns[variable.name] = _decoded(*_within_bins(variable, codes[:, position], rng))
            continue
        gaps = rows if cells is None else rows & _gaps(cells)
        if cells is None or np.count_nonzero(gaps):
            own_codes = codes[:, position]
            columns[variable.name] = _with_gaps_filled(
                cells, gaps, variable, own_codes, own_means, rng
            )
    if len(added := list(columns)[len(names) :]) or isinstance(names, list):
        names = index_of([*names, *added])
    return frame_of(list(columns.values()), names.view(), index)


def _with_gaps_filled(
    cells: Any,
    gaps: Array,
    variable: Variable,
    codes: Integers,
    means: Floats | None,
    rng: np.random.Generator | None,
) -> Any:
    """Do `fill` in the array of one column, which is None if the table lacks it."""
    cells = np.full(len(gaps), None) if cells is None else cells
    if means is not None and gaps.any():
        shown, codes = _fractions_as_states(variable, codes[gaps], means[gaps])
        cells = array_of(_for_fractions(series_of(cells))).copy()
    else:
        draws = rng if rng and variable.quantiles and not _holds_text(cells) else None
        shown, codes = _within_bins(variable, codes[gaps], draws)
    if labels_beside_bins(variable) and _is_text(cells):  # its numbers are written as text too
        shown = Variable(variable.name, map(str, _labels(shown)))
    # The commonest columns need no Series, which takes longer to make than a row's query.
    is_alike = _state_cells(shown).dtype == cells.dtype != object
    has_own_categories = isinstance(cells.dtype, pd.CategoricalDtype)
    # An empty column of objects has no type of its own.
    if gaps.all() and (cells.dtype == object or (is_alike and not has_own_categories)):
        return _decoded(shown, codes)
    if is_alike:
        cells[gaps] = _decoded(shown, codes)
    elif cells.dtype == object and pd.api.types.infer_dtype(cells) in _PLAIN_CELLS:
        cells[gaps] = np.array(_labels(shown), object)[codes]
    else:
        return array_of(_filled(series_of(cells), gaps, shown, codes))
    return cells


def _for_fractions(column: pd.Series) -> pd.Series:
    """Return a column of integers or categories in a type that can hold any number beside them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).infer_objects()
    return column.astype(_fractional(column.dtype))


def _is_text(cells: Any) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    return bool(pd.api.types.infer_dtype(cells) == "string")


def _holds_text(cells: Any) -> bool:
    """Whether it is a categorical column of the labels of bins."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    return any(isinstance(label, str) for label in factorize(series_of(cells))[1])


def _gaps(cells: Any) -> Array:
    if isinstance(cells.dtype, pd.ArrowDtype):  # there, NaN is not null
        return factorize(series_of(cells))[0] < 0
    return np.asarray(pd.isna(cells))


def _filled(column: pd.Series, gaps: Array, variable: Variable, codes: Integers) -> pd.Series:
    """Return the column with its gaps filled from `codes`, which has one code for each gap.

    The column keeps its type, unless that cannot hold the new cells.
    """
    if (plain := without_dictionary(column)) is not column:
        return with_dictionary(_filled(plain, gaps, variable, codes), column.dtype)
    if isinstance(column.dtype, pd.SparseDtype):  # its cells cannot be set
        dense = _filled(column.sparse.to_dense(), gaps, variable, codes)
        return dense.astype(column.dtype) if dense.dtype == column.dtype.subtype else dense
    if isinstance(column.dtype, pd.CategoricalDtype):
        column, places = with_categories(column, variable, np.unique(codes).tolist())
        cells = column.array.codes.astype(np.intp)
        cells[gaps] = places[codes]
        return pd.Series(pd.Categorical.from_codes(cells, dtype=column.dtype))
    states = like_column(_labels(variable), column, variable.dtype)
    if gaps.all() and (column.dtype in (object, float) or states.dtype != column.dtype):
        return decode_column(variable, codes)  # an empty column has no type of its own
    if states.dtype != column.dtype:
        column, states = column.astype(object), states.astype(object)
    cells = column.array.copy()
    cells[gaps] = states.array.take(codes)
    return pd.Series(cells, dtype=column.dtype)


def with_categories(
    column: pd.Series, variable: Variable, codes: Iterable[int]
) -> tuple[pd.Series, Integers]:
    """Return the categorical column with categories added for these codes, and a lookup array.

    The array gives the place of each state among the categories, or -1 if it has none.
    """
    labels, categories = _labels(variable), factorize(column)[1]
    if variable.edges is not None and any(isinstance(label, str) for label in categories):
        labels = list(variable.states)
    places = np.full(len(labels), -1)
    for place, category in enumerate(categories):
        code = find_code(variable, category)
        if code is not None and (isinstance(category, str) or category == labels[code]):
            places[code] = place
    if new := [code for code in codes if places[code] < 0]:
        places[new] = len(categories) + np.arange(len(new))
        known = pd.Series(column.dtype.categories)
        added = like_column([labels[code] for code in new], known, variable.dtype)
        column = column.cat.add_categories(added)
    return column, places


def filled_dtype(column: pd.Series, variable: Variable, *, with_means: bool) -> Any:
    """A type that holds the column's cells and any state or mean that `fill` may put among them."""
    if with_means and is_measurement(variable):
        if labels_beside_bins(variable):
            return object
        column = _for_fractions(column)
        return column.dtype if pd.api.types.is_float_dtype(column) else float
    if isinstance(column.dtype, pd.CategoricalDtype):
        return with_categories(column, variable, range(len(variable.states)))[0].dtype
    if without_dictionary(column) is not column:
        return column.dtype
    labels = _labels(variable)
    if any(like_column([label], column).dtype == column.dtype for label in labels):
        return column.dtype if like_column(labels, column).dtype == column.dtype else object
    return decode_column(variable, np.zeros(0, int)).dtype  # the column can only be empty
