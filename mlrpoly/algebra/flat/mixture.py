"""Nonnegative factored terms as a latent class model, in arrays of logs."""

from __future__ import annotations

from itertools import chain, pairwise

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.numbers.coefficients import log_abs
from mlrpoly.algebra.semirings import Weights
from mlrpoly.base.arrays import Floats
from mlrpoly.base.logarithms import log_sum_exp, quiet_log


def log_mixture(terms: Products) -> tuple[Floats, Floats]:
    """Return the (terms,) log masses and the (literals, terms) log probabilities of states.

    Each factor is scaled to sum to 1, and its total moves into the term's mass. No number may be
    negative.
    """
    log_masses = np.array([log_abs(value) for value in terms.coefficients.values()])
    table = _log_weights(terms)
    for low, high in pairwise(terms.scope.offsets):
        log_totals = log_sum_exp(table[low:high].T.copy())
        table[low:high] -= log_totals
        log_masses += log_totals
    return log_masses, table


def _log_weights(terms: Products) -> Floats:
    """(literals, terms): log |weight|, with 0 throughout for a variable that a term lacks."""
    scope = terms.scope
    columns: list[list[int]] = [[] for _ in scope]
    forms: list[list[Weights]] = [[] for _ in scope]
    for column, key in enumerate(terms.coefficients):
        for position, weights in key:
            columns[position].append(column)
            forms[position].append(weights)
    table = np.zeros((scope.offsets[-1], len(terms)))
    for position, held in enumerate(forms):
        flat = list(chain.from_iterable(held))
        if set(map(type, flat)) == {float}:
            logs = quiet_log(np.abs(np.array(flat)))
        else:
            logs = np.array([log_abs(weight) for weight in flat])
        rows = table[scope.offsets[position] : scope.offsets[position + 1]]
        rows[:, columns[position]] = logs.reshape(-1, len(rows)).T
    return table
