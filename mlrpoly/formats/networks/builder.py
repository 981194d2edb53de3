"""Assembles a Bayesian network from a file's declarations, with the checks that formats share.

A cursor moves through the file's text, and errors name a line of it. A place in a file is an offset
into its text. It becomes a line number only when an error is made.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.errors import (
    DataError,
    LimitError,
    MLRError,
    NotADistributionError,
    brief,
    listing,
    rough,
    suggestion,
)
from mlrpoly.formats.networks.data import NamedTable, NetworkData, improper_row

_WORD = re.compile(r"\S{1,80}")


@dataclass(frozen=True)
class NetworkFile:
    """The path of a file, and its text with every line ended by a line feed."""

    path: Path
    text: str

    def error(self, place: int, message: str, kind: type[MLRError] = DataError) -> MLRError:
        line = self.text.count("\n", 0, place) + 1
        return kind(f"{self.path}, line {line}: {message}")

    def numbers(self, words: Sequence[str], place: int) -> Floats:
        """Convert words that stand at or after `place` to a flat array of finite numbers."""
        with suppress(ValueError):
            values = np.array(words, float)
            if np.isfinite(values).all() and "_" not in "".join(words):
                return values
        wrong = next(word for word in words if not _is_number(word))
        found = re.compile(rf"(?<![\w.]){re.escape(wrong[:80])}").search(self.text, place)
        raise self.error(
            found.start() if found else place, f"expected a number, but found {brief(wrong)}."
        )


def _is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word)) and "_" not in word  # Python reads 1_0 as 10
    except ValueError:
        return False


class Scanner:
    """Reads a file from its start to its end, and passes over white space and comments.

    Args:
        file: what to read.
        comment: a regular expression for one comment of the format.
    """

    def __init__(self, file: NetworkFile, comment: str) -> None:
        self.file = file
        self._blank = re.compile(rf"(?:\s++|{comment})*+")
        self._move_to(0)

    def _move_to(self, offset: int) -> None:
        blank = self._blank.match(self.file.text, offset)
        self.place: int = blank.end() if blank else offset

    @property
    def at_end(self) -> bool:
        return self.place == len(self.file.text)

    def take(self, pattern: re.Pattern[str]) -> str | None:
        """Read the text that matches here, or return None and stay."""
        found = pattern.match(self.file.text, self.place)
        if found is None:
            return None
        self._move_to(found.end())
        return found.group()

    def require(self, pattern: re.Pattern[str], wanted: str) -> str:
        """Read the text that must match here. `wanted` describes it for the error."""
        found = self.take(pattern)
        if found is None:
            raise self.unexpected(wanted)
        return found

    def skip(self, mark: str) -> bool:
        """Pass over this punctuation if it is here, and say whether it was."""
        if is_here := self.file.text.startswith(mark, self.place):
            self._move_to(self.place + len(mark))
        return is_here

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise self.unexpected(repr(mark))

    def unexpected(self, wanted: str) -> MLRError:
        if found := _WORD.match(self.file.text, self.place):
            return self.file.error(self.place, f"expected {wanted}, but found {brief(found[0])}.")
        last_word = len(self.file.text.rstrip())
        return self.file.error(last_word, f"the file ends too soon; expected {wanted}.")


MOST_AXES = 32
"""Variables in one table. NumPy 1 allows no more axes than this."""

IMPLIED_CELLS = 2**25
"""Cells in all the tables that a file gives by a rule, such as a default row or a noisy-MAX."""


class NetworkBuilder:
    """Collects nodes, and then their tables. `place` is always the offset to name in an error."""

    def __init__(self, file: NetworkFile) -> None:
        self.file = file
        self.states: dict[str, tuple[str, ...]] = {}
        self._tables: dict[str, NamedTable] = {}
        self._places: dict[str, int] = {}
        self._implied_cells = 0

    def add_node(self, name: str, states: Sequence[str], place: int) -> None:
        if not name:
            raise self.file.error(place, "a node has no name.")
        if name in self.states:
            raise self.file.error(place, f"{brief(name)} is declared twice.")
        if not states:
            raise self.file.error(place, f"{brief(name)} has no states.")
        if twice := _repeated(states):
            raise self.file.error(place, f"{brief(name)} has the state {listing(twice)} twice.")
        self.states[name], self._places[name] = tuple(states), place

    def shape(self, names: Sequence[str], place: int) -> tuple[int, ...]:
        """The numbers of states of a table's variables, which must be declared and distinct."""
        for name in names:
            if name not in self.states:
                hint = suggestion(name, self.states)
                raise self.file.error(place, f"no node is called {brief(name)}.{hint}")
        check_axes(self.file, names, place)
        return tuple(len(self.states[name]) for name in names)

    def reserve(self, name: str, shape: Sequence[int], place: int) -> None:
        """Check the size of a table that the file does not write out, before it is allocated."""
        self._implied_cells += math.prod(shape)
        if self._implied_cells > IMPLIED_CELLS:
            raise self.file.error(
                place,
                f"the table of {brief(name)} would have {rough(math.prod(shape))} cells, and the "
                f"limit for all the tables that are given by a rule is {IMPLIED_CELLS:,}. Divide "
                "its parents among intermediate nodes.",
                LimitError,
            )

    def shaped(self, name: str, values: Floats, shape: Sequence[int], place: int) -> Floats:
        """Give a flat array this shape, with the last axis changing fastest."""
        if len(values) != math.prod(shape):
            raise self.file.error(
                place,
                f"expected {rough(math.prod(shape))} numbers for {brief(name)}, but found "
                f"{len(values):,}.",
            )
        return values.reshape(shape)

    def check_rows(self, name: str, values: Floats, place: int) -> None:
        if fault := improper_row(values):
            raise self.file.error(
                place,
                f"the table of {brief(name)} {fault}. Make each row a distribution.",
                NotADistributionError,
            )

    def add_table(self, names: Sequence[str], values: Floats, place: int) -> None:
        """Add the table of the last variable in `names`, given the others."""
        child = names[-1]
        if child in self._tables:
            raise self.file.error(place, f"{brief(child)} has a second table.")
        self.check_rows(child, values, place)
        self._tables[child], self._places[child] = NamedTable(tuple(names), values), place

    def finish(self) -> NetworkData:
        if not self.states:
            raise self.file.error(0, "the file declares no node.")
        for name in self.states:
            if name not in self._tables:
                raise self.file.error(self._places[name], f"{brief(name)} has no table.")
        network = NetworkData(dict(self.states), [self._tables[n] for n in self.states], True)
        check_acyclic(self.file, network.parents, self._places)
        return network


def check_axes(file: NetworkFile, names: Sequence[str], place: int) -> None:
    """Refuse a table that names a variable twice, or names more than an array can hold."""
    if twice := _repeated(names):
        raise file.error(place, f"a table names {listing(twice)} twice.")
    if len(names) > MOST_AXES:
        raise file.error(
            place,
            f"the table of {brief(names[-1])} has {len(names):,} variables, and the limit is "
            f"{MOST_AXES}. Divide them among intermediate nodes.",
            LimitError,
        )


def check_acyclic(
    file: NetworkFile, parents: Mapping[str, Sequence[str]], places: Mapping[str, int]
) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = error.args[1][1:]
        first = min(places[name] for name in cycle)
        raise file.error(first, f"the nodes {listing(cycle)} form a cycle.") from None


def _repeated(words: Sequence[str]) -> list[str]:
    return [word for word, count in Counter(words).items() if count > 1]
