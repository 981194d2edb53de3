"""Turns a Bayesian or Markov network into its joint distribution.

A network comes from a file, which `formats.networks` reads, or from an object of pyAgrum or pgmpy.
Either way it becomes a `NetworkData` first, and then one nested term with the same tables.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from mlrpoly.algebra.nested.directed import Directed
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.algebra.scopes.variables import Variable, code_of
from mlrpoly.base.arrays import Floats
from mlrpoly.base.files import as_path
from mlrpoly.errors import (
    ArgumentError,
    DataError,
    NotADistributionError,
    VariableError,
    brief,
    listing,
)
from mlrpoly.formats.networks import uai
from mlrpoly.formats.networks.data import NamedTable, NetworkData, improper_row
from mlrpoly.formats.networks.reading import opened, read_network
from mlrpoly.networks.tables import Table
from mlrpoly.objects.polynomial import Polynomial

# These classes of pgmpy have the methods of a discrete network, but their nodes or tables differ.
_OTHER_MODELS = {
    "ClusterGraph",
    "FactorGraph",
    "FunctionalBayesianNetwork",
    "LinearGaussianBayesianNetwork",
}


def from_uai(
    path: str | os.PathLike[str], evidence: str | os.PathLike[str] | None = None
) -> Polynomial:
    """Read a file of the UAI competitions as the product of its tables, just as they are written.

    Args:
        path: a BAYES or MARKOV file, which may be compressed.
        evidence: the path of its evidence file, whose indicators are multiplied in.

    Returns:
        A polynomial in nested form. Its `total()` is the partition function or the probability of
        the evidence, and `normalize()` gives the posterior. Variables and states are named "0", "1"
        and so on.

    Raises:
        ArgumentError: an argument is no path.
        DataError: a file is damaged, or the evidence names an unknown variable or state.
        NotADistributionError: a table has a negative entry.
        LimitError: a table of the file would pass its limit.

    Cost: linear in the file. Nothing is planned until it is needed.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "p.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    ...     mp.from_uai(f"{folder}/p.uai").total()
    10.0
    """
    data = uai.read(opened(as_path(path)))
    known = [] if evidence is None else uai.read_evidence(opened(as_path(evidence)), data)
    return Polynomial._of(network_terms(NetworkData(data.states, data.tables + known, False)))


def network_data(network: Any) -> NetworkData:
    """Read a network from its path, or from an object of pyAgrum or pgmpy."""
    is_path = isinstance(network, str | os.PathLike)
    return read_network(as_path(network)) if is_path else _from_object(network)


def network_terms(data: NetworkData) -> Nested:
    """Return the product of a network's tables, with its graph if it is Bayesian."""
    scope = Scope(Variable(name, states) for name, states in data.states.items())
    tables = [
        Table(tuple(map(scope.position, names)), cells.copy()) for names, cells in data.tables
    ]
    return Directed(scope, tables) if data.is_bayesian else Nested.of_factors(scope, tables)


def _from_object(network: Any) -> NetworkData:
    """Read a network of pyAgrum or pgmpy. It is known by its classes, so neither is imported."""
    kinds = {kind.__name__ for kind in type(network).__mro__}
    if "IBayesNet" in kinds:
        tables = [network.cpt(node) for node in sorted(network.nodes())]
        return _checked(_from_pyagrum(network, tables, is_bayesian=True))
    if "IMarkovRandomField" in kinds:
        list_factors = network.factors  # pyAgrum's method, which shares its name with one of ours
        tables = [network.factor(factor) for factor in list_factors()]
        return _checked(_from_pyagrum(network, tables, is_bayesian=False))
    if "InfluenceDiagram" in kinds:
        nodes = [node for node in sorted(network.nodes()) if not network.isChanceNode(node)]
        names = listing(network.variable(node).name() for node in nodes)
        raise ArgumentError(
            "An influence diagram has no joint distribution. Give a pyagrum.BayesNet of its chance "
            "nodes" + (f", without the decision and utility nodes {names}." if nodes else ".")
        )
    if hasattr(network, "get_cpds") and not kinds & _OTHER_MODELS:
        return _checked(_from_pgmpy_bayesian(network))
    if hasattr(network, "get_factors") and not kinds & _OTHER_MODELS:
        return _checked(_from_pgmpy_markov(network))
    raise ArgumentError(
        "Give the path of a network's file, or a discrete Bayesian or Markov network of pyAgrum or "
        f"pgmpy, not the {type(network).__name__} {brief(network)}."
    )


