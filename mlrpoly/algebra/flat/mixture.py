"""Nonnegative factored terms as a latent class model, in arrays of logs."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.numbers.vectors import logs_of
from mlrpoly.base.arrays import Floats, spans
from mlrpoly.base.logarithms import log_sum_exp


def log_mixture(terms: Products) -> tuple[Floats, Floats]:
    """Return the (terms,) log masses and the (literals, terms) log probabilities of states.

    Each factor is scaled to sum to 1, and its total moves into the term's mass. No number may be
    negative.
    """
    log_masses = logs_of(terms.values.vector())
    table = _log_weights(terms)
    for low, high in pairwise(terms.scope.offsets):
        log_totals = log_sum_exp(table[low:high].T.copy())
        table[low:high] -= log_totals
        log_masses += log_totals
    return log_masses, table


def _log_weights(terms: Products) -> Floats:
    """(literals, terms): log |weight|, with 0 throughout for a variable that a term lacks."""
    offsets, factors = terms.scope.numbering.offsets, terms.arrays
    positions, weights = factors.positions, factors.weights
    if len(weights) == len(terms) * offsets[-1]:  # Every term has every weight, as a learner's do.
        return logs_of(weights).reshape(len(terms), offsets[-1]).T.copy()
    owners, widths = factors.terms(), factors.widths()
    table, sizes = np.zeros((offsets[-1], len(terms))), np.diff(offsets)[positions]
    table[spans(offsets[positions], sizes), owners.repeat(sizes)] = -np.inf
    table[spans(offsets[positions], widths), owners.repeat(widths)] = logs_of(weights)
    table[(offsets[positions] + factors.states)[widths == 0], owners[widths == 0]] = 0
    return table
