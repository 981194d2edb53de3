"""The UAI format of graphical models: nothing but numbers, with each table's last axis fastest.

pyAgrum's reader takes a table's axes in another order, and so does pgmpy's for a Bayesian network.
Both would give a wrong model in silence.
"""

from __future__ import annotations

import math
import re
from itertools import islice
from pathlib import Path

import numpy as np

from mlrpoly import limits
from mlrpoly.arrays import Floats
from mlrpoly.errors import DataError


def is_by_pyagrum(text: str) -> bool:
    """Whether pyAgrum wrote this Bayesian network, in its own order. It names each child."""
    return bool(re.match(r"BAYES\s[\d\s]+\d {3}# \S", text))


def read_uai(path: Path, text: str) -> tuple[bool, list[int], list[tuple[list[int], Floats]]]:
    """Whether the network is Bayesian, the variables' numbers of states, and the tables."""
    words = iter(re.sub(r"#.*", "", text).split())

    def counted() -> list[str]:
        found = list(islice(words, count := int(next(words))))
        if len(found) < count:
            raise StopIteration
        return found

    try:
        is_bayesian = {"BAYES": True, "MARKOV": False}[next(words).upper()]
        sizes, tables = list(map(int, counted())), []
        if min(sizes, default=1) < 1 or sum(sizes) > limits.CELLS:
            raise ValueError("a number of states is out of range")
        for axes in [list(map(int, counted())) for _ in range(int(next(words)))]:
            if min(axes, default=0) < 0 or len(set(axes)) < len(axes):
                raise ValueError(f"a table has the variables {axes}")
            shape, cells = [sizes[axis] for axis in axes], counted()
            if len(cells) != math.prod(shape):
                raise ValueError(f"the table of {axes} has {len(cells)} entries")
            tables.append((axes, np.array(cells, float).reshape(shape)))
        if is_bayesian and sorted(axes[-1] for axes, _ in tables) != list(range(len(sizes))):
            raise ValueError("not every variable is last in one table")
    except (StopIteration, ValueError, LookupError) as error:
        fault = "it ends too soon" if isinstance(error, StopIteration) else error
        raise DataError(f"{path} cannot be read as UAI ({fault}). Export it again.") from error
    return is_bayesian, sizes, tables
