"""Reading and checking the recipe in the header of a saved model."""

from __future__ import annotations

import math
from typing import Any

from mlrpoly.algebra.scopes.scope import Scope
from mlrpoly.formats.saved_parts.json_numbers import require
from mlrpoly.recipe import SETTINGS, Margins, Recipe

_COUNTS = (
    "size",
    "restarts",
    "hidden_states",
    "group_size",
    "epochs",
    "trees",
    "iterations",
    "position",
    "steps",
)


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def read_recipe(entry: Any, scope: Scope) -> Recipe:
    """Return the recipe in a header. A wrong one raises what `saved.read` reports as damage."""
    for family, settings in entry["families"].items():
        require(set(settings) == set(SETTINGS[family]), "a setting is unknown or lacking")
        for name, value in settings.items():
            require(_is_count(value) if name in _COUNTS else _is_amount(value), f"{name} is wrong")
    runs = tuple(tuple((term, mass) for term, mass in run) for run in entry["runs"])
    classes = [pair for run in runs for pair in run]
    require(all(runs) and all(_is_count(t) and _is_amount(m) for t, m in classes), "a run is wrong")
    require(entry["weight_kind"] in (None, "none", "counts", "sampling"), "the weights are wrong")
    calibrations = tuple(_margins(margins, scope) for margins in entry["calibrations"])
    flags = entry["keeps_ids"], entry.get("fits_two_way", False)
    require(all(isinstance(flag, bool) for flag in flags), "a flag is wrong")
    position = entry["families"].get("target", {}).get("position", -1)
    require(position < len(scope), "the target is wrong")
    return Recipe(entry["families"], runs, entry["weight_kind"], calibrations, *flags)


def _margins(entry: Any, scope: Scope) -> Margins:
    for position, shares in entry:
        fits = _is_count(position) and len(shares) == scope.sizes[position]
        require(fits and all(map(_is_amount, shares)) and any(shares), "a margin is wrong")
    return tuple((position, tuple(shares)) for position, shares in entry)
