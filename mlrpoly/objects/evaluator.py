"""The public evaluator, which answers queries about whole tables in float64.

It turns labels into codes, a block of rows at a time. It hands the codes to an `Engine`, and labels
the arrays that come back.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping
from functools import cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.arrays import MISSING, Codes, Floats, blocks, bulk_allocation
from mlrpoly.base.backends import numba_has_failed, require_numba
from mlrpoly.base.checks import check_choice, check_count
from mlrpoly.errors import (
    ArgumentError,
    DataError,
    warn_of_impossible,
)
from mlrpoly.inference import classes
from mlrpoly.inference.engine import Engine
from mlrpoly.inference.evidence import Evidence, resolve
from mlrpoly.inference.guesses import best_guesses
from mlrpoly.inference.queries import Queries, default_backend
from mlrpoly.objects.arguments import (
    HasTerms,
    Seed,
    VariableLike,
    as_mapping,
    generator,
    located,
    variable_key,
    variable_name,
)
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.tables.encoded import EncodedRows
from mlrpoly.tables.lookup import Lookups

if TYPE_CHECKING:
    import pandas as pd

STATES_ADVICE = " If the label is right, declare it with states= when learning."
_UNKNOWN_ADVICE = STATES_ADVICE + ' To treat it as missing, compile with unknown="sum-out".'
_EXTRA_ADVICE = ' To skip such columns, compile with extra="ignore".'
_NO_COLUMN_ADVICE = (
    ' No other column is a variable either, so extra="ignore" would leave nothing. Rename the '
    "columns, or give {} for a row in which nothing is known."
)
_CHUNK_CELLS = 2**23  # cells encoded at a time, so that memory does not grow with the table


class Evaluator:
    """A distribution compiled for exact queries in float64. `Distribution.compile` makes one.

    `rows` is a pandas or Polars frame, an Arrow table or a list of dicts, matched by column name;
    a 2-D array of labels in the order of `variables`; or the result of `encode`. A missing cell or
    an absent column is summed out. Tables of results are pandas frames with the index of `rows`.

    >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
    >>> np.exp(ev.log_prob([{"x": 1, "y": 1}, {"x": None, "y": 1}]))
    array([0.625, 0.75 ])
    """

    _engine: Engine
    _extra: str
    _unknown: str
    _lookups: Lookups

    def __init__(self, *_: object, **__: object) -> None:
        raise ArgumentError("Evaluator is not called directly. Use d.compile().")

    @classmethod
    def _of(
        cls, queries: Queries, backend: str, extra: str, unknown: str, threads: int | None
    ) -> Evaluator:
        check_choice("backend", backend, "auto", "numpy", "numba")
        check_choice("extra", extra, "error", "ignore")
        check_choice("unknown", unknown, "error", "sum-out")
        check_count("threads", threads)
        if backend == "numba":
            require_numba()
        made = object.__new__(cls)
        made._engine = queries.engine(default_backend() if backend == "auto" else backend, threads)
        made._extra, made._unknown = extra, unknown
        made._lookups = Lookups(
            made._engine.scope, skips_unknown=unknown != "error", skips_extra=extra != "error"
        )
        return made

    def __repr__(self) -> str:
        terms = self._engine.terms
        return (
            f"<Evaluator: {len(terms):,} {terms.form} terms over {len(terms.scope):,} variables, "
            f"backend={self.backend!r}>"
        )

    @property
    def backend(self) -> str:
        """`"numpy"` or `"numba"`."""
        return "numpy" if numba_has_failed() else self._engine.backend

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables, in the order that the columns of an array must have."""
        return tuple(self._engine.scope)

    # Reading rows

    def encode(self, rows: Any) -> EncodedRows:
        """Look up the labels of a table once, for several queries.

        Args:
            rows: a table, as the class describes.

        Returns:
            `EncodedRows`, which every method accepts as `rows`.

        Raises:
            VariableError: a column or label is unknown, and `compile` was not told to allow that.
            DataError: `rows` cannot be read as a table.

        Cost: linear in the cells; it keeps a copy of the table.

        >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
        >>> np.exp(ev.log_prob(ev.encode([{"x": 1}, {"x": 0}])))
        array([0.75, 0.25])
        """
        if (table := self._table(rows)) is rows and isinstance(rows, EncodedRows):
            return rows
        source = _source(table)
        kept = list(map(dict, source)) if isinstance(source, list) else source.copy()
        return EncodedRows(self._engine.scope, self._codes(table, slice(0, len(table))), kept)

    def _table(self, rows: Any) -> EncodedRows | pd.DataFrame:
        """Return the rows encoded, if they are or are plain dicts, and else as a checked frame."""
        scope = self._engine.scope
        if isinstance(rows, EncodedRows):
            if rows._scope.same_codes(scope):
                return rows
            rows = rows._table()  # encoded for other variables
        dicts = [rows] if type(rows) is dict else rows
        if type(dicts) is list and (codes := self._lookups.of_dicts(dicts)) is not None:
            return EncodedRows(scope, codes, dicts)
        from mlrpoly.tables.frames import as_pandas, column_names

        if _is_single(rows):
            rows = [{_column_name(key): cell for key, cell in rows.items()}]
        frame = as_pandas(rows, list(scope.positions))
        self._check_names(column_names(frame))
        return frame

    def _check_names(self, names: list[str]) -> None:
        """Refuse columns that are no variables. They can be ignored only beside one that is."""
        scope = self._engine.scope
        foreign = [name for name in names if name not in scope.positions]
        if foreign and self._extra == "error":
            raise scope.unknown(foreign[0], _EXTRA_ADVICE)
        if foreign and len(foreign) == len(names) and len(scope):
            raise scope.unknown(foreign[0], _NO_COLUMN_ADVICE)

    def _codes(self, table: EncodedRows | pd.DataFrame | Evidence, rows: slice) -> Codes:
        """Return the codes of these rows, (rows, variables). Evidence is repeated for each row."""
        if isinstance(table, EncodedRows):
            return table._codes[rows]
        if isinstance(table, Evidence):
            return np.repeat(self._engine.rows(table), rows.stop - rows.start, axis=0)
        from mlrpoly.tables.encoding import encode_rows

        return encode_rows(table, rows, self._lookups, _UNKNOWN_ADVICE)

    def _chunks(self, n_rows: int) -> Iterator[slice]:
        return blocks(n_rows, min(len(self._engine.scope), 512), _CHUNK_CELLS)

    def _evidence(self, query: Any) -> Evidence:
        """Read one dict as evidence, under the options for extra columns and unknown labels."""
        scope = self._engine.scope
        if self._extra == "ignore":
            items = as_mapping(query, "A query").items()
            self._check_names([variable_name(key) for key, _ in items])
            query = {key: value for key, value in items if variable_name(key) in scope.positions}
        pairs = located(scope, query, _EXTRA_ADVICE)
        return resolve(scope, pairs, skip_unknown=self._unknown != "error", advice=_UNKNOWN_ADVICE)

    def _side(self, rows: Any) -> EncodedRows | pd.DataFrame | Evidence:
        """Read one side of a batch of conditional queries: a table, or one dict for every row."""
        if not _is_single(rows):
            return self._table(rows)
        evidence = self._evidence(rows)
        if evidence.weighted:
            raise ArgumentError(
                "Beside a table, a dict must hold single states. For sets, ranges or likelihoods, "
                "compile d.condition(...)."
            )
        return evidence

    # Queries

    def log_prob(self, rows: Any, given: Any = None) -> Any:
        """Compute log P(rows | given).

        Two tables are paired by position, and a dict beside a table holds for every row. Dicts on
        their own take any evidence.

        Args:
            rows: a table, or one dict.
            given: a table of the same length, or one dict, to condition on.

        Returns:
            An array with a value for each row, or a float for dicts alone. A row whose `given` is
            impossible gets NaN, with one warning.

        Raises:
            VariableError: a column or label is unknown, and `compile` was not told to allow that.
            DataError: a table cannot be read, or the two differ in length.
            ArgumentError: a dict beside a table holds more than single states, or a likelihood is
                negative.
            ZeroProbabilityError: for dicts alone, `given` has probability 0.

        Cost: one pass over the terms for each row, and a second with `given`.

        >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
        >>> np.exp(ev.log_prob([{"x": 0}, {"x": 1}], given={"y": 1})).round(3)
        array([0.167, 0.833])
        """
        if type(rows) is dict and (given is None or type(given) is dict):
            found = self._log_prob_of_dicts(rows, given)
            if found is not None:
                return found
        if _is_single(rows) and (given is None or _is_single(given)):
            known = Evidence() if given is None else self._evidence(given)
            return self._engine.log_query(self._evidence(rows), known)
        sides = [self._side(rows)] if given is None else [self._side(rows), self._side(given)]
        lengths = [len(side) for side in sides if not isinstance(side, Evidence)]
        if lengths[0] != lengths[-1]:
            raise DataError(
                f"rows has {lengths[0]:,} rows, but given has {lengths[1]:,}. Give one row of "
                "evidence for each query, or one dict for all."
            )
        logs = np.empty(lengths[0])
        for part in self._chunks(len(logs)):
            logs[part] = self._engine.log_prob(*(self._codes(side, part) for side in sides))
        warn_of_impossible(np.isnan(logs), "get NaN")
        return logs

    def _log_prob_of_dicts(
        self, query: dict[Any, Any], given: dict[Any, Any] | None
    ) -> float | None:
        """Answer quickly for plain states, and return None for anything that needs more care."""
        if given and not given.keys().isdisjoint(query):
            return None
        codes = self._lookups.of_dicts((query, given) if given else (query,))
        if codes is None:
            return None
        if not given:
            return min(0.0, self._engine.scorer.log_single(codes)[0])
        np.maximum(joint := codes[0], codes[1], out=joint)  # MISSING is below every code
        above, below = self._engine.scorer.log_single(codes)
        return min(0.0, above - below) if below > -math.inf else None

    def predict_proba(self, rows: Any, variable: VariableLike) -> pd.DataFrame:
        """Compute P(variable | the row's other cells).

        Args:
            rows: a table. Its own cells of `variable` do not count as evidence.
            variable: the variable to predict.

        Returns:
            A frame with a column for each state. A row whose other cells are impossible gets NaN,
            with one warning.

        Raises:
            VariableError: `variable` is unknown; or a column or label is, and `compile` was not
                told to allow that.
            DataError: `rows` cannot be read as a table.

        Cost: little more than one pass over the terms for each row.

        >>> mp.parse("1 + 4*x*y").normalize().compile("numpy").predict_proba([{"y": 1}], "x")
        x         0         1
        0  0.166667  0.833333
        """
        scope = self._engine.scope
        position, table = scope.position(variable_key(variable)), self._table(rows)
        values = np.empty((scope.sizes[position], len(table))).T
        if isinstance(table, EncodedRows):
            are_possible = self._engine.posterior(table._codes, position, values)
        else:
            are_possible = True
            for part in self._chunks(len(values)):
                codes = self._codes(table, part)
                are_possible &= self._engine.posterior(codes, position, values[part])
        if not are_possible:
            warn_of_impossible(np.isnan(values[:, 0]), "get NaN")
        return _decoding().state_frame(scope.variables[position], values, _index(table))

    def posteriors(self, rows: Any) -> dict[str, pd.DataFrame]:
        """Compute `predict_proba` of every variable: the leave-one-out marginals.

        Args:
            rows: a table.

        Returns:
            `{name: frame}`, each with a column for each state. Where a row's other cells are
            impossible it gets NaN, with one warning.

        Raises:
            VariableError: a column or label is unknown, and `compile` was not told to allow that.
            DataError: `rows` cannot be read as a table.

        Cost: a few passes over the terms for each row, for all the variables together.

        >>> mp.parse("1 + 4*x*y").normalize().compile("numpy").posteriors([{"y": 1}])["y"]
        y     0     1
        0  0.25  0.75
        """
        table, scope = self._table(rows), self._engine.scope
        values = np.empty((len(table), scope.offsets[-1]), order=self._engine.scorer.order)
        for part in self._chunks(len(table)):
            self._engine.conditionals(self._codes(table, part), None, values[part])
        warn_of_impossible(np.isnan(values[:, list(scope.offsets[:-1])]).any(axis=1), "get NaN")
        index = _index(table)
        with bulk_allocation():
            return {
                variable.name: _decoding().state_frame(variable, values[:, low:high], index)
                for variable, (low, high) in zip(scope, pairwise(scope.offsets), strict=True)
            }

    def cell_log_prob(self, rows: Any) -> pd.DataFrame:
        """Compute log P(cell | the row's other cells). Low means odd.

        Args:
            rows: a table.

        Returns:
            A frame with those columns of `rows` that are variables. A missing cell gets NaN; so,
            with one warning, does a cell whose row is impossible without it.

        Raises:
            VariableError: a column or label is unknown, and `compile` was not told to allow that.
            DataError: `rows` cannot be read as a table.

        Cost: a few passes over the terms for each row.

        >>> ev = mp.parse("1 + 4*x*y").normalize().compile("numpy")
        >>> ev.cell_log_prob([{"x": 0, "y": 1}]).round(2)
              x     y
        0 -1.79 -0.69
        """
        import pandas as pd

        table, scope = self._table(rows), self._engine.scope
        logs = np.empty((len(table), len(scope)))
        impossible_rows = np.empty(len(table), bool)
        for part in blocks(len(table), 2 * scope.offsets[-1], _CHUNK_CELLS):
            codes = self._codes(table, part)
            logs[part] = self._engine.cell_logs(codes, self._engine.conditionals(codes))
            impossible_rows[part] = (np.isnan(logs[part]) & (codes != MISSING)).any(axis=1)
        warn_of_impossible(impossible_rows, "get NaN")
        source = _source(table)
        names = (
            dict.fromkeys(chain.from_iterable(source))
            if isinstance(source, list)
            else source.columns
        )
        shown = [name for name in names if str(name) in scope.positions]
        positions = [scope.positions[str(name)] for name in shown]
        return pd.DataFrame(logs[:, positions], _index(table), shown, copy=False)

    def impute(
        self,
        rows: Any,
        method: Literal["mode", "mean", "sample"] = "mode",
        *,
        rng: Seed = None,
        within_bins: Literal["median", "draw"] = "median",
    ) -> pd.DataFrame:
        """Fill the missing cells of a table.

        That is fit for prediction, and for showing a table. It is not fit for estimating from the
        result: modes make it too sure, and one model's draws flatten slopes and narrow error
        bars. For that, use `bootstrap` and `Refits.impute`.

        Args:
            rows: a table.
            method: `"mode"` gives each cell its own most probable state, which need not be the
                row's MPE. `"mean"` gives a number its posterior mean, and a label, a category or a
                truth value its mode. `"sample"` draws a row's cells jointly, and so keeps
                proportions.
            rng: for draws, a seed or a NumPy generator.
            within_bins: a binned variable gets the `"median"` of its bin, or a `"draw"` from it.
                A mean needs neither.

        Returns:
            A copy of the table as a pandas frame, with its missing cells filled and its absent
            columns added. An impossible row keeps its gaps, with one warning.

        Raises:
            VariableError: a column or label is unknown, and `compile` was not told to allow that;
                or a mean is asked of bins that have no finite one.
            DataError: `rows` cannot be read as a table.
            ArgumentError: an option is invalid, or `"draw"` is asked of bins without quantiles.

        Cost: a few passes over the terms for each row that has gaps.

        >>> mp.parse("1 + 4*x*y").normalize().compile("numpy").impute([{"y": 1}])
           y  x
        0  1  1
        """
        check_choice("method", method, "mode", "mean", "sample")
        averaged = range(len(self._engine.scope) if method == "mean" else 0)
        return self._imputed(rows, method, averaged, rng, within_bins)

    def _imputed(
        self, rows: Any, method: str, averaged: Container[int], rng: Seed, within_bins: str
    ) -> pd.DataFrame:
        """Do `impute`, in which the numeric variables at the positions `averaged` get means."""
        from mlrpoly.tables.decoding import bin_generator, fill

        is_random = method == "sample" or within_bins != "median"
        table, engine = self._table(rows), self._engine
        random: Any = generator(rng) if is_random else None
        draws = bin_generator(engine.scope, within_bins, random)
        codes = np.array(self._codes(table, slice(0, len(table))))
        incomplete = np.flatnonzero((codes == MISSING).any(axis=1))
        impossible_rows = np.zeros(len(codes), bool)
        means: dict[int, Floats] = {}
        for part in blocks(len(incomplete), 2 * engine.scope.offsets[-1], _CHUNK_CELLS):
            chosen = incomplete[part]
            impossible_rows[chosen] = engine.log_prob(codes[chosen]) == -np.inf
            chosen = chosen[~impossible_rows[chosen]]
            block = codes[chosen]
            if method == "sample":
                codes[chosen] = engine.conditional_sample(block, random)
                continue
            codes[chosen], found = best_guesses(engine, block, averaged)
            for position, values in found.items():
                means.setdefault(position, np.zeros(len(codes)))[chosen] = values
        warn_of_impossible(impossible_rows, "keep their gaps")
        return fill(_source(table), engine.scope, codes, ~impossible_rows, draws, means)

    def memberships(self, rows: Any) -> pd.DataFrame:
        """Compute P(term | row): for latent classes, who is in which.

        Args:
            rows: a table. An empty row, such as `{}`, gives the sizes of the classes.

        Returns:
            A frame with a column for each term, under the ids of `Distribution.profiles`. An
            impossible row gets NaN, with one warning.

        Raises:
            VariableError: a column or label is unknown, and `compile` was not told to allow that.
            DataError: `rows` cannot be read as a table.
            ArgumentError: there are minus signs or hidden trees, so the terms are no classes.

        Cost: one pass over the terms for each row.

        >>> mp.parse("1 + 8*x*y").normalize().compile("numpy").memberships([{"x": 1}, {"x": 0}])
        term    0    1
        0     0.8  0.2
        1     0.0  1.0
        """
        import pandas as pd

        classes.check_terms_are_classes(self._engine.terms)
        table, order = self._table(rows), classes.by_size(self._engine)
        values = np.empty((len(table), len(order)))
        for part in blocks(len(table), max(len(order), self._engine.scope.offsets[-1]), 2**20):
            values[part] = classes.memberships(self._engine, self._codes(table, part))[:, order]
        warn_of_impossible(np.isnan(values[:, 0]), "get NaN")
        ids = pd.RangeIndex(len(order), name="term")
        return pd.DataFrame(values, _index(table), ids, copy=False)

    def explain(self, evidence: Mapping[Any, Any], top: int | None = 5) -> pd.DataFrame:
        """List the terms that carry some evidence, with their responsibilities.

        A term's responsibility is its share of the evidence's probability. Those of all terms sum
        to 1, and a negative term has a negative one.

        Args:
            evidence: a dict of evidence.
            top: the most terms to list. None lists all whose responsibility is not 0.

        Returns:
            A frame with the columns `share` and `term`, the largest in magnitude first.

        Raises:
            VariableError: a variable or state is unknown, and `compile` was not told to allow that.
            ZeroProbabilityError: the evidence has probability 0.
            ArgumentError: `evidence` is not a dict, a likelihood is negative, `top` is no count,
                or the terms are hidden trees.

        Cost: one pass over the terms, and a sort.

        >>> mp.parse("1 + 4*x*y").normalize().compile("numpy").explain({"x": 1})
              share     term
        0  0.666667  1/2*x*y
        1  0.333333      1/8
        """
        import pandas as pd

        check_count("top", top)
        classes.check_terms_are_classes(self._engine.terms)
        engine, known = self._engine, self._evidence(evidence)
        engine.check_possible(known)
        shares = engine.responsibilities(known.weights())
        terms = engine.terms.split()
        order = np.argsort(-np.abs(shares), kind="stable")[: np.count_nonzero(shares)][:top]
        singles = [Polynomial._of(terms[place]) for place in order]
        return pd.DataFrame({"share": shares[order], "term": pd.Series(singles, dtype=object)})


def _source(table: EncodedRows | pd.DataFrame) -> pd.DataFrame | list[dict[str, Any]]:
    return table._table() if isinstance(table, EncodedRows) else table


def _index(table: EncodedRows | pd.DataFrame) -> pd.Index:
    source = table._frame if isinstance(table, EncodedRows) else table
    is_frame = source is not None and not isinstance(source, list)
    return (source.index if is_frame else _decoding().row_numbers(len(table))).view()  # type: ignore[union-attr]


@cache
def _decoding() -> Any:
    """Import the module that makes frames on first use. A statement would cost in every call."""
    from mlrpoly.tables import decoding

    return decoding


def _column_name(key: Any) -> Any:
    return variable_name(key) if isinstance(key, Variable | HasTerms) else key


def _is_single(rows: Any) -> bool:
    """Test for a single row: a dict, or a row of a pandas frame."""
    return isinstance(rows, Mapping) or (getattr(rows, "ndim", 2) == 1 and hasattr(rows, "items"))
