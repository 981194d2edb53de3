"""Cells as labels. One value has one label, whichever library holds it.

A label is a str, int, float or bool. Times, intervals and periods become text, and `meaning` reads
that text back, so that other spellings of one value are matched too.
"""

from __future__ import annotations

import datetime
import re
import sys
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

Label: TypeAlias = str | int | float | bool

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_CLOCK = r"(?P<clock>\d\d?:\d\d:\d\d)(?:\.(?P<digits>\d{1,9}))?"
_DURATION = re.compile(rf"(?:(?P<days>-?\d{{1,9}}) days?,? \+?)?{_CLOCK}", re.ASCII)
_INSTANT = re.compile(
    rf"(?P<date>\d{{4}}-\d\d-\d\d)(?:[ T]{_CLOCK}(?P<zone>Z|[-+]\d\d:\d\d(?::\d\d)?)?)?", re.ASCII
)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?|inf)", re.ASCII)
_CODE = re.compile(r"[-+]?0\d")
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")


def as_label(value: object) -> Label | None:
    """A value as a plain Python label, or None if it is missing or cannot be one."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating):
        # By its digits, so that a float32 0.1 is the label 0.1.
        return float(value if isinstance(value, float) else str(value))
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if _is_arrow_scalar(value):
        return as_label(value.as_py())  # type: ignore[attr-defined]
    return _as_text(value)


def _as_text(value: Any) -> str | None:
    """Return the text that labels a time, duration, interval or period, and otherwise None."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        import pandas

        value = (pandas.Timestamp if value.dtype.kind == "M" else pandas.Timedelta)(value)
    if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
        return str(value.astimezone(datetime.UTC))
    if isinstance(value, datetime.date):  # a day has one label, as a date or as its midnight
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):  # as pandas writes it
        clock = datetime.datetime.min + datetime.timedelta(0, value.seconds, value.microseconds)
        nanoseconds = getattr(value, "nanoseconds", 0)
        digits = f"{clock:%H:%M:%S.%f}{nanoseconds:03}" if nanoseconds else clock.time()
        return f"{value.days} days {'+' * (value.days < 0)}{digits}"
    loaded = sys.modules.get("pandas")
    spelled = (datetime.time, loaded.Interval, loaded.Period) if loaded else datetime.time
    return str(value) if isinstance(value, spelled) else None


def _is_arrow_scalar(value: object) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, arrow.Scalar)


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT, or another library's mark for a missing cell."""
    if value is None or value is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, Real | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return _is_arrow_scalar(value) and is_missing(value.as_py())


def single_precision(value: Any) -> Any:
    """The label of a float32 that was widened, as `to_dict` does; any other value as it is."""
    if type(value) is float and abs(value) < 1e38 and float(np.float32(value)) == value:
        return as_label(np.float32(value))
    return value


def meaning(label: Label | None) -> tuple[str, Any] | None:
    """Return `(kind, value)` for text that spells a time or an interval, and otherwise None.

    Times and durations are in nanoseconds. An interval's value holds its ends and its brackets.
    """
    if not isinstance(label, str):
        return None
    if found := _DURATION.fullmatch(label):
        return "duration", int(found["days"] or 0) * _DAY + _clock(found)
    if found := _INSTANT.fullmatch(label):
        try:
            day = datetime.datetime.fromisoformat(f"{found['date']} 00:00{found['zone'] or 'Z'}")
        except ValueError:
            return None
        kind = "instant" if found["zone"] else "local time"
        return kind, int(day.timestamp()) * _SECOND + _clock(found)
    if (found := _INTERVAL.fullmatch(label)) and None not in (ends := _ends(found)):
        return "interval", (*ends, found[1] + found[4])
    return None


def _clock(found: re.Match[str]) -> int:
    hours, minutes, seconds = map(int, (found["clock"] or "0:0:0").split(":"))
    return ((hours * 60 + minutes) * 60 + seconds) * _SECOND + int(f"{found['digits'] or '':0<9}")


def _ends(found: re.Match[str]) -> tuple[Any, Any]:
    return ordinal(found[2]), ordinal(found[3])


def ordinal(label: Label | None) -> tuple[str, Any] | None:
    """Return `(kind, value)` as `meaning` does, but also for numbers and text that spells one.

    Values of the same kind can be compared.
    """
    if isinstance(label, str):
        return ("number", Decimal(label)) if _NUMBER.fullmatch(label) else meaning(label)
    return ("number", Decimal(str(label))) if is_number(label) else None


def as_number(label: Label | None) -> int | float | None:
    """Return the number that a label is or spells, and otherwise None.

    Text such as 007 is a code.
    """
    if not isinstance(label, str):
        return label if is_number(label) else None
    text = label.strip()
    if not _NUMBER.fullmatch(text) or _CODE.match(text):
        return None
    return int(text) if len(text) < 19 and text.lstrip("+-").isdigit() else float(text)


def spelled_value(label: Label) -> tuple[bool, Label] | None:
    """Return `(is a truth value, value)` for a number or truth value, or text that spells one.

    A CSV file or a web form loses the difference between "TRUE" and True, or "55" and 55.
    """
    if isinstance(label, bool):
        return True, label
    if isinstance(label, str) and label.lower() in ("true", "false"):
        return True, label.lower() == "true"
    return None if (number := as_number(label)) is None else (False, number)


def label_order(label: Label) -> tuple[bool, Label]:
    """A sort key for labels of mixed types: numbers come before text."""
    return isinstance(label, str), label


def is_number(value: object) -> bool:
    """Whether a value is a real number other than NaN or a truth value."""
    return isinstance(value, Real) and not isinstance(value, bool) and value == value
