"""Bayesian and Markov networks from pyAgrum or pgmpy, and from the files that they read."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlrpoly import limits
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import FORMS, as_form
from mlrpoly.algebra.nested.flattening import factored_if_small
from mlrpoly.algebra.nested.tables import Table
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.variables import Variable, code_of
from mlrpoly.arrays import Floats
from mlrpoly.checks import check_choice, check_count
from mlrpoly.errors import (
    ArgumentError,
    DataError,
    NotADistributionError,
    brief,
    listing,
    missing_extra,
)
from mlrpoly.files import as_path, read_text
from mlrpoly.formats import uai
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.polynomial import FormName
from mlrpoly.positivity.verdicts import normalized

_ROUNDING = 0.02  # how far from 1 a row of a published table may sum
_PGMPY_READERS = {".bif": "BIFReader", ".xdsl": "XDSLReader"}


class _Table(NamedTuple):
    variables: list[Variable]
    """One for each axis. In a conditional table the child comes first, then its parents."""
    values: Floats


class _Network(NamedTuple):
    is_markov: bool
    variables: list[Variable]
    tables: list[_Table]


def from_bayes_net(
    network: Any,
    *,
    form: FormName | None = None,
    max_terms: int | None = 100_000,
    max_size: int | None = limits.SIZE,
) -> Distribution:
    """Convert a Bayesian or a Markov network to its joint distribution.

    States keep the library's labels, and rounded conditional tables are renormalized.

    Args:
        network: a Bayesian or Markov network of pyAgrum or pgmpy; or the path of a BIF, XDSL or UAI
            file. The first two need one of those libraries.
        form: that of the result. By default it is factored if that takes at most `max_terms`
            terms, and otherwise nested.
        max_terms: the most terms in a flat result. None lifts the limit.
        max_size: the most cells in the cliques of a nested result. None lifts the limit.

    Returns:
        A `Distribution` with float coefficients.

    Raises:
        ArgumentError: `network` is of another kind, there is no such form, or a limit is no count.
        DataError: the file cannot be read, or a node has no table of the right shape.
        ImportError: a file is given, and neither library is installed.
        VariableError: two tables give one variable different states.
        NotADistributionError: a table has a negative entry, or a row's sum is over 0.02 from 1.
        LimitError: the result would pass its limit.

    Cost: nested, exponential in the treewidth; flat, in a vertex cover of the moral graph.

    >>> import pyagrum
    >>> network = pyagrum.fastBN("rain->wet")
    >>> network.cpt("rain")[:] = [0.8, 0.2]
    >>> round(mp.from_bayes_net(network).prob({"rain": "1"}), 3)
    0.2
    """
    if form is not None:
        check_choice("form", form, *FORMS)
    check_count("max_terms", max_terms)
    check_count("max_size", max_size)
    is_path = isinstance(network, str | os.PathLike)
    is_markov, variables, read = _from_file(as_path(network)) if is_path else _from_object(network)
    scope = Scope(variables)
    tables = [_placed(scope, table) for table in read]
    nested = Nested.of_tables(scope, tables, max_size=None)
    terms: Form
    if form is None:
        terms = factored_if_small(nested, max_terms) or nested.within(max_size)
    else:
        terms = as_form(nested.within(max_size), form, max_terms, None)
    if is_markov:
        terms = normalized(terms, check=False, tolerance=0, timeout=None)
    return Distribution._of(terms)


def _from_object(network: Any) -> _Network:
    if hasattr(network, "factors") and not hasattr(network, "get_cpds"):
        return _Network(True, *_read_markov(network))
    tables = list(map(_conditional, _read_bayesian(network)))
    return _Network(False, [table.variables[0] for table in tables], tables)


def _from_uai(path: Path, text: str) -> _Network:
    """Variables and states are named by their numbers, as text."""
    is_bayesian, sizes, listed = uai.read_uai(path, text)
    variables = [Variable(str(n), map(str, range(size))) for n, size in enumerate(sizes)]
    # With the axes reversed, a child comes first.
    tables = [_Table([variables[a] for a in axes[::-1]], values.T) for axes, values in listed]
    if is_bayesian:
        parents = {axes[-1]: axes[:-1] for axes, _ in listed}
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            raise DataError(f"{path}: the variables {error.args[1]} form a cycle.") from error
    return _Network(
        not is_bayesian, variables, list(map(_conditional, tables)) if is_bayesian else tables
    )


def _from_file(path: Path) -> _Network:
    """By the first library that is installed and accepts the file. pyAgrum is far faster."""
    name = path.name.lower().removesuffix(".gz")
    if (suffix := Path(name).suffix) not in (*_PGMPY_READERS, ".uai"):
        raise ArgumentError(
            f"{path} does not end in .bif, .xdsl or .uai. Read other formats with pyagrum.loadBN "
            "or a reader of pgmpy, and give the network."
        )
    text, faults = read_text(path), []
    if suffix == ".uai" and not uai.is_by_pyagrum(text):
        return _from_uai(path, text)
    for library, reader in (("pyagrum", _by_pyagrum), ("pgmpy", _by_pgmpy)):
        if find_spec(library) is not None:
            try:
                network = reader(text, suffix)
            except Exception as error:  # each parser has its own classes of errors
                faults.append(f"{library} says: {str(error).strip()[:200]}")
            else:
                return _from_object(network)
    if not faults:
        raise missing_extra("Reading a network's file", "pyagrum or pgmpy", "networks")
    raise DataError(f"{path} cannot be read; {'; '.join(faults)}. Export it again.")


def _by_pyagrum(text: str, suffix: str) -> Any:
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:  # it reads only files, and only plain ones
        (path := Path(folder, f"network{suffix}")).write_text(text, encoding="utf-8")
        return pyagrum.loadBN(str(path))


def _by_pgmpy(text: str, suffix: str) -> Any:
    from pgmpy import readwrite

    model = getattr(readwrite, _PGMPY_READERS[suffix])(string=text).get_model()
    if not len(model):
        raise ValueError("it holds no variable")
    return model


def _pyagrum_table(table: Any) -> _Table:
    variables = [Variable(v.name(), v.labels()) for v in table.variablesSequence()]
    # Not toarray, which leaves the tables of noisy-OR and other gates uninitialised.
    return _Table(variables, np.array(table.tolist(), float).T)


def _read_markov(network: Any) -> tuple[list[Variable], list[_Table]]:
    if not hasattr(network, "get_factors"):
        nodes = map(network.variable, sorted(network.nodes()))
        tables = [_pyagrum_table(network.factor(factor)) for factor in network.factors()]
        return [Variable(v.name(), v.labels()) for v in nodes], tables
    tables = [
        _Table([_pgmpy_variable(name, factor, {}) for name in factor.variables], factor.values)
        for factor in network.get_factors()
    ]
    known = {variable.name: variable for table in tables for variable in table.variables}
    if lacking := [node for node in network.nodes() if str(node) not in known]:
        raise DataError(f"{listing(lacking)} is in no factor, so it has no states. Add one.")
    return [known[str(node)] for node in network.nodes()], tables


def _read_bayesian(network: Any) -> Iterator[_Table]:
    if hasattr(network, "cpt") and hasattr(network, "topologicalOrder"):
        yield from (_pyagrum_table(network.cpt(node)) for node in sorted(network.nodes()))
    elif hasattr(network, "get_cpds") and all(hasattr(t, "values") for t in network.get_cpds()):
        tables = {table.variable: table for table in network.get_cpds()}
        for node in network.nodes():
            table = tables.get(node)
            if table is None or set(table.variables[1:]) != set(network.predecessors(node)):
                raise DataError(f"{node!r} has no table given its parents. Add it with add_cpds.")
            variables = [_pgmpy_variable(name, table, tables) for name in table.variables]
            values = np.asarray(table.values, float)
            if values.shape != tuple(len(variable.states) for variable in variables):
                raise DataError(
                    f"The table of {node!r} has the shape {values.shape}, which does not fit the "
                    f"states of {listing(table.variables)}. Mend it, and run check_model."
                )
            yield _Table(variables, values)
    else:
        raise ArgumentError(
            "Give a Bayesian or Markov network of pyAgrum or pgmpy, or the path of a BIF, XDSL or "
            f"UAI file, not {brief(network)}."
        )


def _pgmpy_variable(name: Any, table: Any, tables: dict[Any, Any]) -> Variable:
    """With the states that a table names; otherwise with those of the variable's own table."""
    own = tables.get(name, table)
    count = own.get_cardinality([name])[name]
    return Variable(str(name), (own.state_names | table.state_names).get(name, range(count)))


def _conditional(table: _Table) -> _Table:
    """With each row renormalized."""
    values, sums = table.values, table.values.sum(axis=0, keepdims=True)
    if not (values.min() >= 0 and abs(sums - 1).max() <= _ROUNDING):
        raise NotADistributionError(
            f"The table of {table.variables[0].name!r} has the least entry {values.min():g}, and "
            f"rows that sum to between {sums.min():g} and {sums.max():g}. Make each a distribution."
        )
    return _Table(table.variables, values / sums)


def _placed(scope: Scope, table: _Table) -> Table:
    """By position, and with the scope's order of states."""
    axes, values = tuple(map(scope.position, table.variables)), np.array(table.values, float)
    if not (np.isfinite(values).all() and values.min() >= 0):
        names = listing(variable.name for variable in table.variables)
        raise NotADistributionError(f"The factor of {names} must be finite and not negative.")
    for axis, (position, variable) in enumerate(zip(axes, table.variables, strict=True)):
        values = values.take([code_of(variable, s) for s in scope.variables[position].states], axis)
    return Table(axes, values)
