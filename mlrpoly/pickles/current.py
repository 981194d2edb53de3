"""Today's pickles. Each is a call `mlrpoly.unpickle(kind, *parts)`.

The kind is the public name of a class. The parts are plain data and other public objects, and a
model is the bytes of its saved file. So inner modules and classes are free to change.

Each kind has a function that takes an object apart and one that rebuilds it. The parts are a file
format: a later release may add some at the end, with defaults, but must go on reading these.
"""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.errors import DataError, brief
from mlrpoly.formats import saved
from mlrpoly.inference.classes import NumberedClasses, numbered
from mlrpoly.inference.queries import Queries
from mlrpoly.learning.bootstrap import Refits
from mlrpoly.learning.shared.fit import Fit
from mlrpoly.objects.bayes_net import BayesNet
from mlrpoly.objects.constructors import parameter
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.pickles.imports import when_imported
from mlrpoly.positivity.cnf.encoding import WeightedCnf
from mlrpoly.positivity.export import Encoding
from mlrpoly.recipe import Recipe
from mlrpoly.tables.encoded import EncodedRows

Parts: TypeAlias = tuple[Any, ...]


def _model_parts(model: saved.Model) -> Parts:
    """Return the saved bytes, the coefficients beside them, and whether terms keep their ids."""
    return *saved.to_bytes(model), isinstance(model.terms, NumberedClasses)


def _model(raw: bytes, beside: list[Any], keeps_ids: bool) -> saved.Model:
    model = saved.from_bytes(raw, beside)
    return model._replace(terms=numbered(model.terms)) if keeps_ids else model


def _terms_parts(terms: Form) -> Parts:
    return _model_parts(saved.Model(terms, False, None))


def _terms(*parts: Any) -> Form:
    return _model(*parts).terms


def _polynomial(*parts: Any) -> Polynomial:
    model = _model(*parts)
    return BayesNet._from_saved(model) if model.is_distribution else Polynomial._of(model.terms)


_SAVED_TERMS: WeakKeyDictionary[Evaluator, Parts] = WeakKeyDictionary()
"""Dask pickles one evaluator many times, so its bytes are kept for as long as it lives."""


def _evaluator_parts(evaluator: Evaluator) -> Parts:
    engine = evaluator._engine
    if evaluator not in _SAVED_TERMS:
        _SAVED_TERMS[evaluator] = _terms_parts(engine.terms)
    # With "auto", the copy also works where Numba is not installed.
    backend = "auto" if engine.backend == "numba" else engine.backend
    return _SAVED_TERMS[evaluator], backend, evaluator._extra, evaluator._unknown, engine.threads


def _evaluator(terms: Parts, *options: Any) -> Evaluator:
    return Evaluator._of(Queries(_terms(*terms)), *options)


def _refits_parts(fits: Refits) -> Parts:
    replicates = fits._replicates
    training = replicates.training
    variables = training.scope.variables
    rows = None, variables, training.codes, training.weights, training.sampling
    refits = [
        (seed, _terms_parts(refit.make_terms()), refit.report, vars(refit.recipe))
        for seed, refit in fits._refits
    ]
    design = replicates.strata, replicates.clusters, replicates.columns
    return (*rows, *design), refits, fits._room


def _refits(rows: Parts, refits: list[Parts], room: int) -> Refits:
    """Rebuild the refits. The terms of each stay as bytes until they are asked for."""
    lazy = [
        (seed, partial(_terms, *terms), report, Recipe(**recipe))
        for seed, terms, report, recipe in refits
    ]
    return assembled_refits(rows, lazy, room)


def assembled_refits(rows: Parts, refits: list[Any], room: int) -> Refits:
    """Return `Refits` of (seed, a function that makes the terms, report, recipe) tuples."""
    from mlrpoly.learning.refits.replicates import Replicates
    from mlrpoly.learning.shared.training import Training

    _, variables, codes, weights, sampling, *design = rows  # older releases put the table first
    training = Training(Scope(variables), codes, weights, sampling)
    return Refits._of(
        Replicates(training, *design), [(seed, Fit(*rest)) for seed, *rest in refits], room
    )


def _encoding_parts(encoding: Encoding) -> Parts:
    formula = encoding._formula
    return encoding.cnf, formula.scope.variables, formula.ids, encoding._gates


def assembled_encoding(
    cnf: Any, variables: list[Variable], ids: dict[int, int], hidden: range
) -> Encoding:
    """Return an `Encoding`. Of its formula, `decode` needs only each literal's SAT variable."""
    formula = WeightedCnf(Scope(variables), ())
    formula.ids = ids
    encoding = object.__new__(Encoding)
    vars(encoding).update(cnf=cnf, _formula=formula, _gates=hidden)
    return encoding


def _record_parts(record: Any) -> Parts:
    return ({field.name: getattr(record, field.name) for field in fields(record) if field.init},)


def _record(cls: type, values: dict[str, Any]) -> Any:
    return cls(**values)


def _error(cls: type, arguments: Parts, attributes: dict[str, Any]) -> Any:
    error = cls(*arguments)
    vars(error).update(attributes)
    return error


class _Kind(NamedTuple):
    take_apart: Callable[[Any], Parts]
    rebuild: Callable[..., Any]


_KINDS = {
    "Polynomial": _Kind(lambda polynomial: _model_parts(polynomial._saved()), _polynomial),
    "Evaluator": _Kind(_evaluator_parts, _evaluator),
    "Refits": _Kind(_refits_parts, _refits),
    "Encoding": _Kind(_encoding_parts, assembled_encoding),
    "EncodedRows": _Kind(
        lambda rows: (rows._scope.variables, rows._codes, None),
        lambda variables, codes, frame: EncodedRows(Scope(variables), codes, frame),
    ),
    "Variable": _Kind(lambda variable: (saved.variable_entry(variable),), saved.read_variable),
    "parameter": _Kind(lambda symbol: (symbol.name, symbol.low, symbol.high), parameter),
}


def rebuilt(kind: str, parts: Parts) -> Any:
    """Return the object that was taken apart into these parts."""
    if kind not in _KINDS:
        raise DataError(
            f"The pickle holds a {brief(kind)}, which this release does not know. Upgrade mlrpoly."
        )
    return _KINDS[kind].rebuild(*parts)


def register(unpickle: Callable[..., Any], public: Mapping[str, Any]) -> None:
    """Make the public classes, which are given by name, pickle as calls of `unpickle`."""

    def reducer(kind: str) -> Callable[[Any], Any]:
        return lambda thing: (unpickle, (kind, *_KINDS[kind].take_apart(thing)))

    for name, cls in public.items():
        if not isinstance(cls, type):
            continue
        if issubclass(cls, Exception):
            _KINDS[name] = _Kind(lambda error: (error.args, vars(error)), partial(_error, cls))
        elif is_dataclass(cls) and name not in _KINDS:
            _KINDS[name] = _Kind(_record_parts, partial(_record, cls))
        copyreg.pickle(cls, reducer("Polynomial" if issubclass(cls, Polynomial) else name))

    # `copy` would take the way through the bytes too. These never change, so they need no copy.
    immutable: Any
    for immutable in (Polynomial, Evaluator, Refits, Variable):
        immutable.__copy__ = immutable.__deepcopy__ = lambda self, _memo=None: self

    when_imported(
        "mlrpoly.algebra.parameters",
        lambda module: copyreg.pickle(module.Parameter, reducer("parameter")),
    )
