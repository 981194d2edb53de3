"""Entropy and cross-entropy from the marginals of tables, where the log of a term is their sum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.flat.mixture import log_mixture
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.gates import separate
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.algebra.nested.network import Term
from mlrpoly.algebra.nested.number_kinds import computed
from mlrpoly.algebra.nested.tables import Axes
from mlrpoly.algebra.numbers.coefficients import log_abs
from mlrpoly.base.arrays import Floats


def _one_term(terms: Form) -> Term | None:
    return as_nested(terms).terms[0] if len(terms) == 1 else None


def entropy(terms: Form) -> float | None:
    """Of a whole distribution; None unless it is one term with nothing free, or disjoint terms."""
    if (term := _one_term(terms)) is None or separate(term[1]).free:
        return _disjoint_entropy(terms) if isinstance(terms, Products) else None
    marginals = _log_marginals(term, [table.axes for table in term[1].tables])
    return -_mean_log(term, marginals.__getitem__)


def cross_entropy(
    terms: Form, other: Form, log_table: Callable[[Sequence[int]], Floats]
) -> float | None:
    """-E log other, on one scope; None unless `other` is one term without hidden variables.

    `log_table` gives the marginals that no clique of the first distribution holds.
    """
    if (theirs := _one_term(other)) is None or theirs[1].n_hidden:
        return None
    own = _one_term(terms)
    known = _log_marginals(own, [table.axes for table in theirs[1].tables]) if own else {}
    return -_mean_log(theirs, lambda axes: known[axes] if axes in known else log_table(axes))


def _log_marginals(term: Term, scopes: list[Axes]) -> dict[Axes, Floats]:
    network = term[1]
    tables, _ = computed(
        lambda arithmetic: network.beliefs(scopes, arithmetic), {*network.types, float}
    )
    logs = {axes: table.logs().values for axes, table in tables.items()}
    return {axes: values - np.logaddexp.reduce(values, None) for axes, values in logs.items()}


def _mean_log(term: Term, log_marginal: Callable[[Axes], Floats]) -> float:
    parts = [log_abs(term[0])]
    for table in term[1].tables:
        marginal, logs = log_marginal(table.axes), table.logs().values
        possible = marginal > -np.inf
        if (logs[possible] == -np.inf).any():
            return -math.inf
        parts.append(float(np.exp(marginal[possible]) @ logs[possible]))
    return math.fsum(parts)


def _disjoint_entropy(terms: Products) -> float | None:
    """Where some variables tell the term, as in a network that was written flat."""
    if terms.has_negative():
        return None
    log_masses, logs = log_mixture(terms)
    tables = np.split(logs > -np.inf, terms.scope.offsets[1:-1])
    keys = [table.argmax(axis=0) for table in tables if (table.sum(axis=0) == 1).all()]
    if not keys or np.unique(keys, axis=1).shape[1] < len(terms):
        return None
    within = (np.exp(logs) * np.where(logs > -np.inf, logs, 0)).sum(axis=0)
    return -float(np.exp(log_masses) @ (log_masses + within))
