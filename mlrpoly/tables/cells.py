"""Reading the text of cells as labels, numbers or truth values, a whole column at a time."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

MARKERS = frozenset({"NA", "N/A", "NaN", "null", "?", "n/a", "nan", "NULL", "#N/A", "<NA>"})
"""Missing in a column of numbers, and labels in a column of text."""

_TRUTHS = [
    {yes: True, no: False} for yes, no in (("True", "False"), ("TRUE", "FALSE"), ("true", "false"))
]


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    # No leading zeros, and no exponent on a bare integer: 007 and 12E3 are codes.
    whole = rf"(?:0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}}){{1,5}})"
    fraction = rf"{whole}?[{decimal}][0-9]+(?:[eE][-+]?[0-9]{{1,3}})?"
    return re.compile(rf"[-−]?(?:{fraction}|{whole}(?:[eE][-+][0-9]{{1,3}})?|[iI]nf)")


_GROUP = {".": ",", ",": "."}
_NUMBERS = {decimal: _pattern(decimal, group) for decimal, group in _GROUP.items()}


def fitting_marks(labels: Collection[str]) -> str:
    """The decimal marks with which every label is a number."""
    return "".join(m for m in _NUMBERS if labels and all(map(_NUMBERS[m].fullmatch, labels)))


def shows_mark(labels: Collection[str], marks: str) -> bool:
    """Whether these numbers leave no doubt about the decimal mark."""
    return len(marks) == 1 and any(marks in label for label in labels)


def as_numbers(labels: Collection[str], decimal: str) -> dict[str, Any] | None:
    """None where floats would round an integer, and so could merge two labels."""
    plain = {
        label: label.replace(_GROUP[decimal], "").replace(decimal, ".").replace("−", "-")
        for label in labels
    }
    whole = {label: int(text) for label, text in plain.items() if text.lstrip("-").isdigit()}
    if len(whole) == len(plain):
        return whole
    if any(abs(number) > 2**53 for number in whole.values()):
        return None
    return {label: float(text) for label, text in plain.items()}


def as_truths(labels: Collection[str]) -> dict[str, Any] | None:
    return next((t for t in _TRUTHS if labels and t.keys() >= set(labels)), None)
