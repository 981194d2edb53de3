"""The terms of a distribution, read as latent classes."""

from __future__ import annotations

import numpy as np

from mlrpoly.arrays import Codes, Floats, Integers
from mlrpoly.inference.engine import Engine
from mlrpoly.inference.evidence import Evidence
from mlrpoly.logs import scaled_exp


def memberships(engine: Engine, codes: Codes) -> Floats:
    """(rows, terms): P(term | row), or NaN."""
    scaled, peaks = scaled_exp(engine.scorer.term_logs(codes))
    return np.asarray(scaled / np.where(peaks > -np.inf, scaled.sum(axis=1), np.nan)[:, None])


def by_size(engine: Engine) -> Integers:
    """The terms, largest first. Ties keep their order, on any back end."""
    sizes = memberships(engine, engine.rows(Evidence()))[0]
    return np.argsort(-sizes.astype(np.float32), kind="stable")
