"""Entropy and cross-entropy from a distribution's structure, with no table of all its states.

If a distribution is one term with no free hidden variable, the log of a probability is the sum of
the logs of its tables' cells. So its mean needs only the marginal of each table, which one pass up
and down the plan gives.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mlrpoly.algebra.flat.circuits import mixture_of
from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.base.arrays import Floats
from mlrpoly.base.numbers.coefficients import log_abs
from mlrpoly.networks.network import Term
from mlrpoly.networks.number_kinds import computed
from mlrpoly.networks.plans.circuit import CircuitPlan
from mlrpoly.networks.plans.dense import DensePlan, beliefs
from mlrpoly.networks.plans.plan import Plan
from mlrpoly.networks.tables import Axes, Table


def _one_term(terms: Form) -> Term | None:
    return as_nested(terms).terms[0] if len(terms) == 1 else None


def entropy(terms: Form) -> float | None:
    """Return the entropy of a whole distribution, or None if its structure does not give it."""
    if (term := _one_term(terms)) is None or term[1].free:
        return _disjoint_entropy(terms) if isinstance(terms, Products) else None
    value, network = term
    plan = network.plan(terms.scope)
    if isinstance(plan, CircuitPlan) and not as_nested(terms).has_negative():
        return -log_abs(value) - plan.mean_log()
    marginals = _log_marginals(plan, [table.axes for table in network.tables])
    return -_mean_log(term, marginals.__getitem__) if isinstance(plan, DensePlan) else None


def cross_entropy(
    terms: Form, other: Form, log_table: Callable[[Sequence[int]], Floats]
) -> float | None:
    """Return -E log `other` under `terms`, or None unless `other` is one term with nothing hidden.

    Both are on one scope. `log_table` gives the log marginals that no clique of `terms` holds.
    """
    if (theirs := _one_term(other)) is None or theirs[1].n_hidden:
        return None
    own, scopes = _one_term(terms), [table.axes for table in theirs[1].tables]
    known = _log_marginals(own[1].plan(terms.scope), scopes) if own else {}
    return -_mean_log(theirs, lambda axes: known[axes] if axes in known else log_table(axes))


def _log_marginals(plan: Plan, scopes: list[Axes]) -> dict[Axes, Floats]:
    """Return the log probabilities of the sets of axes that lie in a clique of a dense plan."""
    if not isinstance(plan, DensePlan):
        return {}
    # A table of floats among the others asks for float arithmetic. Each result is normalized, so
    # the common scale does not matter.
    tables, _ = computed(
        lambda arithmetic: beliefs(
            plan.tree, plan.tables, dict.fromkeys(scopes).items(), arithmetic
        ),
        [*plan.tables, Table((), np.ones(()))],
        scaled=True,
    )
    logs = {table.axes: table.logs().values for table in tables}
    return {axes: values - np.logaddexp.reduce(values, None) for axes, values in logs.items()}


def _mean_log(term: Term, log_marginal: Callable[[Axes], Floats]) -> float:
    """Return the mean of a term's log, given the log marginal on the axes of each of its tables."""
    parts = [log_abs(term[0])]
    for table in term[1].tables:
        marginal, logs = log_marginal(table.axes), table.logs().values
        possible = marginal > -np.inf
        if (logs[possible] == -np.inf).any():
            return -math.inf
        parts.append(float(np.exp(marginal[possible]) @ logs[possible]))
    return math.fsum(parts)


def _disjoint_entropy(terms: Products) -> float | None:
    """Return the entropy where some variables tell the term, as in a network written flat."""
    if terms.has_negative():
        return None
    _, log_masses, logs = mixture_of(terms)
    tables = np.split(logs > -np.inf, terms.scope.offsets[1:-1])
    keys = [table.argmax(axis=0) for table in tables if (table.sum(axis=0) == 1).all()]
    if not keys or np.unique(keys, axis=1).shape[1] < len(terms):
        return None
    within = (np.exp(logs) * np.where(logs > -np.inf, logs, 0)).sum(axis=0)
    return -float(np.exp(log_masses) @ (log_masses + within))
