"""Turning the arrays that the learners fit into the terms of a polynomial."""

from __future__ import annotations

from collections.abc import Sequence

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.terms import Nested
from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.learning.mixtures.model import Components, as_products
from mlrpoly.learning.shared.whole import Member
from mlrpoly.learning.trees.model import as_term, as_tree


def member_terms(scope: Scope, members: Sequence[Member]) -> Form:
    """Return a lone mixture as factored terms, and all else as a nested term for each member."""
    if len(members) == 1 and isinstance(model := members[0][2], Components):
        return as_products(scope, model)
    return Nested.collect(scope, (as_term(scope, w, as_tree(scope, m)) for w, _, m in members))
