"""Opens the pickles of the releases before 0.2.0, which name inner modules and classes.

A pickle looks up names, calls them, and fills objects with their old attributes. So there are two
tables. `_NAMES` answers for an old name that the package no longer has. `_UPGRADES` turns the old
attributes of a class into today's, through a `__setstate__` that this module gives the class.

A name that still exists at its old path is found there. So it must accept the old arguments, or be
moved or renamed. tests/released holds pickles that use every name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from types import ModuleType
from typing import Any, Self, TypeAlias

from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable
from mlrpoly.base.arrays import Array
from mlrpoly.base.numbers.coefficients import Coefficient, divide
from mlrpoly.base.numbers.wide import Wide
from mlrpoly.inference.evidence import Range
from mlrpoly.inference.queries import Queries
from mlrpoly.learning import settings
from mlrpoly.learning.bootstrap import Refits
from mlrpoly.networks.gates import recognized
from mlrpoly.networks.network import Term, build
from mlrpoly.networks.tables import Table
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.evaluator import Evaluator
from mlrpoly.objects.polynomial import Polynomial
from mlrpoly.pickles.current import assembled_encoding, assembled_refits
from mlrpoly.pickles.imports import when_imported
from mlrpoly.positivity.export import Encoding
from mlrpoly.positivity.results import Optimum, Positivity
from mlrpoly.recipe import Recipe
from mlrpoly.tables.encoded import EncodedRows

State: TypeAlias = dict[str, Any]


def _old_nested_term(coefficient: Coefficient, tables: Sequence[Any], order: Sequence[int]) -> Term:
    """Return a nested term from (axes, values) pairs and the order in which to sum the axes.

    An axis from 0 is the position of a variable, and a negative one is hidden. Every old nested
    term is rebuilt here.
    """
    return build(coefficient, recognized([Table(*pair) for pair in tables]), order=order)


class _OldTuple(tuple[Any, ...]):
    """Stands in for a named tuple that is gone. Its fields are read by position."""

    def __new__(cls, *values: Any) -> Self:
        return super().__new__(cls, values)


class _OldObject:
    """Stands in for a class that is gone, and only holds its attributes."""


# A refit was pickled as a call of one of the next three functions, which therefore keep their
# names.


def as_products(scope: Scope, components: Any) -> Form:
    """Return a mixture from its masses, (terms,), and its probabilities, (literals, terms)."""
    return Products.of_table(scope, *components[:2])


def as_terms(scope: Scope, monomials: list[tuple[int, ...]], masses: Array) -> Form:
    """Return the monomials, each with its mass spread over the assignments where it holds."""
    volume = scope.volume()
    coefficients = {}
    for literals, mass in zip(monomials, (masses / masses.sum()).tolist(), strict=True):
        if mass:
            assignments = volume // scope.volume(scope.owners[literal] for literal in literals)
            coefficients[literals] = divide(mass, assignments)
    return Monomials.of(scope, coefficients)


def as_nested(scope: Scope, members: Sequence[Any]) -> Form:
    """Return a nested term for each (weight, class of rows, hidden tree or mixture).

    A tree is ((parents, emitters), transitions, table), and its node n is the hidden axis ~n. A
    mixture is (masses, table, temperature), and becomes a tree of one node.
    """
    terms = []
    for weight, _, model in members:
        if isinstance(model[0], tuple):
            (parent_array, emitter_array), transitions, table = model
            parents, emitters = parent_array.tolist(), emitter_array.tolist()
        else:
            parents, emitters = [-1], [0] * len(scope)
            transitions, table = model[0][None, None], model[1]
        tables: list[Any] = [((~0,), transitions[0, 0])]
        for node, parent in enumerate(parents[1:], 1):
            tables.append(((~node, ~parent), transitions[node].T.copy()))
        for position, (low, high) in enumerate(pairwise(scope.offsets)):
            tables.append(((~emitters[position], position), table[low:high].T.copy()))
        order = [*range(len(scope)), *range(-len(parents), 0)]
        terms.append(_old_nested_term(weight, tables, order))
    return Nested.collect(scope, terms)


def _by_name(*things: Any) -> dict[str, Any]:
    return {thing.__name__: thing for thing in things}


_SETTINGS = "Approx Classes ClosedPatterns Exact Factored FixedSize Grown HiddenTrees"

_NAMES: dict[str, dict[str, Any]] = {
    "algebra.expanded": {"Monomials": Monomials.of},
    "algebra.factored": {"Products": lambda scope, terms: Products.collect(scope, terms.items())},
    "algebra.nested.network": {
        "_unpickled": lambda tables, order: _old_nested_term(1, tables, order)[1]
    },
    "algebra.nested.terms": {"Nested": Nested},
    "algebra.scope": {"Scope": Scope},
    "algebra.variables": {"Variable": Variable},
    "algebra.wide": {"Wide": Wide},
    "inference.evidence": {"Range": Range},
    "learning.auto": {"as_nested": as_nested},
    "learning.bootstrap": {"Refits": Refits},
    "learning.mixtures.expectation": {"Rows": _OldObject},
    "learning.mixtures.model": {"as_products": as_products, "Components": _OldTuple},
    "learning.monomials.design": {"as_terms": as_terms},
    "learning.settings": {name: getattr(settings, name) for name in _SETTINGS.split()},
    "learning.training": {"Training": _OldTuple},
    "learning.trees.expectation": {"Rows": _OldObject},
    "learning.trees.model": {"Shape": _OldTuple, "Tree": _OldTuple},
    "objects.distribution": {"Distribution": Distribution},
    "objects.evaluator": {
        "_recompile": lambda terms, *options: Evaluator._of(Queries(terms), *options)
    },
    "objects.polynomial": {"Polynomial": Polynomial},
    "positivity.encoding": {"Formula": _OldObject},
    "positivity.export": {"Encoding": Encoding},
    "positivity.results": {"Optimum": Optimum, "Positivity": Positivity},
    "tables.encoded": {"EncodedRows": EncodedRows},
}
"""What stands for each old name, by its old module.

