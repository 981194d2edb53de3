"""Finding the gates and conditionals among plain tables, for the files and pickles that have none.

Format version 2 and the pickles of its time hold every factor as a table. This is the only place
that tells a factor's kind from its numbers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mlrpoly.algebra.nested.factors import Conditional, Factor, Gate, conditional_if_sound
from mlrpoly.algebra.nested.tables import Table


def recognized(tables: Sequence[Table]) -> list[Factor]:
    """Return the same factors with their kinds, and each gate after those that it reads."""
    left, holding = dict(enumerate(tables)), defaultdict(list)
    for number, table in left.items():
        for axis in table.axes:
            holding[axis].append(number)
    gates: dict[int, Gate] = {}
    queue = [number for number, table in left.items() if table.is_mask and len(table.axes) > 1]
    for number in queue:
        if number not in left or not left[number].is_mask or len(left[number].axes) < 2:
            continue
        axes, values = left[number]
        undetermined = [axis for axis in axes if axis < 0 and axis not in gates]
        if len(undetermined) != 1:
            continue
        [output] = undetermined
        place = axes.index(output)
        if (values.sum(axis=place) == 1).all():
            inputs, codes = axes[:place] + axes[place + 1 :], values.argmax(axis=place)
            gates[output] = Gate(inputs, codes.astype(np.int32), output, values.shape[place])
            del left[number]
            queue += holding[output]
    return [*map(_with_kind, left.values()), *gates.values()]


def _with_kind(table: Table) -> Table:
    """Mark a table of numbers that sums to 1 over some axis. A mask is left as the event it is."""
    marked = () if table.is_mask else (conditional_if_sound(table, axis) for axis in table.axes)
    return next((found for found in marked if isinstance(found, Conditional)), table)
