"""The terms of a distribution, read as latent classes."""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra.flat.factored import Products
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import as_factored
from mlrpoly.algebra.nested.operations import are_latent_models
from mlrpoly.base.arrays import Codes, Floats, Integers
from mlrpoly.base.logarithms import scaled_exp
from mlrpoly.errors import ArgumentError
from mlrpoly.inference.engine import Engine
from mlrpoly.inference.evidence import Evidence


class NumberedClasses(Products):
    """Factored terms whose ids are their places, so that a refit has the ids of its start."""

    __slots__ = ()


def numbered(terms: Form) -> Form:
    """Return the terms as factored ones that keep their places as their ids."""
    flat = as_factored(terms)
    return NumberedClasses(flat.scope, flat.values, flat.arrays)


def check_terms_are_classes(terms: Form) -> None:
    """Refuse a fitted model of hidden trees, each of whose terms is a whole model of its own."""
    if terms.has_floats() and are_latent_models(terms):
        raise ArgumentError(
            "The terms of this model are hidden trees, and a tree is no class of rows. For classes "
            "that can be read, learn with terms=mp.Classes()."
        )


def memberships(engine: Engine, codes: Codes) -> Floats:
    """Return P(term | row), with shape (rows, terms). An impossible row gets NaN."""
    scaled, peaks = scaled_exp(engine.classes.term_logs(codes))
    return np.asarray(scaled / np.where(peaks > -np.inf, scaled.sum(axis=1), np.nan)[:, None])


def by_size(engine: Engine) -> Integers:
    """Return the indices of the terms in the order of their class ids.

    The largest term comes first, and ties keep their order on any back end. `NumberedClasses` stay
    in the order that they have.
    """
    if isinstance(engine.terms, NumberedClasses):
        return np.arange(len(engine.terms))
    sizes = memberships(engine, engine.rows(Evidence()))[0]
    return np.argsort(-sizes.astype(np.float32), kind="stable")
