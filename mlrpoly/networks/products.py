"""Products of nested sums. Nothing is multiplied out, beyond pairing the terms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from mlrpoly.base import limits
from mlrpoly.base.numbers.coefficients import add_all, multiply_all, times
from mlrpoly.errors import LimitError, rough
from mlrpoly.networks.gates import GateBuilder
from mlrpoly.networks.network import Term, build
from mlrpoly.networks.number_kinds import joined
from mlrpoly.networks.tables import Table, sizes_of, table_of

_FEW_TERMS = 16  # a product with no more terms than this is multiplied out as it stands
_SMALL_TABLE = 2**12


def multiplied(sums: Sequence[list[Term]], max_terms: int | None) -> list[Term]:
    """Return the terms of a product of sums on one scope. Equal gates are shared within a term."""
    if math.prod(map(len, sums)) > _FEW_TERMS:
        sums = [(len(terms) > 1 and _as_one_term(terms)) or terms for terms in sums]
    count = math.prod(map(len, sums))
    if max_terms is not None and count > max_terms:
        raise LimitError(
            f"The product has {rough(count)} nested terms, and the limit is {max_terms:,}. Write "
            "it with fewer sums, or multiply with mp.product([...], max_size=None)."
        )
    found = []
    for choice in product(*sums):
        builder = GateBuilder()
        tables = [table for _, network in choice for table in builder.include(network)]
        coefficient = multiply_all(value for value, _ in choice)
        found.append(build(coefficient, [*tables, *builder.gates.values()]))
        # A term that a raised limit allowed can still be multiplied by something small.
        known = sum(network.known_plan.size for _, network in choice if network.known_plan)
        found[-1][1].allowance = 2 * known if known > limits.SIZE // 2 else 0
    return found


def _as_one_term(terms: list[Term]) -> list[Term] | None:
    """Write a sum as one small table over its variables and truth bits, if that can be done.

    So a product of many factors such as `1 + event` has one term, and not exponentially many.
    """
    if any(network.free for _, network in terms):
        return None
    builder, groups = GateBuilder(), []
    for _, network in terms:
        tables = builder.include(network)
        masks = [table for table in tables if table.is_mask]
        if math.prod(sizes_of(masks).values()) > _FEW_TERMS:
            axis, truths = builder.fold(np.multiply, map(builder.signal, masks))
            masks = [Table(() if axis is None else (axis,), truths.astype(np.int8).squeeze())]
        groups.append([*masks, *(table for table in tables if not table.is_mask)])
    sizes = sizes_of(table for tables in groups for table in tables)
    if math.prod(sizes.values()) > _SMALL_TABLE:
        return None
    ones = Table(tuple(sizes), np.ones(tuple(sizes.values()), np.int8))
    rows = []
    for (value, _), tables in zip(terms, groups, strict=True):
        table, scale = joined([ones, *tables], ones.axes)
        rows.append([times(times(value, scale), cell) for cell in table.cells()])
    total = table_of(ones.axes, ones.values.shape, map(add_all, zip(*rows, strict=True)))
    return [build(1, [total, *builder.gates.values()])]
