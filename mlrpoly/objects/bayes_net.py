"""The public Bayesian network: a distribution that keeps its graph and its tables."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from mlrpoly.algebra import arithmetic, dense
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.directed import Directed, sensitivities
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import code_of
from mlrpoly.base.arrays import Array
from mlrpoly.base.files import as_path
from mlrpoly.base.numbers.coefficients import public
from mlrpoly.errors import ArgumentError, VariableError, brief, listing
from mlrpoly.formats.networks.data import NamedTable, NetworkData
from mlrpoly.formats.networks.writing import write_network
from mlrpoly.inference.evidence import Evidence, impossible
from mlrpoly.networks.tables import Table, table_of
from mlrpoly.objects.arguments import (
    VariableLike,
    check_once,
    located,
    require_numbers,
    variable_key,
)
from mlrpoly.objects.constructors import conditional
from mlrpoly.objects.distribution import Distribution, Given
from mlrpoly.objects.networks import network_data, network_terms
from mlrpoly.objects.polynomial import Polynomial

if TYPE_CHECKING:
    import pandas as pd


class BayesNet(Distribution):
    """A Bayesian network: a nested distribution in which every variable has one conditional table.

    It is immutable, and never too wide to open. An operation that does not keep its shape gives a
    plain `Distribution` or `Polynomial`. Exact and symbolic entries stay so.

    Args:
        source: the path of a .bif, .xdsl, .net or .uai file, which may be compressed; a discrete
            network of pyAgrum or pgmpy; or a list with an `mp.conditional` for each variable.

    Raises:
        ArgumentError: `source` is of another kind or is a Markov network, or there is a cycle.
        DataError: the file is damaged, or a node is not a discrete chance node.
        VariableError: a variable has no table or two, or two tables give it different states.
        NotADistributionError: a table has a negative entry, or a row's sum is over 0.02 from 1.
        LimitError: a table of the file would pass its limit.

    Cost: linear in the tables. Nothing is planned until a query needs it.

    >>> rain = mp.conditional("rain", [0.8, 0.2])
    >>> wet = mp.conditional("wet", [[0.9, 0.1], [0.1, 0.9]], given=["rain"])
    >>> mp.BayesNet([rain, wet]).parents
    {'rain': (), 'wet': ('rain',)}
    """

    _terms: Directed

    def __init__(self, source: Any) -> None:
        terms: Form
        if isinstance(source, BayesNet):
            vars(self).update(vars(source))
            return
        if isinstance(source, Iterable) and not (
            isinstance(source, str) or hasattr(source, "nodes")
        ):
            terms = _with_conditionals(Scope(), [], list(source))
        elif not isinstance(terms := network_terms(network_data(source)), Directed):
            raise ArgumentError(
                "This is a Markov network, or has evidence folded into its tables, so those are "
                "not conditional distributions. Open it with mp.from_bayes_net or mp.from_uai."
            )
        vars(self)["_terms"] = terms

    @classmethod
    def _of(cls, terms: Form) -> Self:
        """Return a network if the terms know their graph, and otherwise a plain distribution."""
        return (
            super()._of(terms)
            if isinstance(terms, Directed)
            else cast(Self, Distribution._of(terms))
        )

    def __repr__(self) -> str:
        count, arrows = len(self.variables), sum(map(len, self._terms.parents))
        return f"<BayesNet: {count:,} variables, {arrows:,} arrows>"

    def __str__(self) -> str:
        return repr(self)

    def _repr_latex_(self) -> None:
        """Let a notebook show the summary, which suits a network better than its formula."""

    def _renamed(self, names: dict[int, str]) -> Self:
        plain = super()._renamed(names)
        terms = Directed(plain._terms.scope, self._terms.families, self._terms.order)
        return self._learned(terms, self._report, self._refit_recipe)

    def _with_values(self, symbols: Mapping[Any, Any]) -> Polynomial:
        plain = super()._with_values(symbols)
        is_proper = isinstance(plain, Distribution)
        terms = Directed.of(as_nested(plain._terms), self._terms.parents) if is_proper else None
        return plain if terms is None else self._of(terms)

    def _normalized(self, terms: Form) -> Distribution:
        return self

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """The names of each variable's parents, in the order of its table."""
        names = list(self._terms.scope.positions)
        pairs = zip(names, self._terms.parents, strict=True)
        return {name: tuple(names[parent] for parent in own) for name, own in pairs}

    def _frame(self, position: int, cells: Array) -> pd.DataFrame:
        """Return numbers in the shape of a variable's table as a frame."""
        from mlrpoly.tables.decoding import case_index, state_frame

        variables = self._terms.scope.variables
        parents = [variables[parent] for parent in self._terms.families[position].axes[:-1]]
        numbers = [public(cell) for cell in cells.ravel().tolist()]
        kind = float if set(map(type, numbers)) in ({float}, {float, int}) else object
        rows = np.array(numbers, kind).reshape(-1, cells.shape[-1])
        return state_frame(variables[position], rows, case_index(parents))

    def cpt(self, variable: VariableLike) -> pd.DataFrame:
        """Tabulate one variable's conditional probabilities.

        Args:
            variable: the child.

        Returns:
            A pandas frame with a row for each case of the parents, and a column for each state.

        Raises:
            VariableError: the variable is unknown.

        Cost: linear in the table.

        >>> mp.BayesNet([mp.conditional("rain", [0.8, 0.2])]).cpt("rain")
        rain    0    1
        all   0.8  0.2
        """
        position = self._terms.scope.position(variable_key(variable))
        return self._frame(position, self._terms.families[position].values)

    def replace(self, *conditionals: Polynomial | pd.DataFrame) -> BayesNet:
        """Make the network that has these tables in place of its own.

        Args:
            *conditionals: tables from `mp.conditional`. They may have other parents than before,
                and one for a new variable adds it. A frame from `cpt` also serves, so you can edit
                that and hand it back.

        Returns:
            A new network.

        Raises:
            ArgumentError: an argument is no such table, or the new graph has a cycle.
            VariableError: a variable gets two tables or other states, or a parent has no table.
            NotADistributionError: a row of a frame has a negative entry, or does not sum to 1.
            DataError: a frame lacks a row, or has one twice.

        Cost: linear in the tables.

        >>> bn = mp.BayesNet([mp.conditional("rain", [0.8, 0.2])])
        >>> bn.replace(mp.conditional("rain", [0.5, 0.5])).prob({"rain": 1})
        0.5
        """
        tables = [self._read_frame(c) if hasattr(c, "columns") else c for c in conditionals]
        return self._of(_with_conditionals(self._terms.scope, self._terms.families, tables))

    def _read_frame(self, frame: pd.DataFrame) -> Polynomial:
        """Return the conditional table in a frame whose axes are named as `cpt` names them."""
        scope, child = self._terms.scope, getattr(frame.columns, "name", None)
        if child is None:
            raise ArgumentError(
                "The frame does not say whose table it is. Edit one from cpt, whose columns bear "
                "the variable's name, or give mp.conditional(variable, frame, given=parents)."
            )
        names = [child, *(name for name in frame.index.names if name is not None)]
        variable, *parents = (scope.variables[scope.position(name)] for name in names)
        return conditional(variable, frame, parents)

    def do(self, states: Mapping[Any, Any]) -> BayesNet:
        """Make the network after an intervention, which sets some variables whatever their causes.

        Args:
            states: the state to which each of these variables is set.

        Returns:
            A new network, in which these variables have no parents and are certain.

        Raises:
            VariableError: a variable or state is unknown.
            ArgumentError: `states` is not a dict.

        Cost: linear in the tables.

        >>> rain = mp.conditional("rain", [0.8, 0.2])
        >>> bn = mp.BayesNet([rain, mp.conditional("wet", [[0.9, 0.1], [0.1, 0.9]], ["rain"])])
        >>> round(bn.prob({"rain": 1}, given={"wet": 1}), 2), bn.do({"wet": 1}).prob({"rain": 1})
        (0.69, 0.2)
        """
        scope, families = self._terms.scope, list(self._terms.families)
        for position, state in located(scope, states):
            is_set = np.arange(scope.sizes[position]) == code_of(scope.variables[position], state)
            kind = float if families[position].values.dtype == float else np.int8
            families[position] = Table((position,), is_set.astype(kind))
        return self._of(Directed(scope, families))

    def _as_function(self, known: Given) -> Form:
        """Return evidence or an event as the polynomial that weighs each assignment."""
        evidence, event = self._read(known)
        one = as_nested(arithmetic.constant(1, self._terms.scope))
        return arithmetic.weighed(one, evidence.weights()) if event is None else as_nested(event)

    def sensitivity(
        self, query: Mapping[Any, Any] | Polynomial, given: Given = None
    ) -> dict[str, pd.DataFrame]:
        """Compute the derivative of P(query | given) by every entry of every table.

        As an entry rises, the others of its row fall in proportion, or equally if they are all 0.

        Args:
            query: an event, or a dict of evidence.
            given: an event or a dict of evidence to condition on.

        Returns:
            For each variable, a frame like that of `cpt`.

        Raises:
            VariableError: a variable or state is unknown.
            NotAnEventError: a polynomial given as an event is not 0/1-valued.
            ZeroProbabilityError: `given` has probability 0.
            ArgumentError: an argument is of the wrong kind, or a likelihood is negative.
            LimitError: the ancestors of these variables are too wide for the budget.

        Cost: two passes up and down the junction tree of those ancestors.

        >>> rain = mp.conditional("rain", [0.8, 0.2])
        >>> bn = mp.BayesNet([rain, mp.conditional("wet", [[0.9, 0.1], [0.1, 0.9]], ["rain"])])
        >>> bn.sensitivity({"wet": 1})["rain"].round(3)
        rain    0    1
        all  -0.8  0.8
        """
        below = self._as_function(given)
        above = arithmetic.multiply(self._as_function(query), below)
        weight, arrays = sensitivities(self._terms, above, below)
        if not weight:
            raise impossible(self._terms.scope, self._read(given)[0])
        answer = np.frompyfunc(lambda cell: self._queries.passes.answer(cell, Evidence()), 1, 1)
        return {v.name: self._frame(p, answer(arrays[p])) for p, v in enumerate(self.variables)}

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a file for other programs. If that fails, an older file at the path stays whole.

        Labels become text and numbers floats, and a .uai file has no names. `save` keeps
        everything.

        Args:
            path: a path that ends in .bif, .xdsl, .net or .uai, which names the format.

        Raises:
            ArgumentError: `path` is no such path, or an entry is symbolic.
            DataError: the format cannot hold a name or a label, or the folder does not exist.
            OSError: the system refuses the write.

        Cost: linear in the tables.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mp.BayesNet([mp.conditional("rain", [0.8, 0.2])]).write(f"{folder}/rain.bif")
        ...     mp.BayesNet(f"{folder}/rain.bif").prob({"rain": "1"})
        0.2
        """
        require_numbers(self._terms, "write")
        names = list(self._terms.scope.positions)
        tables = [
            NamedTable(tuple(names[axis] for axis in axes), values.astype(float))
            for axes, values in self._terms.families
        ]
        states = {variable.name: variable.states for variable in self.variables}
        write_network(as_path(path), NetworkData(states, tables, True))


def _with_conditionals(scope: Scope, families: Sequence[Table], given: Sequence[Any]) -> Directed:
    """Return the network in which these conditionals join some tables, or take their places."""
    children = []
    for item in given:
        child = getattr(getattr(item, "_terms", None), "child", None)
        if child is None:
            raise ArgumentError(
                f"{brief(item)} is no conditional table. Give tables just as mp.conditional "
                "returns them, with no arithmetic on them."
            )
        children.append(item._terms.scope.variables[child])
    check_once(child.name for child in children)
    scope = scope.union(children)
    if not scope:
        raise ArgumentError("A network needs at least one variable. Give an mp.conditional for it.")
    tables = dict(enumerate(families))
    for item, child in zip(given, children, strict=True):
        if lacking := [v.name for v in item.variables if not scope.holds(v)]:
            raise VariableError(
                f"{listing(lacking)} is a parent of {child.name!r}, but has no table. Give it one."
            )
        names = [*(v.name for v in item.variables if v.name != child.name), child.name]
        axes = [scope.positions[name] for name in names]
        cells = dense.to_array(item._terms.moved(scope.only(axes)))
        tables[axes[-1]] = table_of(axes, cells.shape, cells.ravel().tolist())
    return Directed(scope, [tables[position] for position in range(len(scope))])
