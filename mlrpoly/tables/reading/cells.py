"""Reading the text of cells as labels, numbers or truth values, a whole column at a time.

That includes deciding which labels mean a missing cell, and which mean the same.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from mlrpoly.errors import DataError, listing

MARKERS = frozenset(
    {"NA", "N/A", "NaN", "null", "?", "n/a", "N/a", "nan", "NULL", "<NA>"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
"""The texts that mean missing by default."""

FEW_NUMBERS = 20
"""A column with at most this many distinct numbers may well hold codes, and not measurements."""

MOST_WORDS = 10
"""A column of measurements may hold this many different words, such as "Don't know"."""

# A number with a unit or a currency, such as "12 kg" or "$1,200", or a code such as "A17".
_DECORATED_NUMBER = re.compile(r"[^\d<>≤≥]{0,3}\d[\d\s.,:/'’-]*(?<!-)[^\d+]{0,4}")
_RANGE = re.compile(r"[\d.,]+ ?[-–] ?[\d.,]+")
_TRUTHS = {"true": True, "false": False}
_SPACES = " '’\xa0\u202f"  # between groups of three digits, whatever the decimal mark
_ASCII = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_GROUP = {".": ",", ",": "."}


def _pattern(decimal: str) -> re.Pattern[str]:
    # No leading zeros, and no exponent on a bare integer: 007 and 12E3 are codes.
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_GROUP[decimal]}{_SPACES}][0-9]{{3}}){{1,5}}"
    whole = rf"(?:0|[1-9][0-9]{{0,17}}|{grouped})"
    fraction = rf"{whole}?[{decimal}][0-9]+(?:[eE][-+]?[0-9]{{1,3}})?"
    sign = r"(?:-|\+(?![0-9]{7}))?"  # a plus before many digits is a telephone's
    return re.compile(rf"{sign}(?:{fraction}|{whole}(?:[eE][-+][0-9]{{1,3}})?|[iI]nf)")


_NUMBERS = {decimal: _pattern(decimal) for decimal in _GROUP}
_ANY_NUMBER = re.compile("|".join(number.pattern for number in _NUMBERS.values()))


def fitting_marks(labels: Collection[str]) -> str:
    """The decimal marks with which every label is a number."""
    texts = [label if label.isascii() else label.translate(_ASCII) for label in labels]
    return "".join(mark for mark in _NUMBERS if texts and all(map(_NUMBERS[mark].fullmatch, texts)))


def used_marks(labels: Collection[str]) -> set[str]:
    return set("".join(labels).translate(_ASCII)) & set(_GROUP)


def as_numbers(labels: Collection[str], decimal: str) -> dict[str, Any] | None:
    """Integers if all are whole. None where floats would round one, and so could merge two."""
    spelling = str.maketrans(decimal, ".", _GROUP[decimal] + _SPACES)
    exact = {label: Decimal(label.translate(_ASCII).translate(spelling)) for label in labels}
    whole = {k: int(n) for k, n in exact.items() if abs(n) < 2**63 and n == int(n)}
    if len(whole) == len(exact):
        return whole
    if any(float(number) != number for number in whole.values()):
        return None
    return {label: float(number) for label, number in exact.items()}


def is_number(label: str) -> bool:
    return bool(_ANY_NUMBER.fullmatch(label if label.isascii() else label.translate(_ASCII)))


def is_word(label: str) -> bool:
    """Tell whether text can stand beside measurements as an answer of its own, as "<5" can."""
    return not _DECORATED_NUMBER.fullmatch(label) or bool(_RANGE.fullmatch(label))


def merges_cells(values: dict[str, Any], decimal: str) -> bool:
    """Whether cells with different digits, such as 1.1 and 1.10, have become one number."""
    if len(set(values.values())) == len(values):
        return False
    unsigned = str.maketrans("", "", "+-" + _GROUP[decimal] + _SPACES)
    digits = {
        (value, label.translate(_ASCII).translate(unsigned).lower().lstrip("0"))
        for label, value in values.items()
    }
    return len(digits) > len(set(values.values()))


def as_truths(labels: Collection[str]) -> dict[str, Any] | None:
    """True and False for these two words in any letter case, or None if there are other labels."""
    if labels and all(label.lower() in _TRUTHS for label in labels):
        return {label: _TRUTHS[label.lower()] for label in labels}
    return None


_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width letters to ASCII
_SHORT_WORDS = {"no", "ok", "ja", "si", "sí", "sì", "ne", "да", "up", "on"}
_REGIONS = {"EMEA", "APAC", "APJ", "LATAM", "EUR", "ASIA", "ROW"}
_WORD = re.compile(r"[^\W\d_]+")
_GENOTYPE = re.compile(r"(?:(\w)\1++[ /]?)++")  # in lower case, as in aa, aabb or the rating aaa
_FEW_LABELS = 50


def check_na_is_no_code(name: str, labels: Collection[str]) -> None:
    """Refuse NA among codes, where it may be North America or Namibia. `labels` are the others."""
    codes = [
        label
        for label in labels
        if label in _REGIONS
        or (re.fullmatch("[A-Z]{2}", label) and label.lower() not in _SHORT_WORDS)
    ]
    if codes and 2 * len(codes) >= len(labels):
        raise DataError(
            f"in the column {name!r}, 'NA' may mean missing, or be a code like "
            f"{listing(sorted(codes), 3)}. If it means missing, give "
            f"na_values={{{name!r}: ['NA']}}. If it is a code, give na_values={{{name!r}: []}}."
        )


def common_spellings(name: str, counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to the commonest of its spellings, or on a tie to the first in `counts`.

    Spellings differ in letter case, in the width of letters and spaces, or in a final period.
    Identifiers and free text, which hardly repeat, stay as they are written.
    """
    if len(counts) > max(_FEW_LABELS, sum(counts.values()) / 2):
        return {label: label for label in counts}
    groups = defaultdict(list)
    for label in counts:
        groups[spelling_key(label)].append(label)
    chosen: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1 and _case_may_matter({_plain(label) for label in group}):
            raise DataError(
                f"in the column {name!r}, the labels {listing(sorted(group))} differ only in "
                f"letter case, which may carry meaning. To keep them apart, give text=[{name!r}]. "
                "If they are the same, spell them alike in the file."
            )
        chosen |= dict.fromkeys(group, max(group, key=counts.__getitem__))
    return chosen


def spelling_key(label: str) -> str:
    return _plain(label).lower()


def _plain(label: str) -> str:
    text = " ".join(label.translate(_NARROW).split())
    return text[:-1] if text.endswith(".") and text[-3:-1].isalpha() and len(text) > 2 else text


def _case_may_matter(spellings: set[str]) -> bool:
    """Whether these are codes, such as Aa and aa or mPa and MPa, and not ways to type a word."""
    lower = next(iter(spellings)).lower()
    if len(spellings) == 1 or lower in _SHORT_WORDS:
        return False
    if _GENOTYPE.fullmatch(lower) or all(len(word) < 3 for word in _WORD.findall(lower)):
        return True
    unusual = [
        spelling
        for spelling in spellings
        if any(
            word not in (word.upper(), word[0] + word[1:].lower())
            for word in _WORD.findall(spelling)
        )
    ]
    return len(unusual) > 1