`algebra.parameters.Parameter` has not moved.
"""


def _variable(state: State) -> State:
    """Add what the first release lacked, and drop a cache."""
    kept = {name: value for name, value in state.items() if name != "_meanings"}
    return {"means": None, "quantiles": None, "_ordered": False} | kept


def _optimum(state: State) -> State:
    """Add the bound, which the first release lacked."""
    return {"bound": state["value"] if state["proven"] else None} | state


def _encoding(state: State) -> State:
    formula = state["_formula"]
    hidden = state.get("_gates", range(0))
    return vars(assembled_encoding(state["cnf"], formula.scope.variables, formula.ids, hidden))


def _refits(state: State) -> State:
    """Point each refit's call at this module's function, and give it an empty recipe."""
    makers = _by_name(as_products, as_terms, as_nested)
    refits = [
        (seed, partial(makers[call.func.__name__], *call.args), report, Recipe())
        for seed, (call, report) in state["_refits"]
    ]
    return vars(assembled_refits(tuple(state["_training"]), refits, state["_room"]))


_UPGRADES: dict[type, Callable[[State], State]] = {
    Variable: _variable,
    Optimum: _optimum,
    Encoding: _encoding,
    Refits: _refits,
}
"""The classes whose attributes have changed. A `Polynomial` had `_terms` and `_report`, as now."""


def _upgrade_estimators(module: ModuleType) -> None:
    """Give the estimators of the first release the two attributes that they lack."""

    def set_state(estimator: Any, state: State) -> None:
        state = {"weight_kind": None} | state
        if "distribution_" in state and "_columns" not in state:
            variables = state["distribution_"].variables[: state["n_features_in_"]]
            state["_columns"] = [variable.name for variable in variables]
        super(module._Estimator, estimator).__setstate__(state)

    module._Estimator.__setstate__ = set_state


def _add_missing(names: dict[str, Any], module: ModuleType) -> None:
    for name, replacement in names.items():
        vars(module).setdefault(name, replacement)


def _state_setter(upgrade: Callable[[State], State]) -> Callable[[Any, State], None]:
    return lambda thing, state: vars(thing).update(upgrade(state))


def install() -> None:
    """Let `pickle.loads` open the old pickles. This imports nothing."""
    for module, names in _NAMES.items():
        when_imported(f"mlrpoly.{module}", partial(_add_missing, names))
    when_imported("mlrpoly.sklearn", _upgrade_estimators)
    cls: Any
    for cls, upgrade in _UPGRADES.items():
        cls.__setstate__ = _state_setter(upgrade)
