"""A cursor in the text of a network's file, and errors that name a line of that file.

A place in a file is an offset into its text. It becomes a line number only when an error is made.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlrpoly.base.arrays import Floats
from mlrpoly.errors import DataError, MLRError, brief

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
