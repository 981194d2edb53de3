"""The polynomial of a Bayesian network from pyAgrum or pgmpy.

Given the states of a vertex cover of the moral graph, each table holds at most one free variable,
so the rest of the network is one factored term. Only the cover is enumerated.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlrpoly import limits
from mlrpoly.algebra.factored import Products, reduced
from mlrpoly.algebra.scope import Scope
from mlrpoly.algebra.semirings import Factor, one_hot
from mlrpoly.algebra.variables import Variable, code_of
from mlrpoly.arrays import Floats
from mlrpoly.checks import check_count
from mlrpoly.errors import (
    ArgumentError,
    DataError,
    LimitError,
    NotADistributionError,
    brief,
    listing,
)
from mlrpoly.objects.distribution import Distribution
from mlrpoly.threads import in_new_thread

_ROUNDING = 0.02  # how far from 1 a row of a published table may sum
_SECONDS = 2.0  # for the search for a light cover


class _Table(NamedTuple):
    variables: list[Variable]
    """One for each axis: the child, then its parents."""
    values: Floats


def from_bayes_net(network: Any, *, max_terms: int | None = 100_000) -> Distribution:
    """Convert a Bayesian network to its joint distribution.

    States keep the library's labels, and rounded tables are renormalized.

    Args:
        network: a pyAgrum `BayesNet` or a pgmpy `DiscreteBayesianNetwork`.
        max_terms: the most terms in the result. None lifts the limit.

    Returns:
        A `Distribution` with float coefficients.

    Raises:
        ArgumentError: `network` is of another kind, or `max_terms` is not a count.
        DataError: a node has no table given its parents, or one of the wrong shape.
        VariableError: two tables give one variable different states.
        NotADistributionError: a table has a negative entry, or a row's sum is over 0.02 from 1.
        LimitError: the result would have too many terms or factors.

    Cost: time and terms are exponential in the size of a vertex cover of the moral graph.

    >>> import pyagrum
    >>> network = pyagrum.fastBN("rain->wet")
    >>> network.cpt("rain")[:] = [0.8, 0.2]
    >>> round(mp.from_bayes_net(network).prob({"rain": "1"}), 3)
    0.2
    """
    check_count("max_terms", max_terms)
    read = list(_read(network))
    scope = Scope(table.variables[0] for table in read)
    tables = [_checked(scope, table) for table in read]
    cover = _light_cover(scope, [family for family, _ in tables])
    count = scope.volume(cover)
    if max_terms is not None and (count > max_terms or count * len(scope) > limits.FACTORS):
        raise LimitError(
            f"The network takes {brief(count) if count > 10**30 else f'{count:,}'} terms of "
            f"{len(scope):,} factors, and max_terms is {max_terms:,}. Draw samples from it and "
            "give them to mp.learn, or raise max_terms (None lifts the limit)."
        )
    return Distribution._of(_enumerate(scope, tables, cover))


def _read(network: Any) -> Iterator[_Table]:
    if hasattr(network, "cpt") and hasattr(network, "topologicalOrder"):
        for table in map(network.cpt, sorted(network.nodes())):
            variables = [Variable(v.name(), v.labels()) for v in table.variablesSequence()]
            # Not toarray, which leaves the tables of noisy-OR and other gates uninitialised.
            yield _Table(variables, np.array(table.tolist(), float).T)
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
            f"Give a pyAgrum BayesNet or a pgmpy DiscreteBayesianNetwork, not {brief(network)}. "
            "Read a file with pyagrum.loadBN or pgmpy's BIFReader."
        )


def _pgmpy_variable(name: Any, table: Any, tables: dict[Any, Any]) -> Variable:
    """With the states that a table names; otherwise with those of the variable's own table."""
    own = tables.get(name, table)
    count = own.get_cardinality([name])[name]
    return Variable(str(name), (own.state_names | table.state_names).get(name, range(count)))


def _checked(scope: Scope, table: _Table) -> tuple[list[int], Floats]:
    """The positions of the axes, and the renormalized values with the scope's order of states."""
    family, values = list(map(scope.position, table.variables)), table.values
    for axis, (position, variable) in enumerate(zip(family, table.variables, strict=True)):
        values = values.take([code_of(variable, s) for s in scope.variables[position].states], axis)
    sums = values.sum(axis=0, keepdims=True)
    if not (values.min() >= 0 and abs(sums - 1).max() <= _ROUNDING):
        raise NotADistributionError(
            f"The table of {table.variables[0].name!r} has the least entry {values.min():g}, and "
            f"rows that sum to between {sums.min():g} and {sums.max():g}. Make each a distribution."
        )
    return family, values / sums


def _light_cover(scope: Scope, families: list[list[int]]) -> list[int]:
    """All but the heaviest set of variables of which no two share a table."""
    from scipy import optimize

    from mlrpoly.inference.expanded.scorer import incidence_matrix

    if not families:
        return []
    members = incidence_matrix([tuple(family) for family in families], len(scope))
    solve = partial(
        optimize.milp,
        -np.log(scope.sizes),
        constraints=optimize.LinearConstraint(members, ub=1),
        integrality=np.ones(len(scope)),
        bounds=(0, 1),
        options={"time_limit": _SECONDS},
    )
    found = in_new_thread(solve)
    return [p for p in range(len(scope)) if found.x is None or found.x[p] < 0.5]


def _enumerate(scope: Scope, tables: list[tuple[list[int], Floats]], cover: list[int]) -> Products:
    count, stride, codes = scope.volume(cover), 1, {}
    for position in cover:
        codes[position] = np.arange(count) // stride % scope.sizes[position]
        stride *= scope.sizes[position]
    coefficients = np.ones(count)
    forms = {p: np.ones((count, size)) for p, size in enumerate(scope.sizes) if p not in codes}
    for family, values in tables:
        free = next((position for position in family if position in forms), None)
        cells = tuple(codes[position] for position in family if position != free)
        if free is None:
            coefficients *= values[cells]
        else:
            forms[free] *= np.moveaxis(values, family.index(free), -1)[cells]
    columns = [
        _factors(p, forms[p].tolist())
        if p in forms
        else _factors(p, [one_hot(size, code) for code in codes[p].tolist()])
        for p, size in enumerate(scope.sizes)
    ]
    terms = zip(coefficients.tolist(), *columns, strict=True)
    return Products.collect(scope, (reduced(factors, value) for value, *factors in terms))


def _factors(position: int, rows: list[Any]) -> list[Factor]:
    """Most repeat, and are then stored once."""
    known: dict[Any, Factor] = {}
    return [known.setdefault(form, (position, form)) for form in map(tuple, rows)]
