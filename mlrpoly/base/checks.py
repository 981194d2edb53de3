"""Checks on plain arguments. Each raises an `ArgumentError` that names the argument."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, cast

from mlrpoly.errors import ArgumentError, brief, listing


def check_count(name: str, value: object, *, least: int = 1, optional: bool = True) -> None:
    """Refuse an argument that is not a whole number from `least` up (or None, if optional)."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        allowed = f"a whole number of at least {least}" + (", or None" if optional else "")
        raise ArgumentError(f"{name} must be {allowed}, not {brief(value)}.")


def check_amount(
    name: str, value: object, *, below: float = math.inf, optional: bool = False
) -> None:
    """Refuse an argument that is not a number from 0 up to, but not including, `below`."""
    if value is None and optional:
        return
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= cast(float, value) < below
    ):
        allowed = "at least 0" + (f" and below {below}" if below < math.inf else "")
        if optional:
            allowed += ", or None"
        raise ArgumentError(f"{name} must be a number of {allowed}, not {brief(value)}.")


def check_choice(name: str, value: object, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {listing(choices)}, not {brief(value)}.")


def as_list(values: Any, function: str, items: str) -> list[Any]:
    """Return the items of an argument that must be a collection, and not a string."""
    try:
        iterator = None if isinstance(values, str | bytes) else iter(values)
    except TypeError:
        iterator = None
    if iterator is None:
        raise ArgumentError(f"{function} takes a list of {items}, not {brief(values)}.")
    return list(iterator)
