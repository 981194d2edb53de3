"""The table of a nonnegative polynomial in floats, with a proven bound on its rounding."""

from __future__ import annotations

import numpy as np

from mlrpoly.algebra import dense
from mlrpoly.algebra.flat.expanded import Monomials
from mlrpoly.algebra.form import Form
from mlrpoly.algebra.nested.lifting import as_nested
from mlrpoly.base.arrays import Floats
from mlrpoly.base.deadline import Deadline
from mlrpoly.base.numbers.coefficients import public, rounded
from mlrpoly.networks.number_kinds import as_floats
from mlrpoly.networks.tabulation import tabulated


def bounded_table(terms: Form, deadline: Deadline) -> tuple[Floats, float]:
    """Return the table of nonnegative terms in floats, and a bound on each cell's relative error.

    It raises a `FloatingPointError` or an `OverflowError` where floats do not reach.
    """
    roundings = terms.written_cells()
    with np.errstate(over="raise", under="raise"):
        if isinstance(terms, Monomials):
            table = as_floats(dense.to_array(terms.map(rounded)))
        else:
            table = np.zeros(terms.scope.sizes)
            for value, network in as_nested(terms).terms:
                scale = as_floats(np.array([public(value)], object)).item()
                own, count = tabulated(network, scale, deadline)
                table += own.spread(range(table.ndim))
                roundings += count
    if not np.isfinite(table).all():
        raise OverflowError
    return table, (roundings + 8) * 2.0**-51
