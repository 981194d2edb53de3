"""The parameters of a latent class model, and its sufficient statistics."""

from __future__ import annotations

from typing import NamedTuple

from mlrpoly.arrays import Floats

FAINT = -16.0
"""A term this many nats below a row's best gets no share of it: float32 would not see one."""


class Components(NamedTuple):
    """Terms as probabilities: each a mass times a distribution for every variable."""

    masses: Floats
    """(terms,)"""
    table: Floats
    """(literals, terms)"""


class Counts(NamedTuple):
    """Sums over rows, so those of the parts of a table add up to those of the whole."""

    log_likelihood: float
    masses: Floats
    """(terms,): the weight of the rows that each term explains."""
    table: Floats
    """(literals, terms): the part of that weight which shows each literal."""
