"""The errors and the warning that the library raises, and the helpers that word their messages."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any


class MLRError(Exception):
    """The base of every error that mlrpoly raises."""


class MLRWarning(UserWarning):
    """A result that is usable but deserves a look."""


class ArgumentError(MLRError, ValueError, TypeError):
    """An argument of the wrong kind, or outside its range."""


class VariableError(MLRError, ValueError, KeyError):
    """An unknown or clashing variable or state."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class DataError(MLRError, ValueError):
    """A table, text or file that cannot be read as asked."""


class MissingFileError(FileNotFoundError, DataError):
    """A `DataError` that `except FileNotFoundError` also catches."""


class NotADistributionError(MLRError, ValueError):
    """A polynomial that sums to 0 or is negative somewhere, or numbers that are no probabilities.

    Args:
        message: what is wrong.
        witness: an assignment at which the polynomial is negative, if one is known. It is kept as
            an attribute.

    Raises: nothing.

    >>> try:
    ...     mp.parse("1 - 2*x").normalize()
    ... except mp.NotADistributionError as error:
    ...     error.witness
    {'x': 1}
    """

    def __init__(self, message: str, witness: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.witness = witness


class NotAnEventError(MLRError, ValueError, TypeError):
    """An event, or an operand of `~`, `&` or `|`, that is not 0/1-valued."""


class ZeroProbabilityError(MLRError, ValueError, ZeroDivisionError):
    """Conditioning on something impossible, or dividing by a polynomial where it is 0.

    After such a division, the attribute `witness` is an assignment at which it fails.
    """

    witness: dict[str, Any] | None = None


class LimitError(MLRError, RuntimeError):
    """A stated limit of size or time.

    Args:
        message: the limit, and the way out.
        best: where a search was cut short, what it had found. It is kept as an attribute.

    Raises: nothing.

    >>> try:
    ...     mp.parse("1 + x").multiply(mp.parse("1 + y"), max_terms=2)
    ... except mp.LimitError as error:
    ...     print(error)
    The product has more than 2 terms. ...
    """

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best


def warn(message: str) -> None:
    """Issue an `MLRWarning` that points at the user's line, however deep the call is."""
    depth, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "mlrpoly":
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, MLRWarning, stacklevel=depth)


def warn_of_impossible(rows: Any, outcome: str) -> None:
    """Warn once for a whole batch. `rows` is an array that is true for each impossible row."""
    if count := int(rows.sum()):
        warn(
            f"{count:,} of {len(rows):,} rows condition on evidence of probability 0, and "
            f"{outcome}. The first is at position {int(rows.argmax())}."
        )


def missing_extra(feature: str, package: str, extra: str) -> ImportError:
    return ImportError(
        f'{feature} needs {package}. Install it with: pip install "mlrpoly[{extra}]"', name=package
    )


def brief(value: object, width: int = 60) -> str:
    """Return the `repr` of a value, cut to fit in a message."""
    if isinstance(value, int) and value.bit_length() > 4 * width:
        return f"an integer of {value.bit_length():,} bits"
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def rough(count: int) -> str:
    """Write a count for a message. A huge one becomes a power of ten."""
    return f"{count:,}" if count < 10**12 else f"about 10^{round(math.log10(count))}"


def listing(values: Iterable[object], most: int = 8) -> str:
    """Write the first few values for a message."""
    shown = [brief(value) for value in islice(values, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "..."]) or "none"


def suggestion(wrong: object, known: Iterable[object]) -> str:
    """Return a sentence that proposes the nearest known value, or "" if none is near."""
    by_text = {str(value).casefold(): value for value in islice(known, 10_000)}
    text = str(wrong).casefold()[:200]
    is_word = any(map(str.isalpha, text))  # 19 is no misspelling of 9
    near = get_close_matches(text, by_text, n=1, cutoff=0.6 if is_word else 1)
    return f" Did you mean {brief(by_text[near[0]])}?" if near else ""
