"""The public evaluator."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrpoly.algebra.terms import AnyTerms
from mlrpoly.algebra.variables import Variable
from mlrpoly.arrays import Array, Codes, blocks
from mlrpoly.checks import check_choice, check_count
from mlrpoly.errors import ArgumentError, DataError, MLRWarning, missing_extra
from mlrpoly.inference.evidence import Evidence, resolve
from mlrpoly.inference.queries import Queries, default_backend, impossible
from mlrpoly.objects.arguments import as_mapping, located, variable_name
from mlrpoly.tables.encoded import EncodedRows
from mlrpoly.threads import has_numba

if TYPE_CHECKING:
    import pandas as pd

    from mlrpoly.inference.engine import Engine

STATES_ADVICE = " To give it a probability, declare it with states= when learning."
_UNKNOWN_ADVICE = STATES_ADVICE + ' To treat it as missing, compile with unknown="sum-out".'
_EXTRA_ADVICE = ' To skip such columns, compile with extra="ignore".'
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
        if backend == "numba" and not has_numba():
            raise missing_extra("The Numba back end", "numba", "fast")
        made = object.__new__(cls)
        made._engine = queries.engine(default_backend() if backend == "auto" else backend, threads)
        made._extra, made._unknown = extra, unknown
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        engine = self._engine
        # "auto", so that the copy also works where Numba is not installed.
        backend = "auto" if engine.backend == "numba" else engine.backend
        return _recompile, (engine.terms, backend, self._extra, self._unknown, engine.threads)

    def __repr__(self) -> str:
        terms = self._engine.terms
        return (
            f"<Evaluator: {len(terms):,} {terms.form} terms over {len(terms.scope):,} variables, "
            f"backend={self.backend!r}>"
        )

    @property
    def backend(self) -> str:
        """`"numpy"` or `"numba"`."""
        return self._engine.backend

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(self._engine.scope)

    # Reading rows

    def encode(self, rows: Any) -> EncodedRows:
        """The rows with their labels looked up once. Every method accepts the result as `rows`."""
        table = self._table(rows)
        if isinstance(table, EncodedRows):
            return table
        return EncodedRows(self._engine.scope, self._codes(table, slice(None)), table.copy())

    def _table(self, rows: Any) -> EncodedRows | pd.DataFrame:
        scope = self._engine.scope
        if isinstance(rows, EncodedRows):
            if rows._scope.same_codes(scope):
                return rows
            rows = rows._frame  # encoded for other variables
        from mlrpoly.tables.frames import as_frame

        if _is_single(rows):
            rows = [{variable_name(key): cell for key, cell in as_mapping(rows, "A row").items()}]
        frame = as_frame(rows, list(scope.positions))
        foreign = [name for name in frame.columns if name not in scope.positions]
        if foreign and self._extra == "error":
            raise scope.unknown(foreign[0], _EXTRA_ADVICE)
        if foreign and len(foreign) == frame.shape[1] and len(scope):
            message = "No column of the table is a variable, so all of it is ignored."
            warnings.warn(message, MLRWarning, stacklevel=3)
        return frame

    def _codes(self, table: EncodedRows | pd.DataFrame | Evidence, rows: slice) -> Codes:
        if isinstance(table, EncodedRows):
            return table._codes[rows]
        if isinstance(table, Evidence):
            return np.repeat(self._engine.row(table), rows.stop - rows.start, axis=0)
        from mlrpoly.tables.encoding import encode

        advice = _UNKNOWN_ADVICE if self._unknown == "error" else None
        return encode(table.iloc[rows], self._engine.scope, unknown_advice=advice)

    def _chunks(self, n_rows: int) -> Iterator[slice]:
        return blocks(n_rows, min(len(self._engine.scope), 512), _CHUNK_CELLS)

    def _evidence(self, query: Any) -> Evidence:
        scope = self._engine.scope
        if self._extra == "ignore":
            items = as_mapping(query, "A query").items()
            query = {key: value for key, value in items if variable_name(key) in scope.positions}
        pairs = located(scope, query, _EXTRA_ADVICE)
        return resolve(scope, pairs, skip_unknown=self._unknown != "error", advice=_UNKNOWN_ADVICE)

    def _side(self, rows: Any) -> EncodedRows | pd.DataFrame | Evidence:
        """One side of a batch of conditional queries: a table, or a dict for every row."""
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
        """log P(rows | given): an array with a value for each row, or a float for one dict.

        Two tables are paired by position, and a dict beside a table holds for every row. Dicts on
        their own take any evidence. A row whose `given` is impossible gets NaN, with one warning.
        """
        if _is_single(rows) and (given is None or _is_single(given)):
            known = Evidence() if given is None else self._evidence(given)
            result = self._engine.log_query(self._evidence(rows), known)
            if math.isnan(result):
                raise impossible(self._engine.scope, known)
            return result
        sides = [self._side(side) for side in (rows, given)[: 1 if given is None else 2]]
        lengths = [len(side) for side in sides if not isinstance(side, Evidence)]
        if lengths[0] != lengths[-1]:
            raise DataError(
                f"rows has {lengths[0]:,} rows, but given has {lengths[1]:,}. Give one row of "
                "evidence for each query, or one dict for all."
            )
        logs = np.empty(lengths[0])
        for part in self._chunks(len(logs)):
            logs[part] = self._engine.log_prob(*(self._codes(side, part) for side in sides))
        _warn_of_impossible(np.isnan(logs), "get NaN")
        return logs


def _is_single(rows: Any) -> bool:
    """Whether this is one row: a dict, or a row of a pandas frame."""
    return isinstance(rows, Mapping) or (getattr(rows, "ndim", 2) == 1 and hasattr(rows, "items"))


def _recompile(terms: AnyTerms, *options: Any) -> Evaluator:
    return Evaluator._of(Queries(terms), *options)


def _warn_of_impossible(rows: Array, outcome: str) -> None:
    if count := int(np.count_nonzero(rows)):
        warnings.warn(
            f"{count:,} of {len(rows):,} rows condition on evidence of probability 0, and "
            f"{outcome}. The first is at position {int(rows.argmax())}.",
            MLRWarning,
            stacklevel=3,
        )
