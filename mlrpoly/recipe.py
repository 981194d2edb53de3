"""What a model keeps so that it can be fitted again. A `Report` is for people; this is for code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

Runs: TypeAlias = tuple[tuple[tuple[int, float], ...], ...]
"""For each run of EM, the (term, mass) of each of its classes. Runs may share a term."""

Margins: TypeAlias = tuple[tuple[int, tuple[float, ...]], ...]
"""One calibration: the position of each variable, and the share of each of its states."""

SETTINGS = {
    "factored": ("size", "restarts", "temperature", "smoothing", "blend"),
    "trees": (
        "hidden_states",
        "group_size",
        "smoothing",
        "transition_smoothing",
        "epochs",
        "trees",
    ),
    "target": ("position", "size", "steps"),
    "classes": (),
    "graph": ("smoothing", "is_chosen"),
    "monomials": ("exact", "early_stopping", "tol", "iterations"),
}
"""The families of models, and the names of the settings that each one keeps."""


@dataclass(frozen=True)
class Recipe:
    """How a model was made. Variables go by position, so renaming them changes nothing here.

    Attributes:
        families: the settings of each family in the model, by the family's name. Only "factored"
            and "trees" can occur together. It is empty if nothing was recorded.
        runs: the runs whose average the factored terms are. Beside trees, the "terms" are the
            hidden states of the first nested term.
        weight_kind: "counts", "sampling", or "none" for unweighted rows. None is unknown.
        calibrations: the margins of each call of `calibrate`, in order.
        keeps_ids: whether the ids of the classes are their places among the terms, as in a refit.
            Otherwise the classes are numbered by size.
        fits_two_way: whether the model was moved to agree with the two-way tables of its rows.
    """

    families: dict[str, dict[str, Any]] = field(default_factory=dict)
    runs: Runs = ()
    weight_kind: str | None = None
    calibrations: tuple[Margins, ...] = ()
    keeps_ids: bool = False
    fits_two_way: bool = False