def _from_pyagrum(network: Any, tables: list[Any], is_bayesian: bool) -> NetworkData:
    variables = map(network.variable, sorted(network.nodes()))
    states = {variable.name(): tuple(variable.labels()) for variable in variables}
    named = []
    for table in tables:
        # Not toarray, which leaves the tables of noisy-OR and other gates uninitialised.
        values = np.array(table.tolist(), float).T
        named.append(_first_axis_last([v.name() for v in table.variablesSequence()], values))
    return NetworkData(states, named, is_bayesian)


def _from_pgmpy_bayesian(network: Any) -> NetworkData:
    cpds = {cpd.variable: cpd for cpd in network.get_cpds()}
    for node in network.nodes():
        cpd = cpds.get(node)
        if cpd is None or set(cpd.variables[1:]) != set(network.predecessors(node)):
            raise DataError(f"{node!r} has no table given its parents. Add it with add_cpds.")
    return _from_pgmpy({cpds[node].variable: cpds[node] for node in network.nodes()}, None)


def _from_pgmpy_markov(network: Any) -> NetworkData:
    factors, owners = network.get_factors(), dict[Any, Any]()
    for factor in factors:
        owners |= dict.fromkeys(factor.variables, factor)
    if lacking := [node for node in network.nodes() if node not in owners]:
        raise DataError(f"{listing(lacking)} is in no factor, so it has no states. Add one.")
    return _from_pgmpy({node: owners[node] for node in network.nodes()}, factors)


def _from_pgmpy(owners: dict[Any, Any], factors: list[Any] | None) -> NetworkData:
    """Bring pgmpy's tables to one order of states, since each may list them in its own.

    `owners` maps each node to the table that gives its states. Without `factors`, those are the
    conditional tables of a Bayesian network.
    """
    variables = {
        node: Variable(str(node), t.state_names.get(node, range(t.get_cardinality([node])[node])))
        for node, t in owners.items()
    }
    states = {variable.name: variable.states for variable in variables.values()}
    if len(states) < len(variables):
        raise VariableError("Two nodes have the same name when it is written as text. Rename one.")
    tables = []
    for table in owners.values() if factors is None else factors:
        values = np.asarray(table.values, float)
        if values.shape != tuple(len(variables[node].states) for node in table.variables):
            raise DataError(
                f"A table has the shape {values.shape}, which does not fit the states of "
                f"{listing(table.variables)}. Mend it, and run check_model."
            )
        for axis, node in enumerate(table.variables):
            variable = variables[node]
            listed = Variable(variable.name, table.state_names.get(node, variable.states))
            if listed != variable:
                raise VariableError(f"Two tables differ: {listed!r} and {variable!r}. Mend one.")
            values = values.take([code_of(listed, state) for state in variable.states], axis)
        tables.append(_first_axis_last([variables[n].name for n in table.variables], values))
    return NetworkData(states, tables, factors is None)


def _first_axis_last(names: list[str], values: Floats) -> NamedTable:
    """Both libraries list a child before its parents, where `NetworkData` has it after them."""
    return NamedTable((*names[1:], names[0]), np.moveaxis(values, 0, -1))


def _checked(data: NetworkData) -> NetworkData:
    for names, values in data.tables:
        if not (np.isfinite(values).all() and values.min() >= 0):
            raise NotADistributionError(
                f"The table of {listing(names)} must be finite and not negative."
            )
        if data.is_bayesian and (fault := improper_row(values)):
            raise NotADistributionError(
                f"The table of {names[-1]!r} {fault}. Make each row a distribution."
            )
    return data
